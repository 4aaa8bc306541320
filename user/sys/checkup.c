// SPDX-License-Identifier: MIT
#include "sys/checkup.h"

#include <errno.h>
#include <linux/capability.h>
#include <sched.h>
#include <unistd.h>

#include "sys/perf.h"

static bool may_ptrace(void)
{
	return has_capability(CAP_SYS_PTRACE);
}

static bool may_read_any_file(void)
{
	return has_capability(CAP_DAC_READ_SEARCH) || has_capability(CAP_DAC_OVERRIDE);
}

/* Returns 0 or the error from opening the event on the CPU that asp is running on. */
static int try_event(const char *name)
{
	const struct event_part *part;
	struct problem problem;
	struct event event;
	int cpu = sched_getcpu(), fd = event_parse(name, &event, &problem);

	if (fd)
		return fd;
	part = event_part_on(&event, cpu);
	fd = part ? perf_open(&part->attr, -1, cpu, -1, 0) : -ENODEV;
	event_release(&event);
	return fd < 0 ? fd : close(fd);
}

static bool may_open_events(void)
{
	return !try_event("cpu-clock");
}

static bool has_pmu(void)
{
	return !try_event("cycles");
}

const struct requirement optional_requirements[] = {
	{ "CAP_SYS_PTRACE", may_ptrace, NULL,
	  "stacks of other users' processes are [incomplete]; run asp with sudo, or grant it" },
	{ "CAP_DAC_READ_SEARCH", may_read_any_file, NULL,
	  "stacks through files that asp's user cannot read are [incomplete]; run asp with sudo, or grant it" },
	{ "perf events", may_open_events, NULL,
	  "no profiles or machine-wide counters, and short-lived processes lack names; grant CAP_PERFMON, or CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2" },
	{ "PMU", has_pmu, may_open_events,
	  "no hardware counters, so profiles sample on the CPU clock; in a virtual machine, enable the virtual PMU or use a bare-metal instance" },
	{},
};
