/* SPDX-License-Identifier: MIT */
/*
 * A scene is ten seconds of made-up tables. Each line is "collector.table field=value ...", and
 * "|" begins another interval. A value may be "null", and "-" leaves the column out. The times of a
 * thread that are not given are 0.
 */
#pragma once

#include "analyze/triage/triage.h"

#define NAMED(pid, comm, times) "tsa.threads pid=" #pid " tid=" #pid " comm=" #comm " " times "\n"
#define THREAD(pid, times) NAMED(pid, app, times)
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
#define GROWS(bytes) \
	"use.processes pid=7 comm=app rss_growth_bytes=" #bytes " anon_growth_bytes=" #bytes "\n"
#define GROWS_AT(age, anon, data)                                                    \
	"use.processes pid=7 comm=app rss_growth_bytes=9e6 anon_growth_bytes=" #anon \
	" data_growth_bytes=" #data " age_ns=" #age "\n"
#define THRICE(interval) interval "|" interval "|" interval
#define QUEUE(packets) "use.interfaces interface=eth0 queue=" #packets "\n"
#define MOUNT(fields) "use.filesystems mount=/my_data " fields "\n"
#define LISTENER(fields) \
	"accept.listeners pid=7 comm=app port=80 backlog=8 connections=0 " fields "\n"
#define FLOW(kinds) "tcpretrans.flows pid=8 comm=client dport=80 segments_by_kind=" kinds "\n"
#define METRIC(name, value) "pmu.metrics metric=" name " value=" #value "\n"
#define PRESSURE(share) "use.pressure resource=memory some=" #share "\n"
#define SERVER THREAD(7, "disk_ns=4.33e9 executing_ns=3.85e9 queued_ns=1.63e9")
#define CLIENT NAMED(8, client, "executing_ns=1.65e9 queued_ns=1.3e9")
#define WAITS(pid, ns) "runqlat.latency pid=" #pid " latency_ns=" #ns "\n"
#define SERVICE(slow, slow_ns, typical, typical_ns)                                                 \
	"why.followed time_ns=1e10\nwhy.services service=web pid=7 comm=app requests_per_second=99" \
	" slow=" #slow " slow_ns=" #slow_ns " typical=" #typical " typical_ns=" #typical_ns "\n"
#define TAIL(slow, slow_ns) SERVICE(slow, slow_ns, 1000, 1e9)
#define CAUSE(kind, pid, ns, typical_ns)                                          \
	"why.causes service=web kind=" #kind " pid=" #pid " comm=db time_ns=" #ns \
	" typical_ns=" #typical_ns "\n"
#define TARGET "target --pid 7\n"
#define MADE_BY(pid) "asp_pid " #pid "\n"
#define IN_SIGNAL(frames, time) STACK("offcpu", "main;!get_signal" frames, "time_ns=" #time)

struct run *parse_scene(const char *scene);
/* Checks a cell in the first row of a table of the verdict. No value reads as "null". */
void expect_text(const char *scene, const char *table, const char *column, const char *expected);
