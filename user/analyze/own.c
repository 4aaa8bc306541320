// SPDX-License-Identifier: MIT
#include "analyze/own.h"

#include <stdlib.h>

#include "child_name.h"

int own_pid(const struct run *run)
{
	return (int)strtol(run_fact(run, FACT_ASP_PID) ?: "", NULL, 10);
}

/* Its children start after the host has been described, so only their names tell. */
bool own_is_process(int asp_pid, double pid, const char *comm)
{
	return asp_pid && (pid == asp_pid || child_is_named(comm, asp_pid));
}

static bool is_own_row(const struct table *table, size_t row, void *asp_pid)
{
	const char *comm = table_text(table, row, "comm");

	return comm && own_is_process(*(int *)asp_pid, table_number(table, row, "pid"), comm);
}

void own_drop_rows(struct run *run)
{
	int asp_pid = own_pid(run);

	for (size_t i = 0; i < run->nr_reports; i++) {
		const struct report *report = &run->reports[i];

		for (size_t j = 0; j < report->nr_tables; j++)
			table_remove_if(report->tables[j], is_own_row, &asp_pid);
	}
}
