// SPDX-License-Identifier: MIT
/* asp-red: the rate, errors and duration of the requests to each TCP service. */
#include <errno.h>

#include "collect/net/columns.h"
#include "collect/net/source.h"
#include "collect/tracer/local_rows.h"

#include "red.h"
#include "red.skel.h"

#define SERVICE_TALLIES 4096
#define OWNER_TALLIES 16384

struct red {
	struct session *session;
	struct tracer *tracer;
	struct sockets *sockets;
	struct red_bpf *skel;
	struct table *table;
};

enum {
	COL_PORT = NR_OWNER_COLUMNS,
	COL_REQUESTS,
	COL_RATE,
	COL_ERRORS,
	COL_DURATION,
	COL_CAUSES,
	NR_COLUMNS,
};

static const struct column columns[NR_COLUMNS] = {
	OWNER_COLUMNS,
	[COL_PORT] = { "port", "PORT" },
	[COL_REQUESTS] = { "requests", .unit = UNIT_COUNT, .merge = MERGE_SUM, .sort = true },
	[COL_RATE] = { "requests_per_second", "REQUESTS", TYPE_REAL, UNIT_PER_SECOND, MERGE_SUM },
	[COL_ERRORS] = { "errors", "ERRORS", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	[COL_DURATION] = { "duration_ns", "", TYPE_HIST, UNIT_NS, MERGE_SUM, STAT_P50 | STAT_P99,
			   .drawn = true },
	[COL_CAUSES] = { "errors_by_cause", "CAUSES", TYPE_COUNTS, UNIT_COUNT, MERGE_SUM },
};

static const struct table_def services_table = { "services", TABLE_COLUMNS(columns),
						 .max_rows = 40 };

static const char *const error_names[NR_SERVICE_ERRORS] = {
	[ERROR_RESET] = "reset",
	[ERROR_TIMEOUT] = "timeout",
	[ERROR_UNANSWERED] = "unanswered",
	[ERROR_LISTEN_DROP] = "listen_drop",
};

static int red_open(void *state, struct session *session)
{
	struct red *red = state;
	int err = tracer_get(session, &red->tracer)
			  ?: sockets_get(session, NEED_LISTENERS | NEED_CONNECTIONS, &red->sockets);

	if (err)
		return err;
	red->session = session;
	red->table = owner_table(session, &services_table);
	return red->table ? 0 : -ENOMEM;
}

static int red_load(void *state)
{
	struct red *red = state;
	__u32 size = task_fields_asked(red->session) ? OWNER_TALLIES : SERVICE_TALLIES;
	int err;

	red->skel = red_bpf__open_opts(tracer_open_opts(red->tracer));
	if (!red->skel)
		return -errno;
	err = bpf_map__set_max_entries(red->skel->maps.tallies, size);
	err = err ?: sockets_load(red->sockets, red->skel->skeleton);
	return err ?: sockets_walk_listeners(red->sockets, red->skel->progs.trace_port);
}

static int add_row(struct red *red, __u32 netns, __u32 port, const struct service_tally *tally)
{
	double seconds = session_seconds(red->session);
	struct cell cells[NR_COLUMNS] = {};
	struct counts causes = {};
	struct hist duration = {};
	int err = 0;

	for (size_t i = 0; !err && i < NR_SERVICE_ERRORS; i++)
		err = tally->errors[i] ? counts_add(&causes, error_names[i], tally->errors[i]) : 0;
	hist_merge_raw(&duration, &tally->duration_ns);
	cells[COL_PORT] = cell_int(port);
	cells[COL_REQUESTS] = cell_int((int64_t)tally->requests);
	cells[COL_RATE] = cell_real((double)tally->requests / seconds);
	cells[COL_ERRORS] = cell_int((int64_t)counts_total(&causes));
	cells[COL_DURATION] = cell_hist(&duration);
	cells[COL_CAUSES] = cell_counts(&causes);
	err = err ?: owner_table_add(red->tracer, red->table, &tally->owner, netns, cells);
	counts_clear(&causes);
	return err;
}

static int add_tally(void *ctx, const void *key, const void *value)
{
	const struct service_key *service = key;

	return add_row(ctx, service->netns, service->port, value);
}

static int add_listener(void *ctx, const struct listener_report *listener)
{
	const struct service_tally tally = {
		.errors[ERROR_LISTEN_DROP] = listener->drops,
		.owner = listener->state.owner,
	};

	return add_row(ctx, listener->state.endpoint.netns, listener->state.endpoint.port, &tally);
}

/* Listeners come last, so that a service is named after its listener's owner. */
static int red_read(void *state)
{
	struct red *red = state;
	const struct bpf_map *tallies = red->skel->maps.tallies;
	struct tracer *tracer = red->tracer;
	int err;

	err = local_rows_drain(tracer, red->skel->maps.receive_rows, tallies, add_tally, red);
	if (!err)
		err = local_rows_drain(tracer, red->skel->maps.transmit_rows, tallies, add_tally,
				       red);
	return err ?: listener_set_visit(sockets_listeners(red->sockets), add_listener, red);
}

static void red_close(void *state)
{
	red_bpf__destroy(((struct red *)state)->skel);
}

static const struct option_def options[] = {
	{ OPTION_TIMESTAMP },
	{ OPTION_MILLISECONDS },
	{},
};

const struct collector red_collector = {
	.name = "red",
	.summary = "Request rate, errors and duration of each TCP service",
	.examples = "  asp-red                 every service, until Ctrl-C\n"
		    "  asp-red -T 1 10         ten reports, a second apart\n"
		    "  asp-red --by cgroup     with each service's container or unit\n",
	.subject = "requests to TCP services",
	.keys = OWNER_KEYS,
	.flags = TAKES_TARGET | TAKES_BTF | TAKES_INTERVAL,
	.options = options,
	.state_size = sizeof(struct red),
	.open = red_open,
	.load = red_load,
	.read = red_read,
	.close = red_close,
};
