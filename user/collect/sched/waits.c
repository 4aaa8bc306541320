// SPDX-License-Identifier: MIT
#include "collect/sched/waits.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "sys/peek.h"

#define CONSUME_PERIOD_NS (2 * NSEC_PER_MSEC)
#define FIRST_PERIOD_NS (200 * NSEC_PER_USEC)
#define MAX_PERIOD_NS 0x1p38
/*
 * What each sample adds to its thread's period, at a budget of 1%. At 5%, a thread that always
 * waits has some 500 samples a second.
 */
#define SAMPLE_BACKOFF_NS (25 * NSEC_PER_USEC)
/* The same for some 100, as often as its runs are sampled. */
#define SPARING_BACKOFF_NS (640 * NSEC_PER_USEC)
/* With CAPTURE_SWITCH_OUT, a wait is looked for once it has lasted this long. */
#define CATCH_PERIOD_NS (50 * NSEC_PER_MSEC)

static const struct stack_sample *stack_of(const struct wait_sample *sample)
{
	return (const void *)(sample + 1);
}

static int take_begun(void *ctx, const void *record, size_t size)
{
	const struct wait_sample *sample = record;
	struct waits *waits = ctx;
	struct named_stack named;
	int err;

	waits->budget_user.nr_stacks++;
	err = stack_source_name(waits->stack_source, stack_of(sample), &named)
		      ?: stack_source_share(waits->stack_source, stack_of(sample),
					    sample->history_start_ns, &named);
	return err || sample->of_dependency ? err
					    : accounts_note_stack(waits->accounts, sample, &named);
}

static int take_ended(void *ctx, const void *record, size_t size)
{
	const struct wait_sample *sample = record;
	struct waits *waits = ctx;

	return sample->of_dependency ? 0 : accounts_wait_ended(waits->accounts, sample);
}

static int take_whole(void *ctx, const void *record, size_t size)
{
	return take_begun(ctx, record, size) ?: take_ended(ctx, record, size);
}

static int take_waker(void *ctx, const void *record, size_t size)
{
	const struct wait_sample *sample = record;
	const char *comm = sample->task.pid ? sample->task.comm : "[outside]";
	struct waits *waits = ctx;
	struct named_stack named;
	bool interrupt;
	int err;

	waits->budget_user.nr_stacks++;
	err = stack_source_name_waker(waits->stack_source, stack_of(sample), &named, &interrupt);
	if (err)
		return err;
	/* The idle task has no PID, and wakes others only on an interrupt's behalf. */
	if (interrupt || (!sample->task.pid && sample->wait.waker.kind != WAKER_THREAD))
		comm = "[interrupt]";
	return accounts_note_waker(waits->accounts, sample, named.stack, comm);
}

/* Threads of one process, whose stacks are read together. */
struct sleepers {
	struct waits *waits;
	uint64_t consumed_ns; /* when the rings were last read */
	size_t nr;
	struct wait_sample asleep[MAX_PEEKS];
	struct stack_sample stacks[MAX_PEEKS];
};

static int name_sleepers(struct sleepers *sleepers)
{
	struct waits *waits = sleepers->waits;
	struct named_stack named[MAX_PEEKS];
	int err = stack_source_name_sleepers(waits->stack_source, sleepers->stacks, sleepers->nr,
					     named);

	for (size_t i = 0; !err && i < sleepers->nr; i++) {
		const struct wait_sample *sample = &sleepers->asleep[i];

		err = stack_source_share(waits->stack_source, &sleepers->stacks[i],
					 sample->history_start_ns, &named[i]);
		if (!err && !sample->of_dependency)
			err = accounts_note_sleeper(waits->accounts, sample, &named[i]);
	}
	waits->budget_user.nr_stacks += sleepers->nr;
	sleepers->nr = 0;
	return err;
}

/* A pass over thousands of threads takes a while, and the rings must not fill meanwhile. */
static int keep_up(struct sleepers *sleepers)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns - sleepers->consumed_ns < CONSUME_PERIOD_NS)
		return 0;
	sleepers->consumed_ns = now_ns;
	return tracer_consume(sleepers->waits->probe->tracer);
}

static int take_sleeper(void *ctx, const void *record, size_t size)
{
	const struct sleeper *sleeper = record;
	struct sleepers *sleepers = ctx;
	int err = 0;

	if (sleepers->nr == MAX_PEEKS ||
	    (sleepers->nr && sleepers->stacks->pid != sleeper->stack.pid))
		err = name_sleepers(sleepers) ?: keep_up(sleepers);
	sleepers->asleep[sleepers->nr] = sleeper->sample;
	sleepers->stacks[sleepers->nr++] = sleeper->stack;
	return err;
}

static int take_confirmation(void *ctx, const void *record, size_t size)
{
	accounts_confirm_sleeper(((struct waits *)ctx)->accounts, *(const __u64 *)record);
	return 0;
}

/* Gets the stacks of waits that began before @since_ns and have not ended. */
static int catch_sleepers(struct waits *waits, uint64_t since_ns, uint64_t period_ns)
{
	struct sched_probe *probe = waits->probe;
	struct sched_bpf *skel = probe->skel;
	struct sleepers sleepers = { .waits = waits };
	int err;

	skel->bss->sleepers_since_ns = tracer_to_kernel_time(probe->tracer, since_ns);
	skel->bss->sleepers_period_ns = period_ns;
	err = iterator_run(skel->links.describe_sleepers, sizeof(struct sleeper), take_sleeper,
			   &sleepers);
	err = err ?: name_sleepers(&sleepers) ?: tracer_consume(probe->tracer);
	if (err)
		return err;
	return iterator_run(skel->links.confirm_sleepers, sizeof(__u64), take_confirmation, waits);
}

static void set_period(struct waits *waits, uint64_t period_ns)
{
	waits->probe->skel->bss->period_ns = period_ns;
	waits->largest_period_ns = MAX(waits->largest_period_ns, period_ns);
}

/* A wait of at least this long was sure to be sampled, in any thread and all through the epoch. */
static uint64_t certain_ns(const struct waits *waits)
{
	double backoff_ns = (double)waits->probe->config.offcpu.backoff_step_ns;

	return MAX(waits->largest_period_ns, (uint64_t)sqrt(2 * backoff_ns * NSEC_PER_SEC));
}

static int output_exited(void *ctx, const void *record, size_t size)
{
	const struct thread_summary *summary = record;
	struct waits *waits = ctx;
	int err = accounts_output_thread(waits->accounts, summary, certain_ns(waits));

	accounts_forget(waits->accounts, summary->thread);
	return err;
}

int waits_open(struct waits *waits, struct session *session, const struct offcpu_config *config,
	       struct offcpu_output output)
{
	const struct stack_opts *opts = &session_opts(session)->stacks;
	double backoff_ns = session_opts(session)->sparing ? SPARING_BACKOFF_NS : SAMPLE_BACKOFF_NS;
	struct named_stack unsampled, lost;
	struct sched_probe *probe;
	int err;

	err = stack_source_get(session, &waits->stack_source)
		      ?: sched_probe_get(session, &waits->probe);
	err = err ?: stack_source_mark(waits->stack_source, "[unsampled]", &unsampled);
	err = err ?: stack_source_mark(waits->stack_source, "[lost]", &lost);
	if (err)
		return err;
	if (config->wakers)
		stack_source_expect_wakers(waits->stack_source);

	probe = waits->probe;
	probe->config.summaries = true;
	probe->config.offcpu = *config;
	probe->config.offcpu.enabled = true;
	if (!opts->exact)
		probe->config.offcpu.backoff_step_ns = (__u64)(backoff_ns / opts->budget_percent);
	probe->stack_config = stack_source_config(waits->stack_source);
	probe->ring_size = stack_source_ring_size(waits->stack_source);
	err = sched_probe_subscribe(probe, RECORD_WAIT_SAMPLE, take_whole, waits);
	err = err ?: sched_probe_subscribe(probe, RECORD_WAIT_BEGUN, take_begun, waits);
	err = err ?: sched_probe_subscribe(probe, RECORD_WAIT_ENDED, take_ended, waits);
	err = err ?: sched_probe_subscribe(probe, RECORD_WAKER, take_waker, waits);
	err = err ?: sched_probe_subscribe(probe, RECORD_EXITED, output_exited, waits);

	output.unsampled = unsampled.stack;
	output.lost = lost.stack;
	waits->accounts = accounts_new(&output, task_fields_asked(session));
	return waits->accounts ? err : -ENOMEM;
}

static int take_process(void *ctx, const void *record, size_t size)
{
	return stack_source_learn(((struct waits *)ctx)->stack_source, *(const pid_t *)record);
}

int waits_load(struct waits *waits)
{
	session_method(waits->probe->session, "stacks of waits", waits->probe->capture_method);
	set_period(waits, session_opts(waits->probe->session)->stacks.exact ? 0 : FIRST_PERIOD_NS);
	return iterator_run(waits->probe->skel->links.list_processes, sizeof(pid_t), take_process,
			    waits);
}

int waits_poll(struct waits *waits)
{
	double slowdown =
		budget_slowdown(stack_source_budget(waits->stack_source), &waits->budget_user);
	uint64_t period_ns = waits->probe->skel->bss->period_ns, now = clock_ns(CLOCK_MONOTONIC);

	if (!period_ns)
		return 0;
	period_ns = (uint64_t)clamp((double)period_ns * slowdown, MIN_PERIOD_NS, MAX_PERIOD_NS);
	set_period(waits, period_ns);
	if (waits->probe->config.offcpu.capture_point != CAPTURE_SWITCH_OUT)
		return 0;
	return catch_sleepers(waits, now - MIN(MAX(CATCH_PERIOD_NS, period_ns), now), 0);
}

int waits_read(struct waits *waits, uint64_t *estimated_ns)
{
	struct sched_probe *probe = waits->probe;
	uint64_t period_ns = probe->skel->bss->period_ns;
	uint64_t sleeper_period_ns = session_is_over(probe->session) ? 0 : period_ns;
	int err;

	accounts_set_sleeper_period(waits->accounts, sleeper_period_ns);
	err = catch_sleepers(waits, session_span(probe->session).end_ns, sleeper_period_ns);
	/* Those that woke in the meantime have sent their own stacks. */
	err = err ?: tracer_consume(probe->tracer);
	sched_for_each_summary(probe, entry)
		err = err
			      ?: accounts_output_thread(waits->accounts, &entry->summary,
							certain_ns(waits));
	waits->largest_period_ns = period_ns;
	return err
		       ?: accounts_close_epoch(waits->accounts, tracer_epoch(probe->tracer),
					       estimated_ns);
}

void waits_close(struct waits *waits)
{
	accounts_free(waits->accounts);
}
