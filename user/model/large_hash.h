/* SPDX-License-Identifier: MIT */
/* hash.h, for a file whose hash tables outgrow the CPU's caches. */
#pragma once

#include "hash.h"

/* Each link of a chain is then a cache miss, and uthash lets one grow to ten. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 5U
