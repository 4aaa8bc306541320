// SPDX-License-Identifier: MIT
#include "cli/export/metrics.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>

#include "collect/collector.h"
#include "format/prom/tables.h"
#include "sys/helper.h"
#include "sys/pseudofs.h"
#include "sys/sysfs.h"
#include "util.h"

#define MAX_MAPS 512

/* Objects that share a map each have a descriptor for it. */
struct map_ids {
	double ids[MAX_MAPS];
	size_t nr;
};

static bool is_new_map(struct map_ids *maps, double id)
{
	for (size_t i = 0; i < maps->nr; i++) {
		if (maps->ids[i] == id)
			return false;
	}
	if (maps->nr < MAX_MAPS)
		maps->ids[maps->nr++] = id;
	return true;
}

static void add_descriptor(struct footprint *footprint, struct map_ids *maps, const char *info)
{
	double run_ns = pseudofs_field(info, "run_time_ns");

	footprint->nr_fds++;
	if (run_ns > 0)
		footprint->bpf_run_ns = fmax(footprint->bpf_run_ns, 0) + run_ns;
	if (!isnan(pseudofs_field(info, "map_type")) &&
	    is_new_map(maps, pseudofs_field(info, "map_id")))
		footprint->map_bytes += pseudofs_field(info, "memlock");
}

/* Its other pages are mostly asp's too. */
static double helper_bytes(struct pseudofs *fs)
{
	const char *status = helper_pid() && procfs_is_ours()
				     ? pseudofs_text_once(fs, "/proc/%d/status", helper_pid())
				     : NULL;

	return status ? 1024 * fmax(pseudofs_field(status, "RssAnon"), 0) : 0;
}

static int footprint_read(struct footprint *footprint)
{
	struct pseudofs *fs = pseudofs_new();
	const struct dirent *entry;
	struct map_ids maps = {};
	DIR *dir;

	if (!fs)
		return -ENOMEM;
	dir = opendir("/proc/self/fdinfo");
	*footprint = (struct footprint){
		.cpu_ns = (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID),
		.resident_bytes =
			1024 * pseudofs_field(pseudofs_text_once(fs, "/proc/self/status"), "VmRSS"),
		.nr_fds = dir ? -1 : NAN, /* the listing's own does not count */
		.map_bytes = dir ? 0 : NAN,
		.bpf_run_ns = NAN,
	};
	footprint->resident_bytes += helper_bytes(fs);
	while (dir && (entry = readdir(dir))) {
		if (*entry->d_name != '.')
			add_descriptor(
				footprint, &maps,
				pseudofs_text_once(fs, "/proc/self/fdinfo/%s", entry->d_name));
	}
	if (dir)
		closedir(dir);
	pseudofs_free(fs);
	return 0;
}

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
	{ "accept", "unix_listeners", "cgroup,path", {
		{ "backlog", "The limit of the Unix socket's accept queue." },
		{ "queued", "Connections in that queue at the end of the last interval." },
		{ "peak_depth", "The longest that the queue was found in the last interval." },
	} },
	{ "red", "services", "cgroup,port", {
		{ "requests", "Requests to the TCP service." },
		{ "errors", "Errors of the TCP service." },
		{ "errors_by_cause", "Errors of the TCP service, by cause." },
		{ "duration_ns", "Times that the TCP service took to answer." },
	} },
	{ "red", "unix_services", "cgroup,path", {
		{ "requests", "Requests to the service on a Unix socket." },
		{ "errors", "Errors of the service on a Unix socket." },
		{ "errors_by_cause", "Errors of the service on a Unix socket, by cause." },
		{ "duration_ns", "Times that the service on a Unix socket took to answer." },
	} },
	{ "red", "calls", "cgroup,protocol,address,port,path", {
		{ "calls", "Calls made to the server." },
		{ "errors", "Calls that failed." },
		{ "errors_by_cause", "Calls that failed, by cause." },
		{ "duration_ns", "Times from the first byte of a call to the first of its reply." },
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

enum {
	CPU,
	BPF_RUN,
	RESIDENT,
	MAPS,
	FDS,
	WRITE_ERRORS,
	STARTED,
	WRITTEN,
	NR_METRICS
};

/* clang-format off */
#define COUNTER(name, help, in) { "asp_export_" name, help, PROM_COUNTER, .unit = (in) }
#define GAUGE(name, help, in) { "asp_export_" name, help, PROM_GAUGE, .unit = (in) }
/* clang-format on */

static const struct prom_metric metrics[NR_METRICS] = {
	[CPU] = COUNTER("cpu_seconds_total", "CPU time of the asp-export process.", UNIT_NS),
	[BPF_RUN] =
		COUNTER("bpf_run_seconds_total",
			"Run time of its BPF programs while the kernel kept statistics.", UNIT_NS),
	[RESIDENT] = GAUGE("resident_memory_bytes", "Resident memory of asp-export.", UNIT_BYTES),
	[MAPS] = GAUGE("bpf_map_memory_bytes", "Kernel memory of its BPF maps.", UNIT_BYTES),
	[FDS] = GAUGE("open_fds", "File descriptors that asp-export has open.", UNIT_COUNT),
	[WRITE_ERRORS] = COUNTER("write_errors_total",
				 "Times that this file could not be replaced.", UNIT_COUNT),
	[STARTED] = GAUGE("start_time_seconds", "When asp-export started, since 1970.", UNIT_NS),
	[WRITTEN] = GAUGE("last_write_timestamp_seconds", "When this file was written, since 1970.",
			  UNIT_NS),
};

static const struct prom_metric collector_up = GAUGE(
	"collector_up", "1 if the collector runs; 0 if it failed, as the log explains.", UNIT_NONE);

static int add_figures(struct account *account, struct prom_scope *scope,
		       const struct footprint *footprint, uint64_t now_ns)
{
	const double values[NR_METRICS] = {
		[CPU] = footprint->cpu_ns - account->counted.cpu_ns,
		[BPF_RUN] = footprint->bpf_run_ns - fmax(account->counted.bpf_run_ns, 0),
		[RESIDENT] = footprint->resident_bytes,
		[MAPS] = footprint->map_bytes,
		[FDS] = footprint->nr_fds,
		[WRITE_ERRORS] = account->new_write_errors,
		[STARTED] = (double)account->start_ns,
		[WRITTEN] = (double)now_ns,
	};
	int err = 0;

	for (size_t i = 0; !err && i < NR_METRICS; i++)
		err = prom_add_own(scope, NULL, &metrics[i], values[i]);
	account->counted = *footprint;
	account->new_write_errors = 0;
	return err;
}

int account_update(struct account *account, struct prom_store *store, const char *wanted,
		   const char *running)
{
	struct prom_scope *scope = prom_scope_begin(store, "export", NULL);
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	struct footprint footprint;
	int err;

	account->start_ns = account->start_ns ?: now_ns;
	err = footprint_read(&footprint) ?: add_figures(account, scope, &footprint, now_ns);
	for (const struct collector *const *each = collectors; !err && *each; each++) {
		const char *name = (*each)->name;

		if (list_has(wanted, name))
			err = prom_add_own(scope, name, &collector_up, list_has(running, name));
	}
	return err;
}
