// SPDX-License-Identifier: MIT
/* Opens, advances and closes the window that all BPF programs read. */
#include <bpf/bpf.h>
#include <errno.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collect/tracer/private.h"
#include "collect/tracer/task_columns.h"

#include "short_lived.skel.h"

/*
 * A process's rows cost 100 us or so to read, sort and write, however briefly it lived. So once an
 * interval has had too many births, new processes are grouped by name, until an interval has had
 * few.
 */
#define MAX_BIRTHS 2000 /* however long the interval: this bounds its memory too */
/* Survivors get rows of their own when an interval ends, and this often within a long one. */
#define MAX_STAY_NS (1200 * NSEC_PER_MSEC)

__u32 short_lived_max_births(const struct session *session)
{
	const struct run_opts *opts = session_opts(session);
	uint64_t interval_ns = session_interval_ns(session);
	double seconds = interval_ns ? (double)interval_ns / NSEC_PER_SEC : INFINITY;

	/* The children of a process that is named by its PID are not traced. */
	if (!opts->max_birth_rate || opts->target.pids.nr || opts->target.tids.nr)
		return 0;
	return (__u32)fmin(ceil(opts->max_birth_rate * seconds), MAX_BIRTHS);
}

int short_lived_load(struct tracer *tracer)
{
	if (!tracer->target.groups_births)
		return 0;
	tracer->short_lived_skel = short_lived_bpf__open_opts(&tracer->open_opts);
	return tracer->short_lived_skel ? tracer_load(tracer, tracer->short_lived_skel->skeleton)
					: -errno;
}

static void renew_grouping(struct tracer *tracer, uint64_t now_ns)
{
	bool in_burst = tracer->window->births > tracer->window->max_births;

	if (in_burst)
		session_hint(
			tracer->session,
			"so many processes start that brief ones share a row per name; %s keeps them apart",
			session_opts(tracer->session)->sparing ? "--exact" : "--by pid");
	tracer->window->group_since_ns = in_burst ? tracer_to_kernel_time(tracer, now_ns) : 0;
	tracer->short_lived_renewed_ns = now_ns;
}

void short_lived_poll(struct tracer *tracer)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	/* With many threads, intervals grow. */
	tracer->window->max_births = short_lived_max_births(tracer->session);
	if (now_ns - tracer->short_lived_renewed_ns >= MAX_STAY_NS)
		renew_grouping(tracer, now_ns);
}

int window_new(struct tracer *tracer)
{
	LIBBPF_OPTS(bpf_map_create_opts, opts);
	void *window = mmap(NULL, sizeof(struct window), PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(tracer->skel->maps.asp_window), 0);

	if (window == MAP_FAILED)
		return -errno;
	tracer->window = window;
	tracer->barrier_inner_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, 4, 1, NULL);
	if (tracer->barrier_inner_fd < 0)
		return tracer->barrier_inner_fd;
	opts.inner_map_fd = tracer->barrier_inner_fd;
	tracer->barrier_fd =
		bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "asp_barrier", 4, 4, 1, &opts);
	return tracer->barrier_fd < 0 ? tracer->barrier_fd : 0;
}

void window_free(struct tracer *tracer)
{
	if (tracer->window)
		munmap(tracer->window, sizeof(*tracer->window));
	if (tracer->barrier_fd >= 0)
		close(tracer->barrier_fd);
	if (tracer->barrier_inner_fd >= 0)
		close(tracer->barrier_inner_fd);
	short_lived_bpf__destroy(tracer->short_lived_skel);
}

static void begin_epoch(struct tracer *tracer, __u32 epoch, uint64_t time_ns)
{
	tracer->window->edge_ns[epoch % WINDOW_EDGES] = tracer_to_kernel_time(tracer, time_ns);
	renew_grouping(tracer, time_ns);
	tracer->window->births = 0;
	__atomic_store_n(&tracer->window->epoch, epoch, __ATOMIC_RELEASE);
}

void window_open(struct tracer *tracer)
{
	uint64_t now = session_span(tracer->session).start_ns;

	tracer->window->max_births = short_lived_max_births(tracer->session);
	tracer->window->opened_ns = tracer_to_kernel_time(tracer, now);
	begin_epoch(tracer, 1, now);
}

int window_advance(struct tracer *tracer)
{
	tracer->epoch = tracer->window->epoch;
	begin_epoch(tracer,
		    (tracer->epoch + 1) | (session_is_over(tracer->session) ? WINDOW_CLOSED : 0),
		    session_span(tracer->session).end_ns);
	/* Updating a map of maps returns only when every program that was running has finished. */
	return bpf_map_update_elem(tracer->barrier_fd, &(__u32){ 0 }, &tracer->barrier_inner_fd,
				   BPF_ANY);
}

uint64_t tracer_to_kernel_time(const struct tracer *tracer, uint64_t ns)
{
	return ns + tracer->clock_offset_ns;
}

struct cell tracer_time_cell(const struct tracer *tracer, uint64_t kernel_ns)
{
	return session_time_cell(tracer->session, kernel_ns - tracer->clock_offset_ns);
}

__u32 tracer_epoch(const struct tracer *tracer)
{
	return tracer->epoch;
}

int tracer_drain(struct tracer *tracer, const struct bpf_map *tally, bpf_entry_fn fn, void *ctx)
{
	return map_drain(tally, tracer->epoch, fn, ctx);
}
