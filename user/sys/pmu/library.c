// SPDX-License-Identifier: MIT
/* The built-in models, a user's file of them, and which one a CPU gets. */
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "sys/perf.h"
#include "sys/pmu/formula.h"
#include "sys/pmu/model.h"

#define MAX_TREE_DEPTH 8
#define MAX_FILE_SIZE (128 << 10)

/* In order: a model may use those above it, and wins over them when both match. */
#define FAMILIES(X) X(generic) X(arm) X(neoverse) X(ampere) X(intel) X(amd)

#define EMBED(family)                                               \
	extern const char model_text_##family[];                    \
	__asm__(".pushsection .rodata\n"                            \
		"model_text_" #family ":\n"                         \
		".incbin \"user/sys/pmu/models/" #family ".pmu\"\n" \
		".byte 0\n"                                         \
		".popsection\n");
#define LIST(family) { #family ".pmu", model_text_##family },

FAMILIES(EMBED)

static const struct {
	const char *file;
	const char *text;
} builtin[] = { FAMILIES(LIST) };

static int check_leader(const struct cpu_model *model, const struct definition *event,
			struct problem *problem)
{
	const struct definition *leader = cpu_model_find(model, DEF_EVENT, event->qualifier);

	if (leader && leader->kind == DEF_EVENT && !leader->qualifier)
		return 0;
	problem_set(problem, -EINVAL, "'%s' must be an event that needs no leader itself",
		    event->qualifier);
	return definition_blame(event, problem);
}

static int check_parents(const struct cpu_model *model, const struct definition *node,
			 struct problem *problem)
{
	for (int depth = 1; node->qualifier; depth++) {
		const struct definition *parent = cpu_model_find(model, DEF_NODE, node->qualifier);

		if (!parent || parent->kind != DEF_NODE)
			problem_set(problem, -EINVAL, "no node is called '%s'", node->qualifier);
		else if (depth == MAX_TREE_DEPTH)
			problem_set(problem, -EINVAL, "the tree loops, or has over %d levels",
				    MAX_TREE_DEPTH);
		else {
			node = parent;
			continue;
		}
		return definition_blame(node, problem);
	}
	return 0;
}

static int check_definition(const struct cpu_model *model, const struct definition *def,
			    struct problem *problem)
{
	struct formula formula;
	int err;

	if (def->kind == DEF_EVENT && def->qualifier)
		return check_leader(model, def, problem);
	if (def->kind == DEF_EVENT || def->kind > DEF_NODE)
		return 0;
	err = formula_compile(&formula, model, def, &(struct formula_facts){}, problem);
	formula_release(&formula);
	return err ?: def->kind == DEF_NODE ? check_parents(model, def, problem) : 0;
}

int cpu_model_check(const struct cpu_model *model, struct problem *problem)
{
	int err = 0;

	for (size_t i = 0; !err && i < model->nr_defs; i++)
		err = check_definition(model, model->defs[i], problem);
	return err;
}

int model_library_new(struct model_library **library, struct problem *problem)
{
	int err = 0;

	*library = calloc(1, sizeof(**library));
	if (!*library)
		return problem_no_memory(problem);
	for (size_t i = 0; !err && i < ARRAY_SIZE(builtin); i++)
		err = model_library_add_text(*library, builtin[i].file, builtin[i].text, problem);
	return err;
}

void model_library_free(struct model_library *library)
{
	if (!library)
		return;
	for (size_t i = 0; i < library->nr_models; i++)
		free(library->models[i]);
	free(library->models);
	model_sources_free(library->sources);
	free(library);
}

static int read_text(const char *file, char *text, struct problem *problem)
{
	FILE *stream = fopen(file, "re");
	size_t size = stream ? fread(text, 1, MAX_FILE_SIZE + 1, stream) : 0;
	int err = !stream || ferror(stream) ? -errno : 0;

	if (stream)
		fclose(stream);
	if (err)
		return problem_set(problem, err, "cannot read %s: %s", file, strerror(-err));
	if (size > MAX_FILE_SIZE)
		return problem_set(problem, -EINVAL, "%s is over %d KiB, the limit of a model file",
				   file, MAX_FILE_SIZE >> 10);
	if (memchr(text, '\0', size))
		return problem_set(problem, -EINVAL,
				   "%s has NUL bytes, as UTF-16 does; save it as plain UTF-8 text",
				   file);
	return 0;
}

int model_library_add_file(struct model_library *library, const char *file, struct problem *problem)
{
	size_t first = library->nr_models, mark = strlen(BYTE_ORDER_MARK);
	char *text = calloc(1, MAX_FILE_SIZE + 2);
	int err;

	if (!text)
		return problem_no_memory(problem);
	err = read_text(file, text, problem)
		      ?: model_library_add_text(
				 library, file,
				 text + (strncmp(text, BYTE_ORDER_MARK, mark) ? 0 : mark), problem);
	free(text);
	/* A model for no CPU is a base for others, which may supply what it lacks. */
	for (size_t i = first; !err && i < library->nr_models; i++) {
		if (library->models[i]->cpu)
			err = cpu_model_check(library->models[i], problem);
	}
	return err;
}

static bool matches(const char *pattern, const char *text)
{
	return !pattern || !fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD);
}

/* A guest's kernel may list an event that its hypervisor does not count. */
static bool is_silent(const struct cpu_model *model, const struct machine *machine,
		      const struct core_type *core, const char *name)
{
	const struct definition *def = cpu_model_find(model, DEF_EVENT, name);
	struct event event = {}, leader = {};
	struct problem ignored;
	bool silent = cpu_model_encode(model, machine, core, name, &event, &ignored) ||
		      !event.nr_parts ||
		      (def && def->qualifier &&
		       cpu_model_encode(model, machine, core, def->qualifier, &leader, &ignored)) ||
		      perf_try(&event.parts->attr, leader.nr_parts ? &leader.parts->attr : NULL) ==
			      PERF_TRIAL_SILENT;

	event_release(&event);
	event_release(&leader);
	return silent;
}

static bool applies(const struct cpu_model *model, const struct machine *machine,
		    const struct core_type *core)
{
	struct sysfs_line line;

	return model->cpu && matches(model->cpu, core->id) && matches(model->pmu, core->pmu.name) &&
	       matches(model->part, machine->part_number) &&
	       (!model->needs || pmu_read_event(machine, &core->pmu, model->needs, &line)) &&
	       (!model->counts || !is_silent(model, machine, core, model->counts));
}

static const struct cpu_model *detect(const struct model_library *library,
				      const struct machine *machine, const struct core_type *core)
{
	size_t i = library->nr_models - 1;

	while (i && !applies(library->models[i], machine, core))
		i--;
	return library->models[i];
}

int model_library_choose(struct model_library *library, const struct machine *machine,
			 const char *forced, struct problem *problem)
{
	int err = 0;

	for (size_t i = 0; !err && i < machine->nr_cores; i++) {
		const struct cpu_model *model =
			forced ? model_library_find(library, forced)
			       : detect(library, machine, &machine->cores[i]);

		if (!model)
			return problem_set(problem, -EINVAL,
					   "no model is called '%s'; asp-pmu --list has them",
					   forced);
		library->chosen[i] = *model;
		if (cpu_model_use(&library->chosen[i], &library->extras))
			return problem_set(
				problem, -EINVAL, "%s: with %s it has over %d definitions",
				library->extras.defs[0]->file, model->name, MAX_DEFINITIONS);
		err = cpu_model_check(&library->chosen[i], problem);
	}
	return err;
}

int event_parse(const char *name, struct event *event, struct problem *problem)
{
	struct model_library *library = NULL;
	struct machine machine;
	int err, unknown = 0;

	*event = (struct event){};
	err = machine_load(&machine, "");
	if (err)
		problem_set(problem, err, NO_SYSFS, strerror(-err));
	err = err ?: model_library_new(&library, problem)
		  ?: model_library_choose(library, &machine, NULL, problem);
	for (size_t i = 0; !err && i < machine.nr_cores; i++) {
		if (event->nr_parts && event->parts->kind != PMU_CORE)
			break;
		err = cpu_model_encode(&library->chosen[i], &machine, &machine.cores[i], name,
				       event, problem);
		/* One type of core may have events that another lacks. */
		if (err == -ENOENT) {
			unknown = err;
			err = 0;
		}
	}
	if (!err && !event->nr_parts)
		err = unknown ?: problem_set(problem, -ENODEV, "no core has that PMU");
	if (err)
		event_release(event);
	model_library_free(library);
	machine_release(&machine);
	return err;
}
