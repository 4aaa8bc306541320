// SPDX-License-Identifier: MIT
/* asp-profile: where the CPU's time goes, as sampled stacks. */
#include <errno.h>

#include "collect/profile/sampler.h"
#include "collect/profile/samples.h"
#include "collect/profile/tables.h"
#include "collect/sched/waits.h"
#include "profile.skel.h"

struct profile {
	struct plan_request request;
	struct cpu_mask cpus; /* empty for all */
	bool sort_by_total;

	struct session *session;
	struct tracer *tracer;
	struct stack_source *stack_source;
	struct plan plan;
	struct profile_bpf *skel;
	struct sampler *sampler;
	struct waits waits;
	struct samples samples;
	struct profile_tables tables;

	struct budget_user budget_user; /* with --wall, that of the waits stands for both */
	uint64_t nr_taken[2];           /* by epoch % 2 */
};

static const char *parse_cpus(const char *arg, void *field)
{
	return cpu_mask_parse(arg, field) ? NULL : "CPU numbers such as 3 or 0-7,16";
}

static const char *parse_sort(const char *arg, void *field)
{
	*(bool *)field = !strcmp(arg, "total");
	return list_has("self,total", arg) ? NULL : "self or total";
}

#define FIELD(type, field) OWN_FIELD(type, struct profile, field)

static const struct option_def options[] = {
	{ "tid", .key = 'L' },
	{ "frequency", .key = 'F', .arg = "HZ", FIELD(OPTION_NUMBER, request.frequency), .min = 1,
	  .doc = "Samples a second on each busy CPU (99)" },
	{ "count", .key = 'c', .arg = "N", FIELD(OPTION_NUMBER, request.period), .min = 1,
	  .max = 1ULL << 40, .doc = "One sample in every N events, instead" },
	{ "event", .key = 'e', .arg = "EVENT", FIELD(OPTION_TEXT, request.event),
	  .doc = "Sample on this, not on cycles or the CPU clock" },
	{ "wall", FIELD(OPTION_FLAG, request.wall), .doc = "Time both on and off the CPU" },
	{ "cpu", .key = 'C', .arg = "LIST", FIELD(OPTION_CUSTOM, cpus), .parse = parse_cpus,
	  .doc = "Only these CPUs" },
	{ "include-idle", .key = 'I', FIELD(OPTION_FLAG, request.idle),
	  .doc = "Sample idle CPUs too" },
	{ "sort", .arg = "SHARE", FIELD(OPTION_CUSTOM, sort_by_total), .parse = parse_sort,
	  .words = "self,total", .doc = "Order functions by self or total (self)" },
	{ "annotations", .key = 'a', SHARED_FIELD(OPTION_FLAG, stacks.annotate),
	  .doc = "Put '_[k]' after kernel frames" },
	{ OPTION_USER_STACKS },
	{ OPTION_KERNEL_STACKS },
	{ OPTION_DELIMITED },
	{ OPTION_FOLDED },
	{},
};

static int open_waits(struct profile *profile)
{
	const struct offcpu_config all = { .max_ns = UINT64_MAX };
	const struct offcpu_output output = { .add = profile_tables_add_wait,
					      .ctx = &profile->tables };

	if (cpu_mask_count(&profile->cpus) || session_groups_by(profile->session, "cpu"))
		return session_misuse(
			profile->session,
			"a thread that waits is on no CPU; leave out --wall, or -C and --by cpu");
	return waits_open(&profile->waits, profile->session, &all, output);
}

static int profile_open(void *state, struct session *session)
{
	struct profile *profile = state;
	struct plan_request *request = &profile->request;
	int err;

	profile->session = session;
	request->ipc = session_opts(session)->pmu;
	err = plan_make(&profile->plan, request, session);
	err = err ?: tracer_get(session, &profile->tracer);
	err = err ?: stack_source_get(session, &profile->stack_source);
	if (err)
		return err;
	err = profile_tables_open(&profile->tables, session, &profile->plan,
				  profile->sort_by_total);
	return err || !request->wall ? err : open_waits(profile);
}

static int take_sample(void *ctx, const void *record, size_t size)
{
	const struct profile_sample *sample = record;
	struct profile *profile = ctx;
	const struct stack_sample *stack = (const void *)(sample + 1);
	struct named_stack named;
	int err;

	(profile->request.wall ? &profile->waits.budget_user : &profile->budget_user)->nr_stacks++;
	err = stack_source_name(profile->stack_source, stack, &named)
		      ?: stack_source_share(profile->stack_source, stack, 0, &named);
	if (err || sample->owner.epoch == EPOCH_OF_DEPENDENCY)
		return err;
	profile->nr_taken[sample->owner.epoch % 2] += sample->owner.stream == STREAM_MAIN;
	return samples_add(&profile->samples, sample, &named);
}

static int load_program(struct profile *profile)
{
	__u32 by = task_fields_asked(profile->session) | BY_COMM;
	struct profile_bpf *skel;
	int err;

	skel = profile->skel = profile_bpf__open_opts(tracer_open_opts(profile->tracer));
	if (!skel)
		return -errno;
	skel->rodata->stack_config = stack_source_config(profile->stack_source);
	skel->rodata->sampling.idle = profile->request.idle;
	skel->rodata->sampling.exact = session_opts(profile->session)->stacks.exact;
	for (int stream = 0; stream < NR_STREAMS; stream++)
		skel->rodata->sampling.regular |= profile->plan.streams[stream].regular << stream;
	err = tracer_add_ring(profile->tracer, skel->maps.samples,
			      stack_source_ring_size(profile->stack_source), take_sample, profile)
		      ?: bpf_map__set_max_entries(skel->maps.skipped,
						  task_tally_size(profile->session, by));
	return err ?: tracer_load(profile->tracer, skel->skeleton);
}

static int profile_load(void *state)
{
	struct profile *profile = state;
	const struct cpu_mask *cpus = cpu_mask_count(&profile->cpus) ? &profile->cpus : NULL;
	int err = load_program(profile);

	session_method(profile->session, "samples", profile->plan.streams[STREAM_MAIN].event);
	if (!err && profile->request.wall)
		err = waits_load(&profile->waits);
	if (err)
		return err;
	return sampler_new(profile->session, &profile->plan, cpus, profile->skel->progs.on_sample,
			   &profile->sampler);
}

static void set_stride(struct profile *profile, double stride)
{
	profile->skel->data->stride = (__u32)clamp(stride, STRIDE_ONE, STRIDE_MAX);
}

static int profile_poll(void *state)
{
	struct profile *profile = state;
	const struct budget *budget = stack_source_budget(profile->stack_source);
	int err = 0;

	if (profile->request.wall) {
		/* A sample has the same chance of a stack as a wait that lasts one period. */
		err = waits_poll(&profile->waits);
		set_stride(profile, STRIDE_ONE * (double)waits_period_ns(&profile->waits) /
					    (double)profile->plan.streams[STREAM_MAIN].period);
	} else {
		set_stride(profile, profile->skel->data->stride *
					    budget_slowdown(budget, &profile->budget_user));
	}
	return err ?: sampler_poll(profile->sampler);
}

static int report_gaps(struct profile *profile)
{
	struct profile_gaps gaps = profile->skel->bss->gaps;
	int err = session_lost_so_far(profile->session, "missed", gaps.missed);

	if (gaps.throttled)
		session_hint(
			profile->session,
			"the kernel paused sampling, which went past kernel.perf_event_max_sample_rate; raise -c or lower -F");
	return err ?: session_lost_so_far(profile->session, "throttled", gaps.throttled);
}

static int profile_read(void *state)
{
	struct profile *profile = state;
	__u32 epoch = tracer_epoch(profile->tracer);
	int err;

	err = tracer_drain(profile->tracer, profile->skel->maps.skipped, samples_add_skipped,
			   &profile->samples)
		      ?: samples_drain(&profile->samples, epoch, profile_tables_add_samples,
				       &profile->tables);
	if (!err && profile->request.wall)
		err = waits_read(&profile->waits, &profile->tables.estimated_ns);
	err = err ?: profile_tables_finish(&profile->tables, profile->nr_taken[epoch % 2]);
	profile->nr_taken[epoch % 2] = 0;
	return err ?: report_gaps(profile);
}

static void profile_close(void *state)
{
	struct profile *profile = state;

	sampler_free(profile->sampler);
	profile_bpf__destroy(profile->skel);
	samples_clear(&profile->samples);
	waits_close(&profile->waits);
}

static const struct card cards[] = {
	{ "flame", "code", "stacks", "On-CPU flame graph", .id = "on-cpu",
	  .timed_title = "Wall-clock flame graph" },
	{ "grid", "code", "functions", "Hot functions", .id = "functions", .large = true },
	{ "wall", "code", "stacks", "Wall-clock flame graph", .id = "wall", .order = 2,
	  .waits = "offcpu.stacks", .run_times = "tsa.threads" },
	{},
};

const struct collector profile_collector = {
	.name = "profile",
	.summary = "Where CPU time goes: sampled stacks and the hottest functions",
	.examples = "  asp-profile -p 181 10                the hottest functions over 10 s\n"
		    "  asp-profile 30 | flamegraph.pl > cpu.svg\n"
		    "  asp-profile -e page-faults -- ./job  who touches new memory\n"
		    "  asp-profile -p 181 --wall 10         time on and off the CPU together\n"
		    "  asp-profile -p 181 --pmu 30          with each function's IPC",
	.subject = "on-CPU stacks",
	.keys = TASK_KEYS,
	.flags = TAKES_TARGET | TAKES_STACKS | TAKES_BTF | TAKES_DURATION | PAGE_HAS_PIDS,
	.layout = { "code", cards },
	.options = options,
	.state_size = sizeof(struct profile),
	.open = profile_open,
	.load = profile_load,
	.poll = profile_poll,
	.read = profile_read,
	.close = profile_close,
};
