/* SPDX-License-Identifier: MIT */
/* What either way of finding touched pages yields. All are bytes, and no page counts twice. */
#pragma once

#include <stdint.h>

struct working_set {
	uint64_t anon, file; /* touched since the reset; shared memory counts as a file's */
	uint64_t min; /* under their sum where it is unknown whether processes touched the same
			 pages */
	uint64_t resident;
	uint64_t huge;       /* the part of that in huge pages, which count whole */
	uint64_t unmeasured; /* more resident memory, whose use the kernel does not show */
};
