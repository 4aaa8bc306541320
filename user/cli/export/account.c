// SPDX-License-Identifier: MIT
#include "cli/export/account.h"

#include <math.h>

#include "collect/collector.h"
#include "format/prom/tables.h"
#include "util.h"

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
