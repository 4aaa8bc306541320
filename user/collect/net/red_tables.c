// SPDX-License-Identifier: MIT
#include "collect/net/red_tables.h"

#include <errno.h>

#include "collect/net/columns.h"

/* Every table has these, though not in the same place. */
enum {
	REQUESTS,
	RATE,
	ERRORS,
	DURATION,
	CAUSES,
	GOODBYES,
	NR_FIGURES,
};

/* clang-format off */
#define FIGURE_COLUMNS(first, count, heading, errors_heading, causes_heading)                     \
	[(first) + REQUESTS] = { count, .unit = UNIT_COUNT, .merge = MERGE_SUM, .sort = true },   \
	[(first) + RATE] = { count "_per_second", heading, TYPE_REAL, UNIT_PER_SECOND,            \
			     MERGE_SUM },                                                         \
	[(first) + ERRORS] = { "errors", errors_heading, .unit = UNIT_COUNT, .merge = MERGE_SUM,  \
			       .spare = true },                                                   \
	[(first) + DURATION] = { "duration_ns", "", TYPE_HIST, UNIT_NS, MERGE_SUM,                \
				 STAT_P50 | STAT_P99 },                                           \
	[(first) + CAUSES] = { "errors_by_cause", causes_heading, TYPE_COUNTS, UNIT_COUNT,        \
			       MERGE_SUM },                                                       \
	[(first) + GOODBYES] = { "goodbyes", .unit = UNIT_COUNT, .merge = MERGE_SUM }
/* clang-format on */

enum {
	SERVICE_ADDRESS = NR_OWNER_COLUMNS,
	SERVICE_FIGURES,
	NR_SERVICE_COLUMNS = SERVICE_FIGURES + NR_FIGURES,
};

static const struct column service_columns[NR_SERVICE_COLUMNS] = {
	OWNER_COLUMNS,
	[SERVICE_ADDRESS] = { "port", "PORT" },
	FIGURE_COLUMNS(SERVICE_FIGURES, "requests", "REQUESTS", "ERRORS", "CAUSES"),
};

/* Paths and callees need the room, so text shows errors only by their causes. */
static const struct column unix_columns[NR_SERVICE_COLUMNS] = {
	OWNER_COLUMNS,
	[SERVICE_ADDRESS] = { "path", "UNIX SOCKET", TYPE_TEXT },
	FIGURE_COLUMNS(SERVICE_FIGURES, "requests", "REQUESTS", NULL, "ERRORS"),
};

enum {
	CALL_CALLEE = NR_OWNER_COLUMNS,
	CALL_PROTOCOL,
	CALL_ADDRESS,
	CALL_PORT,
	CALL_PATH,
	CALL_PID,
	CALL_COMM,
	CALL_FIGURES,
	CALL_NXDOMAIN = CALL_FIGURES + NR_FIGURES,
	NR_CALL_COLUMNS,
};

static const struct column call_columns[NR_CALL_COLUMNS] = {
	OWNER_COLUMNS,
	[CALL_CALLEE] = { "callee", "CALLEE", TYPE_TEXT, .merge = MERGE_LAST },
	[CALL_PROTOCOL] = { "protocol", .type = TYPE_TEXT },
	[CALL_ADDRESS] = { "address", .type = TYPE_TEXT },
	[CALL_PORT] = { "port" },
	[CALL_PATH] = { "path", .type = TYPE_TEXT },
	[CALL_PID] = { "callee_pid", .merge = MERGE_LAST },
	[CALL_COMM] = { "callee_comm", .type = TYPE_TEXT, .merge = MERGE_LAST },
	FIGURE_COLUMNS(CALL_FIGURES, "calls", "CALLS", NULL, "ERRORS"),
	[CALL_NXDOMAIN] = { "nxdomain", .unit = UNIT_COUNT, .merge = MERGE_SUM },
};

static const struct table_def services = { "services", TABLE_COLUMNS(service_columns),
					   .max_rows = 40 };
static const struct table_def unix_services = { "unix_services", TABLE_COLUMNS(unix_columns),
						.max_rows = 10 };
static const struct table_def calls = { "calls", TABLE_COLUMNS(call_columns), .max_rows = 40 };

static const char *const error_names[NR_REQUEST_ERRORS] = {
	[ERROR_RESET] = "reset",
	[ERROR_TIMEOUT] = "timeout",
	[ERROR_UNANSWERED] = "unanswered",
	[ERROR_LISTEN_DROP] = "listen_drop",
	[ERROR_HTTP_5XX] = "http_5xx",
	[ERROR_REFUSED] = "refused",
	[ERROR_UNREACHABLE] = "unreachable",
	[ERROR_DNS_FAILURE] = "dns_failure",
};

static const char *const protocols[] = {
	[ROW_UNIX_CALL] = "unix",
	[ROW_TCP_CALL] = "tcp",
	[ROW_DNS_CALL] = "dns",
};

int red_tables_open(struct red_tables *tables, struct session *session, struct tracer *tracer)
{
	tables->session = session;
	tables->tracer = tracer;
	tables->services = owner_table(session, &services);
	tables->unix_services = owner_table(session, &unix_services);
	tables->calls = task_table(session, &calls,
				   task_fields_asked(session) & ~(BY_TID | BY_CPU) ?: BY_PID);
	if (!tables->services || !tables->unix_services || !tables->calls)
		return -ENOMEM;
	tables->services->columns[SERVICE_FIGURES + DURATION].drawn = true;
	return 0;
}

/* Adds @cells to @table, with @tally in those from @first. */
static int add_row(struct red_tables *tables, struct table *table, const struct owner *owner,
		   __u32 netns, struct cell *cells, size_t first, const struct request_tally *tally)
{
	struct cell *figures = &cells[first];
	struct counts causes = {};
	struct hist duration = {};
	int err = 0;

	for (size_t i = 0; !err && i < NR_REQUEST_ERRORS; i++)
		err = tally->errors[i] ? counts_add(&causes, error_names[i], tally->errors[i]) : 0;
	hist_merge_raw(&duration, &tally->duration_ns);
	figures[REQUESTS] = cell_int(tally->requests);
	figures[RATE] = cell_real((double)tally->requests / session_seconds(tables->session));
	figures[ERRORS] = cell_int((int64_t)counts_total(&causes));
	figures[DURATION] = cell_hist(&duration);
	figures[CAUSES] = cell_counts(&causes);
	figures[GOODBYES] = cell_int((int64_t)tally->goodbyes);
	cells[COL_NETNS] = cell_int_if(netns, netns);
	if (!err && table == tables->services)
		err = owner_table_add(tables->tracer, table, owner, netns, cells);
	else if (!err) /* text has no room for the namespace */
		err = task_table_add(tables->tracer, table, &owner->key, &owner->label, cells);
	counts_clear(&causes);
	return err;
}

int red_add_service(struct red_tables *tables, __u32 netns, __u32 port,
		    const struct request_tally *tally)
{
	struct cell cells[NR_SERVICE_COLUMNS] = { [SERVICE_ADDRESS] = cell_int(port) };

	return add_row(tables, tables->services, &tally->owner, netns, cells, SERVICE_FIGURES,
		       tally);
}

int red_add_unix_service(struct red_tables *tables, const struct owner *owner, __u32 netns,
			 const char *path, const struct request_tally *tally)
{
	struct cell cells[NR_SERVICE_COLUMNS] = { [SERVICE_ADDRESS] = cell_text(path) };

	return add_row(tables, tables->unix_services, owner, netns, cells, SERVICE_FIGURES, tally);
}

/* As in "postgres:5432", "10.0.0.7:443", "[fd00::7]:443", "php-fpm:/run/fpm" or "DNS 10.0.0.2". */
static void name_callee(char *name, size_t size, const struct row_key *key,
			const struct cell *cells)
{
	const char *comm = cells[CALL_COMM].text, *address = cells[CALL_ADDRESS].text;

	if (key->kind == ROW_UNIX_CALL)
		snprintf(name, size, "%s%s%s", comm ?: "", comm ? ":" : "",
			 cells[CALL_PATH].text ?: "-");
	else if (key->kind == ROW_DNS_CALL)
		snprintf(name, size, "DNS %s", comm ?: address);
	else if (!comm && strchr(address, ':'))
		snprintf(name, size, "[%s]:%u", address, key->server.port);
	else
		snprintf(name, size, "%s:%u", comm ?: address, key->server.port);
}

int red_add_calls(struct red_tables *tables, const struct row_key *key, const struct callee *callee,
		  const struct request_tally *tally)
{
	const struct owner caller = { key->task, tally->owner.label };
	char comm[COMM_SIZE] = "", name[COMM_SIZE + UNIX_NAME_SIZE + 1];
	struct cell cells[NR_CALL_COLUMNS] = {
		[CALL_CALLEE] = cell_text(name),
		[CALL_PROTOCOL] = cell_text(protocols[key->kind]),
		[CALL_PATH] = cell_text(callee->path),
		[CALL_NXDOMAIN] = cell_int_if(key->kind == ROW_DNS_CALL, (int64_t)tally->nxdomain),
	};
	struct address_text address;

	if (key->kind != ROW_UNIX_CALL) {
		cells[CALL_ADDRESS] = address_cell(&key->server.address, &address);
		cells[CALL_PORT] = cell_int(key->server.port);
	}
	if (callee->owner && callee->owner->key.pid) {
		memcpy(comm, callee->owner->label.comm, COMM_SIZE - 1);
		cells[CALL_PID] = cell_int(callee->owner->key.pid);
		cells[CALL_COMM] = cell_text(comm);
	}
	name_callee(name, sizeof(name), key, cells);
	return add_row(tables, tables->calls, &caller, key->server.netns, cells, CALL_FIGURES,
		       tally);
}
