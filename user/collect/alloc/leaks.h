/* SPDX-License-Identifier: MIT */
/*
 * Decides which of a process's stacks leak. Blocks that were not seen to be freed prove little:
 * they may have been freed between two windows, or have replaced blocks from before the run, as in
 * a full cache. So a stack leaks only if what it holds keeps rising, and the process grows to
 * match.
 */
#pragma once

#include <stddef.h>

#include "collect/alloc/trend.h"

/* The sampled blocks of one stack, or of several. A free that was seen stands for those missed. */
struct holding {
	struct trend bytes;
	double variance;                /* of that total, from the frees that stand for others */
	double live_bytes, live_blocks; /* that the samples still unfreed stand for */
	size_t nr_live;                 /* those samples */
};

void holding_merge(struct holding *holding, const struct holding *other);

/* What is known of the whole process, without sampling. */
struct process_growth {
	uint64_t end_ns;                 /* times are from when it was first probed */
	struct trend resident, reserved; /* bytes of anonymous memory */
	struct trend blocks;             /* allocations less frees */
	double frees_seen;               /* their share; 1 if the probes were never removed */
};

enum verdict {
	VERDICT_NONE,
	VERDICT_POSSIBLE, /* the process grows, but other stacks may account for that */
	VERDICT_LEAK,
};

struct suspect {
	const struct holding *holding;
	enum verdict verdict;
	double bytes_per_second, bytes;
};

bool holding_grows(const struct holding *holding, const struct process_growth *process);
/* Whether windows show that its blocks are not freed, even if they are too few to show a trend. */
bool holding_is_kept(const struct holding *holding, const struct process_growth *process);
/* 0 unless its memory keeps growing. */
double process_bytes_per_second(const struct process_growth *process);
/* 0 unless it grew in both halves of the run. */
double process_uneven_bytes_per_second(const struct process_growth *process);
/* Gives each a verdict. They are all of the process's holdings that grow. */
void leaks_judge(struct suspect *suspects, size_t nr, const struct process_growth *process);
