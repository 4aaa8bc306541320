// SPDX-License-Identifier: MIT
/* The top-down tree, the cause that dominates it, and the command that finds the code behind it. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "collect/pmu/tables.h"
#include "model/shell.h"

#define USEFUL_WORK "retiring"
#define MIN_CAUSE 0.15 /* a smaller loss is not worth chasing */
#define MIN_PART_OF_PARENT 0.4

enum {
	COL_PARENT = NR_KEYS,
	COL_BASIS,
	COL_LEVEL,
	COL_NODE,
	COL_RATIO,
	COL_TRUST
};

static const struct column tree_columns[] = {
	KEY_COLUMNS,
	{ "parent", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	{ "basis", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	{ "level", NULL, TYPE_INT, .merge = MERGE_LAST },
	{ "node", "NODE", TYPE_TEXT, .level_before = true },
	{ "ratio", "SHARE", TYPE_REAL, UNIT_RATIO, .merge = MERGE_MEAN },
	TRUST_COLUMNS,
};

enum {
	COL_CAUSE = NR_KEYS,
	COL_SENTENCE,
	COL_COMMAND
};

static const struct column cause_columns[] = {
	KEY_COLUMNS,
	{ "node", NULL, TYPE_TEXT, .merge = MERGE_LAST },
	{ "sentence", "", TYPE_TEXT, .merge = MERGE_LAST, .whole = true },
	{ "command", "To find the code:", TYPE_TEXT, .merge = MERGE_LAST, .whole = true },
};

struct tree {
	const struct pmu_tables *tables;
	const struct plan *plan;
	const struct cpu_model *model;
	const struct row *row;
	int core;
	double seconds;
};

struct cause {
	const struct definition *node; /* NULL if none dominates */
	double ratio;
	const char *about;
	const char *event;
};

static const char *basis_of(const struct cpu_model *model)
{
	return model->basis ?: "cycles";
}

int topdown_open(struct pmu_tables *tables)
{
	const struct plan *plan = tables->scope->plan;
	const struct cpu_model *model = plan->library->chosen;
	const char *title =
		strcmp(basis_of(model), "slots") == 0
			? "Top-down, in shares of pipeline slots"
			: "Stall cycles, in shares of all cycles (not top-down: no slot events)";

	if (!plan->nr_metrics || plan->metrics->def->kind != DEF_NODE)
		session_hint(
			tables->session,
			"asp has no top-down formulas for this CPU, %s; pick a --model from --list, or give --metrics FILE",
			plan->machine.cores->id);
	tables->tree = pmu_table(
		tables, &(struct table_def){ "topdown", title, TABLE_COLUMNS(tree_columns) });
	tables->causes = pmu_table(tables, &(struct table_def){ "topdown_cause", .view = VIEW_LINES,
								TABLE_COLUMNS(cause_columns) });
	return tables->tree && tables->causes ? 0 : -ENOMEM;
}

static bool is_child(const struct tree *tree, const struct metric *metric,
		     const struct definition *parent)
{
	const char *name = metric->def->qualifier;

	return metric->def->kind == DEF_NODE && metric->core == tree->core &&
	       (name && parent ? !strcasecmp(name, parent->name) : !name && !parent);
}

static int add_children(const struct tree *tree, const struct definition *parent, int level)
{
	struct cell cells[ARRAY_SIZE(tree_columns)] = {};
	int err = 0;

	pmu_key_cells(cells, tree->row, tree->plan->machine.cores[tree->core].pmu.name);
	cells[COL_PARENT] = cell_text(parent ? parent->name : NULL);
	cells[COL_BASIS] = cell_text(basis_of(tree->model));
	cells[COL_LEVEL] = cell_int(level);
	for (size_t i = 0; !err && i < tree->plan->nr_metrics; i++) {
		const struct metric *metric = &tree->plan->metrics[i];
		struct figure figure;

		if (!is_child(tree, metric, parent))
			continue;
		figure = figure_of_metric(tree->plan, tree->row, metric, tree->seconds);
		cells[COL_NODE] = cell_text(metric->def->name);
		cells[COL_RATIO] = cell_real(figure.value);
		pmu_trust_cells(&cells[COL_TRUST], &figure);
		err = table_add(tree->tables->tree, cells)
			      ?: add_children(tree, metric->def, level + 1);
	}
	return err;
}

/* The largest loss under @parent. Its ratio is NaN if there is none, or one was not measured. */
static struct cause largest_child(const struct tree *tree, const struct definition *parent)
{
	struct cause largest = { .ratio = NAN };

	for (size_t i = 0; i < tree->plan->nr_metrics; i++) {
		const struct metric *metric = &tree->plan->metrics[i];
		double ratio;

		if (!is_child(tree, metric, parent) || !strcasecmp(metric->def->name, USEFUL_WORK))
			continue;
		ratio = figure_of_metric(tree->plan, tree->row, metric, tree->seconds).value;
		if (isnan(ratio))
			return (struct cause){ .ratio = NAN };
		if (!largest.node || ratio > largest.ratio)
			largest = (struct cause){ metric->def, .ratio = ratio };
	}
	return largest;
}

static const char *text_of(const struct tree *tree, enum definition_kind kind, const char *name,
			   const char *otherwise)
{
	const struct definition *def = cpu_model_find(tree->model, kind, name);

	return def ? def->text : otherwise;
}

/* Goes down for as long as one child explains much of its parent. */
static struct cause find_cause(const struct tree *tree)
{
	struct cause next = largest_child(tree, NULL),
		     cause = { .ratio = next.ratio, .event = "cycles" };

	for (double least = MIN_CAUSE; next.node && next.ratio >= least;
	     next = largest_child(tree, cause.node)) {
		next.about = text_of(tree, DEF_ABOUT, next.node->name, NULL);
		next.event = text_of(tree, DEF_LOCATE, next.node->name, cause.event);
		cause = next;
		least = MIN_PART_OF_PARENT * cause.ratio;
	}
	if (!tree->tables->stock_names)
		cause.event = text_of(tree, DEF_EVENT, cause.event, cause.event);
	return cause;
}

/* The row's own CPU, or else those of -C. */
static void put_cpus(FILE *file, const struct counter_set_scope *scope, const struct row_key *key)
{
	const struct machine *machine = &scope->plan->machine;
	const char *before = " -C ";
	int first = NONE;

	if (key->cpu != NONE) {
		fprintf(file, "%s%d", before, key->cpu);
		return;
	}
	if (cpu_mask_count(&scope->cpus) == cpu_mask_count(&machine->online))
		return;
	cpu_mask_for_each(cpu, &scope->cpus) {
		first = first == NONE ? cpu : first;
		if (cpu_mask_next(&scope->cpus, cpu) == cpu + 1)
			continue;
		fprintf(file, "%s%d", before, first);
		if (cpu != first)
			fprintf(file, "-%d", cpu);
		before = ",";
		first = NONE;
	}
}

static void put_target(FILE *file, const struct target_opts *target, const struct row_key *key)
{
	if (key->pid != NONE && !target->command) {
		fprintf(file, key->tid != NONE ? " --tid %d" : " -p %d",
			key->tid != NONE ? key->tid : key->pid);
		return;
	}
	id_list_put(file, " -p ", &target->pids);
	id_list_put(file, " --tid ", &target->tids);
	if (target->comm)
		shell_put_word(file, " --comm ", target->comm);
	if (target->cgroup)
		shell_put_word(file, " --cgroup ", target->cgroup);
	for (char **word = target->command; word && *word; word++)
		shell_put_word(file, word == target->command ? " -- " : " ", *word);
}

static int add_cause(const struct tree *tree)
{
	struct cell cells[ARRAY_SIZE(cause_columns)] = {};
	struct cause cause = find_cause(tree);
	char sentence[256], *command = NULL;
	size_t size;
	FILE *file;
	int err;

	if (isnan(cause.ratio))
		return 0;
	if (cause.node)
		snprintf(sentence, sizeof(sentence), "The dominant cause is %s, %.0f%% of %s%s%s.",
			 cause.node->name, 100 * cause.ratio, basis_of(tree->model),
			 cause.about ? ": " : "", cause.about ?: "");
	else
		snprintf(sentence, sizeof(sentence),
			 "No stall takes %.0f%% of %s: to run faster, the code must do less.",
			 100 * MIN_CAUSE, basis_of(tree->model));
	file = open_memstream(&command, &size);
	if (!file)
		return -ENOMEM;
	shell_put_word(file, "asp-profile -e ", cause.event);
	put_cpus(file, tree->tables->scope, &tree->row->key);
	put_target(file, &session_opts(tree->tables->session)->target, &tree->row->key);
	fclose(file);
	pmu_key_cells(cells, tree->row, tree->plan->machine.cores[tree->core].pmu.name);
	cells[COL_CAUSE] = cell_text(cause.node ? cause.node->name : NULL);
	cells[COL_SENTENCE] = cell_text(sentence);
	cells[COL_COMMAND] = cell_text(command);
	err = table_add(tree->tables->causes, cells);
	free(command);
	return err;
}

static int add_trees(const struct pmu_tables *tables, const struct row *row, double seconds)
{
	const struct plan *plan = tables->scope->plan;
	int err = 0;

	for (size_t core = 0; !err && core < plan->machine.nr_cores; core++) {
		const struct tree tree = { tables, plan,      &plan->library->chosen[core],
					   row,    (int)core, seconds };

		if (row->on_core[core])
			err = add_children(&tree, NULL, 1) ?: add_cause(&tree);
	}
	return err;
}

int topdown_fill(const struct pmu_tables *tables, double seconds)
{
	int err = 0;

	for (const struct row *row = tables->scope->rows; !err && row; row = row->hh.next)
		err = add_trees(tables, row, seconds);
	return err;
}
