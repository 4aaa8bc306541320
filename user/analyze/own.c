// SPDX-License-Identifier: MIT
#include "analyze/own.h"

#include <stdlib.h>

#include "sys/helper.h"
#include "sys/statfs_helper.h"
#include "util.h"

/* They start after the host has been described, so only their names tell. */
#define CHILDREN HELPER_NAME "," STATFS_HELPER_NAME

bool run_made_by(const struct run *run, double pid, const char *comm)
{
	const char *own = run_fact(run, FACT_ASP_PID);

	return (own && strtod(own, NULL) == pid) || list_has(CHILDREN, comm);
}

bool row_is_own(const struct run *run, const struct table *table, size_t row)
{
	const char *comm = table_text(table, row, "comm");

	return comm && run_made_by(run, table_number(table, row, "pid"), comm);
}
