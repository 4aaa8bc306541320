// SPDX-License-Identifier: MIT
#include "sys/pmu/encode.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_PRECISION 3
#define ARM_STALL_SLOT_FIRST 0x3d
#define ARM_STALL_SLOT_LAST 0x3f

/* The events that the kernel maps to each CPU's own, under the names that perf gives them. */

#define HARDWARE(event) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event
#define SOFTWARE(event) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##event

const struct generic_event generic_events[] = {
	{ "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", NULL, HARDWARE(INSTRUCTIONS) },
	{ "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", NULL, HARDWARE(BRANCH_MISSES) },
	{ "cache-references", NULL, HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", NULL, HARDWARE(CACHE_MISSES) },
	{ "stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "bus-cycles", NULL, HARDWARE(BUS_CYCLES) },
	{ "ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES) },
	{ "task-clock", NULL, SOFTWARE(TASK_CLOCK) },
	{ "cpu-clock", NULL, SOFTWARE(CPU_CLOCK) },
	{ "context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "page-faults", "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS) },
	{ "cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES) },
	{},
};

/* In the order of enum perf_hw_cache_id, then of its operations and results. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
				      "iTLB",      "branch",    "node" };
static const char *const outcomes[][PERF_COUNT_HW_CACHE_RESULT_MAX] = {
	{ "loads", "load-misses" },
	{ "stores", "store-misses" },
	{ "prefetches", "prefetch-misses" },
};

static bool find_cache_event(const char *name, struct perf_event_attr *attr)
{
	char candidate[32];

	for (size_t cache = 0; cache < ARRAY_SIZE(caches); cache++) {
		for (size_t i = 0; i < 2 * ARRAY_SIZE(outcomes); i++) {
			snprintf(candidate, sizeof(candidate), "%s-%s", caches[cache],
				 outcomes[i / 2][i % 2]);
			if (strcasecmp(candidate, name) != 0)
				continue;
			attr->type = PERF_TYPE_HW_CACHE;
			attr->config = cache | i / 2 << 8 | i % 2 << 16;
			return true;
		}
	}
	return false;
}

bool generic_event_find(const char *name, struct perf_event_attr *attr)
{
	for (const struct generic_event *event = generic_events; event->name; event++) {
		if (!strcasecmp(event->name, name) ||
		    !strcasecmp(event->alias ?: event->name, name)) {
			attr->type = event->type;
			attr->config = event->config;
			return true;
		}
	}
	return find_cache_event(name, attr);
}

static bool parse_raw(const char *spec, __u64 *config)
{
	const char *digits = spec + (*spec == 'r');
	size_t length;

	if (!strncmp(digits, "0x", 2))
		digits += 2;
	length = strspn(digits, "0123456789abcdefABCDEF");
	if (digits == spec || !length || length > 16 || digits[length])
		return false;
	*config = strtoull(digits, NULL, 16);
	return true;
}

/*
 * An Arm core takes any code, and counts nothing for one that it lacks. For the architecture's
 * common events it says which those are, and the kernel then leaves them out of sysfs. KVM also
 * hides STALL_SLOT* from its guests, where they count all the same, so those are tried.
 */
static bool is_unimplemented(const struct machine *machine, const struct core_type *core,
			     uint64_t code)
{
	const struct perf_event_attr attr = { .type = core->pmu.type,
					      .size = sizeof(attr),
					      .config = code };
	struct sysfs_line terms;
	char wanted[32];
	glob_t files;
	bool listed;

	if (strncmp(core->id, "arm-", 4) != 0 || (code > 0x3f && (code < 0x4000 || code > 0x4006)))
		return false;
	snprintf(wanted, sizeof(wanted), "event=0x%04x", (unsigned int)code);
	files = pmu_event_files(machine, &core->pmu);
	listed = !files.gl_pathc; /* an empty list says nothing */
	for (size_t i = 0; !listed && i < files.gl_pathc; i++)
		listed =
			!sysfs_read(&terms, "%s", files.gl_pathv[i]) && !strcmp(terms.text, wanted);
	globfree(&files);
	if (listed || code < ARM_STALL_SLOT_FIRST || code > ARM_STALL_SLOT_LAST)
		return !listed;
	return perf_try(&attr, NULL) != PERF_TRIAL_COUNTS;
}

/* Returns 1 if @spec is neither a generic name nor a raw code. */
static int add_plain(const struct machine *machine, const struct core_type *core, const char *spec,
		     struct event *event, struct problem *problem)
{
	struct perf_event_attr attr = { .type = core->pmu.type };

	if (parse_raw(spec, &attr.config))
		return event_add_part(event, &core->pmu, &attr, problem);
	if (!generic_event_find(spec, &attr))
		return 1;
	if (attr.type == PERF_TYPE_SOFTWARE)
		return event_add_part(
			event,
			&(struct pmu){ "software", attr.type, PMU_SOFTWARE, machine->online },
			&attr, problem);
	if (machine->nr_cores > 1)
		attr.config |= (uint64_t)core->pmu.type << PERF_PMU_TYPE_SHIFT;
	return event_add_part(event, &core->pmu, &attr, problem);
}

static bool is_called(const struct pmu *pmu, const char *name)
{
	size_t length = pmu_family_length(pmu->name);

	return !strcmp(pmu->name, name) ||
	       (length == strlen(name) && !strncmp(pmu->name, name, length));
}

/* "cpu" stands for the core PMU, whatever its name. */
static int add_on_pmu(const struct machine *machine, const struct core_type *core, const char *name,
		      const char *terms, struct event *event, struct problem *problem)
{
	bool found = false;
	int err = 0;

	if (!strcmp(name, "cpu") || is_called(&core->pmu, name)) {
		err = add_plain(machine, core, terms, event, problem);
		if (err <= 0)
			return err;
		if (!machine->has_core_pmu)
			return problem_set(problem, -ENODEV, NO_CORE_PMU);
		return event_add_terms(event, machine, &core->pmu, terms, problem);
	}
	for (const struct pmu *pmu = machine->pmus; !err && pmu < machine->pmus + machine->nr_pmus;
	     pmu++) {
		if (!is_called(pmu, name))
			continue;
		found = true;
		if (pmu->kind != PMU_CORE)
			err = event_add_terms(event, machine, pmu, terms, problem);
	}
	return found ? err
		     : problem_set(problem, -ENODEV, "this machine has no PMU called '%s'", name);
}

/* A name from sysfs may go without its PMU's. */
static int add_listed(const struct machine *machine, const struct core_type *core, const char *name,
		      struct event *event, struct problem *problem)
{
	char family[sizeof(core->pmu.name)];
	struct sysfs_line terms;

	if (pmu_read_event(machine, &core->pmu, name, &terms))
		return event_add_terms(event, machine, &core->pmu, name, problem);
	for (const struct pmu *pmu = machine->pmus; pmu < machine->pmus + machine->nr_pmus; pmu++) {
		if (pmu->kind == PMU_CORE || !pmu_read_event(machine, pmu, name, &terms))
			continue;
		snprintf(family, sizeof(family), "%.*s", (int)pmu_family_length(pmu->name),
			 pmu->name);
		return add_on_pmu(machine, core, family, name, event, problem);
	}
	return problem_set(problem, -ENOENT, "no event is called '%s'; asp-pmu --list has them",
			   name);
}

static int add_spec(const struct machine *machine, const struct core_type *core, const char *spec,
		    struct event *event, struct problem *problem)
{
	char copy[EVENT_NAME_SIZE], *rest = copy;
	const char *pmu, *terms;
	int err;

	if (!strchr(spec, '/')) {
		err = add_plain(machine, core, spec, event, problem);
		return err <= 0 ? err : add_listed(machine, core, spec, event, problem);
	}
	snprintf(copy, sizeof(copy), "%s", spec);
	pmu = strsep(&rest, "/");
	terms = strsep(&rest, "/");
	if (!*pmu || !*terms || !rest || *rest)
		return problem_set(problem, -EINVAL,
				   "expected PMU/EVENT/, such as msr/tsc/ or cpu/event=0x3c/");
	return add_on_pmu(machine, core, pmu, terms, event, problem);
}

int event_encode(const struct machine *machine, const struct core_type *core, const char *spec,
		 struct event *event, struct problem *problem)
{
	size_t before = event->nr_parts;
	int err = add_spec(machine, core, spec, event, problem);

	if (err || event->nr_parts == before || event->parts[before].attr.type != core->pmu.type ||
	    !is_unimplemented(machine, core, event->parts[before].attr.config))
		return err;
	event->nr_parts = before;
	return problem_set(problem, -ENODEV, NOT_OFFERED);
}

const char *event_split(const char *name, char spec[EVENT_NAME_SIZE])
{
	const char *first = strchr(name, '/'), *last = strrchr(name, '/');
	const char *end = first != last ? last + 1 : strchrnul(name, ':');

	if (strlen(name) >= EVENT_NAME_SIZE)
		return NULL;
	snprintf(spec, EVENT_NAME_SIZE, "%.*s", (int)(end - name), name);
	return end + (*end == ':');
}

int event_modify(struct event *event, const char *modifiers, struct problem *problem)
{
	bool some_modes = strpbrk(modifiers, "ukh"), some_worlds = strpbrk(modifiers, "GH");
	unsigned int precision = 0;

	for (const char *at = modifiers; *at; at++)
		precision += *at == 'p';
	if (modifiers[strspn(modifiers, "ukhGHp")] || precision > MAX_PRECISION)
		return problem_set(
			problem, -EINVAL,
			"'%s' is not made of the modifiers u, k, h, G, H and p; tracepoints are not supported",
			modifiers);
	for (size_t i = 0; i < event->nr_parts; i++) {
		struct perf_event_attr *attr = &event->parts[i].attr;

		if (some_modes) {
			attr->exclude_user = !strchr(modifiers, 'u');
			attr->exclude_kernel = !strchr(modifiers, 'k');
			attr->exclude_hv = !strchr(modifiers, 'h');
		}
		if (some_worlds) {
			attr->exclude_guest = !strchr(modifiers, 'G');
			attr->exclude_host = !strchr(modifiers, 'H');
		}
		if (precision)
			attr->precise_ip = precision;
	}
	return 0;
}
