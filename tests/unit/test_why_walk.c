// SPDX-License-Identifier: MIT
/* The walk over made-up histories: known scenes, and random ones that must still add up. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "collect/why/chain.h"
#include "collect/why/services.h"
#include "util.h"

#define MS(ms) (NSEC_PER_SEC + (int64_t)((ms)*1e6))
#define SERVER_PID 100
#define MAX_SEGMENTS 12

struct scene {
	struct history history;
	struct services services;
};

static int ignore_dependency(void *ctx, uint32_t pid)
{
	return 0;
}

static unsigned int stays_open(void *ctx, const struct connection *connection)
{
	return SOCKET_IS_OPEN;
}

static int set_up(void **state)
{
	struct scene *scene = *state = calloc(1, sizeof(*scene));

	scene->history.start_ns = MS(-1);
	scene->services = (struct services){ .history = &scene->history,
					     .walk.history = &scene->history,
					     .slower_ns = 1,
					     .max_walks = 64,
					     .max_segments = MAX_SEGMENTS,
					     .depends_on = ignore_dependency,
					     .ask = stays_open };
	return 0;
}

static int tear_down(void **state)
{
	struct scene *scene = *state;

	services_clear(&scene->services);
	history_reset(&scene->history);
	free(scene);
	return 0;
}

/* Threads 100 to 199 are of process 100, and so on. */
static void add_wait(struct scene *scene, struct wait wait, uint32_t flags, uint32_t other_tid)
{
	struct wait_record record = {
		.pid = wait.tid / 100 * 100, wait, .other_tid = other_tid, flags
	};

	record.wait.thread = wait.tid;
	record.wait.running_ns = wait.running_ns ?: wait.woken_ns;
	snprintf(record.process.comm, COMM_SIZE, "p%u", record.pid);
	assert_int_equal(history_add_wait(&scene->history, &record), 0);
}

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

static void add_message(struct scene *scene, struct message message)
{
	struct connection *connection;

	message.pid = message.tid / 100 * 100;
	assert_int_equal(history_add_message(&scene->history, &message,
					     offsetof(struct message, label), &connection),
			 0);
	assert_int_equal(services_take(&scene->services, &message, connection), 0);
}

static void on_server(struct scene *scene, uint64_t socket, uint32_t tid, double ms,
		      enum message_event event)
{
	add_message(scene, (struct message){ MS(ms),
					     { socket, socket },
					     .tid = tid,
					     .port = 80,
					     socket,
					     .event = event,
					     TRANSPORT_TCP,
					     MESSAGE_OF_SERVER | MESSAGE_OF_TARGET });
}

static void request(struct scene *scene, uint64_t socket, uint32_t tid, double arrived_ms,
		    double read_ms, double replied_ms)
{
	on_server(scene, socket, 0, arrived_ms, MESSAGE_ARRIVED);
	on_server(scene, socket, tid, read_ms, MESSAGE_READ);
	on_server(scene, socket, tid, replied_ms, MESSAGE_WRITTEN);
}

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

static void a_request_that_took_two_reads_outlasts_the_history(void **state)
{
	struct scene *scene = *state;

	on_server(scene, 1, 0, 5, MESSAGE_ARRIVED);
	on_server(scene, 1, 101, 5, MESSAGE_READ);
	on_server(scene, 1, 101, 6, MESSAGE_READ);
	history_trim(&scene->history, MS(1000));
	on_server(scene, 1, 101, 2005, MESSAGE_WRITTEN);
	assert_int_equal(services_review(&scene->services, UINT64_MAX, false), 0);
	assert_int_equal(scene->services.all->now.duration.sum, 2 * NSEC_PER_SEC);
}

static void a_reply_just_after_the_end_counts_but_no_later_request(void **state)
{
	struct scene *scene = *state;

	request(scene, 1, 101, 5, 5, 101);
	request(scene, 1, 101, 102, 102, 103);
	on_server(scene, 1, 0, 104, MESSAGE_ARRIVED);
	assert_int_equal(services_review_last(&scene->services, MS(100)), 0);
	assert_int_equal(services_review_unanswered(&scene->services, MS(100), 0), 0);
	assert_int_equal(scene->services.all->now.count[CLASS_SLOW], 1);
	assert_int_equal(scene->services.all->now.duration.sum, 96 * NSEC_PER_MSEC);
}

static void on_unix(struct scene *scene, uint32_t tid, double ms, enum message_event event,
		    uint8_t flags)
{
	struct socket_id id = { 8, 9 }, other = { 9, 8 };

	add_message(scene, (struct message){ MS(ms), flags & MESSAGE_OF_SERVER ? other : id,
					     .tid = tid, .event = event, TRANSPORT_UNIX, flags });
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

static unsigned int is_closed(void *ctx, const struct connection *connection)
{
	return 0;
}

/* asp finds the client waiting at 200 ms, and gone at 300. */
static struct services *unix_client_closes(struct scene *scene)
{
	on_unix(scene, 101, 5, MESSAGE_WRITTEN, 0);
	on_unix(scene, 201, 6, MESSAGE_READ, MESSAGE_OF_SERVER | MESSAGE_OF_TARGET);
	services_check_unix_clients(&scene->services, MS(200));
	scene->services.ask = is_closed;
	services_check_unix_clients(&scene->services, MS(300));
	return &scene->services;
}

static void review_to_the_end(struct services *services)
{
	assert_int_equal(services_review_last(services, MS(999)), 0);
	assert_int_equal(services_review_unanswered(services, MS(999), 0), 0);
}

static void a_unix_client_that_gave_up_is_counted_though_its_sockets_are_reused(void **state)
{
	struct services *services = unix_client_closes(*state);

	on_unix(*state, 101, 400, MESSAGE_WRITTEN, 0);
	on_unix(*state, 201, 401, MESSAGE_READ, MESSAGE_OF_SERVER | MESSAGE_OF_TARGET);
	on_unix(*state, 201, 402, MESSAGE_WRITTEN, MESSAGE_OF_SERVER | MESSAGE_OF_TARGET);
	review_to_the_end(services);
	assert_int_equal(services->all->now.errors, 1);
	assert_int_equal(services->all->now.duration.count, 1);
	assert_true(services->all->now.duration.sum <= 2 * NSEC_PER_MSEC);
}

static void a_unix_client_that_closed_after_its_reply_has_not_given_up(void **state)
{
	struct services *services = unix_client_closes(*state);

	on_unix(*state, 201, 299, MESSAGE_WRITTEN, MESSAGE_OF_SERVER | MESSAGE_OF_TARGET);
	review_to_the_end(services);
	assert_int_equal(services->all->now.errors, 0);
	assert_int_equal(services->all->now.duration.count, 1);
}

static void a_goodbye_on_a_unix_socket_is_no_error(void **state)
{
	struct services *services = &((struct scene *)*state)->services;

	on_unix(*state, 201, 6, MESSAGE_READ, MESSAGE_OF_SERVER | MESSAGE_OF_TARGET);
	services->ask = is_closed;
	services_check_unix_clients(services, MS(200));
	assert_false(services_have_slow_request(services, MS(200)));
	review_to_the_end(services);
	assert_int_equal(services->all->now.errors + services->all->now.unanswered, 0);
}

static void a_request_from_before_a_look_prolongs_it_briefly_and_seldom(void **state)
{
	struct services *services = &((struct scene *)*state)->services;

	on_server(*state, 1, 0, -2, MESSAGE_ARRIVED);
	on_server(*state, 1, 101, -2, MESSAGE_READ);
	assert_true(services_have_slow_request(services, MS(100)));
	assert_true(services_have_slow_request(services, MS(3000)));
	assert_false(services_have_slow_request(services, MS(3200)));
	assert_false(services_have_slow_request(services, MS(59000)));
	assert_true(services_have_slow_request(services, MS(61000)));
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

static uint32_t below(unsigned int *seed, uint32_t limit)
{
	return rand_r(seed) % limit;
}

static uint32_t any_thread(unsigned int *seed)
{
	return 100 * (1 + below(seed, 2)) + below(seed, 3);
}

/* Nothing here agrees with anything else, as if most events had been lost. */
static void add_nonsense(struct scene *scene, unsigned int *seed, uint64_t now_ns)
{
	uint32_t tid = any_thread(seed), socket = 1 + below(seed, 8);
	const struct thread_history *thread = history_thread(&scene->history, tid);
	uint64_t start_ns =
		thread && thread->waits.nr
			? thread->waits.items[thread->waits.nr - 1].end_ns + 1 + below(seed, 1000)
			: MS(0);
	uint64_t woken_ns =
		start_ns + (uint64_t)((double)(now_ns - start_ns) * below(seed, 11) / 10);
	bool is_server = socket % 2;

	if (below(seed, 2) && start_ns < now_ns)
		add_wait(scene,
			 (struct wait){ .start_ns = start_ns,
					woken_ns,
					now_ns,
					tid,
					.reason = below(seed, NR_WAIT_REASONS),
					.waker = { below(seed, 4), any_thread(seed) } },
			 below(seed, 20) ? below(seed, 2) * WAIT_IN_EVENT_LOOP : WAIT_IS_FIRST,
			 any_thread(seed));
	else
		add_message(scene,
			    (struct message){
				    now_ns,
				    { socket,
				      socket > 4 ? ((socket - 1) ^ 1) + 1 : below(seed, 50) / 49 },
				    .tid = below(seed, 9) ? tid : 0,
				    .written = below(seed, 9),
				    below(seed, 9),
				    is_server ? 80 : 1000 + socket,
				    is_server ? 1001 + socket : 80,
				    .event = below(seed, 9) ? below(seed, 3) : below(seed, 6),
				    socket > 4 ? TRANSPORT_UNIX : TRANSPORT_TCP,
				    (below(seed, 4) ? 0 : below(seed, 256) & ~MESSAGE_OF_SERVER) |
					    MESSAGE_OF_TARGET | is_server });
}

/* Those of one depth from *@at on must follow each other with no gap. Returns where they end. */
static uint64_t check_tiling(const struct segments *segments, size_t *at, unsigned int depth,
			     uint64_t from_ns)
{
	while (*at < segments->nr && segments->items[*at].depth >= depth) {
		const struct segment *each = &segments->items[(*at)++];

		assert_int_equal(each->depth, depth);
		assert_int_equal(each->from_ns, from_ns);
		if (*at < segments->nr && each[1].depth > depth)
			assert_int_equal(check_tiling(segments, at, depth + 1, from_ns),
					 each->to_ns);
		from_ns = each->to_ns;
	}
	return from_ns;
}

static void check_segments(struct walk *walk, const struct request *request, size_t max)
{
	struct segments segments = {};
	size_t at = 0;

	assert_int_equal(segments_from_walk(&segments, walk, max), 0);
	assert_true(segments.nr <= max);
	assert_int_equal(check_tiling(&segments, &at, 0, request->start_ns), request->end_ns);
	free(segments.items);
}

static size_t check_every_reply(struct scene *scene)
{
	struct walk *walk = &scene->services.walk;
	size_t nr_walks = 0;

	for (struct connection *each = scene->history.connections; each; each = each->next) {
		for (size_t i = 0; each->is_server && i < each->transfers.nr; i++) {
			struct request request;
			uint64_t ns = 0;

			if (each->transfers.items[i].event != MESSAGE_WRITTEN ||
			    !request_answered_by(&each->transfers.items[i], &request))
				continue;
			request_note_delivery(&request);
			assert_int_equal(walk_request(walk, &request, request.start_ns), 0);
			for (size_t link = 0; link < walk->nr_links; link++)
				ns += walk->links[link].ns;
			assert_int_equal(ns, request_length(&request));
			check_segments(walk, &request, 1 + nr_walks % 50);
			nr_walks++;
		}
	}
	return nr_walks;
}

static void the_parts_add_up_whatever_the_history(void **state)
{
	size_t nr_walks = 0;

	for (unsigned int round = 1; round <= 60; round++) {
		unsigned int seed = round;
		uint64_t now_ns = MS(0);
		struct scene *scene;

		set_up((void **)&scene);
		for (int event = 0; event < 400; event++) {
			now_ns += 1 + below(&seed, below(&seed, 5) ? 100000 : 40000000);
			add_nonsense(scene, &seed, now_ns);
		}
		nr_walks += check_every_reply(scene);
		assert_int_equal(services_review(&scene->services, UINT64_MAX, false), 0);
		history_trim(&scene->history, (MS(0) + now_ns) / 2);
		assert_int_equal(services_review_unanswered(&scene->services, now_ns, 0), 0);
		nr_walks += check_every_reply(scene);
		tear_down((void **)&scene);
	}
	assert_true(nr_walks > 1000);
}

#define SCENE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE(a_wait_that_times_out_and_is_tried_again_goes_to_its_last_waker),
		SCENE(a_lock_that_is_handed_over_after_a_timeout_leads_to_its_holder),
		SCENE(waits_for_many_files_are_one_cause),
		SCENE(a_request_that_took_two_reads_outlasts_the_history),
		SCENE(a_reply_just_after_the_end_counts_but_no_later_request),
		SCENE(a_unix_reply_is_followed_although_its_send_returns_late),
		SCENE(a_unix_client_that_gave_up_is_counted_though_its_sockets_are_reused),
		SCENE(a_unix_client_that_closed_after_its_reply_has_not_given_up),
		SCENE(a_goodbye_on_a_unix_socket_is_no_error),
		SCENE(a_request_from_before_a_look_prolongs_it_briefly_and_seldom),
		SCENE(a_convoy_of_short_turns_is_the_locks_fault),
		SCENE(a_convoy_of_long_turns_is_the_holders_fault),
		SCENE(a_holder_that_overtook_the_waiter_is_not_blamed_for_its_idleness),
		SCENE(the_run_queue_is_charged_to_those_that_had_the_cpu),
		SCENE(a_busy_worker_that_was_handed_a_job_queued_it_until_its_last_reply),
		SCENE(a_caller_that_lost_its_cpu_during_a_call_waited_for_the_callee),
		SCENE(segments_say_when_each_thread_did_what),
		SCENE(brief_segments_are_joined_and_a_long_one_keeps_its_chain),
		cmocka_unit_test(the_parts_add_up_whatever_the_history),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
