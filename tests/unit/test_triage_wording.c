// SPDX-License-Identifier: MIT
/* What a finding and the summary say, and how they fit the screen. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "format/format.h"
#include "triage_scene.h"
#include "util.h"

static void the_path_is_that_of_the_wait_and_ends_where_libc_begins(void **state)
{
	expect_text(
		THREAD(7, "lock_ns=5e9") STACK("offcpu", "main;@clock_nanosleep", "time_ns=9e9")
			STACK("offcpu",
			      "@start_thread;serve;save;@pthread_mutex_lock;@futex_wait;!schedule",
			      "time_ns=5e9"),
		"findings", "path", "serve > save > pthread_mutex_lock");
}

#define LOCKED(frames) THREAD(7, "lock_ns=5e9") STACK("offcpu", frames, "time_ns=5e9")

static void the_code_is_evidence_for_its_finding(void **state)
{
	expect_text(STACK("offcpu", "main;with_mutex;@clock_nanosleep", "time_ns=9e9")
			    LOCKED("main;save;@pthread_mutex_lock"),
		    "findings", "path", "main > save > pthread_mutex_lock");
	expect_text(THREAD(7, "disk_ns=5e9")
			    STACK("offcpu", "fsync_worker;@pthread_cond_wait", "time_ns=9e9")
				    STACK("offcpu", "main;load;@read;!io_schedule", "time_ns=5e9"),
		    "findings", "path", "main > load > read");
	expect_text(THREAD(7, "executing_ns=4e9 queued_ns=4e9")
			    STACK("profile", "main", "samples=9"),
		    "findings", "path", "null");
	expect_text("tsa.threads pid=7 tid=9 comm=worker executing_ns=10e9\n" STACK(
			    "profile", "main", "samples=9"),
		    "findings", "path", "null");
	expect_text(THREAD(7, "") "tsa.threads pid=7 tid=9 comm=app\n" LISTENER(
			    "peak_depth=9 drops=1") STACK("offcpu", "main;@pause", "time_ns=9e9"),
		    "findings", "path", "null");
}

static void expect_screen_code(const char *scene, const char *expected)
{
	struct run *run = parse_scene(scene), *result = triage_screen(run, NULL);

	assert_string_equal(table_text(run_table(result, TRIAGE_COMMAND, "findings"), 0, "path"),
			    expected);
	run_free(result);
	run_free(run);
}

#define LONG_NAME "a_name_that_goes_on_for_longer_than_a_line_of_the_screen_could_ever_hold_it"

static void the_code_spends_its_frames_on_the_caller_and_only_a_screen_cuts_it(void **state)
{
	const char *scene = LOCKED("main;" LONG_NAME ";@pthread_mutex_lock");

	expect_text(scene, "findings", "path", "main > " LONG_NAME " > pthread_mutex_lock");
	expect_screen_code(
		scene, "...ger_than_a_line_of_the_screen_could_ever_hold_it > pthread_mutex_lock");
	expect_screen_code(
		LOCKED("main;serve;save;Mutex<T>.lock;futex_mutex.lock_contended;futex_wait;@syscall"),
		"main > serve > save > Mutex<T>.lock");
	expect_screen_code(LOCKED("app+0x64da0;save;@pthread_mutex_lock"),
			   "save > pthread_mutex_lock");
}

static void code_that_is_only_an_offset_says_what_would_name_it(void **state)
{
	expect_text(
		THREAD(7, "disk_ns=5e9")
			STACK("offcpu", "@libc.so.6+0x8f20;!io_schedule", "time_ns=5e9"),
		"findings", "evidence",
		"In 10.0 s its threads spent 5.00 s waiting for disks, and 0 ns running. To name "
		"its code, add --debuginfod, or install the -dbgsym or -debuginfo package for "
		"/lib/libc.so.6.");
	expect_text(THREAD(7, "disk_ns=5e9")
			    STACK("offcpu", "load;@libc.so.6+0x8f20;!io_schedule", "time_ns=5e9"),
		    "findings", "evidence",
		    "In 10.0 s its threads spent 5.00 s waiting for disks, and 0 ns running.");
}

static void the_workers_of_a_pool_make_one_finding(void **state)
{
	expect_text(
		NAMED(1, web9, "disk_ns=5e9") NAMED(2, web10, "disk_ns=4e9")
			NAMED(3, web11, "disk_ns=3e9"),
		"findings", "evidence",
		"In 10.0 s its threads spent 5.00 s waiting for disks, and 0 ns running. The same "
		"goes for 2 more processes like it: PID 2, 3.");
}

static void a_symptom_is_told_in_its_cause(void **state)
{
	const char *scene = "use.processes pid=7 comm=app fds=95 fd_limit=100\n" LISTENER(
		"peak_depth=9 drops=50");

	expect_text(
		scene, "findings", "evidence",
		"It has 95 file descriptors open, and its limit is 100. This probably also explains "
		"the full accept queues: port 80 of app (7).");
	expect_text(scene, "findings", "gravity", "failing");
}

static void time_on_a_mount_is_not_said_to_be_on_disks(void **state)
{
	expect_text(THREAD(7, "disk_ns=7e9") STACK("offcpu", "!request_wait_answer", "time_ns=1e9"),
		    "findings", "evidence",
		    "In 10.0 s its threads spent 6.00 s waiting for disks, and 0 ns running.");
}

#define FILE_WAIT(pid, file, disk, reason, ns)                                            \
	"offcpu.files pid=" #pid " comm=app file=" file " disk=" #disk " reason=" #reason \
	" time_ns=" #ns "\n"
#define TWO_DISKS                                                                     \
	"use.disks disk=sda utilization=0.8 reads_per_second=9 writes_per_second=0\n" \
	"use.disks disk=sdb utilization=0.5 reads_per_second=3 writes_per_second=0\n"

static void a_wait_for_storage_names_its_own_file_and_disk(void **state)
{
	const char *scene =
		THREAD(7, "disk_ns=5e9") TWO_DISKS FILE_WAIT(8, "/other", sda, disk, 9e9)
			FILE_WAIT(7, "/nfs", sda, mount, 8e9) FILE_WAIT(7, "/wal", sdb, disk, 4e9)
				FILE_WAIT(7, "/log", sda, disk, 1e9);

	expect_text(
		scene, "findings", "evidence",
		"In 10.0 s its threads spent 5.00 s waiting for disks, and 0 ns running. It waited "
		"longest for /wal (4.00 s). Disk sdb was 50.0% busy, with 3 requests a second.");
	expect_text(scene, "findings", "next", "asp-files -p 7 --duration 10");
	expect_text(scene, "findings", "disk", "sdb");
	expect_text(THREAD(7, "disk_ns=5e9") TWO_DISKS, "findings", "evidence",
		    "In 10.0 s its threads spent 5.00 s waiting for disks, and 0 ns running. The "
		    "likeliest disk, sda, was 80.0% busy, with 9 requests a second.");
}

static void the_waits_of_threads_for_one_file_add_up(void **state)
{
	const char *scene = THREAD(7, "disk_ns=7e9") FILE_WAIT(7, "/log", sda, disk, 3e9)
		FILE_WAIT(7, "/table", sda, disk, 2e9) FILE_WAIT(7, "/table", sda, disk, 2e9);

	expect_text(
		scene, "findings", "evidence",
		"In 10.0 s its threads spent 7.00 s waiting for disks, and 0 ns running. It waited "
		"longest for /table (4.00 s).");
}

static void requests_from_before_the_window_share_its_time(void **state)
{
	expect_text("why.followed time_ns=1e10\n"
		    "why.services service=web pid=7 comm=web slow=0 continued=100 slow_ns=1e12"
		    " typical=0 typical_ns=0 unanswered=0",
		    "findings", "evidence", "100 requests to web took 10.0 s on average.");
}

static void short_lived_processes_are_blamed_by_name(void **state)
{
	const char *scene = "tsa.threads crowd=cc1 comm=cc1 disk_ns=5e9\n"
			    "offcpu.stacks pid=7 comm=cc1 frames=other;!io_schedule time_ns=9e9\n"
			    "offcpu.stacks comm=cc1 frames=main;load;!io_schedule time_ns=5e9";

	expect_text(scene, "findings", "subject", "short-lived cc1 processes");
	expect_text(scene, "findings", "path", "main > load");
	expect_text(scene, "findings", "next", "asp-biolat --stacks --comm cc1 --duration 10");
}

#define BRIEF(pid, idle) THREAD(pid, "disk_ns=9e8 sleeping_ns=9e8 idle_ns=" #idle)

static void short_lived_processes_with_rows_of_their_own_are_judged_together(void **state)
{
	const char *scene = BRIEF(3, 0) BRIEF(2, 0) BRIEF(1, 0) BRIEF(7, 9e9) STACK(
		"offcpu", "other;!io_schedule",
		"time_ns=9e8") "offcpu.stacks pid=3 comm=app frames=main;load;!io_schedule time_ns=8e8";

	expect_text(scene, "findings", "subject", "short-lived app processes");
	expect_text(scene, "findings", "path", "main > load");
	expect_text(
		scene, "summary", "load",
		"The bottleneck is the disk. All threads together spent 3.60 s waiting for disks.");
	expect_text(BRIEF(1, 0) BRIEF(2, 0) BRIEF(7, 9e9), "summary", "bound_by", "nothing");
}

static void one_name_does_not_get_the_neighbour_of_another(void **state)
{
	expect_text("tsa.threads crowd=cc1 comm=cc1 queued_ns=4e9\n"
		    "runqlat.blame crowd=as comm=as holder_pid=8 holder_comm=hog time_ns=3e9",
		    "findings", "subject", "short-lived cc1 processes");
}

/* Process 7 waits 4 s: 0.1 s for each of @nr processes called @comm, and for @others_ns more. */
static void expect_neighbours(int nr, const char *comm, double others_ns, const char *column,
			      const char *expected)
{
	char scene[4096] = "target -- app\n" THREAD(7, "executing_ns=4e9 queued_ns=4e9");

	for (int i = 0; i < nr; i++)
		text_append(scene, sizeof(scene),
			    "runqlat.blame pid=7 comm=app cause=process holder_pid=%d "
			    "holder_comm=%s time_ns=1e8\n",
			    100 + i, comm);
	text_append(scene, sizeof(scene), "runqlat.blame pid=7 comm=app cause=others time_ns=%.0f",
		    others_ns);
	expect_text(scene, "findings", column, expected);
}

static void many_processes_of_one_name_are_one_neighbour(void **state)
{
	expect_neighbours(20, "cc1", 0, "subject", "many cc1 processes delay app (7)");
	expect_neighbours(20, "cc1", 0, "next", "asp-profile --comm cc1 --duration 10");
	expect_neighbours(
		10, "cc1", 2e9, "evidence",
		"In 10.0 s, app waited 4.00 s for a CPU and ran for 4.00 s. For 75.0% of that "
		"wait, the CPU was running many processes, chiefly cc1.");
	expect_neighbours(19, "cc1", 0, "subject", "app (7)");
	expect_neighbours(9, "cc1", 3e9, "subject", "app (7)");
	expect_neighbours(20, "app", 0, "subject", "app (7)");
}

static void a_lone_thread_names_its_process(void **state)
{
	expect_text("tsa.threads pid=7 tid=9 comm=worker executing_ns=10e9", "findings", "subject",
		    "worker (7)");
}

static void a_listener_without_an_owner_says_so(void **state)
{
	expect_text(
		"accept.listeners port=80 backlog=8 peak_depth=9 drops=5 connections=0", "findings",
		"evidence",
		"Connections came faster than it accepted them: 9 were waiting, with a backlog of 8. "
		"In 10.0 s it dropped 5 attempts to "
		"connect, and took 0. Its owner is unknown, or outside asp's PID namespace.");
}

static void one_of_a_thing_is_not_plural(void **state)
{
	expect_text("use.tcp listen_overflows=1", "findings", "evidence",
		    "Full accept queues dropped 1 attempt to connect in 10.0 s.");
	expect_text("use.cpu cpus=1 utilization=1\nuse.resources resource=cpu saturation=2",
		    "findings", "subject", "the machine's 1 CPU");
}

static void the_next_command_can_be_pasted(void **state)
{
	expect_text(THREAD(7, "disk_ns=5e9"), "findings", "next",
		    "asp-biolat --stacks -p 7 --duration 10");
	expect_text("target -- make\n" THREAD(7, "disk_ns=5e9"), "findings", "next",
		    "asp-biolat --stacks -- make");
	expect_text(
		"use.cgroup_memory cgroup=/db limit_hits=5 working_set_bytes=95 limit_bytes=100",
		"findings", "next", "asp-use --detail --duration 10 --cgroup /db");
	expect_text("use.filesystems mount=/a;$b state=ok space_used=1 available_bytes=0",
		    "findings", "next", "du -xhd1 '/a;$b'");
	expect_text("target -- make\n" IN_SIGNAL("", 9e9), "findings", "next",
		    "asp-offcpu -- make");
}

static void only_what_was_measured_is_called_healthy(void **state)
{
	expect_text("use.cpu steal=0", "summary", "healthy", "No sign of: CPU steal.");
	expect_text("", "summary", "healthy", "null");
	/* The line above it mentions the short wait. */
	expect_text(THREAD(7, "disk_ns=1e9"), "summary", "healthy",
		    "No sign of: competition for a CPU, CPU throttling, CPU-bound threads, "
		    "heavy system calls, heavy allocation, lock contention, stopped processes, "
		    "long waits for disks.");
	expect_text("profile.coverage whole=3 incomplete=1", "summary", "trust",
		    "asp missed no events. It has full stacks for 75.0% of CPU time.");
	expect_text(
		"profile.coverage whole=1 unsampled=3", "summary", "trust",
		"asp missed no events. It has full stacks for 25.0% of CPU time. To stay cheap it "
		"took no stack for 75.0% of CPU samples; --exact takes all.");
}

#define MANY_FAULTS                                                                   \
	"tsa.threads pid=1 tid=1 comm=app disk_ns=4e9 lock_ns=9e9 throttled_ns=1e9\n" \
	"use.cpu steal=0.2\n" MOUNT(                                                  \
		"state=ok space_used=1 available_bytes=0") "profile.coverage whole=1 unsampled=3"

static void findings_give_way_to_the_summary_on_one_screen(void **state)
{
	struct run *run = parse_scene(MANY_FAULTS);
	struct run *result = triage_run(run, NULL);
	size_t size, lines = 0;
	char *screen;
	struct sink sink = { open_memstream(&screen, &size), .width = 80 };

	assert_int_equal(text_format.write(&sink, result->reports), 0);
	text_format.finish(&sink);
	fclose(sink.file);
	/* The blank line above the first finding may scroll away. */
	for (const char *at = screen + 1; *at; at++)
		lines += *at == '\n';
	assert_in_range(lines, 17, 23);
	assert_non_null(strstr(screen, "Also found: "));
	free(screen);
	run_free(result);
	run_free(run);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_path_is_that_of_the_wait_and_ends_where_libc_begins),
		cmocka_unit_test(the_code_is_evidence_for_its_finding),
		cmocka_unit_test(
			the_code_spends_its_frames_on_the_caller_and_only_a_screen_cuts_it),
		cmocka_unit_test(code_that_is_only_an_offset_says_what_would_name_it),
		cmocka_unit_test(the_workers_of_a_pool_make_one_finding),
		cmocka_unit_test(a_symptom_is_told_in_its_cause),
		cmocka_unit_test(time_on_a_mount_is_not_said_to_be_on_disks),
		cmocka_unit_test(a_wait_for_storage_names_its_own_file_and_disk),
		cmocka_unit_test(the_waits_of_threads_for_one_file_add_up),
		cmocka_unit_test(requests_from_before_the_window_share_its_time),
		cmocka_unit_test(short_lived_processes_are_blamed_by_name),
		cmocka_unit_test(short_lived_processes_with_rows_of_their_own_are_judged_together),
		cmocka_unit_test(one_name_does_not_get_the_neighbour_of_another),
		cmocka_unit_test(many_processes_of_one_name_are_one_neighbour),
		cmocka_unit_test(a_lone_thread_names_its_process),
		cmocka_unit_test(a_listener_without_an_owner_says_so),
		cmocka_unit_test(one_of_a_thing_is_not_plural),
		cmocka_unit_test(the_next_command_can_be_pasted),
		cmocka_unit_test(only_what_was_measured_is_called_healthy),
		cmocka_unit_test(findings_give_way_to_the_summary_on_one_screen),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
