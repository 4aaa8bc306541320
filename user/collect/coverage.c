// SPDX-License-Identifier: MIT
#include "collect/coverage.h"

#include <errno.h>

#include "model/units.h"
#include "util.h"

static const struct column time_columns[NR_COVERAGE_KINDS] = {
	[COVERAGE_WHOLE] = { "whole_ns", .unit = UNIT_NS, .merge = MERGE_SUM },
	[COVERAGE_TRUNCATED] = { "truncated_ns", .unit = UNIT_NS, .merge = MERGE_SUM },
	[COVERAGE_INCOMPLETE] = { "incomplete_ns", .unit = UNIT_NS, .merge = MERGE_SUM },
	[COVERAGE_UNSAMPLED] = { "unsampled_ns", .unit = UNIT_NS, .merge = MERGE_SUM },
};

static const struct column count_columns[NR_COVERAGE_KINDS] = {
	[COVERAGE_WHOLE] = { "whole", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	[COVERAGE_TRUNCATED] = { "truncated", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	[COVERAGE_INCOMPLETE] = { "incomplete", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	[COVERAGE_UNSAMPLED] = { "unsampled", .unit = UNIT_COUNT, .merge = MERGE_SUM },
};

int coverage_open(struct coverage *coverage, struct session *session, enum unit unit)
{
	struct table_def def = {
		.name = "coverage",
		.view = VIEW_NONE,
		.columns = unit == UNIT_NS ? time_columns : count_columns,
		.nr_columns = NR_COVERAGE_KINDS,
	};

	coverage->unit = unit;
	coverage->table = session_table(session, &def);
	return coverage->table ? 0 : -ENOMEM;
}

static void give_verdict(const struct coverage *coverage, struct session *session,
			 const char *of_what)
{
	char shortfall[128] = "";
	double total = 0;

	for (int kind = 0; kind < NR_COVERAGE_KINDS; kind++)
		total += (double)coverage->run[kind];
	if (total == 0) {
		session_verdict(session, "saw no %s", of_what);
		return;
	}
	for (int kind = COVERAGE_TRUNCATED; kind < NR_COVERAGE_KINDS; kind++) {
		double share = (double)coverage->run[kind] / total;

		if (share >= 0.0005)
			text_append(shortfall, sizeof(shortfall), ", %s %s",
				    quantity_of(share, UNIT_RATIO).text, count_columns[kind].name);
	}
	session_verdict(session, "whole stacks for %s of %s %s%s",
			quantity_of((double)coverage->run[COVERAGE_WHOLE] / total, UNIT_RATIO).text,
			quantity_of(total, coverage->unit).text, of_what, shortfall);
	if ((double)coverage->run[COVERAGE_TRUNCATED] >= 0.01 * total)
		session_hint(session, "stacks were cut short; raise --stack-bytes or --max-depth");
}

int coverage_read(struct coverage *coverage, struct session *session, const char *of_what)
{
	struct cell cells[NR_COVERAGE_KINDS];

	for (int kind = 0; kind < NR_COVERAGE_KINDS; kind++) {
		cells[kind] = cell_int((int64_t)coverage->interval[kind]);
		coverage->run[kind] += coverage->interval[kind];
		coverage->interval[kind] = 0;
	}
	give_verdict(coverage, session, of_what);
	return table_add(coverage->table, cells);
}
