// SPDX-License-Identifier: MIT
/* Opens, advances and closes the window that all BPF programs read. */
#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collect/tracer/private.h"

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
}

static void begin_epoch(struct tracer *tracer, __u32 epoch, uint64_t time_ns)
{
	tracer->window->edge_ns[epoch % WINDOW_EDGES] = tracer_to_kernel_time(tracer, time_ns);
	crowd_begin_interval(tracer, time_ns);
	__atomic_store_n(&tracer->window->epoch, epoch, __ATOMIC_RELEASE);
}

void window_open(struct tracer *tracer)
{
	uint64_t now = session_span(tracer->session).start_ns;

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
