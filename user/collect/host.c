// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "collect/run.h"
#include "model/units.h"
#include "sys/helper.h"
#include "sys/sysfs.h"

#define CPU "/sys/devices/system/cpu/"
#define CPU0 CPU "cpu0/"
#define SYSCTL(name, file)                                 \
	{                                                  \
		"setting", name, .path = "/proc/sys/" file \
	}

/* The first line of a file or, given a label, the rest of the first line that starts with it. */
struct fact {
	const char *group;
	const char *name;
	const char *path;
	const char *label;
	bool lists_choices; /* as in "always [madvise] never", where only the chosen one counts */
};

static const struct fact facts[] = {
	{ "system", "distribution", .path = "/etc/os-release", "PRETTY_NAME" },
	{ "system", "vendor", .path = "/sys/class/dmi/id/sys_vendor" },
	{ "system", "product", .path = "/sys/class/dmi/id/product_name" },
	{ "cpu", "model", .path = "/proc/cpuinfo", "model name" },
	{ "cpu", "microcode", .path = "/proc/cpuinfo", "microcode" },
	{ "cpu", "midr", .path = CPU0 "regs/identification/midr_el1" },
	{ "cpu", "online_cpus", .path = CPU "online" },
	{ "cpu", "isolated_cpus", .path = CPU "isolated" },
	{ "cpu", "first_socket_cpus", .path = CPU0 "topology/package_cpus_list" },
	{ "cpu", "first_core_cpus", .path = CPU0 "topology/core_cpus_list" },
	{ "cpu", "l2_cache", .path = CPU0 "cache/index2/size" },
	{ "cpu", "l3_cache", .path = CPU0 "cache/index3/size" },
	{ "cpu", "max_khz", .path = CPU0 "cpufreq/scaling_max_freq" },
	{ "memory", "numa_nodes", .path = "/sys/devices/system/node/online" },
	{ "setting", "smt", .path = CPU "smt/control" },
	{ "setting", "governor", .path = CPU0 "cpufreq/scaling_governor" },
	{ "setting", "boost", .path = CPU "cpufreq/boost" },
	{ "setting", "idle_driver", .path = CPU "cpuidle/current_driver" },
	{ "setting", "spectre_v2", .path = CPU "vulnerabilities/spectre_v2" },
	{ "setting", "clocksource",
	  .path = "/sys/devices/system/clocksource/clocksource0/current_clocksource" },
	{ "setting", "transparent_hugepage", .path = "/sys/kernel/mm/transparent_hugepage/enabled",
	  .lists_choices = true },
	SYSCTL("kernel.numa_balancing", "kernel/numa_balancing"),
	SYSCTL("kernel.sched_autogroup_enabled", "kernel/sched_autogroup_enabled"),
	SYSCTL("vm.swappiness", "vm/swappiness"),
	SYSCTL("vm.dirty_ratio", "vm/dirty_ratio"),
	SYSCTL("vm.nr_hugepages", "vm/nr_hugepages"),
	SYSCTL("vm.overcommit_memory", "vm/overcommit_memory"),
	SYSCTL("vm.zone_reclaim_mode", "vm/zone_reclaim_mode"),
	SYSCTL("net.core.somaxconn", "net/core/somaxconn"),
	SYSCTL("net.ipv4.tcp_congestion_control", "net/ipv4/tcp_congestion_control"),
};

static char *trim(const struct fact *fact, char *value)
{
	char *chosen = fact->lists_choices ? strchr(value, '[') : NULL;

	if (chosen)
		value = chosen + 1;
	value[strcspn(value, chosen ? "]" : "\"\n")] = '\0';
	return value;
}

static int add_fact(struct run *run, const struct fact *fact)
{
	size_t skip = fact->label ? strlen(fact->label) : 0;
	struct sysfs_line file;
	char *rest = file.text, *line;

	sysfs_read(&file, "%s", fact->path);
	while ((line = strsep(&rest, "\n"))) {
		if (skip && strncmp(line, fact->label, skip) != 0)
			continue;
		line = trim(fact, line + skip + strspn(line + skip, " \t:=\""));
		return *line ? run_describe(run, fact->group, fact->name, line) : 0;
	}
	return 0;
}

/* As options, for a command to run next. A command's arguments are left out: they hold secrets. */
static int add_target(struct run *run, const struct target_opts *target)
{
	char *text = NULL;
	size_t size = 0;
	FILE *file = open_memstream(&text, &size);
	int err;

	if (!file)
		return -ENOMEM;
	id_list_put(file, " --pid ", &target->pids);
	id_list_put(file, " --tid ", &target->tids);
	if (target->comm)
		fprintf(file, " --comm %s", target->comm);
	if (target->cgroup)
		fprintf(file, " --cgroup %s", target->cgroup);
	if (target->command)
		fprintf(file, " -- %s", target->command[0]);
	err = fclose(file) ? -ENOMEM : run_describe(run, "run", "target", size ? text + 1 : "all");
	free(text);
	return err;
}

static int add_system(struct run *run)
{
	double page = (double)sysconf(_SC_PAGESIZE);
	struct quantity memory = quantity_of(page * (double)sysconf(_SC_PHYS_PAGES), UNIT_BYTES);
	struct quantity page_size = quantity_of(page, UNIT_BYTES);
	struct utsname system = {};
	char cpus[24], pid[24];
	const char *const rows[][NR_HOST_COLUMNS] = {
		{ "system", "hostname", system.nodename },
		{ "system", "kernel", system.release },
		{ "system", "architecture", system.machine },
		{ "cpu", "cpus", cpus },
		{ "memory", "memory", memory.text },
		{ "memory", "page_size", page_size.text },
		{ "run", "asp", ASP_VERSION },
		{ "run", FACT_ASP_PID, pid },
		{ "run", FACT_ASP_HELPER, helper_name() },
	};
	int err = 0;

	uname(&system);
	snprintf(pid, sizeof(pid), "%d", getpid());
	snprintf(cpus, sizeof(cpus), "%ld", sysconf(_SC_NPROCESSORS_ONLN));
	for (size_t i = 0; !err && i < ARRAY_SIZE(rows); i++)
		err = run_describe(run, rows[i][HOST_GROUP], rows[i][HOST_NAME],
				   rows[i][HOST_VALUE]);
	return err;
}

int host_describe(struct run *run, const struct run_opts *opts)
{
	int err = add_target(run, &opts->target) ?: add_system(run);

	for (size_t i = 0; !err && i < ARRAY_SIZE(facts); i++)
		err = add_fact(run, &facts[i]);
	return err;
}
