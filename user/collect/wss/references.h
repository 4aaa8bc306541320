/* SPDX-License-Identifier: MIT */
/* The working set by reference bits, which the kernel sums for each mapping of each process. */
#pragma once

#include "collect/wss/memory_map.h"
#include "collect/wss/working_set.h"

/* Reorders @uses, which has the mappings of every process. */
struct working_set references_count(struct mapping_uses *uses);
