// SPDX-License-Identifier: MIT
/* The walk over known scenes: what gets the blame, and when each thread did what. */
#include "collect/why/chain.h"
#include "why_scene.h"

#define SERVER_PID 100

static void blocked(struct scene *scene, uint32_t tid, double from_ms, double to_ms,
		    enum wait_reason reason, struct waker waker)
{
	add_wait(scene,
		 (struct wait){ .start_ns = MS(from_ms),
				MS(to_ms),
				.tid = tid,
				.reason = reason,
				.waker = waker },
		 0, 0);
}

#define BY(tid) ((struct waker){ WAKER_THREAD, tid })
#define BY_TIMER ((struct waker){ .kind = WAKER_TIMER })

/* The milliseconds of all requests whose cause is of @kind, in the process @pid. */
static long ms_in(struct scene *scene, const char *kind, uint32_t pid)
{
	struct chain_context context = { .pool = stack_pool_new() };
	double ns = 0;

	assert_int_equal(services_review(&scene->services, UINT64_MAX, false), 0);
	for (const struct node *node = scene->services.all->causes.root.children; node;
	     node = node_next(node, !node->is_blamed)) {
		struct cause cause;

		assert_int_equal(cause_describe(&cause, &context,
						node->is_blamed ? node_heaviest_leaf(node) : node,
						&(struct code_part){}),
				 0);
		if (!strcmp(cause.kind, kind) && cause.pid == pid)
			ns += (node->is_blamed ? node->total_ns : node->own_ns)[CLASS_SLOW];
	}
	stack_pool_free(context.pool);
	return lround(ns / NSEC_PER_MSEC);
}

static void a_wait_that_times_out_and_is_tried_again_goes_to_its_last_waker(void **state)
{
	blocked(*state, 101, 10, 15, WAIT_LOCK, BY_TIMER);
	blocked(*state, 101, 15.01, 20, WAIT_LOCK, BY_TIMER);
	blocked(*state, 101, 20.01, 200, WAIT_LOCK, BY(201));
	blocked(*state, 201, 0, 100, WAIT_DISK, (struct waker){ .kind = WAKER_INTERRUPT });
	request(*state, 1, 101, 5, 5, 205);
	assert_int_equal(ms_in(*state, "disk", 200), 90);
	assert_int_equal(ms_in(*state, "slow-code", 200), 100);
	assert_int_equal(ms_in(*state, "slow-code", SERVER_PID), 10);
	assert_int_equal(ms_in(*state, "sleep", SERVER_PID), 0);
}

static void a_lock_that_is_handed_over_after_a_timeout_leads_to_its_holder(void **state)
{
	blocked(*state, 101, 10, 15, WAIT_CONDITION, BY_TIMER);
	blocked(*state, 102, 15.01, 15.05, WAIT_CONDITION, BY(101));
	/* This holder was asleep for most of the wait, so it only happened to block then. */
	blocked(*state, 101, 20, 30, WAIT_CONDITION, BY_TIMER);
	blocked(*state, 102, 19, 29, WAIT_TIMER, BY_TIMER);
	blocked(*state, 102, 30.01, 30.05, WAIT_CONDITION, BY(101));
	request(*state, 1, 101, 9, 9, 31);
	assert_int_equal(ms_in(*state, "sleep", SERVER_PID), 10);
	assert_int_equal(
		history_thread(&((struct scene *)*state)->history, 101)->waits.items->waker_tid,
		102);
}

static void waits_for_many_files_are_one_cause(void **state)
{
	struct scene *scene = *state;
	double most_ns = 0;

	for (int i = 0; i < 200; i++) {
		struct wait_record record = { .pid = SERVER_PID, .file = 1 + i };

		record.wait = (struct wait){
			101,        MS(10 + 2 * i),     MS(11 + 2 * i), MS(11 + 2 * i),
			.tid = 101, .reason = WAIT_DISK
		};
		assert_int_equal(history_add_wait(&scene->history, &record), 0);
	}
	request(scene, 1, 101, 5, 5, 500);
	assert_int_equal(services_review(&scene->services, UINT64_MAX, false), 0);
	for (const struct node *node = scene->services.all->causes.root.children; node;
	     node = node->next)
		most_ns = fmax(most_ns, node->kind == LINK_DISK ? node->own_ns[CLASS_SLOW] : 0);
	assert_int_equal(lround(most_ns / NSEC_PER_MSEC), 200 - 8);
}

static void a_unix_reply_is_followed_although_its_send_returns_late(void **state)
{
	on_server(*state, 1, 0, 5, MESSAGE_ARRIVED);
	on_server(*state, 1, 101, 5, MESSAGE_READ);
	on_unix(*state, 101, 6, MESSAGE_WRITTEN, 0);
	on_unix(*state, 201, 7, MESSAGE_READ, MESSAGE_OF_SERVER);
	blocked(*state, 201, 8, 28, WAIT_DISK, (struct waker){ .kind = WAKER_INTERRUPT });
	blocked(*state, 101, 6.1, 29.9, WAIT_NETWORK, BY(201));
	on_unix(*state, 101, 30, MESSAGE_READ, 0);
	on_server(*state, 1, 101, 31, MESSAGE_WRITTEN);
	on_unix(*state, 201, 130, MESSAGE_WRITTEN, MESSAGE_OF_SERVER);
	assert_int_equal(ms_in(*state, "disk", 200), 20);
}

/* Thread 101 waits while 102 to 110 have the lock in turn. */
static void convoy(struct scene *scene, double turn_ms)
{
	for (uint32_t i = 1; i <= 9; i++) {
		if (i > 1)
			blocked(scene, 101 + i, 0, (i - 1) * turn_ms, WAIT_LOCK, BY(100 + i));
		blocked(scene, 101 + i, (i - 1) * turn_ms + 0.001, i * turn_ms, WAIT_TIMER,
			BY_TIMER);
	}
	blocked(scene, 101, 0.001, 9 * turn_ms + 0.001, WAIT_LOCK, BY(110));
	request(scene, 1, 101, 0, 0.0005, 9 * turn_ms + 0.002);
}

static void a_convoy_of_short_turns_is_the_locks_fault(void **state)
{
	convoy(*state, 10);
	assert_int_equal(ms_in(*state, "lock", SERVER_PID), 90);
}

static void a_convoy_of_long_turns_is_the_holders_fault(void **state)
{
	convoy(*state, 100);
	assert_int_equal(ms_in(*state, "sleep", SERVER_PID), 900);
	assert_int_equal(ms_in(*state, "lock", SERVER_PID), 0);
}

static void a_holder_that_overtook_the_waiter_is_not_blamed_for_its_idleness(void **state)
{
	blocked(*state, 103, 0, 300, WAIT_DISK, (struct waker){ .kind = WAKER_INTERRUPT });
	blocked(*state, 102, 0, 200, WAIT_NETWORK, (struct waker){ .kind = WAKER_INTERRUPT });
	on_server(*state, 2, 0, 200, MESSAGE_ARRIVED);
	on_server(*state, 2, 102, 200.001, MESSAGE_READ);
	blocked(*state, 102, 200.002, 300, WAIT_LOCK, BY(103));
	blocked(*state, 101, 0.002, 301, WAIT_LOCK, BY(102));
	request(*state, 1, 101, 0, 0.001, 301.001);
	assert_int_equal(ms_in(*state, "disk", SERVER_PID), 300);
}

static void the_run_queue_is_charged_to_those_that_had_the_cpu(void **state)
{
	struct wait preempted = {
		.start_ns = MS(-0.5), MS(-0.5), MS(30), 301, .reason = WAIT_PREEMPTED
	};

	add_wait(*state, preempted, 0, 201);
	blocked(*state, 201, 30, 500, WAIT_TIMER, BY_TIMER);
	preempted =
		(struct wait){ .start_ns = MS(1), MS(1), MS(100), 101, .reason = WAIT_PREEMPTED };
	add_wait(*state, preempted, 0, 301);
	request(*state, 1, 101, 0, 0.001, 101);
	assert_int_equal(ms_in(*state, "run-queue", 300), 70);
}

static void a_busy_worker_that_was_handed_a_job_queued_it_until_its_last_reply(void **state)
{
	for (int i = 0; i < 10; i++)
		on_server(*state, 10 + i, 102, 10 * i + 10, MESSAGE_WRITTEN);
	on_server(*state, 1, 0, 0, MESSAGE_ARRIVED);
	on_server(*state, 1, 101, 0.001, MESSAGE_READ);
	on_server(*state, 1, 102, 110, MESSAGE_WRITTEN);
	assert_int_equal(ms_in(*state, "pool", SERVER_PID), 100);
	assert_int_equal(ms_in(*state, "slow-code", SERVER_PID), 10);
}

static void on_client(struct scene *scene, uint32_t tid, double ms, enum message_event event)
{
	add_message(scene, (struct message){ MS(ms),
					     { 9, 9 },
					     .tid = tid,
					     .written = 1 << 30,
					     .peer_port = 81,
					     .event = event,
					     TRANSPORT_TCP });
}

static void a_caller_that_lost_its_cpu_during_a_call_waited_for_the_callee(void **state)
{
	add_wait(*state,
		 (struct wait){
			 .start_ns = MS(1.01), MS(1.01), MS(40), 101, .reason = WAIT_PREEMPTED },
		 0, 0);
	blocked(*state, 101, 40.01, 101, WAIT_NETWORK, (struct waker){ .kind = WAKER_INTERRUPT });
	on_client(*state, 101, 1, MESSAGE_WRITTEN);
	on_client(*state, 0, 100.99, MESSAGE_ARRIVED);
	on_client(*state, 101, 101.01, MESSAGE_READ);
	request(*state, 1, 101, 0, 0.001, 102);
	assert_int_equal(ms_in(*state, "remote-peer", SERVER_PID), 100);
}

static const struct segments *segments_of_example(struct scene *scene)
{
	assert_int_equal(services_review(&scene->services, UINT64_MAX, false), 0);
	return &scene->services.all->now.examples->segments;
}

/* "101 lock 10-200 by 201" for each, with a ">" for each level. */
static void assert_segments(struct scene *scene, const char *expected)
{
	char text[1024] = "";
	const struct segments *segments = segments_of_example(scene);

	for (const struct segment *each = segments->items; each < segments->items + segments->nr;
	     each++) {
		text_append(text, sizeof(text), "%.*s%u %s %.0f-%.0f", each->depth, ">>>>",
			    each->tid, link_kind_name(each->kind),
			    (double)(each->from_ns - MS(0)) / NSEC_PER_MSEC,
			    (double)(each->to_ns - MS(0)) / NSEC_PER_MSEC);
		if (each->waker_tid)
			text_append(text, sizeof(text), " by %u", each->waker_tid);
		text_append(text, sizeof(text), "; ");
	}
	assert_string_equal(text, expected);
}

static void segments_say_when_each_thread_did_what(void **state)
{
	blocked(*state, 101, 10, 200, WAIT_LOCK, BY(201));
	blocked(*state, 201, 0, 100, WAIT_DISK, (struct waker){ .kind = WAKER_INTERRUPT });
	request(*state, 1, 101, 5, 5, 205);
	assert_segments(*state, "101 running 5-10; 101 lock 10-200 by 201; >201 disk 10-100; "
				">201 running 100-200; 101 running 200-205; ");
}

static void brief_segments_are_joined_and_a_long_one_keeps_its_chain(void **state)
{
	for (int i = 0; i < 100; i++)
		blocked(*state, 101, i + 0.1, i + 1, WAIT_TIMER, BY_TIMER);
	blocked(*state, 101, 100.001, 200, WAIT_LOCK, BY(201));
	blocked(*state, 201, 0, 200, WAIT_DISK, (struct waker){ .kind = WAKER_INTERRUPT });
	request(*state, 1, 101, 0, 0, 200);
	assert_segments(*state, "101 sleep 0-100; 101 running 100-100; 101 lock 100-200 by 201; "
				">201 disk 100-200; ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE(a_wait_that_times_out_and_is_tried_again_goes_to_its_last_waker),
		SCENE(a_lock_that_is_handed_over_after_a_timeout_leads_to_its_holder),
		SCENE(waits_for_many_files_are_one_cause),
		SCENE(a_unix_reply_is_followed_although_its_send_returns_late),
		SCENE(a_convoy_of_short_turns_is_the_locks_fault),
		SCENE(a_convoy_of_long_turns_is_the_holders_fault),
		SCENE(a_holder_that_overtook_the_waiter_is_not_blamed_for_its_idleness),
		SCENE(the_run_queue_is_charged_to_those_that_had_the_cpu),
		SCENE(a_busy_worker_that_was_handed_a_job_queued_it_until_its_last_reply),
		SCENE(a_caller_that_lost_its_cpu_during_a_call_waited_for_the_callee),
		SCENE(segments_say_when_each_thread_did_what),
		SCENE(brief_segments_are_joined_and_a_long_one_keeps_its_chain),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
