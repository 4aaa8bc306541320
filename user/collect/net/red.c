// SPDX-License-Identifier: MIT
/* asp-red: the rate, errors and duration of the requests to each service, and of who calls whom. */
#include <bpf/bpf.h>
#include <errno.h>

#include "collect/net/columns.h"
#include "collect/net/red_tables.h"
#include "collect/net/source.h"
#include "collect/net/transfer_hooks.h"
#include "collect/tracer/local_rows.h"

#include "transfers.h"

#include "red.skel.h"

#define SERVICE_TALLIES 4096
#define OWNER_TALLIES 16384

struct red {
	struct session *session;
	struct tracer *tracer;
	struct sockets *sockets;
	struct red_bpf *skel;
	struct red_tables tables;
};

static int red_open(void *state, struct session *session)
{
	unsigned int needs = NEED_LISTENERS | NEED_CONNECTIONS | NEED_UNIX;
	struct red *red = state;
	int err = tracer_get(session, &red->tracer) ?: sockets_get(session, needs, &red->sockets);

	red->session = session;
	return err ?: red_tables_open(&red->tables, session, red->tracer);
}

static int red_load(void *state)
{
	struct red *red = state;
	__u32 size = task_fields_asked(red->session) ? OWNER_TALLIES : SERVICE_TALLIES;
	int err;

	red->skel = red_bpf__open_opts(tracer_open_opts(red->tracer));
	if (!red->skel)
		return -errno;
	transfers_prepare(red->session, red->tracer, red->skel->obj,
			  &red->skel->rodata->transfer_calls);
	err = bpf_map__set_max_entries(red->skel->maps.tallies, size);
	err = err ?: sockets_load(red->sockets, red->skel->skeleton);
	err = err ?: sockets_walk_listeners(red->sockets, red->skel->progs.trace_port);
	if (err)
		return err;
	err = iterator_run(red->skel->links.trace_clients, 0, NULL, NULL);
	return err ? tracer_fail(red->tracer, err, "find the open connections") : 0;
}

static int red_poll(void *state)
{
	const struct red *red = state;

	return sockets_run(red->skel->progs.sweep, 0);
}

static int add_service(void *ctx, const void *key, const void *value)
{
	const struct service_key *service = key;

	return red_add_service(ctx, service->netns, service->port, value);
}

/* A resolver that listens on every address is known to be this machine's only on loopback. */
static bool find_callee(const struct red *red, const struct row_key *row, struct owner *owner)
{
	const struct ip_address any_ipv4 = { { 0, 0, htonl(0xffff) } }, any = {};
	struct callee_key key = { row->server, row->kind };
	int callees = bpf_map__fd(red->skel->maps.callees);
	struct in6_addr to;

	if (!bpf_map_lookup_elem(callees, &key, owner))
		return true;
	memcpy(&to, &row->server.address, sizeof(to));
	if (row->kind != ROW_DNS_CALL ||
	    (IN6_IS_ADDR_V4MAPPED(&to) ? to.s6_addr[12] != IN_LOOPBACKNET
				       : !IN6_IS_ADDR_LOOPBACK(&to)))
		return false;
	key.server.address = any_ipv4;
	if (IN6_IS_ADDR_V4MAPPED(&to) && !bpf_map_lookup_elem(callees, &key, owner))
		return true;
	key.server.address = any;
	return !bpf_map_lookup_elem(callees, &key, owner);
}

static int add_row(void *ctx, const void *key, const void *value)
{
	const struct request_tally *tally = value;
	const struct row_key *row = key;
	char text[UNIX_NAME_SIZE + 1];
	struct callee callee = {};
	struct red *red = ctx;
	struct unix_path path;
	struct owner owner;

	if ((row->kind == ROW_UNIX_SERVICE || row->kind == ROW_UNIX_CALL) &&
	    !bpf_map_lookup_elem(bpf_map__fd(red->skel->maps.unix_paths), &row->server.address,
				 &path)) {
		unix_path_format(text, path.name, path.size);
		callee.path = text;
	}
	if (row->kind == ROW_UNIX_SERVICE)
		return red_add_unix_service(&red->tables,
					    &(struct owner){ row->task, tally->owner.label },
					    row->server.netns, callee.path, tally);
	callee.owner = find_callee(red, row, &owner) ? &owner : NULL;
	return red_add_calls(&red->tables, row, &callee, tally);
}

static int add_listener(void *ctx, const struct listener_report *listener)
{
	const struct listener_state *state = &listener->state;
	const struct request_tally tally = {
		.errors[ERROR_LISTEN_DROP] = listener->drops,
		.owner = state->owner,
	};
	char path[UNIX_NAME_SIZE + 1];

	if (state->kind == LISTENER_TCP)
		return red_add_service(ctx, state->endpoint.netns, state->endpoint.port, &tally);
	unix_path_format(path, state->name, state->name_size);
	return red_add_unix_service(ctx, &state->owner, state->endpoint.netns, path, &tally);
}

/* Listeners come last, so that a service is named after its listener's owner. */
static int red_read(void *state)
{
	struct red *red = state;
	struct red_tables *tables = &red->tables;
	struct tracer *tracer = red->tracer;
	const struct red_bpf *skel = red->skel;
	int err = sockets_run(skel->progs.sweep, tracer_epoch(tracer));

	if (!err)
		err = local_rows_drain(tracer, skel->maps.receive_rows, skel->maps.tallies,
				       add_service, tables);
	if (!err)
		err = local_rows_drain(tracer, skel->maps.transmit_rows, skel->maps.tallies,
				       add_service, tables);
	err = err ?: tracer_drain(tracer, skel->maps.rows, add_row, red);
	if (skel->bss->has_unread_replies)
		session_hint(
			red->session,
			"workers outside the target send some replies, whose HTTP status is not read; --comm or --cgroup takes them in");
	return err ?: listener_set_visit(sockets_listeners(red->sockets), add_listener, tables);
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

static const struct card cards[] = {
	{ "grid", "network", "services", "Services", .order = 3 },
	{ "latency", "network", "services", "Request duration", .order = 3 },
	{ "grid", "network", "unix_services", "Services on Unix sockets", .order = 3 },
	{ "latency", "network", "unix_services", "Request duration on Unix sockets", .order = 3 },
	{ "grid", "network", "calls", "Who calls whom", .order = 3 },
	{ "latency", "network", "calls", "Call duration", .order = 3 },
	{},
};

const struct collector red_collector = {
	.name = "red",
	.summary = "Rate, errors and duration of requests, and who calls whom",
	.examples = "  asp-red                 every service, until Ctrl-C\n"
		    "  asp-red -T 1 10         ten reports, a second apart\n"
		    "  asp-red --by cgroup     with each service's container or unit\n",
	.subject = "requests and calls",
	.keys = OWNER_KEYS,
	.flags = TAKES_TARGET | TAKES_BTF | TAKES_INTERVAL,
	.layout = { "network", cards },
	.options = options,
	.state_size = sizeof(struct red),
	.open = red_open,
	.load = red_load,
	.poll = red_poll,
	.read = red_read,
	.close = red_close,
};
