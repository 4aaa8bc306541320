// SPDX-License-Identifier: MIT
/* Which intervals of a run are long enough to compare: the last is often a stub. */
#include "analyze/compare/comparison.h"

bool interval_is_usable(const struct run *run, const struct report *report)
{
	if (run_next(run, report->command, report))
		return report->duration_ns;
	return report->duration_ns > run_next(run, report->command, NULL)->duration_ns / 2;
}

size_t count_usable_intervals(const struct run *run)
{
	size_t intervals = 0;

	run_for_each(report, run, run->reports[0].command)
		intervals += interval_is_usable(run, report);
	return intervals;
}
