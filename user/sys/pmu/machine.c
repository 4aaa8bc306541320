// SPDX-License-Identifier: MIT
#include "sys/pmu/machine.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>

#define CPU_DIR "%s/sys/devices/system/cpu"
#define SMBIOS_LENGTH 0x01
#define SMBIOS_PART_NUMBER 0x22

static long cpuinfo_number(const char *cpuinfo, const char *field)
{
	const char *at = strstr(cpuinfo, field);

	return at ? strtol(at + strlen(field), NULL, 10) : 0;
}

static void identify(const struct machine *machine, struct core_type *core)
{
	int cpu = cpu_mask_next(&core->pmu.cpus, -1);
	struct sysfs_line line;
	const char *vendor;
	char name[16];

	if (!sysfs_read(&line, CPU_DIR "/cpu%d/regs/identification/midr_el1", machine->root, cpu)) {
		uint32_t midr = strtoul(line.text, NULL, 16);

		snprintf(core->id, sizeof(core->id), "arm-%02x-%03x-r%up%u", midr >> 24,
			 midr >> 4 & 0xfff, midr >> 20 & 0xf, midr & 0xf);
		return;
	}
	sysfs_read(&line, "%s/proc/cpuinfo", machine->root);
	vendor = strstr(line.text, "vendor_id");
	if (!vendor || sscanf(vendor, "vendor_id : %15s", name) != 1)
		snprintf(core->id, sizeof(core->id), "unknown");
	else
		snprintf(core->id, sizeof(core->id), "%s-%ld-%lX-%lX", name,
			 cpuinfo_number(line.text, "\ncpu family\t:"),
			 cpuinfo_number(line.text, "\nmodel\t\t:"),
			 cpuinfo_number(line.text, "\nstepping\t:"));
}

/* An SMBIOS record is a fixed part, whose fields number the strings that follow it. */
static void read_part_number(struct machine *machine)
{
	struct sysfs_line record = {};
	const unsigned char *fields = (unsigned char *)record.text;
	const char *string, *end;

	if (sysfs_read(&record, "%s/sys/firmware/dmi/entries/4-0/raw", machine->root) ||
	    fields[SMBIOS_LENGTH] <= SMBIOS_PART_NUMBER || !fields[SMBIOS_PART_NUMBER])
		return;
	string = record.text + fields[SMBIOS_LENGTH];
	end = record.text + sizeof(record.text) - 1;
	for (int skip = fields[SMBIOS_PART_NUMBER] - 1; skip && string < end; skip--)
		string += strnlen(string, end - string - 1) + 1;
	sscanf(string, "%63s", machine->part_number);
}

/* Core PMUs list their "cpus", all but x86's only one; the others name readers in "cpumask". */
static bool read_pmu(const struct machine *machine, const char *name, struct pmu *pmu)
{
	struct sysfs_line line;

	*pmu = (struct pmu){ .kind = strcmp(name, "cpu") ? PMU_SOFTWARE : PMU_CORE };
	if (snprintf(pmu->name, sizeof(pmu->name), "%s", name) >= (int)sizeof(pmu->name) ||
	    sysfs_read(&line, PMU_DIR "/%s/type", machine->root, name))
		return false;
	pmu->type = strtoul(line.text, NULL, 10);
	pmu->cpus = machine->online;
	if (!sysfs_read(&line, PMU_DIR "/%s/cpus", machine->root, name))
		pmu->kind = PMU_CORE;
	else if (!sysfs_read(&line, PMU_DIR "/%s/cpumask", machine->root, name))
		pmu->kind = PMU_UNCORE;
	else
		return true;
	cpu_mask_parse(line.text, &pmu->cpus);
	cpu_mask_and(&pmu->cpus, &machine->online);
	return cpu_mask_count(&pmu->cpus);
}

static int read_pmus(struct machine *machine)
{
	struct dirent **entries;
	char path[PATH_MAX];
	int count;

	snprintf(path, sizeof(path), PMU_DIR, machine->root);
	count = scandir(path, &entries, NULL, versionsort);
	if (count < 0)
		return -errno;
	machine->pmus = calloc(count, sizeof(*machine->pmus));
	for (int i = 0; i < count; i++) {
		if (machine->pmus)
			machine->nr_pmus += read_pmu(machine, entries[i]->d_name,
						     &machine->pmus[machine->nr_pmus]);
		free(entries[i]);
	}
	free(entries);
	return machine->pmus ? 0 : -ENOMEM;
}

int machine_load(struct machine *machine, const char *root)
{
	struct sysfs_line line;
	int err;

	*machine = (struct machine){ .root = root };
	err = sysfs_read(&line, CPU_DIR "/online", root);
	if (err)
		return err;
	cpu_mask_parse(line.text, &machine->online);
	err = read_pmus(machine);
	if (err)
		return err;
	for (size_t i = 0; i < machine->nr_pmus && machine->nr_cores < MAX_CORE_TYPES; i++) {
		if (machine->pmus[i].kind == PMU_CORE)
			machine->cores[machine->nr_cores++].pmu = machine->pmus[i];
	}
	machine->has_core_pmu = machine->nr_cores;
	if (!machine->has_core_pmu)
		machine->cores[machine->nr_cores++].pmu =
			(struct pmu){ "cpu", PERF_TYPE_RAW, PMU_CORE, machine->online };
	for (size_t i = 0; i < machine->nr_cores; i++)
		identify(machine, &machine->cores[i]);
	machine->smt = !sysfs_read(&line, CPU_DIR "/smt/active", root) && *line.text == '1';
	read_part_number(machine);
	return 0;
}

void machine_release(struct machine *machine)
{
	free(machine->pmus);
	machine->pmus = NULL;
}

int machine_socket_of(const struct machine *machine, int cpu)
{
	struct sysfs_line line;

	if (sysfs_read(&line, CPU_DIR "/cpu%d/topology/physical_package_id", machine->root, cpu))
		return -1;
	return (int)strtol(line.text, NULL, 10);
}

bool pmu_read_event(const struct machine *machine, const struct pmu *pmu, const char *name,
		    struct sysfs_line *terms)
{
	return !sysfs_read(terms, PMU_DIR "/%s/events/%s", machine->root, pmu->name, name);
}

glob_t pmu_event_files(const struct machine *machine, const struct pmu *pmu)
{
	char pattern[PATH_MAX];
	glob_t files = {};

	snprintf(pattern, sizeof(pattern), PMU_DIR "/%s/events/*", machine->root, pmu->name);
	glob(pattern, 0, NULL, &files);
	return files;
}

size_t pmu_family_length(const char *name)
{
	const char *last = strrchr(name, '_');

	if (last && isdigit((unsigned char)last[1]) && !last[1 + strspn(last + 1, "0123456789")])
		return last - name;
	return strlen(name);
}
