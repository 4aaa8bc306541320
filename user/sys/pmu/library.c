// SPDX-License-Identifier: MIT
/* The built-in models, a user's file of them, and which one a CPU gets. */
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "sys/pmu/model.h"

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

const struct cpu_model *model_library_find(const struct model_library *library, const char *name)
{
	for (size_t i = library->nr_models; i--;) {
		if (!strcasecmp(library->models[i]->name, name))
			return library->models[i];
	}
	return NULL;
}

static bool matches(const char *pattern, const char *text)
{
	return !pattern || !fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD);
}

static bool applies(const struct cpu_model *model, const struct machine *machine,
		    const struct core_type *core)
{
	struct sysfs_line line;

	return model->cpu && matches(model->cpu, core->id) && matches(model->pmu, core->pmu.name) &&
	       matches(model->part, machine->part_number) &&
	       (!model->needs || pmu_read_event(machine, &core->pmu, model->needs, &line));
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
