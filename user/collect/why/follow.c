// SPDX-License-Identifier: MIT
#include "collect/why/follow.h"

#include <bpf/bpf.h>
#include <sys/param.h>

#include "collect/net/transfer_hooks.h"
#include "collect/stack_source.h"

#include "messages.skel.h"

/* In the kernel and in asp together, as measured on a saturated redis. */
#define EVENT_COST_NS 750
#define STEP_COST_NS 100
#define RING_SIZE (8 << 20)
#define SPARING_RING_SIZE (2 << 20)
/* In time for which it is earned: how much credit it can hold, needs to start, and may borrow. */
#define MOST_SAVED_NS (3 * NSEC_PER_SEC)
#define LEAST_SAVED_NS (500 * NSEC_PER_MSEC)
#define MOST_OWED_NS (60 * NSEC_PER_SEC)

static int take_wait(void *ctx, const void *record, size_t size)
{
	struct follower *follower = ctx;

	follower->nr_events++;
	return follower->nr_links ? history_add_wait(follower->services->history, record) : 0;
}

static int take_message(void *ctx, const void *record, size_t size)
{
	struct follower *follower = ctx;
	struct connection *connection;

	follower->nr_events++;
	if (!follower->nr_links)
		return 0;
	return history_add_message(follower->services->history, record, size, &connection)
		       ?: services_take(follower->services, record, connection);
}

static int take_stack(void *ctx, const struct stack_sample *sample, uint64_t wait_start_ns,
		      const struct stack *stack)
{
	struct follower *follower = ctx;

	if (!follower->nr_links || !sample->tid)
		return 0;
	return history_add_stack(follower->services->history, sample->pid, sample->tid,
				 sample->time_ns, wait_start_ns, stack);
}

static int take_open_wait(void *ctx, const void *record, size_t size)
{
	return history_note_open_wait(((struct follower *)ctx)->services->history, record);
}

/* A request that was waiting when asp last looked has been counted, and goes on from then. */
static int take_old_message(void *ctx, const void *record, size_t size)
{
	struct follower *follower = ctx;
	struct history *history = follower->services->history;
	struct message message = *(const struct message *)record;
	bool was_seen = message.time_ns <= follower->paused_ns;
	struct connection *connection;
	int err;

	/* Several processes may hold it, and it may have been used since the hooks went on. */
	HASH_FIND(hh, history->by_address, &message.socket.address, sizeof(message.socket.address),
		  connection);
	if (connection)
		return 0;
	/* As with any wait, the time before the trace does not count. */
	message.time_ns = MIN(MAX(message.time_ns, follower->paused_ns ?: history->start_ns),
			      history->start_ns);
	err = history_add_message(history, &message, offsetof(struct message, label), &connection);
	if (!err && was_seen)
		connection->reported_ns = follower->paused_ns;
	return err ?: services_take(follower->services, &message, connection);
}

int follower_open(struct follower *follower, struct session *session)
{
	struct stack_source *stacks;
	void *unused;
	int err;

	follower->session = session;
	follower->credit_ns = follower->share * MOST_SAVED_NS;
	/* Their samples give the code. If they run anyway, that costs nothing more. */
	err = session_source(session, &offcpu_collector, &unused)
		      ?: session_source(session, &profile_collector, &unused);
	err = err ?: stack_source_get(session, &stacks) ?: sched_probe_get(session, &follower->probe);
	if (err)
		return err;
	stack_source_observe(stacks, take_stack, follower);
	tracer_expect_dependencies(follower->probe->tracer);
	follower->probe->config.history = follower->probe->config.throttling = true;
	return sched_probe_subscribe(follower->probe, RECORD_WAIT, take_wait, follower);
}

int follower_load(struct follower *follower, bool takes_labels)
{
	struct tracer *tracer = follower->probe->tracer;
	struct messages_bpf *skel = messages_bpf__open_opts(tracer_open_opts(tracer));
	__u32 ring_size = session_opts(follower->session)->sparing ? SPARING_RING_SIZE : RING_SIZE;
	struct bpf_program *program;

	if (!skel)
		return -errno;
	follower->skel = skel;
	skel->rodata->takes_labels = takes_labels;
	transfers_prepare(follower->session, tracer, skel->obj, &skel->rodata->transfer_calls);
	bpf_object__for_each_program(program, skel->obj)
		bpf_program__set_autoattach(program, program == skel->progs.find_waiting);
	return tracer_add_ring(tracer, skel->maps.messages, ring_size, take_message, follower)
		       ?: tracer_load(tracer, skel->skeleton);
}

static int attach_hooks(struct follower *follower)
{
	const typeof(follower->probe->skel->progs) *sched = &follower->probe->skel->progs;
	const typeof(follower->skel->progs) *own = &follower->skel->progs;
	const struct bpf_program *programs[MAX_FOLLOW_LINKS] = {
		sched->on_timer_exit, sched->on_timer_entry, sched->note_waker, own->on_state,
		own->on_packet,       own->on_send,          own->on_recv,      own->on_call_exit,
	};

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		if (!bpf_program__autoload(programs[i]))
			continue;
		follower->links[follower->nr_links] = bpf_program__attach(programs[i]);
		if (!follower->links[follower->nr_links])
			return tracer_fail(follower->probe->tracer, -errno,
					   "attach the BPF programs");
		follower->nr_links++;
	}
	return 0;
}

static int note_threads(struct follower *follower)
{
	return iterator_run(follower->probe->skel->links.list_open_waits,
			    sizeof(struct wait_record), take_open_wait, follower);
}

int follower_start(struct follower *follower, uint64_t now_ns)
{
	struct tracer *tracer = follower->probe->tracer;
	struct history *history = follower->services->history;
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	/* Drops what was sent before the pause. The first stacks of a run can take seconds. */
	int err = follower->paused_ns ? tracer_consume(tracer) : 0;

	history_reset(history);
	err = err ?: attach_hooks(follower);
	follower->probe->skel->bss->following = !err;
	history->start_ns = tracer_to_kernel_time(tracer, clock_ns(CLOCK_MONOTONIC));
	follower->since_ns = follower->reviewed_ns = MAX(now_ns, history->start_ns);
	/* One that never leaves its CPU is named nowhere else. */
	err = err ?: note_threads(follower);
	history_hide_open_waits(history);
	err = err
		      ?: iterator_run(follower->skel->links.find_waiting, sizeof(struct message),
				      take_old_message, follower);
	follower->credit_ns -= (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
	return err;
}

void follower_pause(struct follower *follower)
{
	if (follower->nr_links)
		follower->probe->skel->bss->following = false;
	while (follower->nr_links)
		bpf_link__destroy(follower->links[--follower->nr_links]);
	follower->credit_ns -= (double)follower->catch_up_cost_ns;
	follower->catch_up_cost_ns = 0;
	follower->paused_ns = follower->since_ns;
	follower->since_ns = 0;
}

void follower_close(struct follower *follower)
{
	follower_pause(follower);
	messages_bpf__destroy(follower->skel);
}

static void note_losses(struct follower *follower)
{
	follower->services->history->lost_ns = follower->probe->skel->bss->history_lost_ns;
}

bool follower_review(struct follower *follower, uint64_t now_ns)
{
	uint64_t nr_steps = follower->services->walk.nr_steps;

	note_losses(follower);
	now_ns = MAX(now_ns, follower->reviewed_ns);
	follower->credit_ns += follower->share * (double)(now_ns - follower->reviewed_ns) -
			       (double)(follower->nr_events * EVENT_COST_NS +
					(nr_steps - follower->steps_paid) * STEP_COST_NS);
	follower->credit_ns = fmin(follower->credit_ns, follower->share * MOST_SAVED_NS);
	follower->nr_events = 0;
	follower->steps_paid = nr_steps;
	follower->reviewed_ns = now_ns;
	if (!follower->since_ns)
		return follower->credit_ns >= follower->share * LEAST_SAVED_NS;
	follower->followed_ns += now_ns - follower->since_ns;
	follower->since_ns = now_ns;
	if (follower->share == 0 || follower->credit_ns > 0)
		return true;
	/* Short looks find a stall sooner, but a slow request has to be seen to its end. */
	return follower->credit_ns > -follower->share * MOST_OWED_NS &&
	       services_have_slow_request(follower->services, now_ns);
}

int follower_catch_up(struct follower *follower, uint64_t now_ns)
{
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int err;

	note_losses(follower);
	err = note_threads(follower);
	follower->catch_up_cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	return err ?: tracer_consume(follower->probe->tracer)
			?: history_show_open_waits(follower->services->history, now_ns);
}

unsigned int follower_ask(const struct follower *follower, const struct connection *connection)
{
	__u64 args[] = { connection->id.address, connection->id.peer, connection->written };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = args, .ctx_size_in = sizeof(args));
	int err = bpf_prog_test_run_opts(bpf_program__fd(follower->skel->progs.ask_socket), &run);

	return err ? 0 : run.retval;
}
