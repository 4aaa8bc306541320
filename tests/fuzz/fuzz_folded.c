// SPDX-License-Identifier: MIT
/* This one reaches the gzip layer too. */
#include "fuzz.h"

int fuzz_one(const char *data, size_t size)
{
	return fuzz_report(data, size);
}
