// SPDX-License-Identifier: MIT
/* What the rules find, and what they do not. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "triage_scene.h"
#include "util.h"

/* What is found, in order, as "kind:pid". */
static const struct example {
	const char *expected;
	const char *scene;
} examples[] = {
	{ "", "" },
	{ "request-sleep:8", TAIL(20, 2e9) CAUSE(sleep, 8, 1.9e9, 0) },
	{ "request-unexplained:7", TAIL(20, 2e9) },
	{ "request-dns:8", TAIL(1, 3e8) CAUSE(dns, 8, 3e8, 0) },
	{ "", TAIL(2, 4e8) CAUSE(sleep, 8, 4e8, 0) },
	{ "", TAIL(100, 2e9) CAUSE(sleep, 8, 2e9, 0) },
	/* The largest part is what every request does. The cause is where the slow ones differ. */
	{ "request-disk:9",
	  SERVICE(100, 5e9, 100, 3e9) CAUSE(sleep, 8, 3e9, 3e9) CAUSE(disk, 9, 2e9, 0) },
	{ "request-sleep:8", SERVICE(0, 0, 100, 3e9) CAUSE(sleep, 8, 0, 3e9) },
	{ "", SERVICE(0, 0, 100, 2e9) CAUSE(sleep, 8, 0, 2e9) },
	{ "request-sleep:8 deadlock:7", TAIL(20, 2e9) CAUSE(sleep, 8, 2e9, 0) THREAD(7, "") CYCLE },
	{ "cpu-saturated:7", CPUS(0.95, 1) THREAD(7, "executing_ns=20e9 queued_ns=1e9") },
	/* Most of the load is not its own. */
	{ "cpu-saturated:0", CPUS(0.95, 1) THREAD(7, "executing_ns=6e9 queued_ns=1e9") },
	/* An old recording does not say whether the memory was shared. */
	{ "", THRICE("use.processes pid=7 comm=app rss_growth_bytes=9e6\n") },
	{ "", CPUS(0.89, 8) },
	{ "", CPUS(1, 0.9) },
	{ "cpu-contention:8", CPUS(0.3, 0) THREAD(7, "executing_ns=4e9 queued_ns=4e9") BLAME },
	{ "cpu-contention:7", CPUS(0.3, 0) THREAD(7, "executing_ns=1e9 queued_ns=9e9") BLAME },
	{ "", THREAD(7, "executing_ns=1e8 queued_ns=9e8") },
	{ "", THREAD(7, "executing_ns=4e9 queued_ns=1.2e9") },
	{ "cpu-throttled:7", THREAD(7, "throttled_ns=1e9") },
	{ "cpu-throttled:8", THREAD(7, "throttled_ns=5e8") THREAD(8, "throttled_ns=6e8") },
	{ "", THREAD(7, "throttled_ns=9e8") },
	{ "cpu-bound-thread:7", THREAD(7, "executing_ns=9.1e9") },
	{ "", THREAD(7, "executing_ns=8.9e9") },
	{ "", "tsa.threads pid=7 tid=null comm=app executing_ns=9.1e9" }, /* many brief threads */
	{ "cpu-steal:0", "use.cpu steal=0.11" },
	{ "", "use.cpu steal=0.09" },
	{ "thermal-throttled:0", "use.resources resource=thermal peak_saturation=1" },
	{ "", "use.resources resource=thermal utilization=0.97 peak_saturation=0" },
	{ "irq-imbalance:0",
	  "use.cpus cpu=0 irq=0.1 softirq=0.5\nuse.cpus cpu=1 irq=0 softirq=0.1" },
	{ "", "use.cpus cpu=0 softirq=0.6\nuse.cpus cpu=1 softirq=0.2" },
	{ "", "use.cpus cpu=0 softirq=0.4\nuse.cpus cpu=1 softirq=0" },
	{ "", "use.cpus cpu=0 softirq=0.9" },
	{ "syscall-heavy:7", THREAD(7, "executing_ns=6e9 system_ns=4e9")
				     STACK("profile", "main;!do_syscall_64", "samples=9") },
	{ "", THREAD(7, "executing_ns=6e9 system_ns=4e9")
		      STACK("profile", "main;!exc_page_fault", "samples=9") },
	{ "", THREAD(7, "executing_ns=6e9 system_ns=1.7e9") },
	{ "syscall-heavy:7", THREAD(7, "executing_ns=6e9 system_ns=1.9e9") },
	/* A server that syncs, and its client. Neither is short of CPU. */
	{ "disk-wait:7", THREAD(7, "executing_ns=6.4e9 system_ns=4e9 disk_ns=3.1e9")
				 NAMED(8, client, "executing_ns=5.6e9 system_ns=4e9") },
	{ "", THREAD(7, "executing_ns=4e9 system_ns=4e9") },
	{ "pipeline-stalls:7",
	  THREAD(7, "executing_ns=6e9") METRIC("ipc", 0.6) METRIC("backend_stall_ratio", 0.6) },
	{ "", THREAD(7, "executing_ns=6e9") METRIC("ipc", 0.6) METRIC("backend_stall_ratio", 0.4) },
	{ "", THREAD(7, "executing_ns=6e9") METRIC("ipc", 0.5) },
	{ "", THREAD(7, "executing_ns=1e9") METRIC("ipc", 0.1) },
	{ "lock-contention:7", THREAD(7, "lock_ns=3e9") },
	{ "", THREAD(7, "lock_ns=2e9") },
	{ "lock-contention:7", POOL("lock_ns=7e8") THREAD(7, "lock_ns=2e9") },
	{ "", POOL("lock_ns=9e8") },
	{ "", POOL("lock_ns=2.1e9 executing_ns=8.9e9") },
	{ "",
	  THREAD(7,
		 "lock_ns=3e9 executing_ns=7e9") "tsa.threads pid=7 tid=9 comm=b executing_ns=8e9" },
	{ "deadlock:7", THREAD(7, "lock_ns=10e9") CYCLE },
	{ "lock-contention:7", THREAD(7, "lock_ns=10e9") "tsa.locks pid=7 holder_tid=9" },
	{ "stopped:7", TARGET IN_SIGNAL(";!do_signal_stop", 1.1e9) },
	{ "stopped:7", TARGET IN_SIGNAL(";!ptrace_stop.part.0;!schedule", 9e9) },
	{ "stopped:7", TARGET IN_SIGNAL(";!schedule;!__schedule", 9e9) },
	{ "stopped:7", THREAD(7, "executing_ns=1e9") IN_SIGNAL(";!__refrigerator", 9e9) },
	{ "", THREAD(7, "executing_ns=0") IN_SIGNAL(";!do_signal_stop", 10e9) },
	{ "", TARGET IN_SIGNAL(";!do_signal_stop", 9e8) },
	{ "", TARGET IN_SIGNAL(";!do_coredump;!schedule", 9e9) },
	{ "",
	  TARGET THREAD(7, "idle_ns=9e9") "tsa.threads pid=7 tid=9 comm=b idle_ns=9e9\n" IN_SIGNAL(
		  ";!do_signal_stop", 1.8e9) },
	{ "disk-wait:7", THREAD(7, "disk_ns=2.1e9") },
	{ "", THREAD(7, "disk_ns=1.9e9") },
	{ "disk-wait:7", POOL("disk_ns=7e8") THREAD(7, "disk_ns=1.9e9") },
	{ "", POOL("disk_ns=9e8") },
	{ "disk-wait:0", "use.disks disk=sda utilization=0.95 wait_ns=2e7" },
	{ "", "use.disks disk=nvme0n1 utilization=1 wait_ns=2e5" },
	{ "filesystem-wait:7",
	  THREAD(7, "disk_ns=5e9") STACK("offcpu", "main;!request_wait_answer", "time_ns=5e9") },
	{ "filesystem-wait:0", MOUNT("state=hung") },
	{ "", "offcpu.stacks comm=app frames=main;!request_wait_answer time_ns=5e9" },
	{ "", STACK("offcpu", "main;!request_wait_answer", "time_ns=1e9") },
	{ "", STACK("offcpu", "main;!fuse_dev_do_read", "time_ns=9e9") },
	{ "", STACK("offcpu", "!kthread;!nfs4_callback_svc", "time_ns=9e9") },
	{ "", STACK("offcpu", "main;!kernfs_fop_read_iter", "time_ns=9e9") },
	{ "filesystem-wait:7", STACK("offcpu", "main;!__nfs_revalidate_inode", "time_ns=9e9") },
	{ "disk-full:0", MOUNT("state=ok space_used=0.96 available_bytes=1e9") },
	{ "disk-full:0", MOUNT("state=ok space_used=0.1 inodes_used=1") },
	{ "", MOUNT("state=ok space_used=0.94 available_bytes=1e6") },
	{ "", MOUNT("state=ok space_used=0.96 available_bytes=1e12") },
	{ "", MOUNT("state=read-only space_used=1") },
	{ "memory-pressure:0", PRESSURE(0.11) },
	{ "memory-pressure:0", "use.memory oom_kills=1" },
	{ "memory-pressure:7", THREAD(7, "swapping_ns=2e9") },
	{ "memory-pressure:0",
	  "use.cgroup_memory limit_hits=5 working_set_bytes=95 limit_bytes=100" },
	{ "", "use.cgroup_memory limit_hits=5 working_set_bytes=20 limit_bytes=100" },
	{ "", PRESSURE(0.09) THREAD(7, "page_in_ns=1.5e9") },
	{ "memory-growth:7", GROWS(4e6) "|" GROWS(4e6) "|" GROWS(4e6) },
	{ "", THRICE(GROWS(2e7)) "|" GROWS(-4e7) "|" THRICE(GROWS(2e7)) },
	{ "", THRICE(GROWS_AT(1e12, 0, 0)) },
	{ "", THRICE(GROWS_AT(1e9, 9e6, 0)) },
	{ "memory-growth:7", THRICE(GROWS_AT(1e9, 9e6, 9e6)) },
	{ "memory-growth:7", THRICE(GROWS_AT(1e12, 9e6, 0)) },
	{ "", GROWS(6e7) "|" GROWS(2e7) "|" GROWS(4e6) },
	{ "", GROWS(3e6) "|" GROWS(3e6) "|" GROWS(3e6) },
	{ "", GROWS(1e9) "|" GROWS(0) "|" GROWS(4e6) },
	{ "numa-remote:0", "use.nodes node=1 local_pages=6e4 remote_pages=4e4" },
	{ "", "use.nodes node=1 local_pages=8e4 remote_pages=2e4" },
	{ "", "use.nodes node=1 local_pages=0 remote_pages=9e3" },
	{ "accept-backlog:7", LISTENER("peak_depth=9 drops=1") },
	{ "", LISTENER("peak_depth=8 drops=0") },
	{ "", LISTENER("peak_depth=1 drops=5") },
	{ "packet-loss:8", FLOW("fast:20") "use.tcp retransmits=20 segments_sent=1000" },
	{ "packet-loss:8", FLOW("syn:20") "use.tcp retransmits=0 segments_sent=1e6" },
	{ "", FLOW("fast:20") "use.tcp retransmits=20 segments_sent=1e6" },
	{ "", FLOW("fast:9") },
	{ "", FLOW("probe:99") },
	{ "network-saturated:0", "use.interfaces interface=eth0 utilization=0.91" },
	{ "network-saturated:0", QUEUE(5) "|" QUEUE(5) "|" QUEUE(5) },
	{ "", "use.interfaces interface=eth0 utilization=0.89 queue_drops=99" },
	{ "", QUEUE(0) "|" QUEUE(0) "|" QUEUE(50) },
	{ "fd-limit:7", "use.processes pid=7 fds=930 fd_limit=1024" },
	{ "", "use.processes pid=7 fds=900 fd_limit=1024" },
	{ "", "use.processes pid=7 fds=5 fd_limit=0" },

	/* A cause outranks its symptoms, or takes their place. */
	{ "accept-backlog:7", LISTENER("peak_depth=9 drops=50") FLOW("syn:50") },
	{ "accept-backlog:0", "use.tcp listen_overflows=50\n" FLOW("syn:50") },
	{ "cpu-throttled:7", THREAD(7, "executing_ns=2e9 queued_ns=4e9 throttled_ns=2e9") BLAME },
	{ "cpu-throttled:7 accept-backlog:7",
	  THREAD(7, "throttled_ns=2e9") LISTENER("peak_depth=9 drops=50") },
	{ "stopped:7 accept-backlog:7",
	  TARGET IN_SIGNAL(";!do_signal_stop", 2e9) LISTENER("peak_depth=9 drops=50") },
	{ "accept-backlog:7 cpu-throttled:8",
	  THREAD(8, "throttled_ns=2e9") LISTENER("peak_depth=9 drops=50") },
	{ "fd-limit:7",
	  "use.processes pid=7 fds=95 fd_limit=100\n" LISTENER("peak_depth=9 drops=50") },
	{ "disk-wait:7 lock-contention:7", THREAD(7, "disk_ns=3e9 lock_ns=9e9") },
	{ "disk-wait:7", THREAD(7, "disk_ns=8e9 lock_ns=30e9") },
	{ "disk-wait:7", THREAD(7, "disk_ns=4e9 executing_ns=5.5e9 system_ns=4e9") },
	{ "syscall-heavy:7", THREAD(7, "executing_ns=10e9 system_ns=4e9") },
	{ "cpu-contention:8", THREAD(7, "executing_ns=5e9 queued_ns=5e9")
				      NAMED(8, hog, "executing_ns=5.5e9 queued_ns=4.5e9") BLAME
	  "runqlat.blame pid=8 holder_pid=7 holder_comm=app time_ns=3e9" },
	/* A server that syncs, and its client, queue briefly each time that they wake. */
	{ "disk-wait:7", SERVER },
	{ "disk-wait:7",
	  THREAD(7, "disk_ns=2.5e9 executing_ns=4e9 queued_ns=3e9")
		  WAITS(7, 2e5) "runqlat.blame pid=7 holder_pid=8 holder_comm=client time_ns=2e9" },
	{ "disk-wait:7", SERVER CLIENT WAITS(8, 2e4) },
	{ "disk-wait:7",
	  SERVER CLIENT WAITS(8,
			      2e4) "runqlat.blame pid=8 holder_pid=7 holder_comm=app time_ns=1e9" },
	{ "disk-wait:7 cpu-contention:8", SERVER CLIENT WAITS(8, 3e6) },
	{ "disk-wait:7 cpu-contention:8", SERVER BLAME WAITS(7, 3e6) },
	{ "lock-contention:7 memory-pressure:0", THREAD(7, "lock_ns=9e9") PRESSURE(0.2) },
	{ "memory-pressure:7 disk-wait:7", THREAD(7, "page_in_ns=2e9 disk_ns=6e9") PRESSURE(0.2) },
	{ "memory-pressure:7", THREAD(7, "page_in_ns=6e9") PRESSURE(0.2) },
	{ "network-saturated:0",
	  TARGET FLOW("fast:99") "use.interfaces interface=eth0 queue_drops=500" },
	{ "cpu-steal:0 cpu-saturated:0", "use.cpu cpus=4 utilization=1 steal=0.2\n"
					 "use.resources resource=cpu saturation=40" },
	{ "cpu-contention:8", TARGET CPUS(1, 9) THREAD(7, "executing_ns=4e9 queued_ns=4e9") BLAME },

	/* One finding for a pool, but one for each of its locks. */
	{ "cpu-bound-thread:1", POOL("executing_ns=10e9") },
	{ "cpu-saturated:1", CPUS(1, 2) POOL("executing_ns=8e9 queued_ns=2e9") },
	{ "lock-contention:1", POOL("lock_ns=5e9") },
	{ "lock-contention:7 lock-contention:8",
	  THREAD(7, "lock_ns=5e9") THREAD(8, "lock_ns=5e9") STACK(
		  "offcpu", "save;@pthread_mutex_lock",
		  "time_ns=5e9") "offcpu.stacks pid=8 comm=app frames=load;@pthread_mutex_lock time_ns=5e9" },

	/* The target precedes the machine, the worst three of a kind are kept, and asp is not. */
	{ "disk-full:0 disk-wait:7",
	  THREAD(7, "disk_ns=3e9") MOUNT("state=ok space_used=1 available_bytes=0") },
	{ "disk-wait:7 disk-full:0",
	  TARGET THREAD(7, "disk_ns=3e9") MOUNT("state=ok space_used=1 available_bytes=0") },
	{ "disk-wait:4 disk-wait:3 disk-wait:1",
	  NAMED(1, a, "disk_ns=4e9") NAMED(2, b, "disk_ns=3e9") NAMED(3, c, "disk_ns=5e9")
		  NAMED(4, d, "disk_ns=6e9") NAMED(5, e, "disk_ns=3e9") },
	{ "", "tsa.threads pid=7 tid=7 comm=asp executing_ns=10e9 disk_ns=5e9" },
	{ "", "tsa.threads pid=7 tid=7 comm=asp-tsa disk_ns=5e9" },
	{ "disk-wait:7", "tsa.threads pid=7 tid=7 comm=asp-net disk_ns=5e9" },
	{ "disk-wait:7", MADE_BY(8) "tsa.threads pid=7 tid=7 comm=asp disk_ns=5e9" },
	{ "", MADE_BY(7) THREAD(7, "executing_ns=10e9 disk_ns=5e9") },
	{ "", MADE_BY(8) "tsa.threads pid=7 tid=7 comm=asp-aid-8 executing_ns=10e9 disk_ns=5e9" },
	{ "disk-wait:7", MADE_BY(8) "tsa.threads pid=7 tid=7 comm=asp-aid-9 disk_ns=5e9" },
	{ "", MADE_BY(8) "asp_helper any-8\ntsa.threads pid=7 tid=7 comm=any-8 disk_ns=5e9" },
	{ "disk-wait:7",
	  MADE_BY(8) "asp_helper any-8\ntsa.threads pid=7 tid=7 comm=asp-fs-8 disk_ns=5e9" },
	{ "", MADE_BY(7) GROWS(4e6) "|" GROWS(4e6) "|" GROWS(4e6) },
	{ "", MADE_BY(8) "tsa.threads pid=7 tid=7 comm=asp-fs-8 disk_ns=5e9" },
	{ "", MADE_BY(8) "tsa.threads crowd=asp-aid-8 comm=asp-aid-8 disk_ns=5e9" },
	{ "",
	  MADE_BY(8) "offcpu.stacks pid=7 comm=asp frames=!fuse_statfs;!request_wait_answer time_ns=9e9" },
};

static void each_kind_is_found_and_its_near_miss_is_not(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		struct run *run = parse_scene(examples[i].scene), *result = triage_run(run, NULL);
		const struct table *findings = run_table(result, TRIAGE_COMMAND, "findings");
		char found[256] = "";

		for (size_t row = 0, used = 0; row < findings->nr_rows; row++) {
			const struct cell *pid = table_cell(findings, row, "pid", TYPE_INT);

			used += snprintf(found + used, sizeof(found) - used, "%s%s:%d",
					 row ? " " : "", table_text(findings, row, "kind"),
					 pid ? (int)pid->integer : 0);
			assert_null(strstr(table_text(findings, row, "evidence"), "nan"));
			assert_non_null(table_text(findings, row, "collector"));
		}
		if (strcmp(found, examples[i].expected) != 0)
			fail_msg("found '%s', not '%s', in\n%s", found, examples[i].expected,
				 examples[i].scene);
		run_free(result);
		run_free(run);
	}
}

static void the_bound_follows_the_findings_or_else_the_target(void **state)
{
	expect_text(THREAD(7, "executing_ns=7e9 lock_ns=3e9"), "summary", "bound_by", "locks");
	expect_text(TARGET THREAD(7, "network_ns=9e9"), "summary", "bound_by", "network");
	expect_text(THREAD(7, "network_ns=9e9"), "summary", "bound_by", "nothing");
	expect_text(TARGET THREAD(7, "executing_ns=7e9")
			    LISTENER("drops=0") "use.tcp listen_overflows=5",
		    "summary", "bound_by", "cpu");
	expect_text("tsa.threads crowd=sh comm=sh executing_ns=6e9 system_ns=4e9", "summary",
		    "bound_by", "cpu");
	expect_text(CPUS(0.1, 0), "summary", "bound_by", "null");
}

static void a_resource_that_makes_no_request_slow_is_only_notable(void **state)
{
	expect_text(THREAD(7, "disk_ns=5e9"), "findings", "gravity", "waiting");
	expect_text(THREAD(7, "disk_ns=5e9") TAIL(0, 0), "findings", "gravity", "notable");
	expect_text(LISTENER("peak_depth=9 drops=1") TAIL(0, 0), "findings", "gravity", "failing");
	expect_text(TAIL(20, 2e9) CAUSE(sleep, 8, 2e9, 0), "findings", "gravity", "waiting");
	expect_text(TAIL(20, 6e8) CAUSE(sleep, 8, 6e8, 0), "findings", "gravity", "notable");
	expect_text(TAIL(20, 6e8) CAUSE(disk, 8, 6e8, 0), "findings", "gravity", "waiting");
}

#define SAMPLES(frames, count) STACK("profile", frames, "samples=" #count)
#define BUSY THREAD(7, "executing_ns=10e9")
#define TAKES(frames, bytes) STACK("growth", frames, "bytes=" #bytes)

static void heavy_allocation_names_the_caller_with_most_in_all(void **state)
{
	const char *scene = BUSY SAMPLES("/main;/work", 68) SAMPLES("/main;/log;@malloc", 11)
		SAMPLES("/main;/parse;/malloc;/arena_fill", 10) SAMPLES("/main;/parse;@free", 9);

	expect_text(scene, "findings", "kind", "allocation-heavy");
	expect_text(scene, "findings", "path", "main > parse > malloc");
	expect_text(BUSY SAMPLES("/main;/work", 71) SAMPLES("/main;/parse;@malloc", 29), "findings",
		    "kind", "cpu-bound-thread");
	expect_text(BUSY SAMPLES("/main;/free_slots", 50) SAMPLES("main;free", 50), "findings",
		    "kind", "cpu-bound-thread");
	/* MyISAM, and not mimalloc. */
	expect_text(BUSY SAMPLES("/main;/_mi_search", 100), "findings", "kind", "cpu-bound-thread");
	expect_text(BUSY SAMPLES("/main;@malloc", 19), "findings", "kind", "cpu-bound-thread");
}

static void growth_names_only_code_that_must_have_kept_some(void **state)
{
	expect_text(THRICE(GROWS(1e7) TAKES("main;log", 4e6) TAKES("main;a;cache", 3e6)
				   TAKES("main;b;cache", 2.9e6)),
		    "findings", "path", "main > a > cache");
	expect_text(THRICE(GROWS(1e7) TAKES("main;buffer", 4e6) TAKES("main;cache", 1e7)),
		    "findings", "path", "main > cache");
	expect_text(THRICE(GROWS(1e7) TAKES("main;buffer", 1e9) TAKES("main;cache", 1e7)),
		    "findings", "path", "null");
	/* No sample fell on the leak. */
	expect_text(THRICE(GROWS(1e7) TAKES("main;buffer", 1e9)), "findings", "path", "null");
}

static void expect_status(const char *scene, const char *kind, const char *expected)
{
	struct run *run = parse_scene(scene), *result = triage_run(run, NULL);
	const struct table *checks = run_table(result, TRIAGE_COMMAND, "checks");
	size_t row = 0;

	while (strcmp(table_text(checks, row, "kind"), kind) != 0)
		row++;
	if (strcmp(table_text(checks, row, "status"), expected) != 0)
		fail_msg("%s is %s, not %s, in\n%s", kind, table_text(checks, row, "status"),
			 expected, scene);
	run_free(result);
	run_free(run);
}

static void a_check_that_lacks_a_figure_is_not_measured(void **state)
{
	/* With 0 for the "%s", each is healthy. */
	static const struct example inputs[] = {
		{ "cpu-throttled", THREAD(7, "throttled_ns=%s") },
		{ "cpu-contention", THREAD(7, "queued_ns=%s") },
		{ "cpu-saturated",
		  "use.cpu cpus=4 utilization=%s\nuse.resources resource=cpu saturation=9" },
		{ "cpu-bound-thread", THREAD(7, "executing_ns=%s") },
		{ "syscall-heavy", THREAD(7, "executing_ns=6e9 system_ns=%s") },
		{ "pipeline-stalls", THREAD(7, "executing_ns=%s") METRIC("ipc", 0.1) },
		{ "cpu-steal", "use.cpu steal=%s" },
		{ "thermal-throttled", "use.resources resource=thermal peak_saturation=%s" },
		{ "irq-imbalance", "use.cpus cpu=0 irq=0 softirq=%s" },
		{ "lock-contention", THREAD(7, "lock_ns=%s") },
		{ "stopped", TARGET STACK("offcpu", "!do_signal_stop", "time_ns=%s") },
		{ "memory-pressure",
		  "use.memory oom_kills=0\nuse.pressure resource=memory some=%s" },
		{ "memory-pressure", "use.memory oom_kills=0\nuse.paging scanned_per_second=%s" },
		{ "memory-pressure", PRESSURE(0) "use.memory oom_kills=%s" },
		{ "numa-remote",
		  "use.memory oom_kills=0\nuse.nodes node=0 local_pages=9 remote_pages=%s" },
		{ "disk-wait", THREAD(7, "disk_ns=%s") },
		{ "filesystem-wait", STACK("offcpu", "!request_wait_answer", "time_ns=%s") },
		{ "disk-full", MOUNT("state=ok available_bytes=1 space_used=%s") },
		{ "fd-limit", "use.processes pid=7 fd_limit=64 fds=%s" },
		{ "accept-backlog", LISTENER("peak_depth=9 drops=%s") },
		{ "network-saturated", "use.interfaces interface=eth0 queue=0 queue_drops=%s" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(inputs); i++) {
		const char *at = strstr(inputs[i].scene, "%s");
		const char *const values[] = { "0", "null", "-" };

		for (size_t j = 0; j < ARRAY_SIZE(values); j++) {
			char scene[256];

			snprintf(scene, sizeof(scene), "%.*s%s%s", (int)(at - inputs[i].scene),
				 inputs[i].scene, values[j], at + 2);
			expect_status(scene, inputs[i].expected, j ? "unmeasured" : "healthy");
		}
	}
	expect_status(STACK("offcpu", "main;![kernel]", "time_ns=9e9"), "stopped", "unmeasured");
	expect_status("why.followed time_ns=2e8\nwhy.services", "slow-requests", "healthy");
	expect_status("why.followed time_ns=5e7\nwhy.services", "slow-requests", "unmeasured");
	expect_status("use.processes", "fd-limit", "unmeasured");
	expect_status("use.filesystems", "disk-full", "unmeasured");
}

static void a_run_that_saw_nothing_gives_no_all_clear(void **state)
{
	expect_text(THREAD(7, ""), "summary", "verdict", "healthy");
	expect_text("use.cpu steal=0", "summary", "verdict", "partial");
	expect_text("profile.stacks", "summary", "verdict", "unmeasured");
	expect_text(TARGET "tsa.threads", "summary", "verdict", "no-target");
	expect_status("accept.listeners", "accept-backlog", "healthy");
	expect_status(TARGET "accept.listeners", "accept-backlog", "unmeasured");
}

#define UNIX_LISTENER(fields) \
	"accept.listeners\naccept.unix_listeners pid=7 comm=app path=/run/app " fields "\n"
#define NEVER_EMPTY(connections)                                                     \
	"accept.listeners pid=7 comm=app port=80 backlog=128 drops=0 peak_depth=21 " \
	"nonempty_ns=9e9 connections=" #connections "\n"

static void a_queue_that_drops_nothing_can_still_hold_clients_up(void **state)
{
	expect_text(UNIX_LISTENER("backlog=20 peak_depth=21"), "findings", "gravity", "failing");
	expect_text(UNIX_LISTENER("backlog=21 peak_depth=21 nonempty_ns=1e9"), "findings",
		    "gravity", "waiting");
	expect_status(UNIX_LISTENER("backlog=21 peak_depth=21 nonempty_ns=9e8"), "accept-backlog",
		      "healthy");
	expect_status(UNIX_LISTENER("backlog=0 peak_depth=1 nonempty_ns=0"), "accept-backlog",
		      "healthy");
	expect_text(NEVER_EMPTY(0), "findings", "gravity", "waiting");
	expect_text(NEVER_EMPTY(2000), "findings", "gravity", "waiting");
	expect_status(NEVER_EMPTY(2200), "accept-backlog", "healthy");
}

static void a_queue_to_be_accepted_blames_the_server_and_not_the_network(void **state)
{
	expect_text(UNIX_LISTENER("backlog=20 peak_depth=21"), "summary", "bound_by", "server");
	expect_text(LISTENER("peak_depth=9 drops=1"), "summary", "bound_by", "server");
	expect_text(NEVER_EMPTY(0), "summary", "load",
		    "The bottleneck is a server that is slow to accept connections.");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kind_is_found_and_its_near_miss_is_not),
		cmocka_unit_test(a_resource_that_makes_no_request_slow_is_only_notable),
		cmocka_unit_test(the_bound_follows_the_findings_or_else_the_target),
		cmocka_unit_test(heavy_allocation_names_the_caller_with_most_in_all),
		cmocka_unit_test(growth_names_only_code_that_must_have_kept_some),
		cmocka_unit_test(a_check_that_lacks_a_figure_is_not_measured),
		cmocka_unit_test(a_run_that_saw_nothing_gives_no_all_clear),
		cmocka_unit_test(a_queue_that_drops_nothing_can_still_hold_clients_up),
		cmocka_unit_test(a_queue_to_be_accepted_blames_the_server_and_not_the_network),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
