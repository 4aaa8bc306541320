// SPDX-License-Identifier: MIT
#include "collect/growth_source.h"

#include <errno.h>
#include <unistd.h>

#include "array.h"
#include "collect/profile/samples.h"
#include "collect/tracer/task_columns.h"
#include "growth.skel.h"

/* Beside other collectors it takes few stacks, and its maps add to the time to start. */
#define SPARING_RING_SIZE (2 << 20)
#define SPARING_KEYS 4096

struct growth_source {
	struct session *session;
	struct tracer *tracer;
	struct stack_source *stack_source;
	__u32 by; /* of enum task_field */
	struct growth_bpf *skel;
	struct budget_user budget_user;
	struct samples samples;
	struct named_stack unsampled;

	struct growth *rows;
	size_t nr_rows, capacity;
};

const struct growth *growth_source_rows(const struct growth_source *source, size_t *nr)
{
	*nr = source->nr_rows;
	return source->rows;
}

void growth_source_split_by_pid(struct growth_source *source)
{
	source->by |= BY_PID;
}

static int growth_source_open(void *state, struct session *session)
{
	struct growth_source *source = state;
	int err;

	source->session = session;
	source->by = task_fields_asked(session) | BY_COMM;
	err = tracer_get(session, &source->tracer)
		      ?: stack_source_get(session, &source->stack_source);
	return err ?: stack_source_mark(source->stack_source, "[unsampled]", &source->unsampled);
}

static int take_sample(void *ctx, const void *record, size_t size)
{
	const struct profile_sample *sample = record;
	struct growth_source *source = ctx;
	struct named_stack named;

	source->budget_user.nr_stacks++;
	return stack_source_name(source->stack_source, (const void *)(sample + 1), &named)
		       ?: samples_add(&source->samples, sample, &named);
}

static int growth_source_load(void *state)
{
	struct growth_source *source = state;
	const struct run_opts *opts = session_opts(source->session);
	bool sparing = opts->sparing && !opts->stacks.exact;
	__u32 keys = task_tally_size(source->session, source->by);
	__u32 ring_size = stack_source_ring_size(source->stack_source);
	struct growth_bpf *skel;
	int err;

	skel = source->skel = growth_bpf__open_opts(tracer_open_opts(source->tracer));
	if (!skel)
		return -errno;
	skel->rodata->stack_config = stack_source_config(source->stack_source);
	skel->rodata->stack_config.kernel = false; /* it is always that of a page fault */
	skel->rodata->by = source->by;
	skel->rodata->page_size = getpagesize();
	skel->rodata->exact = opts->stacks.exact;
	skel->rodata->sparing = sparing;
	err = tracer_add_ring(source->tracer, skel->maps.samples,
			      sparing ? SPARING_RING_SIZE : ring_size, take_sample, source)
		      ?: bpf_map__set_max_entries(skel->maps.skipped,
						  sparing ? SPARING_KEYS : keys);
	return err ?: tracer_load(source->tracer, skel->skeleton);
}

static int growth_source_poll(void *state)
{
	struct growth_source *source = state;
	const struct budget *budget = stack_source_budget(source->stack_source);
	double stride = source->skel->data->stride * budget_slowdown(budget, &source->budget_user);

	source->skel->data->stride = (__u32)clamp(stride, STRIDE_ONE, STRIDE_MAX);
	return 0;
}

static int add_row(void *ctx, const struct sample_owner *owner, const struct named_stack *named,
		   struct sample_count count)
{
	struct growth_source *source = ctx;
	int err = array_reserve(source->rows, source->capacity, source->nr_rows + 1);

	if (err)
		return err;
	source->rows[source->nr_rows++] = (struct growth){
		.task = owner->task,
		.named = named && named->stack->depth ? *named : source->unsampled,
		.bytes = count.events,
	};
	return 0;
}

static int growth_source_read(void *state)
{
	struct growth_source *source = state;

	source->nr_rows = 0;
	return tracer_drain(source->tracer, source->skel->maps.skipped, samples_add_skipped,
			    &source->samples)
		       ?: samples_drain(&source->samples, tracer_epoch(source->tracer), add_row,
					source);
}

static void growth_source_close(void *state)
{
	struct growth_source *source = state;

	growth_bpf__destroy(source->skel);
	samples_clear(&source->samples);
	free(source->rows);
}

static const struct collector collector = {
	.name = "growth source",
	.state_size = sizeof(struct growth_source),
	.open = growth_source_open,
	.load = growth_source_load,
	.poll = growth_source_poll,
	.read = growth_source_read,
	.close = growth_source_close,
};

int growth_source_get(struct session *session, struct growth_source **source)
{
	return session_source(session, &collector, source);
}
