// SPDX-License-Identifier: MIT
#include "collect/sched/waits.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "sys/peek.h"

#define FIRST_QUANTUM_NS (200 * NSEC_PER_USEC)
#define MAX_QUANTUM_NS 0x1p38
/* At a budget of 1%. At 5% it leaves a thread that always waits some 500 samples a second. */
#define SAMPLE_TOLL_NS (25 * NSEC_PER_USEC)
/* The same for some 100, as often as its runs are sampled. */
#define SPARING_TOLL_NS (640 * NSEC_PER_USEC)
/* On the lowest rung, a wait is looked for once it has lasted this long. */
#define CATCH_PERIOD_NS (50 * NSEC_PER_MSEC)

static const struct stack_sample *stack_of(const struct wait_sample *wait)
{
	return (const void *)(wait + 1);
}

static int take_begun(void *ctx, const void *record, size_t size)
{
	struct waits *waits = ctx;
	struct named_stack named;

	waits->spender.nr_stacks++;
	return stacker_name(waits->stacker, stack_of(record), &named)
		       ?: ledger_note_stack(waits->ledger, record, &named);
}

static int take_ended(void *ctx, const void *record, size_t size)
{
	return ledger_wait_ended(((struct waits *)ctx)->ledger, record);
}

static int take_whole(void *ctx, const void *record, size_t size)
{
	return take_begun(ctx, record, size) ?: take_ended(ctx, record, size);
}

/* The idle task wakes others only on an interrupt's behalf, which takes no symbols to tell. */
static bool is_idle_task(const struct task_key *task)
{
	return !task->pid && !strncmp(task->comm, "swapper/", strlen("swapper/"));
}

static int take_waker(void *ctx, const void *record, size_t size)
{
	const struct wait_sample *wait = record;
	const char *comm = wait->task.pid ? wait->task.comm : "[outside]";
	struct waits *waits = ctx;
	struct named_stack named;
	bool interrupt;
	int err;

	waits->spender.nr_stacks++;
	err = stacker_name_waker(waits->stacker, stack_of(wait), &named, &interrupt);
	if (err)
		return err;
	if (interrupt || is_idle_task(&wait->task))
		comm = "[interrupt]";
	return ledger_note_waker(waits->ledger, wait, named.stack, comm);
}

/* Threads of one process, whose stacks are read together. */
struct sleepers {
	struct waits *waits;
	size_t nr;
	struct wait_sample asleep[MAX_PEEKS];
	struct stack_sample stacks[MAX_PEEKS];
};

static int name_sleepers(struct sleepers *sleepers)
{
	struct waits *waits = sleepers->waits;
	struct named_stack named[MAX_PEEKS];
	int err = stacker_name_sleepers(waits->stacker, sleepers->stacks, sleepers->nr, named);

	for (size_t i = 0; !err && i < sleepers->nr; i++)
		err = ledger_note_sleeper(waits->ledger, &sleepers->asleep[i], &named[i]);
	waits->spender.nr_stacks += sleepers->nr;
	sleepers->nr = 0;
	/* A pass over thousands of threads takes a while, and the ring must not fill meanwhile. */
	return err ?: tracer_consume(waits->probe->tracer);
}

static int take_sleeper(void *ctx, const void *record, size_t size)
{
	const struct sleeper *sleeper = record;
	struct sleepers *sleepers = ctx;
	int err = 0;

	if (sleepers->nr == MAX_PEEKS ||
	    (sleepers->nr && sleepers->stacks->pid != sleeper->stack.pid))
		err = name_sleepers(sleepers);
	sleepers->asleep[sleepers->nr] = sleeper->wait;
	sleepers->stacks[sleepers->nr++] = sleeper->stack;
	return err;
}

static int take_confirmation(void *ctx, const void *record, size_t size)
{
	ledger_confirm_sleeper(((struct waits *)ctx)->ledger, *(const __u64 *)record);
	return 0;
}

/* Gets the stacks of waits that began before @since_ns and have not ended. */
static int catch_sleepers(struct waits *waits, uint64_t since_ns, uint64_t quantum_ns)
{
	struct sched_probe *probe = waits->probe;
	struct sched_bpf *skel = probe->skel;
	struct sleepers sleepers = { .waits = waits };
	int err;

	skel->bss->sleepers_since_ns = tracer_to_kernel_time(probe->tracer, since_ns);
	skel->bss->sleepers_quantum_ns = quantum_ns;
	err = iterator_run(skel->links.describe_sleepers, sizeof(struct sleeper), take_sleeper,
			   &sleepers);
	err = err ?: name_sleepers(&sleepers);
	if (err)
		return err;
	return iterator_run(skel->links.confirm_sleepers, sizeof(__u64), take_confirmation, waits);
}

static void set_quantum(struct waits *waits, uint64_t quantum_ns)
{
	waits->probe->skel->bss->quantum_ns = quantum_ns;
	waits->largest_quantum_ns = MAX(waits->largest_quantum_ns, quantum_ns);
}

int waits_open(struct waits *waits, struct session *session, const struct offcpu_config *config,
	       struct ledger_output output)
{
	const struct stack_opts *opts = &session_opts(session)->stacks;
	double toll_ns = session_opts(session)->sparing ? SPARING_TOLL_NS : SAMPLE_TOLL_NS;
	struct named_stack unsampled, lost;
	struct sched_probe *probe;
	int err;

	err = stacker_get(session, &waits->stacker) ?: sched_probe_get(session, &waits->probe);
	err = err ?: stacker_mark(waits->stacker, "[unsampled]", &unsampled);
	err = err ?: stacker_mark(waits->stacker, "[lost]", &lost);
	if (err)
		return err;
	if (config->wakers)
		stacker_expect_wakers(waits->stacker);

	probe = waits->probe;
	probe->config.summaries = true;
	probe->config.offcpu = *config;
	probe->config.offcpu.enabled = true;
	if (!opts->exact)
		probe->config.offcpu.sample_toll_ns = (__u64)(toll_ns / opts->budget_percent);
	probe->stack_config = stacker_config(waits->stacker);
	probe->ring_size = stacker_ring_size(waits->stacker);
	probe->readers[RECORD_WAIT] = (struct record_reader){ take_whole, waits };
	probe->readers[RECORD_WAIT_BEGUN] = (struct record_reader){ take_begun, waits };
	probe->readers[RECORD_WAIT_ENDED] = (struct record_reader){ take_ended, waits };
	probe->readers[RECORD_WAKER] = (struct record_reader){ take_waker, waits };

	output.unsampled = unsampled.stack;
	output.lost = lost.stack;
	waits->ledger = ledger_new(&output);
	return waits->ledger ? 0 : -ENOMEM;
}

static int take_process(void *ctx, const void *record, size_t size)
{
	return stacker_learn(((struct waits *)ctx)->stacker, *(const pid_t *)record);
}

int waits_load(struct waits *waits)
{
	session_rung(waits->probe->session, "stacks of waits", waits->probe->capture_rung);
	set_quantum(waits,
		    session_opts(waits->probe->session)->stacks.exact ? 0 : FIRST_QUANTUM_NS);
	return iterator_run(waits->probe->skel->links.list_processes, sizeof(pid_t), take_process,
			    waits);
}

/* A wait of at least this long was sure to be sampled, in any thread and all through the epoch. */
static uint64_t certain_ns(const struct waits *waits)
{
	double toll_ns = (double)waits->probe->config.offcpu.sample_toll_ns;

	return MAX(waits->largest_quantum_ns, (uint64_t)sqrt(2 * toll_ns * NSEC_PER_SEC));
}

/* An interval can last for days, and the threads that come and go in it must not pile up. */
static int settle_exited(void *ctx, const struct thread_summary *summary)
{
	struct waits *waits = ctx;
	int err = ledger_settle(waits->ledger, summary, certain_ns(waits));

	ledger_forget(waits->ledger, summary->thread);
	return err;
}

int waits_poll(struct waits *waits)
{
	double slowdown = budget_slowdown(stacker_budget(waits->stacker), &waits->spender);
	uint64_t quantum_ns = waits->probe->skel->bss->quantum_ns, now = clock_ns(CLOCK_MONOTONIC);
	int err = sched_probe_take_exited(waits->probe, settle_exited, waits);

	if (err || !quantum_ns)
		return err;
	quantum_ns = (uint64_t)clamp((double)quantum_ns * slowdown, MIN_QUANTUM_NS, MAX_QUANTUM_NS);
	set_quantum(waits, quantum_ns);
	if (waits->probe->config.offcpu.capture_point != CAPTURE_SWITCH_OUT)
		return 0;
	return catch_sleepers(waits, now - MIN(MAX(CATCH_PERIOD_NS, quantum_ns), now), 0);
}

int waits_read(struct waits *waits)
{
	struct sched_probe *probe = waits->probe;
	uint64_t quantum_ns = probe->skel->bss->quantum_ns;
	int err;

	err = catch_sleepers(waits, session_span(probe->session).end_ns,
			     session_is_over(probe->session) ? 0 : quantum_ns);
	/* Those that woke in the meantime have sent their own stacks. */
	err = err ?: tracer_consume(probe->tracer);
	sched_for_each_summary(probe, entry)
		err = err ?: ledger_settle(waits->ledger, &entry->summary, certain_ns(waits));
	waits->largest_quantum_ns = quantum_ns;
	return err ?: ledger_close_epoch(waits->ledger, tracer_epoch(probe->tracer));
}

void waits_close(struct waits *waits)
{
	ledger_free(waits->ledger);
}
