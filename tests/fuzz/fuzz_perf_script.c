// SPDX-License-Identifier: MIT
#include "fuzz.h"

int fuzz_one(const char *data, size_t size)
{
	return fuzz_report(data, size);
}
