// SPDX-License-Identifier: MIT
/* From the options to counters and metrics. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "collect/pmu/plan.h"

#define BESIDE_TOPDOWN "cpus_utilized,ipc,frequency_hz"
#define WITHOUT_PMU "software,ipc,frequency_hz"

enum demand {
	UNWANTED,
	IF_FREE,    /* shown if its events are counted anyway */
	IF_PRESENT, /* left out if it needs a PMU that the machine lacks */
	WANTED,
};

static int add_event(struct plan *plan, const char *name, struct problem *problem)
{
	bool found = false;

	for (size_t core = 0; core < plan->machine.nr_cores; core++) {
		int index = plan_counter(plan, (int)core, name, problem);

		if (index < 0 && index != -ENOENT) {
			found = false;
			break;
		}
		if (index >= 0)
			found = plan->counters[index].shown = true;
	}
	return found ? 0
		     : problem_set(problem, -EINVAL, "bad event '%.80s': %s", name, problem->text);
}

/* Commas between a PMU's slashes separate its fields, not events. */
static size_t event_length(const char *list)
{
	bool inside = false;
	size_t length = 0;

	for (; list[length] && (inside || list[length] != ','); length++)
		inside ^= list[length] == '/';
	return length;
}

static int add_events(struct plan *plan, const char *list, struct problem *problem)
{
	char name[EVENT_NAME_SIZE + 1];
	int err;

	do {
		list += strspn(list, " ");
		snprintf(name, sizeof(name), "%.*s", (int)event_length(list), list);
		err = add_event(plan, name, problem);
		list += event_length(list);
	} while (!err && *list++);
	return err;
}

static const char *next_word(const char *list)
{
	const char *comma = strchr(list, ',');

	return comma ? comma + 1 : NULL;
}

static bool first_word_is(const char *list, const char *word)
{
	return strcspn(list, ",") == strlen(word) && !strncasecmp(list, word, strlen(word));
}

static bool first_word_selects(const char *list, const struct definition *def)
{
	return first_word_is(list, def->name) || first_word_is(list, def->set) ||
	       first_word_is(list, "all");
}

static bool selects(const char *list, const struct definition *def)
{
	while (list && !first_word_selects(list, def))
		list = next_word(list);
	return list;
}

static bool has_own_metrics(const struct cpu_model *model, const char *file)
{
	for (size_t i = 0; i < model->nr_defs; i++) {
		if (model->defs[i]->file == file && model->defs[i]->kind == DEF_METRIC)
			return true;
	}
	return false;
}

static enum demand demand_for(const struct plan *plan, const struct request *request,
			      const struct cpu_model *model, const struct definition *def)
{
	bool has_pmu = plan->machine.has_core_pmu;

	if (def->kind == DEF_NODE)
		return request->topdown ? WANTED : UNWANTED;
	if (request->select)
		return selects(request->select, def) ? WANTED : UNWANTED;
	if (has_own_metrics(model, request->own_file))
		return def->file == request->own_file ? WANTED : UNWANTED;
	if (request->topdown)
		return selects(has_pmu ? BESIDE_TOPDOWN : WITHOUT_PMU, def) ? WANTED : UNWANTED;
	if (request->nr_events)
		return IF_FREE;
	return selects(has_pmu ? request->fallback : WITHOUT_PMU, def) ? IF_PRESENT : UNWANTED;
}

/* Unless asked for by name, what counts for a whole socket is not mixed with a narrower target. */
static bool is_out_of_place(const struct counter *counter, const struct request *request,
			    const struct cpu_model *model)
{
	const struct definition *def = cpu_model_find(model, DEF_EVENT, counter->name);

	if (counter->event.nr_parts)
		return counter->event.parts->kind == PMU_UNCORE && !request->whole_machine;
	return def && strchr(def->text, '/');
}

static int blame_event(const struct cpu_model *model, const struct definition *metric,
		       const char *name, struct problem *problem)
{
	char spec[EVENT_NAME_SIZE];

	event_split(name, spec);
	return definition_blame(cpu_model_find(model, DEF_EVENT, spec) ?: metric, problem);
}

static bool is_duplicate(const struct plan *plan, const struct metric *metric)
{
	for (size_t i = 0; i < plan->nr_metrics; i++) {
		if (plan->metrics[i].core == metric->core &&
		    !strcmp(plan->metrics[i].def->name, metric->def->name))
			return true;
	}
	return false;
}

/* Returns 1 if the metric is to be left out. */
static int bind_events(struct plan *plan, const struct request *request, int core,
		       enum demand demand, struct metric *metric, struct problem *problem)
{
	const struct cpu_model *model = &plan->library->chosen[core];

	for (size_t i = 0; i < metric->formula.nr_events; i++) {
		int index = plan_counter(plan, core, metric->formula.events[i], problem);

		if (index < 0 && demand != WANTED)
			return 1;
		if (index < 0)
			return blame_event(model, metric->def, metric->formula.events[i], problem);
		if (demand == IF_FREE && !plan->counters[index].shown)
			return 1;
		if (demand == IF_PRESENT && is_out_of_place(&plan->counters[index], request, model))
			return 1;
		if (plan->counters[index].core != NONE)
			metric->core = core;
		metric->counters[i] = index;
	}
	return is_duplicate(plan, metric);
}

static int add_metric(struct plan *plan, const struct request *request, int core,
		      const struct definition *def, struct problem *problem)
{
	const struct cpu_model *model = &plan->library->chosen[core];
	struct metric metric = { def, .core = def->kind == DEF_NODE ? core : NONE, .group = NONE };
	enum demand demand = demand_for(plan, request, model, def);
	size_t nr_counters = plan->nr_counters;
	int err;

	if (demand == UNWANTED)
		return 0;
	err = formula_compile(&metric.formula, model, def, &request->facts, problem)
		      ?: bind_events(plan, request, core, demand, &metric, problem);
	if (err) {
		formula_release(&metric.formula);
		plan_drop_counters(plan, nr_counters);
		return err < 0 ? err : 0;
	}
	for (size_t i = 0; i < metric.formula.nr_events; i++)
		plan->counters[metric.counters[i]].shown = true;
	plan->metrics[plan->nr_metrics++] = metric;
	return 0;
}

static int add_metrics(struct plan *plan, const struct request *request, enum definition_kind kind,
		       struct problem *problem)
{
	int err = 0;

	for (size_t core = 0; core < plan->machine.nr_cores; core++) {
		const struct cpu_model *model = &plan->library->chosen[core];

		for (size_t i = 0; !err && i < model->nr_defs; i++) {
			if (model->defs[i]->kind == kind)
				err = add_metric(plan, request, (int)core, model->defs[i], problem);
		}
	}
	return err;
}

static int check_selection(const struct plan *plan, const char *list, struct problem *problem)
{
	for (; list; list = next_word(list)) {
		bool found = false;

		for (size_t i = 0; i < plan->nr_metrics; i++)
			found |= plan->metrics[i].def->kind == DEF_METRIC &&
				 first_word_selects(list, plan->metrics[i].def);
		if (!found)
			return problem_set(
				problem, -EINVAL,
				"the model %s has no metric or set '%.*s'; asp-pmu --list has them",
				plan->library->chosen->name,
				(int)MIN(strcspn(list, ","), FORMULA_NAME_SIZE), list);
	}
	return 0;
}

/* A mistake in a user's event is reported whether or not a metric needs it. */
static int check_own_events(struct plan *plan, const char *file, struct problem *problem)
{
	const struct cpu_model *model = plan->library->chosen;

	for (size_t i = 0; i < model->nr_defs; i++) {
		const struct definition *def = model->defs[i];

		if (def->file != file || (def->kind != DEF_EVENT && def->kind != DEF_LOCATE))
			continue;
		if (add_event(plan, def->kind == DEF_EVENT ? def->name : def->text, problem))
			return definition_blame(def, problem);
		plan_drop_counters(plan, 0);
	}
	return 0;
}

int plan_select(struct plan *plan, const struct request *request, struct problem *problem)
{
	int err = check_own_events(plan, request->own_file, problem);

	plan->metrics = calloc(plan->machine.nr_cores * MAX_DEFINITIONS, sizeof(*plan->metrics));
	if (!plan->metrics)
		return problem_no_memory(problem);
	err = err ?: plan_counter(plan, 0, "task-clock", problem);
	if (err)
		return err;
	plan->counters->shown = !request->nr_events;
	/* It counts in every mode regardless, and this way needs no privilege. */
	plan->counters->event.parts->attr.exclude_kernel = true;
	for (size_t i = 0; !err && i < request->nr_events; i++)
		err = add_events(plan, request->events[i], problem);
	/* The tree first, so that its top level is packed into the same groups. */
	return err ?: add_metrics(plan, request, DEF_NODE, problem)
		   ?: add_metrics(plan, request, DEF_METRIC, problem)
		   ?: check_selection(plan, request->select, problem);
}
