// SPDX-License-Identifier: MIT
#include "collect/pmu/plan.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool file_applies(const struct plan *plan, const char *file)
{
	for (size_t core = 0; core < plan->machine.nr_cores; core++) {
		const struct cpu_model *model = &plan->library->chosen[core];

		for (size_t i = 0; i < model->nr_defs; i++) {
			if (model->defs[i]->file == file)
				return true;
		}
	}
	return false;
}

int plan_new(struct plan **out, const char *file, const char *model, struct problem *problem)
{
	struct plan *plan = *out = calloc(1, sizeof(*plan));
	size_t nr_builtin;
	bool matched = false;
	int err;

	if (!plan)
		return problem_no_memory(problem);
	err = machine_load(&plan->machine, "");
	if (err)
		return problem_set(problem, err, NO_SYSFS, strerror(-err));
	err = model_library_new(&plan->library, problem);
	if (err)
		return err;
	nr_builtin = plan->library->nr_models;
	if (file)
		err = model_library_add_file(plan->library, file, problem);
	err = err ?: model_library_choose(plan->library, &plan->machine, model, problem);
	if (err || !file)
		return err;
	for (size_t i = nr_builtin; i < plan->library->nr_models; i++)
		matched |= plan->library->models[i]->name == plan->library->chosen->name;
	if (matched || plan->library->extras.nr_defs || file_applies(plan, file))
		return 0;
	return problem_set(
		problem, -EINVAL,
		"%s defines nothing for this CPU, %s; add a 'metric' line, or a 'cpu' line that matches",
		file, plan->machine.cores->id);
}

void plan_drop_counters(struct plan *plan, size_t first)
{
	while (plan->nr_counters > first)
		event_release(&plan->counters[--plan->nr_counters].event);
}

void plan_free(struct plan *plan)
{
	if (!plan)
		return;
	plan_drop_counters(plan, 0);
	for (size_t i = 0; i < plan->nr_metrics; i++)
		formula_release(&plan->metrics[i].formula);
	free(plan->metrics);
	free(plan->groups);
	model_library_free(plan->library);
	machine_release(&plan->machine);
	free(plan);
}

static int find_counter(const struct plan *plan, int core, const char *name)
{
	for (size_t i = 0; i < plan->nr_counters; i++) {
		const struct counter *counter = &plan->counters[i];

		if ((counter->core == core || counter->core == NONE) &&
		    !strcmp(counter->name, name))
			return (int)i;
	}
	return NONE;
}

/* A leader counts in the modes of the events that it leads. */
static int add_leader(struct plan *plan, int core, const char *name, int *leader,
		      struct problem *problem)
{
	char spec[EVENT_NAME_SIZE];
	const char *modifiers = event_split(name, spec);
	const struct definition *def =
		modifiers ? cpu_model_find(&plan->library->chosen[core], DEF_EVENT, spec) : NULL;

	*leader = NONE;
	if (!def || def->kind != DEF_EVENT || !def->qualifier)
		return 0;
	snprintf(spec, sizeof(spec), "%s%s%s", def->qualifier, *modifiers ? ":" : "", modifiers);
	*leader = plan_counter(plan, core, spec, problem);
	return *leader < 0 ? *leader : 0;
}

static void name_pmu(const struct plan *plan, struct counter *counter)
{
	const struct event_part *part = counter->event.parts;

	if (part && part->kind != PMU_CORE) {
		counter->core = NONE;
		snprintf(counter->pmu, sizeof(counter->pmu), "%.*s",
			 (int)pmu_family_length(part->pmu), part->pmu);
	} else if (part || plan->machine.nr_cores > 1) {
		memcpy(counter->pmu, plan->machine.cores[counter->core].pmu.name,
		       sizeof(counter->pmu));
	}
}

int plan_counter(struct plan *plan, int core, const char *name, struct problem *problem)
{
	struct counter counter = { .core = core };
	int index = find_counter(plan, core, name), err;

	if (index != NONE)
		return index;
	err = add_leader(plan, core, name, &counter.leader, problem);
	if (err)
		return err;
	if (plan->nr_counters == MAX_COUNTERS)
		return problem_set(problem, -EINVAL, "asp counts at most %d events at once",
				   MAX_COUNTERS);
	err = cpu_model_encode(&plan->library->chosen[core], &plan->machine,
			       &plan->machine.cores[core], name, &counter.event, problem);
	if (!err && !counter.event.nr_parts)
		err = problem_set(problem, -ENOENT, "it is for another type of core");
	if (err)
		event_release(&counter.event);
	if (err && err != -ENODEV)
		return err;
	counter.unsupported = err;
	if (err)
		counter.reason = *problem;
	snprintf(counter.name, sizeof(counter.name), "%s", name);
	name_pmu(plan, &counter);
	plan->counters[plan->nr_counters] = counter;
	return (int)plan->nr_counters++;
}

int group_position(const struct group *group, int counter)
{
	for (size_t i = 0; i < group->nr_members; i++) {
		if (group->members[i] == counter)
			return (int)i;
	}
	return NONE;
}

const struct event *group_event(const struct plan *plan, const struct group *group)
{
	return &plan->counters[*group->members].event;
}

void group_close(const int *fds, size_t nr_fds)
{
	while (nr_fds)
		close(fds[--nr_fds]);
}

int group_open(const struct plan *plan, const struct group *group, const struct group_site *site,
	       int *fds, struct problem *problem)
{
	for (size_t i = 0; i < group->nr_members; i++) {
		const struct counter *counter = &plan->counters[group->members[i]];
		struct perf_event_attr attr = counter->event.parts[site->part].attr;

		attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED |
				   PERF_FORMAT_TOTAL_TIME_RUNNING;
		attr.inherit = site->inherit;
		attr.inherit_thread = site->threads_only;
		attr.disabled = !i;
		attr.enable_on_exec = !i && site->on_exec;
		attr.pinned = !i && site->pinned;
		attr.precise_ip = 0; /* only samples can be precise */
		fds[i] = perf_open(&attr, site->pid, site->cpu, i ? *fds : -1, site->flags);
		if (fds[i] < 0) {
			group_close(fds, i);
			return problem_set(problem, fds[i], "%s", perf_explain(&attr, fds[i]));
		}
	}
	return 0;
}
