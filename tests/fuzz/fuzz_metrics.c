// SPDX-License-Identifier: MIT
/* A file for asp-pmu --metrics: read, chosen, compiled, evaluated, and its events encoded. */
#include <unistd.h>

#include "fuzz.h"
#include "sys/pmu/formula.h"

static const struct machine machine = {
	.root = "tests/fuzz/machine",
	.online = { { 3 } },
	.pmus = (struct pmu[]){ { "cpu", PERF_TYPE_RAW, PMU_CORE, { { 3 } } } },
	.nr_pmus = 1,
	.cores = { { { "cpu", PERF_TYPE_RAW, PMU_CORE, { { 3 } } }, "GenuineIntel-6-8F-8" } },
	.nr_cores = 1,
	.has_core_pmu = true,
};

static void use_definition(const struct cpu_model *model, const struct definition *def)
{
	const struct formula_inputs inputs = { 1, 2, 0, { 3, 0, 1e18, 5 } };
	struct formula formula = {};
	struct event event = {};
	struct problem problem;

	if (def->kind == DEF_EVENT)
		cpu_model_encode(model, &machine, machine.cores, def->name, &event, &problem);
	else if (def->kind <= DEF_NODE &&
		 !formula_compile(&formula, model, def, &(struct formula_facts){ true, true },
				  &problem))
		formula_evaluate(&formula, &inputs);
	for (size_t i = 0; i < formula.nr_events; i++)
		cpu_model_encode(model, &machine, machine.cores, formula.events[i], &event,
				 &problem);
	formula_release(&formula);
	event_release(&event);
}

int fuzz_one(const char *data, size_t size)
{
	struct model_library *library = calloc(1, sizeof(*library));
	struct problem problem;
	int fd = fuzz_file(data, size), err;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	/* Reading all the built-in models would take most of each run. */
	fuzz_require(!model_library_add_text(library, "base", "model generic = Any", &problem));
	err = model_library_add_file(library, path, &problem)
		      ?: model_library_choose(library, &machine, NULL, &problem);
	for (size_t i = 0; !err && i < library->chosen->nr_defs; i++) {
		if (!strcmp(library->chosen->defs[i]->file, path))
			use_definition(library->chosen, library->chosen->defs[i]);
	}
	model_library_free(library);
	close(fd);
	return err ? -1 : 0;
}
