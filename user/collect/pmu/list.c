// SPDX-License-Identifier: MIT
/* --list: every model, and this machine's events and formulas. */
#include <errno.h>
#include <stdio.h>

#include "collect/pmu/tables.h"

static const struct column model_columns[] = {
	{ "model", "MODEL", .type = TYPE_TEXT, .whole = true },
	{ "title", "CPUS", TYPE_TEXT, .merge = MERGE_LAST },
	{ "cpu_pattern", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	{ "basis", "TREE", TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct column core_columns[] = {
	{ "pmu", "PMU", .type = TYPE_TEXT },
	{ "cpu_id", "CPU", TYPE_TEXT, .merge = MERGE_LAST },
	{ "cpus", "CPUS", TYPE_INT, UNIT_COUNT, .merge = MERGE_LAST },
	{ "model", "MODEL", TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct column event_columns[] = {
	{ "source", "FROM", .type = TYPE_TEXT },
	{ "event", "EVENT", .type = TYPE_TEXT, .whole = true },
	{ "encoding", "ENCODING", TYPE_TEXT, .merge = MERGE_LAST },
};

static const struct column formula_columns[] = {
	{ "model", NULL, .type = TYPE_TEXT },
	{ "set", "SET", TYPE_TEXT, .merge = MERGE_LAST },
	{ "name", "NAME", .type = TYPE_TEXT, .whole = true },
	{ "formula", "FORMULA", TYPE_TEXT, .merge = MERGE_LAST },
};

enum {
	MODELS,
	CORES,
	EVENTS,
	FORMULAS,
	NR_TABLES
};

static const struct table_def table_defs[NR_TABLES] = {
	[MODELS] = { "models", "Models, for --model", TABLE_COLUMNS(model_columns) },
	[CORES] = { "cores", "This machine", TABLE_COLUMNS(core_columns) },
	[EVENTS] = { "event_names", "Events, for -e", TABLE_COLUMNS(event_columns) },
	[FORMULAS] = { "formulas", "Metrics and their sets, for --select",
		       TABLE_COLUMNS(formula_columns) },
};

static int add_texts(struct table *table, const char *a, const char *b, const char *c,
		     const char *d)
{
	return table_add(table,
			 (struct cell[]){ cell_text(a), cell_text(b), cell_text(c), cell_text(d) });
}

static int list_core(struct table **tables, const struct machine *machine,
		     const struct core_type *core, const struct cpu_model *model)
{
	const struct cell cells[] = {
		cell_text(machine->has_core_pmu ? core->pmu.name : NULL),
		cell_text(core->id),
		cell_int(cpu_mask_count(&core->pmu.cpus)),
		cell_text(model->name),
	};
	int err = table_add(tables[CORES], cells);

	for (size_t i = 0; !err && i < model->nr_defs; i++) {
		const struct definition *def = model->defs[i];

		if (def->kind == DEF_EVENT)
			err = add_texts(tables[EVENTS], model->name, def->name, def->text, NULL);
	}
	for (enum definition_kind kind = DEF_LET; kind <= DEF_NODE; kind++) {
		for (size_t i = 0; !err && i < model->nr_defs; i++) {
			const struct definition *def = model->defs[i];
			const char *set = kind == DEF_NODE  ? "--topdown"
					  : kind == DEF_LET ? NULL
							    : def->set;

			if (def->kind == kind)
				err = add_texts(tables[FORMULAS], model->name, set, def->name,
						def->text);
		}
	}
	return err;
}

/* The units of an uncore PMU have the same events, which fall into the same rows. */
static int list_sysfs(struct table *table, const struct machine *machine, const struct pmu *pmu)
{
	int length =
		(int)(pmu->kind == PMU_CORE ? strlen(pmu->name) : pmu_family_length(pmu->name));
	glob_t files = pmu_event_files(machine, pmu);
	char name[EVENT_NAME_SIZE];
	struct sysfs_line terms;
	int err = 0;

	for (size_t i = 0; !err && i < files.gl_pathc; i++) {
		const char *file = basename(files.gl_pathv[i]);

		/* NAME.scale and NAME.unit describe NAME. */
		if (strchr(file, '.') || sysfs_read(&terms, "%s", files.gl_pathv[i]))
			continue;
		snprintf(name, sizeof(name), "%.*s/%s/", length, pmu->name, file);
		err = add_texts(table, "sysfs", name, terms.text, NULL);
	}
	globfree(&files);
	return err;
}

int pmu_list(struct session *session, const struct plan *plan)
{
	const struct model_library *library = plan->library;
	const struct machine *machine = &plan->machine;
	struct table *tables[NR_TABLES];
	int err = 0;

	for (size_t i = 0; i < NR_TABLES; i++) {
		tables[i] = session_table(session, &table_defs[i]);
		if (!tables[i])
			return -ENOMEM;
	}
	for (size_t i = 0; !err && i < library->nr_models; i++) {
		const struct cpu_model *model = library->models[i];

		if (model->cpu)
			err = add_texts(tables[MODELS], model->name, model->title, model->cpu,
					model->basis);
	}
	for (const struct generic_event *event = generic_events; !err && event->name; event++)
		err = add_texts(tables[EVENTS], "generic", event->name, NULL, NULL);
	for (size_t i = 0; !err && i < machine->nr_cores; i++)
		err = list_core(tables, machine, &machine->cores[i], &library->chosen[i]);
	for (size_t i = 0; !err && i < machine->nr_pmus; i++)
		err = list_sysfs(tables[EVENTS], machine, &machine->pmus[i]);
	return err;
}
