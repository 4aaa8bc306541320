// SPDX-License-Identifier: MIT
#include "sys/pmu/model.h"

#include <errno.h>

#include "sys/oom.h"
#include "sys/pmu/encode.h"

static bool share_names(enum definition_kind a, enum definition_kind b)
{
	return a == b || (a <= DEF_NODE && b <= DEF_NODE);
}

static size_t index_of(const struct cpu_model *model, enum definition_kind kind, const char *name)
{
	size_t i = 0;

	while (i < model->nr_defs && (!share_names(model->defs[i]->kind, kind) ||
				      strcasecmp(model->defs[i]->name, name) != 0))
		i++;
	return i;
}

const struct definition *cpu_model_find(const struct cpu_model *model, enum definition_kind kind,
					const char *name)
{
	size_t i = index_of(model, kind, name);

	return i < model->nr_defs ? model->defs[i] : NULL;
}

/* A metric goes with the rest of its set. */
static size_t place_for(const struct cpu_model *model, const struct definition *def)
{
	for (size_t i = model->nr_defs; def->kind == DEF_METRIC && i--;) {
		if (model->defs[i]->kind == DEF_METRIC && !strcmp(model->defs[i]->set, def->set))
			return i + 1;
	}
	return model->nr_defs;
}

int cpu_model_define(struct cpu_model *model, const struct definition *def)
{
	size_t i = index_of(model, def->kind, def->name);

	if (i == MAX_DEFINITIONS)
		return -E2BIG;
	if (i == model->nr_defs) {
		i = place_for(model, def);
		memmove(&model->defs[i + 1], &model->defs[i],
			(model->nr_defs++ - i) * sizeof(void *));
	}
	model->defs[i] = def;
	return 0;
}

int cpu_model_use(struct cpu_model *model, const struct cpu_model *base)
{
	int err = 0;

	model->basis = base->basis ?: model->basis;
	for (size_t i = 0; !err && i < base->nr_defs; i++)
		err = cpu_model_define(model, base->defs[i]);
	return err;
}

int definition_blame(const struct definition *def, struct problem *problem)
{
	/* The definition is not at fault. Callers in between keep the text, but not the errno. */
	if (strstr(problem->text, OOM_MESSAGE))
		return problem_no_memory(problem);
	return problem_set(problem, -EINVAL, "%s:%d: %s", def->file, def->line, problem->text);
}

static int encode(const struct machine *machine, const struct core_type *core, const char *spec,
		  const char *modifiers, struct event *event, struct problem *problem)
{
	size_t before = event->nr_parts;
	int err = event_encode(machine, core, spec, event, problem);
	struct event added = {};

	if (!err && event->nr_parts > before)
		added = (struct event){ event->parts + before, event->nr_parts - before };
	/* A bad modifier is a mistake even on a machine that lacks the PMU. */
	return event_modify(&added, modifiers, problem) ?: err;
}

int cpu_model_encode(const struct cpu_model *model, const struct machine *machine,
		     const struct core_type *core, const char *name, struct event *event,
		     struct problem *problem)
{
	char spec[EVENT_NAME_SIZE];
	const char *modifiers = event_split(name, spec), *own;
	const struct definition *def;

	if (!modifiers)
		return problem_set(problem, -EINVAL, "an event has at most %d characters",
				   EVENT_NAME_SIZE - 1);
	def = cpu_model_find(model, DEF_EVENT, spec);
	if (def && def->kind != DEF_EVENT)
		return problem_set(problem, -EINVAL, "it is a formula; see asp-pmu --select");
	if (def) {
		own = event_split(def->text, spec);
		modifiers = *modifiers ? modifiers : own;
	}
	return encode(machine, core, spec, modifiers, event, problem);
}

const struct cpu_model *model_library_find(const struct model_library *library, const char *name)
{
	for (size_t i = library->nr_models; i--;) {
		if (!strcasecmp(library->models[i]->name, name))
			return library->models[i];
	}
	return NULL;
}
