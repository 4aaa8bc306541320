// SPDX-License-Identifier: MIT
/* What differs between the hosts, and which collectors only one run has. */
#include <string.h>

#include "analyze/compare/comparison.h"

static int add_difference(struct comparison *comparison, const char *group, const char *name,
			  const char *before, const char *after)
{
	if (before && after ? !strcmp(before, after) : before == after)
		return 0;
	return table_add(table_at(comparison, TABLE_ENVIRONMENT),
			 (struct cell[]){ cell_text(group), cell_text(name), cell_text(before),
					  cell_text(after) });
}

static const char *presence(const struct run *run, const char *collector)
{
	return run_next(run, collector, NULL) ? "recorded" : NULL;
}

/* Both sides go in, and the table drops what is said twice. */
static int add_side(struct comparison *comparison, const struct run *side)
{
	const struct run *before = comparison->merged[BEFORE], *after = comparison->merged[AFTER];
	int err = 0;

	for (size_t row = 0; !err && row < side->host->nr_rows; row++) {
		const char *name = table_text(side->host, row, "name") ?: "";

		if (!strcmp(name, FACT_ASP_PID))
			continue;
		err = add_difference(comparison, table_text(side->host, row, "group"), name,
				     run_fact(before, name), run_fact(after, name));
	}
	for (size_t i = 0; !err && i < side->nr_reports; i++) {
		const char *name = side->reports[i].command;

		err = add_difference(comparison, "collector", name, presence(before, name),
				     presence(after, name));
	}
	return err;
}

int compare_environment(struct comparison *comparison)
{
	return add_side(comparison, comparison->merged[BEFORE])
		       ?: add_side(comparison, comparison->merged[AFTER]);
}
