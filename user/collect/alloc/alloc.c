// SPDX-License-Identifier: MIT
/* asp-alloc: who allocates memory, and what is never freed. See docs/internals/allocations.md. */
#include <errno.h>

#include "collect/alloc/tables.h"
#include "collect/growth_source.h"
#include "collect/tracer/task_columns.h"
#include "model/units.h"

#include "alloc.skel.h"

#define FAULT_MARK "[page faults]"
#define MAX_EXACT_BLOCKS (1 << 20)
/* The period of sampling is reviewed this often, if the probes have been in place meanwhile. */
#define REVIEW_NS (500 * NSEC_PER_MSEC)
#define FIRST_QUOTA 256
#define MAX_QUOTA 4096
#define QUOTA_USED 0.7
#define MAX_PERIOD (1ULL << 32)

struct alloc {
	bool leaks, all;

	struct session *session;
	struct tracer *tracer;
	struct stack_source *stack_source;
	struct growth_source *growth;
	bool has_targets;       /* their memory is followed */
	struct alloc_bpf *skel; /* NULL if there are to be no uprobes */
	struct uprobe_method method;
	struct prober *prober;
	struct targets targets;
	struct heap heap;
	struct alloc_tables tables;

	struct prober_totals at_review, at_read;
	uint64_t budget_reviews;
	double stacks_allowed; /* since the last review */
	uint64_t nr_samples;
	bool has_seen_any;
};

static const struct option_def options[] = {
	{ "leaks", OWN_FIELD(OPTION_FLAG, struct alloc, leaks),
	  .doc = "Show what is still held, by age, and what keeps growing" },
	{ "all", OWN_FIELD(OPTION_FLAG, struct alloc, all),
	  .doc = "Place no uprobes: show the stacks that take new pages" },
	{ OPTION_FOLDED },
	{},
};

static int alloc_open(void *state, struct session *session)
{
	const struct run_opts *opts = session_opts(session);
	struct alloc *alloc = state;
	bool is_named = !target_is_whole_machine(&opts->target);
	int err;

	alloc->session = session;
	alloc->all |= !is_named;
	alloc->has_targets = !alloc->all || alloc->leaks;
	alloc->heap.exact = opts->stacks.exact;
	if (alloc->leaks && !is_named)
		return session_misuse(session, "--leaks needs a target; give -p PID or -- COMMAND");
	if (alloc->leaks && opts->interval_ns)
		return session_misuse(session,
				      "--leaks judges the run as a whole; leave out --interval");
	err = alloc_tables_open(&alloc->tables, session, alloc->leaks)
		      ?: tracer_get(session, &alloc->tracer);
	err = err ?: stack_source_get(session, &alloc->stack_source);
	err = err ?: growth_source_get(session, &alloc->growth);
	if (err || !alloc->has_targets)
		return err;
	growth_source_split_by_pid(alloc->growth);
	alloc->targets = (struct targets){ session, alloc->tracer, alloc->stack_source,
					   .heap = &alloc->heap };
	return targets_open(&alloc->targets);
}

static int take_record(void *ctx, const void *record, size_t size)
{
	const struct alloc_sample *sample = record;
	const struct stack_sample *stack = (const void *)(sample + 1);
	struct alloc *alloc = ctx;
	struct target *target;
	struct named_stack named;
	int err;

	if (sample->type == RECORD_FREE)
		return heap_free(&alloc->heap, record);
	alloc->nr_samples++;
	target = targets_find(&alloc->targets, (pid_t)sample->block.pid);
	/* A brief command is gone before its name has been read. */
	if (target && stack->tid == stack->pid)
		memcpy(target->label.comm, sample->task.comm, COMM_SIZE);
	err = stack_source_name(alloc->stack_source, stack, &named);
	if (!err && !named.stack->depth)
		err = stack_source_mark(alloc->stack_source, "[unsampled]", &named);
	if (err)
		return err;
	return heap_allocate(&alloc->heap, sample, &named,
			     target ? tracer_to_kernel_time(alloc->tracer, target->origin_ns)
				    : sample->time_ns);
}

static int open_program(struct alloc *alloc)
{
	int err;

	alloc->skel = alloc_bpf__open_opts(tracer_open_opts(alloc->tracer));
	if (!alloc->skel)
		return -errno;
	err = uprobe_method_choose(&alloc->method, alloc->skel->progs.alloc_probe,
				   tracer_btf(alloc->tracer));
	if (err != -EOPNOTSUPP)
		return err;
	session_hint(alloc->session, "this kernel has no uprobes, so only page faults are shown");
	alloc_bpf__destroy(alloc->skel);
	alloc->skel = NULL;
	return 0;
}

static int alloc_load(void *state)
{
	struct alloc *alloc = state;
	int err = alloc->all ? 0 : open_program(alloc);
	struct alloc_bpf *skel = alloc->skel;

	session_method(alloc->session, "allocations",
		       !skel                 ? "rss_stat"
		       : alloc->method.multi ? "uprobe_multi"
					     : "uprobe");
	if (err || !skel)
		return err;
	skel->rodata->stack_config = stack_source_config(alloc->stack_source);
	skel->rodata->stack_config.kernel = false;
	skel->rodata->exact = alloc->heap.exact;
	skel->bss->sampling = (struct alloc_sampling){ .period = 1, .quota = FIRST_QUOTA };
	alloc->heap.followed = skel->maps.blocks;
	alloc->targets.counts = skel->bss->counts;
	err = tracer_add_ring(alloc->tracer, skel->maps.records,
			      stack_source_ring_size(alloc->stack_source), take_record, alloc)
		      ?: bpf_map__set_max_entries(skel->maps.blocks, alloc->heap.exact
									     ? MAX_EXACT_BLOCKS
									     : 2 * HEAP_MAX_BLOCKS);
	return err ?: tracer_load(alloc->tracer, skel->skeleton);
}

static int fail_to_probe(struct alloc *alloc, int err)
{
	if (err == -EPERM || err == -EACCES)
		return session_fail(
			alloc->session, err,
			"may not place uprobes; run as root, or add --all to do without");
	return session_fail(alloc->session, err, "cannot place uprobes: %s; --all does without",
			    strerror(-err));
}

/* Not in load, so that only a run of this command places a probe, and never asp doctor. */
static int alloc_start(void *state)
{
	struct alloc *alloc = state;
	const struct prober_opts opts = {
		.skel = alloc->skel,
		.method = alloc->method,
		.share = alloc->heap.exact
				 ? 0
				 : session_opts(alloc->session)->stacks.budget_percent / 100,
		.clock_offset_ns = (int64_t)tracer_to_kernel_time(alloc->tracer, 0),
	};
	int err = alloc->skel ? prober_new(&opts, &alloc->prober) : 0;

	if (err)
		return fail_to_probe(alloc, err);
	alloc->targets.prober = alloc->prober;
	err = alloc->has_targets ? targets_poll(&alloc->targets) : 0;
	if (err || !alloc->prober)
		return err;
	err = prober_start(alloc->prober);
	targets_discount_probes(&alloc->targets);
	return err ? fail_to_probe(alloc, err) : 0;
}

/* Samples come in bursts, so the budget's allowance is gathered up for each. */
static void review_sampling(struct alloc *alloc)
{
	const struct budget *budget = stack_source_budget(alloc->stack_source);
	volatile struct alloc_sampling *sampling = &alloc->skel->bss->sampling;
	struct prober_totals totals = prober_totals(alloc->prober);
	double taken = sampling->taken, quota = sampling->quota, period = (double)sampling->period;

	if (budget->reviews != alloc->budget_reviews)
		alloc->stacks_allowed += budget->stacks_allowed;
	alloc->budget_reviews = budget->reviews;
	if (totals.wall_ns - alloc->at_review.wall_ns < REVIEW_NS ||
	    totals.probed_ns <= alloc->at_review.probed_ns)
		return;
	/* As many as there would have been, had the period not doubled. */
	if (taken > quota)
		taken = quota +
			STACKS_PER_DOUBLING * (exp2((taken - quota) / STACKS_PER_DOUBLING) - 1);
	period *= fmax(taken / (quota * QUOTA_USED), 0.25);
	sampling->quota = (__u32)clamp(alloc->stacks_allowed, STACKS_PER_DOUBLING, MAX_QUOTA);
	sampling->period = (__u64)clamp(period * quota / sampling->quota, 1, MAX_PERIOD);
	sampling->taken = 0;
	alloc->stacks_allowed = 0;
	alloc->at_review = totals;
}

static int alloc_poll(void *state)
{
	struct alloc *alloc = state;

	if (alloc->prober && !alloc->heap.exact)
		review_sampling(alloc);
	return alloc->has_targets ? targets_poll(&alloc->targets) : 0;
}

static int add_faults(struct alloc *alloc, const struct growth *growth)
{
	struct stack_pool *pool = session_pool(alloc->session);
	struct named_stack named = { stack_pool_append(pool, growth->named.stack, FAULT_MARK),
				     growth->named.coverage };
	struct site *site = named.stack ? heap_site(&alloc->heap, &growth->task, &named) : NULL;

	if (!site)
		return -ENOMEM;
	site->is_of_faults = true;
	site->flows[tracer_epoch(alloc->tracer) % 2].bytes += (double)growth->bytes;
	return 0;
}

/* Where probes see a process's whole heap, its page faults would only count that a second time. */
static bool is_shown(struct alloc *alloc, const struct site *site)
{
	const struct target *target = targets_find(&alloc->targets, (pid_t)site->key.task.pid);

	return !site->is_of_faults || site->held_bytes > 0 || !target || !target->allocator ||
	       target->runtime;
}

static void say_what_is_unseen(struct alloc *alloc, const struct target *target)
{
	if (target->runtime)
		session_hint(
			alloc->session,
			"asp cannot see the objects in %s's garbage-collected heap, nor what keeps them alive; stacks that end in " FAULT_MARK
			" made that heap grow",
			target->runtime);
	else if (!target->allocator && target->nr_files &&
		 !(target->is_newcomer && target->has_ended))
		session_hint(
			alloc->session,
			"found no malloc in %s, so only its page faults are shown; if it is stripped, install its debug file",
			target->label.comm);
}

static int read_targets(struct alloc *alloc, const struct prober_totals *totals,
			struct alloc_scale scale)
{
	struct session *session = alloc->session;
	uint64_t end_ns = session_span(session).end_ns;
	int err = 0;

	if (session_is_over(session))
		heap_settle(&alloc->heap, tracer_to_kernel_time(alloc->tracer, end_ns));
	for (size_t slot = 0; !err && slot < ALLOC_MAX_PROCESSES; slot++) {
		struct target *target = &alloc->targets.all[slot];

		if (!target->pid)
			continue;
		target->growth.frees_seen =
			totals->interrupted
				? fmin(totals->frees_seen_ns / totals->wall_ns, nextafter(1, 0))
				: 1;
		if (session_is_over(session))
			err = suspects_judge(&alloc->heap, target, tracer_epoch(alloc->tracer),
					     alloc_tables_add_leak, &alloc->tables);
		say_what_is_unseen(alloc, target);
		if (target->origin_ns + target->growth.end_ns >= session_span(session).start_ns ||
		    !target->has_ended)
			err = err
				      ?: alloc_tables_add_target(&alloc->tables, target,
								 &alloc->heap, scale);
		target->resident_before = target->resident;
	}
	return err;
}

static bool is_contended(const struct prober_totals *totals)
{
	return 2 * totals->nr_contended > totals->nr_windows;
}

static int read_probing(struct alloc *alloc, const struct prober_totals *totals)
{
	const struct prober_totals interval = {
		.probed_ns = totals->probed_ns - alloc->at_read.probed_ns,
		.lost_ns = totals->lost_ns - alloc->at_read.lost_ns,
		.nr_windows = totals->nr_windows - alloc->at_read.nr_windows,
	};
	int err = alloc_tables_add_probing(&alloc->tables, &interval, alloc->nr_samples);

	alloc->at_read = *totals;
	alloc->nr_samples = 0;
	if (is_contended(totals))
		session_hint(
			alloc->session,
			"it is short of CPU, which hides how much the probes slow it; shares hold, but rates are unknown and totals too low");
	else if (2 * totals->nr_saturated > totals->nr_windows)
		session_hint(
			alloc->session,
			"it allocates so often that any probe slows it many times over; shares hold, but rates are too low");
	if (totals->err)
		session_hint(alloc->session, "some processes are not probed: %s",
			     strerror(-totals->err));
	return err
		       ?: session_lost_so_far(alloc->session, "returns",
					      alloc->skel->bss->nr_missed_returns);
}

static const char *why_no_leak(const struct alloc *alloc)
{
	if (session_seconds(alloc->session) < 1)
		return "the run was too short to tell a leak from what is merely held";
	if (!alloc->targets.has_found_any)
		return "no process could be measured, so no leak would show; its main thread must be alive";
	return "no leak: nothing kept growing all through the run";
}

static int give_verdict(struct alloc *alloc, const struct prober_totals *totals)
{
	char what[160];

	alloc->has_seen_any |= alloc->tables.stacks->nr_rows > 0;
	snprintf(what, sizeof(what), "%s", alloc->has_seen_any ? "allocated" : "allocations");
	if (!alloc->has_seen_any && session_is_over(alloc->session) &&
	    session_opts(alloc->session)->target.pids.nr)
		session_hint(
			alloc->session,
			"-p leaves out children; for a server's workers, give --comm or --cgroup");
	if (totals->interrupted)
		text_append(what, sizeof(what), ", estimated from %s of the time (%s, costing %s)",
			    quantity_of(totals->probed_ns / totals->wall_ns, UNIT_RATIO).text,
			    COUNTED(totals->nr_windows, "window"),
			    quantity_of(totals->lost_ns / totals->wall_ns, UNIT_RATIO).text);
	else if (alloc->prober)
		text_append(what, sizeof(what), ", probing all the time");
	if (alloc->leaks && !alloc->tables.leaks->nr_rows)
		session_hint(alloc->session, "%s", why_no_leak(alloc));
	return coverage_read(&alloc->tables.coverage, alloc->session,
			     alloc->prober ? what : "new memory");
}

static struct alloc_scale scale_of(const struct alloc *alloc, const struct prober_totals *totals)
{
	const struct prober_totals *before = &alloc->at_read;
	double represented_ns = totals->represented_ns - before->represented_ns;
	struct alloc_scale scale = { 1, 1 };

	if (!totals->interrupted)
		return scale;
	/* Cycles do not end with the interval, so its windows stand for more time or less. */
	scale.rate =
		represented_ns > 0 ? (totals->wall_ns - before->wall_ns) / represented_ns : NAN;
	/* The totals of intervals must add up as they are. */
	if (!session_opts(alloc->session)->interval_ns)
		scale.total = scale.rate;
	if (is_contended(totals))
		scale.rate = NAN;
	return scale;
}

static int alloc_read(void *state)
{
	struct alloc *alloc = state;
	struct prober_totals totals =
		alloc->prober ? prober_totals(alloc->prober) : (struct prober_totals){};
	struct alloc_scale scale = scale_of(alloc, &totals);
	size_t nr_rows;
	const struct growth *rows = growth_source_rows(alloc->growth, &nr_rows);
	int err = 0;

	if (alloc->prober && session_is_over(alloc->session))
		prober_stop(alloc->prober);
	for (size_t i = 0; !err && i < nr_rows; i++)
		err = add_faults(alloc, &rows[i]);
	err = err ?: read_targets(alloc, &totals, scale);
	for (const struct site *site = alloc->heap.sites; !err && site; site = site->hh.next) {
		if (is_shown(alloc, site))
			err = alloc_tables_add_site(&alloc->tables, site, scale);
	}
	alloc_tables_set_shares(&alloc->tables);
	heap_end_interval(&alloc->heap, tracer_epoch(alloc->tracer));
	if (!err && alloc->prober)
		err = read_probing(alloc, &totals);
	return err ?: give_verdict(alloc, &totals);
}

static int alloc_stop(void *state)
{
	struct alloc *alloc = state;

	return alloc->has_targets ? targets_poll(&alloc->targets) : 0;
}

static void alloc_close(void *state)
{
	struct alloc *alloc = state;

	prober_free(alloc->prober);
	targets_close(&alloc->targets);
	heap_clear(&alloc->heap);
	alloc_bpf__destroy(alloc->skel);
}

static const struct card cards[] = {
	{ "grid", "memory", "leaks", "What keeps growing", .id = "leaks", .order = 10 },
	{ "grid", "memory", "held", "Still held, by age", .id = "held", .order = 11 },
	{ "flame", "memory", "stacks", "Heap flame graph", "held_bytes", "heap", .order = 12 },
	{ "grid", "memory", "callers", "Who allocates", .id = "allocators", .order = 13,
	  .large = true },
	{ "flame", "memory", "stacks", "Allocation flame graph", "allocated_bytes", "allocations",
	  .order = 14 },
	{ "grid", "memory", "probing", "What was probed", .id = "probing", .order = 15 },
	{},
};

const struct collector alloc_collector = {
	.name = "alloc",
	.summary = "Who allocates memory, and what leaks",
	.examples = "  asp-alloc -p 181 10                   bytes, calls, sizes and lifetimes\n"
		    "  asp-alloc -p 181 --leaks --lines 30   the line that leaks, and how fast\n"
		    "  asp-alloc -p 181 -o heap.pb.gz 30     a heap profile for pprof\n"
		    "  asp-alloc --exact --leaks -- ./job    every call, whatever it costs\n"
		    "  asp-alloc --all 10                    who takes new pages, with no uprobe",
	.subject = "allocations",
	.keys = TASK_KEYS,
	.flags = TAKES_TARGET | TAKES_STACKS | TAKES_BTF | TAKES_DURATION,
	.runs_alone = true,
	.layout = { "memory", cards },
	.options = options,
	.state_size = sizeof(struct alloc),
	.open = alloc_open,
	.load = alloc_load,
	.start = alloc_start,
	.poll = alloc_poll,
	.stop = alloc_stop,
	.read = alloc_read,
	.close = alloc_close,
};
