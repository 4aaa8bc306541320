// SPDX-License-Identifier: MIT
/* asp-accept: how full each listener's accept queue gets, and how long connections wait in it. */
#include <errno.h>

#include "collect/net/columns.h"
#include "collect/net/source.h"
#include "collect/net/unix_table.h"
#include "sys/kernel.h"

#include "accept.h"
#include "accept.skel.h"

#define ACCEPT_HOOK "security_sock_graft"

struct accept {
	struct ip_versions versions;
	bool no_wait;

	struct session *session;
	struct tracer *tracer;
	struct sockets *sockets;
	struct accept_bpf *skel;
	struct table *table;
	struct table *unix_table;
};

enum {
	COL_ADDRESS = NR_OWNER_COLUMNS,
	COL_PORT,
	COL_IFINDEX,
	COL_SOCKETS,
	COL_BACKLOG,
	COL_SOMAXCONN,
	COL_CAPPED,
	COL_PEAK,
	COL_QUEUED,
	COL_NONEMPTY,
	COL_CONNECTIONS,
	COL_DROPS,
	COL_DEPTH,
	COL_WAIT,
	NR_COLUMNS,
};

static const struct column columns[NR_COLUMNS] = {
	OWNER_COLUMNS,
	[COL_ADDRESS] = ADDRESS_COLUMN("address", "ADDRESS"),
	[COL_PORT] = { "port", "PORT" },
	[COL_IFINDEX] = { "ifindex" },
	[COL_SOCKETS] = { "sockets", .merge = MERGE_SUM, .snapshot = true },
	[COL_BACKLOG] = { "backlog", "LIMIT", .merge = MERGE_MAX },
	[COL_SOMAXCONN] = { "somaxconn", .merge = MERGE_MAX },
	[COL_CAPPED] = { "capped", "CUT", TYPE_BOOL, .merge = MERGE_MAX },
	[COL_PEAK] = { "peak_depth", "PEAK", .merge = MERGE_MAX, .sort = true },
	[COL_QUEUED] = { "queued", "NOW", .merge = MERGE_SUM, .snapshot = true },
	[COL_NONEMPTY] = { "nonempty_ns", .unit = UNIT_NS, .merge = MERGE_MAX },
	[COL_CONNECTIONS] = { "connections", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	[COL_DROPS] = { "drops", "DROPS", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	[COL_DEPTH] = { "depth", "DEPTH", TYPE_HIST, .merge = MERGE_SUM, .drawn = true },
	[COL_WAIT] = { "wait_ns", "WAIT", TYPE_HIST, UNIT_NS, MERGE_SUM, STAT_P99, .drawn = true },
};

static const struct table_def listeners_table = { "listeners", TABLE_COLUMNS(columns) };

static int accept_open(void *state, struct session *session)
{
	struct accept *accept = state;
	bool ip_only = accept->versions.ipv4_only || accept->versions.ipv6_only;
	int err = ip_versions_check(session, &accept->versions)
			  ?: tracer_get(session, &accept->tracer)
			  ?: sockets_get(session, NEED_LISTENERS | (ip_only ? 0 : NEED_UNIX), &accept->sockets);

	if (err)
		return err;
	accept->session = session;
	accept->table = owner_table(session, &listeners_table);
	accept->unix_table = unix_table_new(session);
	return accept->table && accept->unix_table ? 0 : -ENOMEM;
}

/* Attaches the best hook that works, and returns its name; NULL if none does. */
static const char *attach_accept_hook(struct accept_bpf *skel)
{
	if (bpf_program__autoload(skel->progs.on_graft))
		skel->links.on_graft = bpf_program__attach(skel->progs.on_graft);
	if (skel->links.on_graft)
		return "fentry";
	skel->links.on_graft_kprobe =
		kernel_attach_kprobe(skel->progs.on_graft_kprobe, kernel_open_kprobe(ACCEPT_HOOK));
	return skel->links.on_graft_kprobe ? "kprobe" : NULL;
}

static void load_unattached(struct bpf_program *program, bool load)
{
	bpf_program__set_autoload(program, load);
	bpf_program__set_autoattach(program, false);
}

static int shrink_wait_maps(struct accept_bpf *skel)
{
	return bpf_map__set_max_entries(skel->maps.queued, 1)
		       ?: bpf_map__set_max_entries(skel->maps.queues, 1)
		       ?: bpf_map__set_max_entries(skel->maps.members, 1);
}

static int accept_load(void *state)
{
	struct accept *accept = state;
	struct accept_bpf *skel = accept_bpf__open_opts(tracer_open_opts(accept->tracer));
	bool waits = !accept->no_wait;
	const char *hook;
	int err;

	if (!skel)
		return -errno;
	accept->skel = skel;
	skel->rodata->time_waits = waits;
	load_unattached(skel->progs.on_graft,
			waits && kernel_loads_fentry(tracer_btf(accept->tracer), ACCEPT_HOOK));
	load_unattached(skel->progs.on_graft_kprobe, waits);
	bpf_program__set_autoload(skel->progs.on_destroy, waits);
	bpf_program__set_autoload(skel->progs.find_queued, waits);
	bpf_program__set_autoload(skel->progs.end_last_waits, waits);
	err = waits ? 0 : shrink_wait_maps(skel);
	err = err ?: sockets_load(accept->sockets, skel->skeleton);
	if (err || !waits)
		return err;
	hook = attach_accept_hook(skel);
	skel->bss->clock = hook ? ACCEPTS_BY_HOOK : ACCEPTS_BY_TIMER;
	session_method(accept->session, "accepts", hook ?: "timer");
	return sockets_walk_listeners(accept->sockets, skel->progs.find_queued);
}

static int add_row(struct accept *accept, const struct listener_state *listener,
		   struct cell cells[NR_COLUMNS])
{
	struct address_text address;

	if ((accept->versions.ipv4_only && !listener->takes_ipv4) ||
	    (accept->versions.ipv6_only && !listener->takes_ipv6))
		return 0;
	cells[COL_ADDRESS] = address_cell(&listener->endpoint.address, &address);
	cells[COL_PORT] = cell_int(listener->endpoint.port);
	cells[COL_IFINDEX] = cell_int_if(listener->ifindex, listener->ifindex);
	return owner_table_add(accept->tracer, accept->table, &listener->owner,
			       listener->endpoint.netns, cells);
}

static int add_tally(void *ctx, const void *key, const void *value)
{
	struct accept *accept = ctx;
	const struct listener_report *listener = listener_set_find(
		sockets_listeners(accept->sockets), ((const struct accept_key *)key)->listener);
	const struct accept_tally *tally = value;
	struct cell cells[NR_COLUMNS] = {};
	struct hist depth = {}, wait = {};

	hist_merge_raw(&depth, &tally->depth);
	hist_merge_raw(&wait, &tally->wait_ns);
	if (!listener)
		return session_lost(accept->session, "unknown_listener", depth.count ?: wait.count);
	if (!listener->state.wanted)
		return 0;
	cells[COL_PEAK] = cell_int((int64_t)depth.max);
	cells[COL_CONNECTIONS] = cell_int((int64_t)depth.count);
	cells[COL_DEPTH] = cell_hist(&depth);
	cells[COL_WAIT] = cell_hist(accept->no_wait ? NULL : &wait);
	return add_row(accept, &listener->state, cells);
}

static int add_listener(void *ctx, const struct listener_report *listener)
{
	static const struct hist empty;
	const struct listener_state *state = &listener->state;
	struct accept *accept = ctx;
	struct cell cells[NR_COLUMNS] = {
		[COL_SOCKETS] = cell_int(1),
		[COL_BACKLOG] = cell_int(state->backlog),
		[COL_SOMAXCONN] = cell_int(state->somaxconn),
		[COL_CAPPED] = cell_int(state->backlog == state->somaxconn),
		[COL_PEAK] = cell_int(listener->peak_depth),
		[COL_QUEUED] = cell_int(state->closed ? 0 : state->depth),
		[COL_NONEMPTY] = cell_int((int64_t)listener->nonempty_ns),
		[COL_CONNECTIONS] = cell_int(0),
		[COL_DROPS] = cell_int(listener->drops),
		[COL_DEPTH] = cell_hist(&empty),
		[COL_WAIT] = cell_hist(accept->no_wait ? NULL : &empty),
	};

	if (state->kind != LISTENER_TCP)
		return unix_table_add(accept->tracer, accept->unix_table, listener);
	if (listener->drops && state->backlog == state->somaxconn)
		session_hint(
			accept->session,
			"port %u drops connections, and net.core.somaxconn caps its queue at %u",
			state->endpoint.port, state->somaxconn);
	return add_row(accept, state, cells);
}

static int accept_read(void *state)
{
	struct accept *accept = state;
	struct accept_bpf *skel = accept->skel;
	int err = 0;

	if (skel->bss->clock == ACCEPTS_BY_TIMER && session_is_over(accept->session))
		err = sockets_run(skel->progs.end_last_waits, tracer_epoch(accept->tracer));
	err = err ?: tracer_drain(accept->tracer, skel->maps.tallies, add_tally, accept);
	err = err ?: listener_set_visit(sockets_listeners(accept->sockets), add_listener, accept);
	if (err || accept->no_wait)
		return err;
	return session_lost_so_far(accept->session, "accept_unseen", skel->bss->accepts_unseen);
}

static void accept_close(void *state)
{
	accept_bpf__destroy(((struct accept *)state)->skel);
}

static const struct option_def options[] = {
	{ "no-wait", OWN_FIELD(OPTION_FLAG, struct accept, no_wait),
	  .doc = "Do not time the waits, which costs a little for each connection" },
	{ OPTION_IPV4(struct accept) },
	{ OPTION_IPV6(struct accept) },
	{ OPTION_TIMESTAMP },
	{ OPTION_MILLISECONDS },
	{},
};

static const struct card cards[] = {
	{ "grid", "network", "listeners", "Listeners", .id = "listeners", .order = 1 },
	{ "grid", "network", "unix_listeners", "Unix listeners", .id = "unix-listeners",
	  .order = 1 },
	{},
};

const struct collector accept_collector = {
	.name = "accept",
	.summary = "Accept queues: depth, drops, and the wait to be accepted",
	.examples = "  asp-accept              every listener, until Ctrl-C\n"
		    "  asp-accept -T 1 10      ten reports, a second apart\n"
		    "  asp-accept --comm nginx --no-wait\n",
	.subject = "accept queues",
	.keys = OWNER_KEYS,
	.flags = TAKES_TARGET | TAKES_BTF | TAKES_INTERVAL,
	.layout = { "network", cards },
	.options = options,
	.state_size = sizeof(struct accept),
	.open = accept_open,
	.load = accept_load,
	.read = accept_read,
	.close = accept_close,
};
