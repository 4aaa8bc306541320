// SPDX-License-Identifier: MIT
/* Main memory and swap: what is left, how hard the kernel works to find more, and what failed. */
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "collect/use/meter.h"

#define KIB 1024
#define EDAC "/sys/devices/system/edac/mc/mc"

static const struct column memory_columns[] = {
	LAST_INT("total_bytes", "MEMORY", UNIT_BYTES),
	LAST_INT("available_bytes", "AVAILABLE", UNIT_BYTES),
	LAST_INT("free_bytes", "FREE", UNIT_BYTES),
	LAST_INT("cached_bytes", "CACHED", UNIT_BYTES),
	LAST_INT("dirty_bytes", "DIRTY", UNIT_BYTES),
	LAST_INT("swap_bytes", "SWAP", UNIT_BYTES),
	LAST_INT("swap_free_bytes", "SWAP FREE", UNIT_BYTES),
	SUM("oom_kills", NULL),
	SUM("ecc_corrected", NULL),
	SUM("ecc_uncorrected", NULL),
};

static const struct column paging_columns[] = {
	BYTE_RATE("page_in", "PAGE IN"), BYTE_RATE("page_out", "PAGE OUT"),
	BYTE_RATE("swap_in", "SWAP IN"), BYTE_RATE("swap_out", "SWAP OUT"),
	RATE("major_faults", "MAJOR"),   RATE("refaults", NULL),
	RATE("scanned", "SCANNED"),      RATE("direct_scanned", NULL),
	RATE("reclaimed", "RECLAIMED"),
};

enum {
	PAGE_IN,
	PAGE_OUT,
	SWAP_IN,
	SWAP_OUT,
	MAJOR,
	REFAULTS,
	SCANNED,
	DIRECT,
	RECLAIMED,
	OOM,
	NR_EVENTS
};

/* Each is the sum of these lines of /proc/vmstat. */
static const char *const event_names[NR_EVENTS][2] = {
	[PAGE_IN] = { "pgpgin" },
	[PAGE_OUT] = { "pgpgout" },
	[SWAP_IN] = { "pswpin" },
	[SWAP_OUT] = { "pswpout" },
	[MAJOR] = { "pgmajfault" },
	[REFAULTS] = { "workingset_refault_anon", "workingset_refault_file" },
	[SCANNED] = { "pgscan_kswapd", "pgscan_direct" },
	[DIRECT] = { "pgscan_direct" },
	[RECLAIMED] = { "pgsteal_kswapd", "pgsteal_direct" },
	[OOM] = { "oom_kill" },
};

static void sample_paging(struct meter *meter, double events[NR_EVENTS])
{
	const char *vmstat = meter_read(meter, "paging", "/proc/vmstat");
	struct cell row[ARRAY_SIZE(paging_columns)];

	for (int i = 0; i < NR_EVENTS; i++) {
		events[i] = pseudofs_field(vmstat, event_names[i][0]);
		if (event_names[i][1])
			events[i] += pseudofs_field(vmstat, event_names[i][1]);
	}
	if (vmstat && isnan(events[PAGE_IN]))
		meter_absent(meter, "paging", "/proc/vmstat", EBADMSG);
	meter_deltas(meter, "vmstat", events, NR_EVENTS);
	for (size_t i = 0; i < ARRAY_SIZE(row); i++) {
		double scale = i <= PAGE_OUT ? KIB : i <= SWAP_OUT ? getpagesize() : 1;

		row[i] = meter_rate(meter, events[i] * scale);
	}
	meter_add(meter, meter->tables[1], row);
}

/* Corrected and uncorrected errors, over all memory controllers. */
static void sample_ecc(struct meter *meter, double errors[2])
{
	errors[0] = errors[1] = NAN;
	for (int mc = 0;; mc++) {
		double corrected = pseudofs_number(meter->fs, EDAC "%d/ce_count", mc);

		if (isnan(corrected))
			break;
		errors[0] = sum_known(errors[0], corrected);
		errors[1] =
			sum_known(errors[1], pseudofs_number(meter->fs, EDAC "%d/ue_count", mc));
	}
	if (isnan(errors[0]))
		meter_absent(meter, "ECC", EDAC "*", errno);
	meter_deltas(meter, "ecc", errors, 2);
}

static void memory_sample(struct meter *meter)
{
	enum {
		TOTAL,
		AVAILABLE,
		FREE,
		CACHED,
		DIRTY,
		SWAP,
		SWAP_FREE,
		NR_SIZES
	};
	static const char *const names[NR_SIZES] = { "MemTotal", "MemAvailable", "MemFree",
						     "Cached",   "Dirty",        "SwapTotal",
						     "SwapFree" };
	const char *meminfo = meter_read(meter, "memory", "/proc/meminfo");
	double sizes[NR_SIZES], events[NR_EVENTS], ecc[2];
	struct cell row[ARRAY_SIZE(memory_columns)];

	for (int i = 0; i < NR_SIZES; i++) {
		sizes[i] = pseudofs_field(meminfo, names[i]) * KIB;
		row[i] = cell_whole(sizes[i]);
	}
	if (meminfo && isnan(sizes[TOTAL] + sizes[AVAILABLE]))
		meter_absent(meter, "memory", "/proc/meminfo", EBADMSG);
	sample_paging(meter, events);
	sample_ecc(meter, ecc);
	row[NR_SIZES] = cell_whole(events[OOM]);
	row[NR_SIZES + 1] = cell_whole(ecc[0]);
	row[NR_SIZES + 2] = cell_whole(ecc[1]);
	meter_add(meter, meter->tables[0], row);

	meter_usage(meter, "memory", "all", 1 - sizes[AVAILABLE] / sizes[TOTAL],
		    events[SCANNED] / meter->seconds, "pages scanned/s");
	meter_errors(meter, "memory", "all", "oom_kills", events[OOM]);
	meter_errors(meter, "memory", "all", "ecc_corrected", ecc[0]);
	meter_errors(meter, "memory", "all", "ecc_uncorrected", ecc[1]);
	if (sizes[SWAP] > 0)
		meter_usage(meter, "swap", "all", 1 - sizes[SWAP_FREE] / sizes[SWAP],
			    (events[SWAP_IN] + events[SWAP_OUT]) / meter->seconds,
			    "pages swapped/s");
}

const struct resource memory_resource = {
	.name = "memory",
	.tables = { { "memory", TABLE_COLUMNS(memory_columns) },
		    { "paging", TABLE_COLUMNS(paging_columns) } },
	.sample = memory_sample,
};

/* Each NUMA node's memory, and whose CPUs it was allocated for. */

static const struct column node_columns[] = {
	KEY_INT("node", "NODE"),
	LAST_INT("total_bytes", "MEMORY", UNIT_BYTES),
	LAST_INT("free_bytes", "FREE", UNIT_BYTES),
	SHARE("utilization", "USED"),
	SUM("local_pages", "LOCAL"),
	SUM("remote_pages", "REMOTE"),
	SHARE("remote_share", "SHARE"),
	SUM("spilled_pages", "SPILLED"),
};

static void sample_node(struct meter *meter, const char *dir, bool one_of_many)
{
	enum {
		LOCAL,
		REMOTE,
		SPILLED,
		NR_COUNTERS
	};
	const char *text = pseudofs_text(meter->fs, "%s/numastat", dir), *name = basename(dir);
	double pages[] = { pseudofs_field(text, "local_node"), pseudofs_field(text, "other_node"),
			   pseudofs_field(text, "numa_foreign") };
	double total, unused, reclaimable, used, allocated;

	text = pseudofs_text(meter->fs, "%s/meminfo", dir);
	total = pseudofs_field(text, "MemTotal");
	unused = pseudofs_field(text, "MemFree");
	reclaimable = pseudofs_field(text, "Active(file)") +
		      pseudofs_field(text, "Inactive(file)") + pseudofs_field(text, "SReclaimable");
	used = 1 - (unused + reclaimable) / total;
	meter_deltas(meter, name, pages, NR_COUNTERS);
	allocated = pages[LOCAL] + pages[REMOTE];
	meter_add(meter, meter->tables[0],
		  (struct cell[]){ cell_int(strtol(name + strlen("node"), NULL, 10)),
				   cell_whole(total * KIB), cell_whole(unused * KIB),
				   meter_mean(meter, used), cell_whole(pages[LOCAL]),
				   cell_whole(pages[REMOTE]),
				   cell_weighted(pages[REMOTE] / allocated, allocated),
				   cell_whole(pages[SPILLED]) });
	if (one_of_many)
		meter_usage(meter, "numa", name, used, pages[SPILLED] / meter->seconds,
			    "pages spilled/s");
}

static void numa_close(struct meter *meter)
{
	globfree(meter->state);
	*(glob_t *)meter->state = (glob_t){};
}

static void numa_sample(struct meter *meter)
{
	glob_t *nodes = meter->state;

	if (meter->rescan) {
		numa_close(meter);
		glob(NODE_DIR "/node[0-9]*", 0, NULL, nodes);
	}
	if (!nodes->gl_pathc)
		meter_absent(meter, "NUMA", NODE_DIR, ENOENT);
	for (size_t i = 0; i < nodes->gl_pathc; i++)
		sample_node(meter, nodes->gl_pathv[i], nodes->gl_pathc > 1);
}

const struct resource numa_resource = {
	.name = "numa",
	.tables = { { "nodes", TABLE_COLUMNS(node_columns) } },
	.state_size = sizeof(glob_t),
	.sample = numa_sample,
	.close = numa_close,
};
