// SPDX-License-Identifier: MIT
#include "cli/export/metrics.h"

/* clang-format off */
const struct prom_choice export_choices[] = {
	{ "runqlat", "latency", "cgroup", {
		{ "latency_ns", "Waits of runnable threads for a CPU." },
	} },
	{ "biolat", "latency", "disk,op", {
		{ "latency_ns", "Block requests, from their issue to the device until they complete." },
	} },
	{ "biolat", "disks", "disk,op", {
		{ "queue_ns", "Waits of block requests in the kernel, before their issue." },
		{ "requests", "Block requests completed." },
		{ "bytes", "Bytes in the block requests completed." },
		{ "errors", "Block requests that failed." },
	} },
	{ "tcpretrans", "flows", "cgroup", {
		{ "segments", "TCP segments retransmitted." },
		{ "segments_by_kind", "TCP segments retransmitted, by what prompted it." },
		{ "failed", "TCP retransmits that could not be sent." },
	} },
	{ "accept", "listeners", "cgroup,address,port", {
		{ "connections", "Connections that joined the accept queue." },
		{ "drops", "Packets that the listener dropped, mostly for a full queue." },
		{ "backlog", "The limit of the accept queue." },
		{ "queued", "Connections in the accept queue at the end of the last interval." },
		{ "peak_depth", "The longest that the accept queue got in the last interval." },
		{ "depth", "The length of the accept queue as each connection joined it." },
		{ "wait_ns", "Waits of connections to be accepted." },
	} },
	{ "red", "services", "cgroup,port", {
		{ "requests", "Requests to the TCP service." },
		{ "errors", "Errors of the TCP service." },
		{ "errors_by_cause", "Errors of the TCP service, by cause." },
		{ "duration_ns", "Times that the TCP service took to answer." },
	} },
	{ "tsa", "threads", "cgroup", {
		{ "user_ns", "Thread time on a CPU, in user mode." },
		{ "system_ns", "Thread time on a CPU, in the kernel." },
		{ "queued_ns", "Thread time waiting for a CPU that others had." },
		{ "throttled_ns", "Thread time held back by a CPU quota." },
		{ "swapping_ns", "Thread time waiting for memory." },
		{ "disk_ns", "Thread time waiting for storage." },
		{ "network_ns", "Thread time waiting for the network." },
		{ "page_in_ns", "Thread time waiting for pages of mapped files." },
		{ "other_ns", "Thread time asleep for any other reason." },
		{ "lock_ns", "Thread time waiting for locks." },
		{ "idle_ns", "Thread time waiting for work." },
	} },
	{ "syscalls", "syscalls", "syscall", {
		{ "count", "System calls that returned." },
		{ "errors", "System calls that failed." },
		{ "time_ns", "Time in the system calls that returned." },
	} },
	{ "use", "resources", "resource,name", {
		{ "utilization", "The share of the resource in use, over the last interval." },
		{ "peak_utilization", "The share in use in the last interval's busiest second." },
		{ "errors", "Errors of the resource." },
	} },
	{ "pmu", "counters", "event,pmu", {
		{ "value", "Events that the performance counters counted, scaled if they took turns." },
	} },
	{},
};
/* clang-format on */
