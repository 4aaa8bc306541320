// SPDX-License-Identifier: MIT
#include "collect/net/source.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "sys/sysfs.h"

#include "sockets.skel.h"

#define LISTENER_RING_SIZE (1 << 20)
#define SPARE_SOCKETS 16384
/* A scan reads every open file. Waiting this many times its length keeps it to 0.2% of a CPU. */
#define SCAN_PAUSE 500
/* A listener that seems to have changed hands is not kept waiting: so many scans can come early. */
#define EARLY_SCANS 4
/* With no sign of a change, scans are this many pauses apart. */
#define ROUTINE_PAUSES 4
#define MIN_ROUTINE_PAUSE_NS (250 * NSEC_PER_MSEC)
/* The pause after a review of the listeners, which slows them only if there are thousands. */
#define REVIEW_PAUSE 200

struct sockets {
	struct session *session;
	struct tracer *tracer;
	struct sockets_bpf *skel;
	unsigned int needs;
	struct listener_set listeners;

	__u64 changes_when_scanned;
	__u32 handovers_when_scanned;
	uint64_t scan_pause_ns;
	uint64_t scanned_ns;
	uint64_t scan_due_ns;
	uint64_t review_due_ns;
};

static const char *const shared_maps[] = { "asp_sockets", "asp_listeners", "asp_old_sockets",
					   "asp_ports", "asp_handovers" };

int sockets_load(struct sockets *sockets, struct bpf_object_skeleton *skeleton)
{
	int err = 0;

	for (size_t i = 0; !err && i < ARRAY_SIZE(shared_maps); i++)
		err = bpf_map__reuse_fd(
			bpf_object__find_map_by_name(*skeleton->obj, shared_maps[i]),
			bpf_object__find_map_fd_by_name(sockets->skel->obj, shared_maps[i]));
	return err ?: tracer_load(sockets->tracer, skeleton);
}

int sockets_run(const struct bpf_program *program, __u64 argument)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));

	return bpf_prog_test_run_opts(bpf_program__fd(program), &run) ?: (int)run.retval;
}

/* If *@listener has closed the walk starts over, so a listener may come up twice. */
static bool next_listener(const struct sockets *sockets, __u64 *listener)
{
	return !bpf_map_get_next_key(bpf_map__fd(sockets->skel->maps.asp_listeners),
				     *listener ? listener : NULL, listener);
}

int sockets_walk_listeners(struct sockets *sockets, const struct bpf_program *program)
{
	__u64 listener = 0;
	int result = 0;

	while (result > 0 || (!result && next_listener(sockets, &listener)))
		result = sockets_run(program, listener);
	return result ? tracer_fail(sockets->tracer, result, "walk the listening sockets") : 0;
}

struct listener_set *sockets_listeners(struct sockets *sockets)
{
	return &sockets->listeners;
}

static int take_state(void *ctx, const void *state, size_t size)
{
	return listener_set_update(ctx, state);
}

static int review_listeners(struct sockets *sockets)
{
	uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int err = sockets_run(sockets->skel->progs.review_listeners, 0);

	sockets->review_due_ns = clock_ns(CLOCK_MONOTONIC) +
				 (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began) * REVIEW_PAUSE;
	return err;
}

static int update_listeners(void *state)
{
	struct sockets *sockets = state;
	__u64 listener = 0;
	int err;

	if (!(sockets->needs & NEED_LISTENERS))
		return 0;
	err = review_listeners(sockets);
	while (!err && next_listener(sockets, &listener)) {
		err = sockets_run(sockets->skel->progs.describe_listener, listener);
		if (err > 0)
			err = listener_set_update(&sockets->listeners,
						  &sockets->skel->bss->described);
	}
	/* A listener that the walk no longer found is in the ring by now. */
	err = err ?: tracer_consume(sockets->tracer);
	return err ?: listener_set_advance(&sockets->listeners, tracer_epoch(sockets->tracer));
}

static bool connections_may_have_moved(const struct sockets *sockets)
{
	return sockets->needs & NEED_CONNECTIONS &&
	       sockets->skel->bss->handovers != sockets->handovers_when_scanned;
}

static int scan_once(struct sockets *sockets, bool connections)
{
	struct sockets_bpf *skel = sockets->skel;
	__u32 handovers = skel->bss->handovers;
	int err;

	sockets->changes_when_scanned = skel->bss->listener_changes;
	skel->bss->scan_connections = connections;
	skel->bss->scan++;
	err = iterator_run(skel->links.find_wanted, 0, NULL, NULL);
	err = err ?: iterator_run(skel->links.find_holders, 0, NULL, NULL);
	err = err ?: sockets_run(skel->progs.list_listeners, 0);
	err = err ?: review_listeners(sockets);
	if (err || !connections)
		return err;
	sockets->handovers_when_scanned = handovers;
	return sockets_run(skel->progs.publish_handovers, handovers);
}

/* Connections far outnumber listeners, and are recorded only at first and after a handover. */
static int scan_files(struct sockets *sockets)
{
	bool first = !sockets->skel->bss->scan;
	uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID), now;
	int err = scan_once(sockets, first && sockets->needs & NEED_CONNECTIONS);

	if (!err && connections_may_have_moved(sockets))
		err = scan_once(sockets, true);
	now = clock_ns(CLOCK_MONOTONIC);
	sockets->scan_pause_ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began) * SCAN_PAUSE;
	sockets->scanned_ns = now;
	sockets->scan_due_ns = MAX(sockets->scan_due_ns, now) + sockets->scan_pause_ns;
	return err;
}

static bool listeners_changed(const struct sockets *sockets)
{
	return sockets->skel->bss->listener_changes != sockets->changes_when_scanned;
}

static bool scan_is_due(const struct sockets *sockets, uint64_t now)
{
	if (listeners_changed(sockets))
		return now + EARLY_SCANS * sockets->scan_pause_ns >= sockets->scan_due_ns;
	return now >= sockets->scan_due_ns &&
	       now - sockets->scanned_ns >=
		       MAX(ROUTINE_PAUSES * sockets->scan_pause_ns, MIN_ROUTINE_PAUSE_NS);
}

static int sockets_open(void *state, struct session *session)
{
	struct sockets *sockets = state;

	sockets->session = session;
	return tracer_get(session, &sockets->tracer);
}

static __u32 max_open_sockets(void)
{
	struct sysfs_line open_files;

	sysfs_read(&open_files, "/proc/sys/fs/file-nr");
	return strtoul(open_files.text, NULL, 10) + SPARE_SOCKETS;
}

static int sockets_load_own(void *state)
{
	struct sockets *sockets = state;
	const struct target_opts *target = &session_opts(sockets->session)->target;
	struct sockets_bpf *skel = sockets_bpf__open_opts(tracer_open_opts(sockets->tracer));
	int err;

	if (!skel)
		return -errno;
	sockets->skel = skel;
	skel->rodata->track_connections = sockets->needs & NEED_CONNECTIONS;
	skel->rodata->report_listeners = sockets->needs & NEED_LISTENERS;
	skel->rodata->track_unix = sockets->needs & NEED_UNIX;
	bpf_program__set_autoload(skel->progs.on_rename, target->comm);
	bpf_program__set_autoload(skel->progs.on_exec, target->cgroup || target->command);
	err = bpf_map__set_max_entries(skel->maps.asp_old_sockets,
				       skel->rodata->track_connections ? max_open_sockets() : 1);
	err = err
		      ?: tracer_add_ring(sockets->tracer, skel->maps.closed_listeners,
					 LISTENER_RING_SIZE, take_state, &sockets->listeners);
	err = err ?: tracer_load(sockets->tracer, skel->skeleton);
	if (err)
		return err;
	err = scan_files(sockets) ?: iterator_run(skel->links.find_unheld, 0, NULL, NULL);
	return err ? tracer_fail(sockets->tracer, err, "find the open sockets") : 0;
}

static int sockets_poll(void *state)
{
	struct sockets *sockets = state;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	int err = now < sockets->review_due_ns ? 0 : review_listeners(sockets);

	return err || !scan_is_due(sockets, now) ? err : scan_files(sockets);
}

static int sockets_read(void *state)
{
	struct sockets *sockets = state;
	bool is_last = session_is_over(sockets->session);
	int err = 0;

	sockets->listeners.traced_ns += llround(session_seconds(sockets->session) * NSEC_PER_SEC);
	if (is_last && sockets->needs & NEED_LISTENERS)
		err = scan_files(sockets);
	err = err ?: update_listeners(sockets);
	if (is_last && sockets->needs & NEED_LISTENERS && !sockets->listeners.any_wanted)
		session_hint(sockets->session, "no traced process listened on a TCP port%s",
			     sockets->needs & NEED_UNIX ? " or a Unix socket" : "");
	return err;
}

static void sockets_close(void *state)
{
	struct sockets *sockets = state;

	listener_set_clear(&sockets->listeners);
	sockets_bpf__destroy(sockets->skel);
}

static const struct collector sockets_source = {
	.name = "sockets",
	.state_size = sizeof(struct sockets),
	.open = sockets_open,
	.load = sockets_load_own,
	.start = update_listeners,
	.poll = sockets_poll,
	.read = sockets_read,
	.close = sockets_close,
};

int sockets_get(struct session *session, unsigned int needs, struct sockets **sockets)
{
	int err = session_source(session, &sockets_source, sockets);

	if (!err)
		(*sockets)->needs |= needs;
	return err;
}
