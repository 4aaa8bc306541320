/* SPDX-License-Identifier: MIT */
#pragma once

#include "format/pprof/metrics.h"

/* Adds a sample for each row of @table, one of @report's tables of stacks. */
int pprof_add_samples(struct builder *builder, const struct report *report,
		      const struct table *table, const struct metrics *metrics);
