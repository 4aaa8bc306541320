// SPDX-License-Identifier: MIT
#include "collect/net/source.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "sys/sysfs.h"

#include "sockets.skel.h"

#define SPARE_SOCKETS 16384
/* Long enough for a daemon to fork, and for its parent to exit. */
#define RESCAN_DELAY_NS (250 * NSEC_PER_MSEC)
/* A scan reads every open file. Waiting this many times its length keeps it to 0.2% of a CPU. */
#define RESCAN_PAUSE 500

struct sockets {
	struct session *session;
	struct tracer *tracer;
	struct sockets_bpf *skel;
	unsigned int needs;
	struct listener_set listeners;

	__u64 changes_when_scanned;
	uint64_t rescan_pause_ns;
	uint64_t rescan_at_ns; /* 0: none is due */
};

static const char *const shared_maps[] = { "asp_sockets", "asp_listeners", "asp_old_sockets",
					   "asp_ports" };

int sockets_load(struct sockets *sockets, struct bpf_object_skeleton *skeleton)
{
	int err = 0;

	for (size_t i = 0; !err && i < ARRAY_SIZE(shared_maps); i++)
		err = bpf_map__reuse_fd(
			bpf_object__find_map_by_name(*skeleton->obj, shared_maps[i]),
			bpf_object__find_map_fd_by_name(sockets->skel->obj, shared_maps[i]));
	return err ?: tracer_load(sockets->tracer, skeleton);
}

/* Returns what @program does. */
static int run_for(const struct bpf_program *program, const __u64 *listener)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = listener, .ctx_size_in = sizeof(*listener));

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
		result = run_for(program, &listener);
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

static int update_listeners(void *state)
{
	struct sockets *sockets = state;
	__u64 listener = 0;
	int err = 0;

	if (!(sockets->needs & NEED_LISTENERS))
		return 0;
	while (!err && next_listener(sockets, &listener)) {
		err = run_for(sockets->skel->progs.describe_listener, &listener);
		if (err > 0)
			err = listener_set_update(&sockets->listeners,
						  &sockets->skel->bss->described);
	}
	/* A listener that the walk no longer found is in the ring by now. */
	err = err ?: tracer_consume(sockets->tracer);
	listener_set_advance(&sockets->listeners, tracer_epoch(sockets->tracer));
	return err;
}

static int scan_files(struct sockets *sockets)
{
	struct sockets_bpf *skel = sockets->skel;
	uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int err;

	sockets->changes_when_scanned = skel->bss->listener_changes;
	sockets->rescan_at_ns = 0;
	skel->bss->scan++;
	err = iterator_run(skel->links.find_wanted, 0, NULL, NULL)
		      ?: iterator_run(skel->links.find_holders, 0, NULL, NULL);
	sockets->rescan_pause_ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began) * RESCAN_PAUSE;
	return err;
}

static bool listeners_changed(const struct sockets *sockets)
{
	return sockets->skel->bss->listener_changes != sockets->changes_when_scanned;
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
	struct sockets_bpf *skel = sockets_bpf__open_opts(tracer_open_opts(sockets->tracer));
	int err;

	if (!skel)
		return -errno;
	sockets->skel = skel;
	skel->rodata->track_connections = sockets->needs & NEED_CONNECTIONS;
	skel->rodata->report_listeners = sockets->needs & NEED_LISTENERS;
	err = bpf_map__set_max_entries(skel->maps.asp_old_sockets,
				       skel->rodata->track_connections ? max_open_sockets() : 1);
	err = err ?: tracer_load(sockets->tracer, skel->skeleton);
	if (!err)
		err = tracer_watch_ring(sockets->tracer, skel->maps.closed_listeners, take_state,
					&sockets->listeners);
	if (err)
		return err;
	err = scan_files(sockets) ?: iterator_run(skel->links.find_unheld, 0, NULL, NULL);
	return err ? tracer_fail(sockets->tracer, err, "find the open sockets") : 0;
}

/* Whoever called listen() may since have handed the socket on, as a daemon does. */
static int sockets_poll(void *state)
{
	struct sockets *sockets = state;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	if (!listeners_changed(sockets))
		return 0;
	if (!sockets->rescan_at_ns)
		sockets->rescan_at_ns = now + MAX(RESCAN_DELAY_NS, sockets->rescan_pause_ns);
	return now < sockets->rescan_at_ns ? 0 : scan_files(sockets);
}

static int sockets_read(void *state)
{
	struct sockets *sockets = state;
	int err = 0;

	if (session_is_over(sockets->session) && listeners_changed(sockets))
		err = scan_files(sockets);
	err = err ?: update_listeners(sockets);
	if (session_is_over(sockets->session) && sockets->needs & NEED_LISTENERS &&
	    !sockets->listeners.any_wanted)
		session_hint(sockets->session, "no traced process listened on a TCP port");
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
