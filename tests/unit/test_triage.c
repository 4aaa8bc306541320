// SPDX-License-Identifier: MIT
/*
 * A scene is ten seconds of made-up tables. Each line is "collector.table field=value ...", and
 * "|" begins another interval.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "analyze/triage/triage.h"
#include "format/format.h"
#include "util.h"

#define MAX_FIELDS 16
#define KEYS "pid,tid,cpu,node,port,dport,cycle,holder_pid,holder_tid"

#define THREAD(pid, times) "tsa.threads pid=" #pid " tid=" #pid " comm=app " times "\n"
#define CPUS(busy, waiting)                      \
	"use.cpu cpus=4 utilization=" #busy "\n" \
	"use.resources resource=cpu saturation=" #waiting "\n"
#define POOL(times) \
	THREAD(1, times) THREAD(2, times) THREAD(3, times) THREAD(4, times) THREAD(5, times)
#define BLAME "runqlat.blame pid=7 holder_pid=8 holder_comm=hog time_ns=4e9\n"
#define STACK(collector, frames, weight) \
	collector ".stacks pid=7 comm=app frames=" frames " " weight "\n"
#define CYCLE \
	"tsa.deadlocks cycle=1 pid=7 tid=7 holder_tid=9\ntsa.deadlocks cycle=1 pid=7 tid=9 holder_tid=7\n"
#define GROWS(bytes) "use.processes pid=7 comm=app rss_growth_bytes=" #bytes "\n"
#define QUEUE(packets) "use.interfaces interface=eth0 queue=" #packets "\n"
#define MOUNT(fields) "use.filesystems mount=/my_data " fields "\n"
#define LISTENER(fields) "accept.listeners pid=7 comm=app port=80 backlog=8 " fields "\n"
#define FLOW(kinds) "tcpretrans.flows pid=8 comm=client dport=80 segments_by_kind=" kinds "\n"
#define METRIC(name, value) "pmu.metrics metric=" name " value=" #value "\n"
#define PRESSURE(share) "use.pressure resource=memory some=" #share "\n"
#define TARGET "target --pid 7\n"
#define MADE_BY(pid) "asp_pid " #pid "\n"
#define IN_SIGNAL(frames, time) STACK("offcpu", "main;!get_signal" frames, "time_ns=" #time)

/* What is found, in order, as "kind:pid". */
static const struct example {
	const char *expected;
	const char *scene;
} examples[] = {
	{ "", "" },
	{ "cpu-saturated:7", CPUS(0.95, 1) THREAD(7, "executing_ns=9e9 queued_ns=1e9") },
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
	{ "fd-limit:7 accept-backlog:7",
	  "use.processes pid=7 fds=95 fd_limit=100\n" LISTENER("peak_depth=9 drops=50") },
	{ "disk-wait:7 lock-contention:7", THREAD(7, "disk_ns=3e9 lock_ns=9e9") },
	{ "lock-contention:7 memory-pressure:0", THREAD(7, "lock_ns=9e9") PRESSURE(0.2) },
	{ "memory-pressure:7 disk-wait:7", THREAD(7, "page_in_ns=2e9 disk_ns=6e9") PRESSURE(0.2) },
	{ "network-saturated:0 packet-loss:8",
	  TARGET FLOW("fast:99") "use.interfaces interface=eth0 queue_drops=500" },
	{ "cpu-steal:0 cpu-saturated:0", "use.cpu cpus=4 utilization=1 steal=0.2\n"
					 "use.resources resource=cpu saturation=40" },
	{ "cpu-contention:8 cpu-saturated:0",
	  TARGET CPUS(1, 9) THREAD(7, "executing_ns=4e9 queued_ns=4e9") BLAME },

	/* The target comes before the machine, the worst three of a kind are kept, and asp is not.
	 */
	{ "disk-full:0 disk-wait:7", THREAD(7, "disk_ns=3e9") MOUNT("state=ok space_used=1") },
	{ "disk-wait:7 disk-full:0",
	  TARGET THREAD(7, "disk_ns=3e9") MOUNT("state=ok space_used=1") },
	{ "disk-wait:4 disk-wait:3 disk-wait:1",
	  THREAD(1, "disk_ns=4e9") THREAD(2, "disk_ns=3e9") THREAD(3, "disk_ns=5e9")
		  THREAD(4, "disk_ns=6e9") THREAD(5, "disk_ns=3e9") },
	{ "", "tsa.threads pid=7 tid=7 comm=asp executing_ns=10e9 disk_ns=5e9" },
	{ "", "tsa.threads pid=7 tid=7 comm=asp-tsa disk_ns=5e9" },
	{ "disk-wait:7", "tsa.threads pid=7 tid=7 comm=asp-net disk_ns=5e9" },
	{ "disk-wait:7", MADE_BY(8) "tsa.threads pid=7 tid=7 comm=asp disk_ns=5e9" },
	{ "", MADE_BY(7) THREAD(7, "executing_ns=10e9 disk_ns=5e9") },
	{ "", MADE_BY(8) "tsa.threads pid=7 tid=7 comm=asp-aid-8 executing_ns=10e9 disk_ns=5e9" },
	{ "disk-wait:7", MADE_BY(8) "tsa.threads pid=7 tid=7 comm=asp-aid-9 disk_ns=5e9" },
	{ "", MADE_BY(7) GROWS(4e6) "|" GROWS(4e6) "|" GROWS(4e6) },
	{ "", MADE_BY(8) "tsa.threads pid=7 tid=7 comm=asp-fs-8 disk_ns=5e9" },
	{ "", MADE_BY(8) "tsa.threads crowd=asp-aid-8 comm=asp-aid-8 disk_ns=5e9" },
	{ "",
	  MADE_BY(8) "offcpu.stacks pid=7 comm=asp frames=!fuse_statfs;!request_wait_answer time_ns=9e9" },
};

/* "!" marks a frame of the kernel, and "@" one of the C library. */
static const struct stack *parse_stack(struct run *run, char *text)
{
	const struct frame *frames[MAX_FIELDS];
	size_t depth = 0;

	for (char *name; (name = strsep(&text, ";"));)
		frames[depth++] = stack_pool_frame(
			run->pool,
			&(struct frame){ .name = name + strspn(name, "!@"),
					 .module = *name == '@' ? "/lib/libc.so.6" : "",
					 .kind = *name == '!' ? FRAME_KERNEL : FRAME_USER });
	return stack_pool_stack(run->pool, frames, depth);
}

static struct cell parse_field(struct run *run, char *text, struct column *column,
			       struct counts *counts)
{
	char *end;
	double number;

	*column = (struct column){ .name = strsep(&text, "="), .type = TYPE_TEXT };
	number = strtod(text, &end);
	if (!strcmp(column->name, "frames")) {
		column->type = TYPE_STACK;
		return cell_stack(parse_stack(run, text));
	}
	if (strchr(text, ':')) {
		const char *name = strsep(&text, ":");

		assert_int_equal(counts_add(counts, name, strtoul(text, NULL, 10)), 0);
		*column = (struct column){ column->name, .type = TYPE_COUNTS, .merge = MERGE_SUM };
		return cell_counts(counts);
	}
	if (*end)
		return cell_text(text);
	column->type = list_has(KEYS, column->name) ? TYPE_INT : TYPE_REAL;
	column->merge = column->type == TYPE_INT ? MERGE_KEY : MERGE_SUM;
	return column->type == TYPE_INT ? cell_int((int64_t)number) : cell_real(number);
}

static struct report *report_for(struct run *run, const struct report *header)
{
	for (size_t i = 0; i < run->nr_reports; i++) {
		if (run->reports[i].start_ns == header->start_ns &&
		    !strcmp(run->reports[i].command, header->command))
			return &run->reports[i];
	}
	return run_append(run, header);
}

/* The first row of a table decides its columns. */
static void add_line(struct run *run, struct report header, char *line)
{
	struct cell parsed[MAX_FIELDS], cells[MAX_FIELDS] = {};
	struct column columns[MAX_FIELDS];
	struct table_def def = { .columns = columns };
	struct counts counts = {};
	struct report *report;
	struct table *table;

	header.command = strsep(&line, ".");
	def.name = strsep(&line, " ");
	for (char *field; (field = strsep(&line, " ")); def.nr_columns++)
		parsed[def.nr_columns] = parse_field(run, field, &columns[def.nr_columns], &counts);
	report = report_for(run, &header);
	table = (struct table *)report_table(report, def.name)
			?: run_append_table(run, report, &def);
	for (size_t i = 0; i < def.nr_columns; i++) {
		assert_true(table_column(table, columns[i].name) >= 0);
		cells[table_column(table, columns[i].name)] = parsed[i];
	}
	assert_int_equal(table_add(table, cells), 0);
	counts_clear(&counts);
}

static struct run *parse_scene(const char *scene)
{
	char *copy = strdup(scene), *rest = copy;
	struct report header = {};
	struct run *run = run_new();
	size_t intervals = 1;

	for (; *scene; scene++)
		intervals += *scene == '|';
	header.duration_ns = 10 * NSEC_PER_SEC / intervals;
	for (char *part; (part = strsep(&rest, "|")); header.start_ns += header.duration_ns) {
		for (char *line; (line = strsep(&part, "\n"));) {
			if (!strncmp(line, "target ", 7))
				run_describe(run, "run", "target", line + 7);
			else if (!strncmp(line, "asp_pid ", 8))
				run_describe(run, "run", FACT_ASP_PID, line + 8);
			else if (*line)
				add_line(run, header, line);
		}
	}
	free(copy);
	return run;
}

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

static void expect_text(const char *scene, const char *table, const char *column,
			const char *expected)
{
	struct run *run = parse_scene(scene), *result = triage_run(run, NULL);

	assert_string_equal(table_text(run_table(result, TRIAGE_COMMAND, table), 0, column)
				    ?: "null",
			    expected);
	run_free(result);
	run_free(run);
}

static void the_path_is_that_of_the_wait_and_ends_where_libc_begins(void **state)
{
	expect_text(
		THREAD(7, "lock_ns=5e9") STACK("offcpu", "main;@clock_nanosleep", "time_ns=9e9")
			STACK("offcpu",
			      "@start_thread;serve;save;@pthread_mutex_lock;@futex_wait;!schedule",
			      "time_ns=5e9"),
		"findings", "path", "serve > save > pthread_mutex_lock");
}

static void time_on_a_mount_is_not_said_to_be_on_disks(void **state)
{
	expect_text(THREAD(7, "disk_ns=7e9") STACK("offcpu", "!request_wait_answer", "time_ns=1e9"),
		    "findings", "evidence",
		    "In 10.0 s its threads spent 6.00 s waiting for disks, and 0 ns running.");
}

static void a_crowd_is_blamed_by_its_name(void **state)
{
	const char *scene = "tsa.threads crowd=cc1 comm=cc1 disk_ns=5e9\n"
			    "offcpu.stacks pid=7 comm=cc1 frames=other;!io_schedule time_ns=9e9\n"
			    "offcpu.stacks comm=cc1 frames=main;load;!io_schedule time_ns=5e9";

	expect_text(scene, "findings", "subject", "brief cc1 processes");
	expect_text(scene, "findings", "path", "main > load");
	expect_text(scene, "findings", "next", "asp-biolat --stacks --comm cc1 --duration 10");
}

#define BRIEF(pid, idle) THREAD(pid, "disk_ns=9e8 sleeping_ns=9e8 idle_ns=" #idle)

static void brief_processes_are_judged_together_without_a_crowd(void **state)
{
	const char *scene = BRIEF(3, 0) BRIEF(2, 0) BRIEF(1, 0) BRIEF(7, 9e9) STACK(
		"offcpu", "other;!io_schedule",
		"time_ns=9e8") "offcpu.stacks pid=3 comm=app frames=main;load;!io_schedule time_ns=8e8";

	expect_text(scene, "findings", "subject", "brief app processes");
	expect_text(scene, "findings", "path", "main > load");
	expect_text(scene, "summary", "load", "Bound by disk. Mean threads: 0.36 disk.");
	expect_text(BRIEF(1, 0) BRIEF(2, 0) BRIEF(7, 9e9), "summary", "bound_by", "nothing");
}

static void a_crowd_does_not_get_the_neighbour_of_another(void **state)
{
	expect_text("tsa.threads crowd=cc1 comm=cc1 queued_ns=4e9\n"
		    "runqlat.blame crowd=as comm=as holder_pid=8 holder_comm=hog time_ns=3e9",
		    "findings", "subject", "brief cc1 processes");
}

/* Process 7 waits 4 s: 0.1 s for each of @nr processes called @comm, and for @others_ns more. */
static void expect_storm(int nr, const char *comm, double others_ns, const char *column,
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

static void a_storm_of_processes_is_one_neighbour(void **state)
{
	expect_storm(20, "cc1", 0, "subject", "many cc1 processes delay app (7)");
	expect_storm(20, "cc1", 0, "next", "asp-profile --comm cc1 --duration 10");
	expect_storm(10, "cc1", 2e9, "evidence",
		     "In 10.0 s, app waited 4.00 s for a CPU and ran for 4.00 s. For 75.0% of the "
		     "wait, the CPU ran a storm of processes, chiefly cc1.");
	expect_storm(19, "cc1", 0, "subject", "app (7)");
	expect_storm(9, "cc1", 3e9, "subject", "app (7)");
	expect_storm(20, "app", 0, "subject", "app (7)");
}

static void a_lone_thread_names_its_process(void **state)
{
	expect_text("tsa.threads pid=7 tid=9 comm=worker executing_ns=10e9", "findings", "subject",
		    "worker (7)");
}

static void a_listener_without_an_owner_says_so(void **state)
{
	expect_text(
		"accept.listeners port=80 backlog=8 peak_depth=9 drops=5", "findings", "evidence",
		"Its accept queue reached 9, with a backlog of 8. In 10.0 s it dropped 5 attempts to "
		"connect, and took 0. Its owner is unknown, or outside asp's PID namespace.");
}

static void one_of_a_thing_is_not_plural(void **state)
{
	expect_text("use.tcp listen_overflows=1", "findings", "evidence",
		    "Full accept queues dropped 1 attempt to connect in 10.0 s.");
	expect_text("use.cpu cpus=1 utilization=1\nuse.resources resource=cpu saturation=2",
		    "findings", "subject", "1 CPU");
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
	expect_text("use.filesystems mount=/a;$b state=ok space_used=1", "findings", "next",
		    "du -xhd1 '/a;$b'");
	expect_text("target -- make\n" IN_SIGNAL("", 9e9), "findings", "next",
		    "asp-offcpu -- make");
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

static void only_what_was_measured_is_called_healthy(void **state)
{
	expect_text("use.cpu steal=0", "summary", "healthy", "Healthy: steal.");
	expect_text("", "summary", "healthy", "null");
	expect_text("profile.coverage whole=3 incomplete=1", "summary", "trust",
		    "Trust: 0 events lost; whole stacks for 75.0% on CPU.");
	expect_text("profile.coverage whole=1 unsampled=3", "summary", "trust",
		    "Trust: 0 events lost; whole stacks for 25.0% on CPU. The budget left 75.0% of "
		    "samples without a stack; --exact takes all.");
}

#define CROWD                                                                         \
	"tsa.threads pid=1 tid=1 comm=app disk_ns=4e9 lock_ns=5e9 throttled_ns=1e9\n" \
	"use.cpu steal=0.2\n" MOUNT(                                                  \
		"state=ok space_used=1") "profile.coverage whole=1 unsampled=3"

static void findings_give_way_to_the_summary_on_one_screen(void **state)
{
	struct run *run = parse_scene(CROWD);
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
		cmocka_unit_test(each_kind_is_found_and_its_near_miss_is_not),
		cmocka_unit_test(the_path_is_that_of_the_wait_and_ends_where_libc_begins),
		cmocka_unit_test(time_on_a_mount_is_not_said_to_be_on_disks),
		cmocka_unit_test(a_crowd_is_blamed_by_its_name),
		cmocka_unit_test(brief_processes_are_judged_together_without_a_crowd),
		cmocka_unit_test(a_crowd_does_not_get_the_neighbour_of_another),
		cmocka_unit_test(a_storm_of_processes_is_one_neighbour),
		cmocka_unit_test(a_lone_thread_names_its_process),
		cmocka_unit_test(a_listener_without_an_owner_says_so),
		cmocka_unit_test(one_of_a_thing_is_not_plural),
		cmocka_unit_test(the_next_command_can_be_pasted),
		cmocka_unit_test(the_bound_follows_the_findings_or_else_the_target),
		cmocka_unit_test(only_what_was_measured_is_called_healthy),
		cmocka_unit_test(findings_give_way_to_the_summary_on_one_screen),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
