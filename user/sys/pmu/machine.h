/* SPDX-License-Identifier: MIT */
/* The PMUs that the kernel lists, and which CPU they belong to. */
#pragma once

#include <glob.h>

#include "sys/cpus.h"
#include "sys/problem.h"
#include "sys/sysfs.h"

#define PMU_DIR "%s/sys/bus/event_source/devices"
#define MAX_CORE_TYPES 4
#define NOT_OFFERED "not offered by this CPU, or hidden by its hypervisor"
#define NO_SYSFS "cannot list the PMUs: %s; mount sysfs at /sys"
#define NO_CORE_PMU \
	"this machine has no hardware PMU, as in most VMs; turn on the hypervisor's virtual PMU, or use bare metal"

enum pmu_kind {
	PMU_SOFTWARE, /* follows a task, and never runs out of counters */
	PMU_CORE,
	PMU_UNCORE, /* counts for a whole socket, and cannot sample */
};

struct pmu {
	char name[64];
	uint32_t type;
	enum pmu_kind kind;
	struct cpu_mask cpus;
};

struct core_type {
	struct pmu pmu;
	/* "arm-41-d0c-r3p1", or as the kernel's tables have it, "GenuineIntel-6-8F-8". */
	char id[64];
};

struct machine {
	const char *root; /* of /sys and /proc */
	struct cpu_mask online;
	struct pmu *pmus;
	size_t nr_pmus;
	/* At least one: with no core PMU there is a stand-in, on which nothing opens. */
	struct core_type cores[MAX_CORE_TYPES];
	size_t nr_cores;
	bool has_core_pmu;
	bool smt;
	char part_number[64]; /* of the processor, from SMBIOS; empty without root */
};

int machine_load(struct machine *machine, const char *root);
void machine_release(struct machine *machine);

/* -1 if the kernel does not say. */
int machine_socket_of(const struct machine *machine, int cpu);

/* Whether sysfs lists the event @name for @pmu. If so, @terms gets its encoding. */
bool pmu_read_event(const struct machine *machine, const struct pmu *pmu, const char *name,
		    struct sysfs_line *terms);
/* The files of all such events, in order, for globfree(). */
glob_t pmu_event_files(const struct machine *machine, const struct pmu *pmu);
/* The length of a PMU's name without the number of its unit: "arm_cmn" of "arm_cmn_1". */
size_t pmu_family_length(const char *name);
