// SPDX-License-Identifier: MIT
/* When findings call for a save, over minutes that are made up a second at a time. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "cli/flight/watch.h"
#include "triage_scene.h"
#include "util.h"

#define SECONDS(nr) ((nr)*NSEC_PER_SEC)
#define FOLLOWED "why.followed time_ns=1e9\n"
#define SERVING(name, pid, slow, slow_ns, unanswered)                            \
	"why.services service=" #name " pid=" #pid " comm=" #name " slow=" #slow \
	" slow_ns=" #slow_ns " typical=100 typical_ns=1e8 unanswered=" #unanswered "\n"
#define WEB(slow, slow_ns, unanswered) FOLLOWED SERVING(web, 7, slow, slow_ns, unanswered)
#define FAST WEB(0, 0, 0)
#define SLOW WEB(2, 1e9, 0)
#define HUNG WEB(9, 9e10, 9)
#define SLOW_BATCH SERVING(batch, 8, 2, 1e9, 0)

static struct {
	struct flight_watch *watch;
	struct run *about;
	uint64_t now_ns, reach_ns;
	int save_err;
	int nr_saves, saved_at; /* the last, in seconds */
	char why[512];
} flight;

static void start(const char *kinds, int hold_off)
{
	struct flight_watch_opts opts = { "test", .window_ns = SECONDS(10), .after_ns = SECONDS(30),
					  .hold_off_ns = SECONDS(hold_off) };

	assert_null(flight_parse_kinds(kinds, &opts.kinds));
	flight = (typeof(flight)){ .about = run_new(), .reach_ns = SECONDS(60) };
	flight.watch = flight_watch_new(&opts, flight.about);
}

static int stop(void **state)
{
	flight_watch_free(flight.watch);
	run_free(flight.about);
	return 0;
}

static void pass(int seconds, const char *scene)
{
	struct run *run = parse_scene(scene);

	while (seconds--) {
		const char *why;

		for (size_t i = 0; i < run->nr_reports; i++) {
			run->reports[i].start_ns = flight.now_ns;
			run->reports[i].duration_ns = NSEC_PER_SEC;
			assert_int_equal(flight_watch_add(flight.watch, &run->reports[i]), 0);
		}
		flight.now_ns += NSEC_PER_SEC;
		assert_int_equal(flight_watch_commit(flight.watch, false), 0);
		why = flight_watch_take(flight.watch, flight.reach_ns, false);
		if (!why)
			continue;
		snprintf(flight.why, sizeof(flight.why), "%s", why);
		flight.nr_saves += !flight.save_err;
		flight.saved_at = (int)(flight.now_ns / NSEC_PER_SEC);
		flight_watch_saved(flight.watch, flight.save_err);
	}
	run_free(run);
}

static void one_bad_second_is_saved_once_with_what_follows(void **state)
{
	start("lock-contention", 30);
	pass(100, THREAD(7, "lock_ns=0"));
	pass(1, THREAD(7, "lock_ns=9e8"));
	pass(200, THREAD(7, "lock_ns=0"));
	assert_int_equal(flight.nr_saves, 1);
	assert_in_range(flight.saved_at, 131, 134);
	assert_non_null(strstr(flight.why, "lock-contention in app (7): In 1.00 s"));
	assert_null(strstr(flight.why, "came after"));
	pass(1, THREAD(7, "lock_ns=9e8"));
	pass(40, THREAD(7, "lock_ns=0"));
	assert_int_equal(flight.nr_saves, 2);
}

static void an_incident_that_comes_and_goes_is_one(void **state)
{
	start("slow-requests", 30);
	for (int i = 0; i < 20; i++) {
		pass(25, FAST);
		pass(2, SLOW);
	}
	assert_int_equal(flight.nr_saves, 1);
}

static void there_is_no_last_save(void **state)
{
	start("slow-requests", 30);
	for (int i = 0; i < 20; i++) {
		pass(2, SLOW);
		pass(60, FAST);
	}
	assert_int_equal(flight.nr_saves, 20);
}

static void a_service_that_is_always_slow_hides_no_other(void **state)
{
	start("slow-requests", 30);
	pass(200, FAST SLOW_BATCH);
	assert_int_equal(flight.nr_saves, 1);
	pass(40, SLOW SLOW_BATCH);
	assert_int_equal(flight.nr_saves, 2);
}

static void a_slow_service_that_stops_answering_is_saved_again(void **state)
{
	start("slow-requests", 30);
	pass(200, SLOW);
	pass(200, HUNG);
	assert_int_equal(flight.nr_saves, 2);
}

static void notable_requests_are_not_saved(void **state)
{
	expect_text(WEB(5, 2e8, 0), "findings", "gravity", "notable");
	start("any", 30);
	pass(100, WEB(5, 2e8, 0));
	assert_int_equal(flight.nr_saves, 0);
}

static void a_cramped_span_is_saved_before_the_finding_leaves_it(void **state)
{
	start("slow-requests", 30);
	flight.reach_ns = SECONDS(12);
	pass(100, FAST);
	pass(1, SLOW);
	pass(50, FAST);
	assert_in_range(flight.saved_at, 107, 110);
}

static void no_save_is_made_for_what_has_left_the_span(void **state)
{
	start("slow-requests", 300);
	pass(50, FAST SLOW_BATCH);
	pass(2, SLOW SLOW_BATCH);
	pass(400, FAST SLOW_BATCH);
	assert_int_equal(flight.nr_saves, 1);
}

static void an_incident_that_outlasts_a_full_disk_is_saved(void **state)
{
	start("slow-requests", 30);
	flight.save_err = -ENOSPC;
	pass(200, SLOW);
	flight.save_err = 0;
	pass(200, SLOW);
	assert_int_equal(flight.nr_saves, 1);
}

static void a_newer_incident_is_kept_when_an_unsaved_one_leaves_the_span(void **state)
{
	start("slow-requests", 30);
	flight.save_err = -ENOSPC;
	pass(20, FAST);
	pass(2, FAST SLOW_BATCH);
	pass(43, FAST);
	pass(2, SLOW);
	pass(23, FAST);
	flight.save_err = 0;
	pass(30, FAST);
	assert_int_equal(flight.nr_saves, 1);
}

#define TEST(name) cmocka_unit_test_teardown(name, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(one_bad_second_is_saved_once_with_what_follows),
		TEST(an_incident_that_comes_and_goes_is_one),
		TEST(there_is_no_last_save),
		TEST(a_service_that_is_always_slow_hides_no_other),
		TEST(a_slow_service_that_stops_answering_is_saved_again),
		TEST(notable_requests_are_not_saved),
		TEST(a_cramped_span_is_saved_before_the_finding_leaves_it),
		TEST(no_save_is_made_for_what_has_left_the_span),
		TEST(an_incident_that_outlasts_a_full_disk_is_saved),
		TEST(a_newer_incident_is_kept_when_an_unsaved_one_leaves_the_span),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
