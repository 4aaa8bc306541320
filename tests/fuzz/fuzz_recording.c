// SPDX-License-Identifier: MIT
/* The lines beneath a recording's gzip, which the reader takes as they are. */
#include "fuzz.h"

int fuzz_one(const char *data, size_t size)
{
	return size && *data == '{' ? fuzz_report(data, size) : -1;
}
