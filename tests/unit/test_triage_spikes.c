// SPDX-License-Identifier: MIT
/* What single seconds add to the findings of a run, and what they must not. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "triage_scene.h"
#include "util.h"

#define EPOCH_NS (1000 * NSEC_PER_SEC)
#define QUIET NAMED(1, init, "executing_ns=1e6")
#define STALL(ns) THREAD(7, "lock_ns=" #ns)
#define IN(function, ns) \
	STALL(ns) STACK("offcpu", "main;" function ";@pthread_mutex_lock", "time_ns=" #ns)
#define ALSO(tid, times) "tsa.threads pid=7 tid=" #tid " comm=app " times "\n"
#define HERD(times) THREAD(7, times) ALSO(8, times) ALSO(9, times) ALSO(10, times)

/* A run of 60 intervals, each with @always, and some with more. */
struct story {
	const char *always;
	const char *at[60];
	uint64_t interval_ms; /* 0 for a second */
	uint64_t last_ms;     /* 0 if it is like the others */
	uint64_t cut_at_s;    /* where in a longer recording it began */
};

/* Returns the scene that holds the interval's stacks. */
static struct run *add_interval(struct run *run, const struct story *story, size_t nth)
{
	uint64_t ms = story->interval_ms ?: 1000;
	char text[2048];
	struct run *scene;

	snprintf(text, sizeof(text), MADE_BY(99) QUIET "%s%s", story->always ?: "",
		 story->at[nth] ?: "");
	scene = parse_scene(text);
	for (size_t i = 0; i < scene->nr_reports; i++) {
		struct report report = scene->reports[i];

		report.start_ns = EPOCH_NS + nth * ms * NSEC_PER_MSEC;
		report.duration_ns =
			(nth + 1 == ARRAY_SIZE(story->at) ? story->last_ms ?: ms : ms) *
			NSEC_PER_MSEC;
		assert_int_equal(run_add(run, &report), 0);
	}
	assert_int_equal(run_describe(run, "run", FACT_ASP_PID, "99"), 0);
	assert_int_equal(run_set_origin(run, EPOCH_NS - story->cut_at_s * NSEC_PER_SEC), 0);
	return scene;
}

struct told {
	char found[256]; /* in order, as "kind:pid@second" */
	char evidence[512], path[128], bound_by[16];
	double window_from, window_length; /* of the first, in seconds */
};

static void take_down(struct told *told, const struct run *result)
{
	const struct table *findings = run_table(result, TRIAGE_COMMAND, "findings");

	for (size_t row = 0; row < findings->nr_rows; row++) {
		const struct cell *time = table_cell(findings, row, "time", TYPE_TIME);
		const struct cell *pid = table_cell(findings, row, "pid", TYPE_INT);

		text_append(told->found, sizeof(told->found), "%s%s:%d", row ? " " : "",
			    table_text(findings, row, "kind"), pid ? (int)pid->integer : 0);
		if (time)
			text_append(told->found, sizeof(told->found), "@%g",
				    (double)(time->integer - EPOCH_NS) / NSEC_PER_SEC);
	}
	if (findings->nr_rows) {
		snprintf(told->evidence, sizeof(told->evidence), "%s",
			 table_text(findings, 0, "evidence"));
		snprintf(told->path, sizeof(told->path), "%s",
			 table_text(findings, 0, "path") ?: "");
		told->window_from =
			(double)(table_cell(findings, 0, "window_start", TYPE_TIME)->integer -
				 EPOCH_NS) /
			NSEC_PER_SEC;
		told->window_length = table_number(findings, 0, "window_ns") / NSEC_PER_SEC;
	}
	snprintf(told->bound_by, sizeof(told->bound_by), "%s",
		 table_text(run_table(result, TRIAGE_COMMAND, "summary"), 0, "bound_by"));
}

static struct told tell_as(const struct story *story, bool live)
{
	struct run *run = run_new(), *scenes[ARRAY_SIZE(story->at)], *result;
	struct digest digest = { .trend = "use" };
	struct spikes *spikes = spikes_new();
	struct told told = {};

	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
		scenes[i] = add_interval(run, story, i);
		if (!live)
			continue;
		assert_int_equal(spikes_judge(spikes, run), 0);
		digest.on_hold = spikes_lag(spikes, run);
		assert_int_equal(digest_interval(&digest, run), 0);
	}
	if (live)
		assert_true(digest.nr_merged);
	else
		assert_int_equal(spikes_judge(spikes, run), 0);
	result = triage_run(run, &(struct triage_opts){ .spikes = spikes });
	take_down(&told, result);
	run_free(result);
	spikes_free(spikes);
	run_free(run);
	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++)
		run_free(scenes[i]);
	return told;
}

/* It must make no difference whether the intervals are judged as they come, or all at the end. */
static struct told tell(const struct story *story)
{
	struct told live = tell_as(story, true), replayed = tell_as(story, false);

	assert_string_equal(live.found, replayed.found);
	assert_string_equal(live.evidence, replayed.evidence);
	assert_string_equal(live.path, replayed.path);
	return live;
}

#define TELL(...) tell(&(struct story){ __VA_ARGS__ })
#define expect_found(expected, ...) assert_string_equal(TELL(__VA_ARGS__).found, expected)

static void a_spike_is_told_once_with_its_worst_second(void **state)
{
	struct told told = TELL(.at[5] = IN("save", 7e8), .at[31] = IN("save;flush", 9e8),
				.at[50] = IN("save;flush", 6e8), .at[55] = IN("save;flush", 3e8));

	assert_string_equal(told.found, "lock-contention:7@31");
	assert_string_equal(
		told.evidence,
		"In 1.00 s its threads spent 900 ms waiting for locks, and 0 ns running. This was the worst of 3 bad seconds in 60.0 s, and came after 31.0 s.");
	assert_string_equal(told.path, "main > save > flush > pthread_mutex_lock");
	assert_string_equal(told.bound_by, "nothing");
	assert_true(told.window_from == 31 && told.window_length == 1);
	told = TELL(.always = STALL(9e8));
	assert_true(told.window_from == 0 && told.window_length == 60);
}

static void a_part_of_a_recording_is_told_in_the_times_of_the_whole(void **state)
{
	assert_non_null(
		strstr(TELL(.at[31] = STALL(9e8), .cut_at_s = 100).evidence, "came after 131 s."));
}

static void a_second_must_be_clearly_bad(void **state)
{
	static const struct {
		const char *expected, *second;
	} examples[] = {
		{ "lock-contention:7@9", STALL(5.1e8) },
		{ "", STALL(4.9e8) },
		{ "", THREAD(7, "lock_ns=6e8") ALSO(8, "executing_ns=8e8") },
		{ "", HERD("lock_ns=3e8") },
		{ "", "tsa.threads pid=7 comm=app lock_ns=9e8\n" },
		{ "disk-wait:7@9", THREAD(7, "disk_ns=8.1e8") },
		{ "", THREAD(7, "disk_ns=7.9e8") },
		{ "", HERD("disk_ns=5e8") },
		{ "cpu-throttled:7@9", THREAD(7, "throttled_ns=6e8") },
		{ "", HERD("throttled_ns=2e8") },
		{ "cpu-contention:7@9", THREAD(7, "queued_ns=9e8") },
		{ "", THREAD(7, "queued_ns=7e8") },
		{ "", HERD("queued_ns=5e8") },
		{ "stopped:7@9", THREAD(7, "executing_ns=1e8") IN_SIGNAL(";!do_signal_stop", 6e8) },
		{ "", HERD("executing_ns=1e7") IN_SIGNAL(";!do_signal_stop", 8e8) },
		{ "", THREAD(7, "executing_ns=1e9") },
		{ "", "use.interfaces interface=eth0 queue_drops=500\n" },
		{ "", FLOW("fast:20") },
		/* Its symptom is bad enough, though it is not. */
		{ "disk-wait:7@9", THREAD(7, "disk_ns=6e8") ALSO(8, "lock_ns=7e8") },
		/* asp is the neighbour. */
		{ "",
		  THREAD(7,
			 "queued_ns=9e8") "runqlat.blame pid=7 holder_pid=99 holder_comm=asp time_ns=9e8\n" },
	};
	/* Each collector must be in every interval, or the run would be that one second. */
	const char *always = "use.interfaces interface=eth0 queue_drops=0\n" FLOW("probe:1");

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		struct told told = TELL(always, .at[9] = examples[i].second);

		if (strcmp(told.found, examples[i].expected) != 0)
			fail_msg("found '%s', not '%s', in\n%s", told.found, examples[i].expected,
				 examples[i].second);
	}
}

static void a_burst_of_work_is_no_overload(void **state)
{
	struct story story = {};

	for (size_t i = 0; i < ARRAY_SIZE(story.at); i++)
		story.at[i] = CPUS(0.1, 0);
	story.at[9] = CPUS(1, 15);
	story.at[20] = CPUS(1, 17);
	assert_string_equal(tell(&story).found, "cpu-saturated:0@20");
	assert_non_null(strstr(tell(&story).evidence, "only bad second"));
}

static void queueing_is_no_news_on_a_saturated_machine(void **state)
{
	struct story story = {};

	for (size_t i = 0; i < ARRAY_SIZE(story.at); i++)
		story.at[i] = CPUS(1, 2) THREAD(7, "queued_ns=5e8");
	story.at[9] = CPUS(0.8, 2) THREAD(7, "queued_ns=9e8");
	assert_string_equal(tell(&story).found, "cpu-saturated:0");
}

static void the_ends_of_a_run_prove_less(void **state)
{
	expect_found("", .at[0] = STALL(9e8));
	expect_found("stopped:7@0",
		     .at[0] = THREAD(7, "executing_ns=1e6") IN_SIGNAL(";!do_signal_stop", 9.5e8));
	expect_found("lock-contention:7@59", .at[59] = STALL(7e8));
	expect_found("", .at[59] = STALL(7e8), .last_ms = 700);
}

static void a_stop_counts_if_the_process_ran_before_it(void **state)
{
#define STOP(ns) IN_SIGNAL(";!do_signal_stop", ns)
	struct told told = TELL(.at[8] = THREAD(7, "executing_ns=1e6") STOP(5e7),
				.at[9 ... 11] = THREAD(7, "executing_ns=0") STOP(1e9));

	assert_string_equal(told.found, "stopped:7@9");
	assert_non_null(strstr(told.evidence, "worst of 3 bad seconds"));
	expect_found("", .always = THREAD(7, "executing_ns=0") STOP(1e9));
}

static void short_intervals_are_taken_together(void **state)
{
	expect_found("", .at[16] = STALL(2e8), .interval_ms = 200);
	/* A digest is due after the first of these. */
	expect_found("lock-contention:7@3", .at[15 ... 17] = STALL(2e8), .interval_ms = 200);
	assert_non_null(strstr(TELL(.at[9] = STALL(4e9), .interval_ms = 5000).evidence,
			       "only bad interval"));
}

static void the_whole_run_comes_first_and_is_not_repeated(void **state)
{
	expect_found("lock-contention:7", STALL(3e8), .at[9] = STALL(7e8));
	expect_found("lock-contention:7", STALL(3e8), .at[9] = THREAD(8, "lock_ns=9e8"));
	expect_found("lock-contention:7 lock-contention:8@9", STALL(3e8),
		     .at[9] = NAMED(8, other, "lock_ns=9e8"));
	expect_found("disk-wait:8 lock-contention:7@9 cpu-bound-thread:6",
		     NAMED(8, db, "disk_ns=3e8") NAMED(6, batch, "executing_ns=1e9"),
		     .at[9] = STALL(9e8));
	expect_found("stopped:7@9 disk-wait:8", NAMED(8, db, "disk_ns=3e8"),
		     .at[9] = THREAD(7, "executing_ns=1e6") IN_SIGNAL(";!do_signal_stop", 9.5e8));
}

static void the_worst_three_of_a_kind_are_kept(void **state)
{
	expect_found("lock-contention:5@4 lock-contention:2@1 lock-contention:4@3",
		     .at[1] = NAMED(2, a, "lock_ns=8e8"), .at[2] = NAMED(3, b, "lock_ns=6e8"),
		     .at[3] = NAMED(4, c, "lock_ns=7e8"), .at[4] = NAMED(5, d, "lock_ns=9e8"),
		     .at[5] = NAMED(6, e, "lock_ns=6e8"));
}

static void the_workers_of_a_pool_share_their_seconds(void **state)
{
	struct told told = TELL(.at[3] = THREAD(7, "lock_ns=6e8") THREAD(8, "lock_ns=7e8"),
				.at[9] = THREAD(9, "lock_ns=9e8"));

	assert_string_equal(told.found, "lock-contention:9@9");
	assert_non_null(strstr(told.evidence, "worst of 2 bad seconds"));
}

/* A digest pools the lightest stacks, so the run may no longer have that of a spike. */
static void the_stack_of_a_spike_outlives_sweeps(void **state)
{
	struct story story = { .at[1] = IN("save", 9e8) };
	struct run *run = run_new(), *first = add_interval(run, &story, 0);
	struct run *second = add_interval(run, &story, 1);
	struct spikes *spikes = spikes_new();
	struct stack_pool *pool = second->pool;
	size_t bytes;

	for (int i = 0; i < 3; i++) {
		assert_int_equal(spikes_judge(spikes, run), 0);
		stack_pool_sweep(pool);
	}
	bytes = stack_pool_bytes(pool);
	spikes_free(spikes);
	stack_pool_sweep(pool);
	assert_true(stack_pool_bytes(pool) < bytes);
	run_free(run);
	run_free(first);
	run_free(second);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_spike_is_told_once_with_its_worst_second),
		cmocka_unit_test(a_part_of_a_recording_is_told_in_the_times_of_the_whole),
		cmocka_unit_test(a_second_must_be_clearly_bad),
		cmocka_unit_test(a_burst_of_work_is_no_overload),
		cmocka_unit_test(queueing_is_no_news_on_a_saturated_machine),
		cmocka_unit_test(the_ends_of_a_run_prove_less),
		cmocka_unit_test(a_stop_counts_if_the_process_ran_before_it),
		cmocka_unit_test(short_intervals_are_taken_together),
		cmocka_unit_test(the_whole_run_comes_first_and_is_not_repeated),
		cmocka_unit_test(the_worst_three_of_a_kind_are_kept),
		cmocka_unit_test(the_workers_of_a_pool_share_their_seconds),
		cmocka_unit_test(the_stack_of_a_spike_outlives_sweeps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
