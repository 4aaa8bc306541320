// SPDX-License-Identifier: MIT
#include "analyze/own.h"

#include <stdlib.h>

#include "child_name.h"

bool run_made_by(const struct run *run, double pid, const char *comm)
{
	const char *fact = run_fact(run, FACT_ASP_PID);
	int own;

	if (!fact)
		return false;
	own = (int)strtol(fact, NULL, 10);
	/* Its children start after the host has been described, so only their names tell. */
	return own == pid || child_is_named(comm, own);
}

bool row_is_own(const struct run *run, const struct table *table, size_t row)
{
	const char *comm = table_text(table, row, "comm");

	return comm && run_made_by(run, table_number(table, row, "pid"), comm);
}
