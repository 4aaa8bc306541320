// SPDX-License-Identifier: MIT
/* Runs every rule over the whole window, and makes a report of what they find. */
#include "analyze/triage/triage.h"

#include <errno.h>
#include <stdlib.h>

#include "analyze/own.h"
#include "analyze/triage/rules.h"
#include "model/shell.h"

#define PATH_WIDTH 72
/* The checks that mean something with no process to look at. */
#define OF_THE_MACHINE                                                               \
	(OF(DISK_FULL) | OF(CPU_SATURATED) | OF(CPU_STEAL) | OF(THERMAL_THROTTLED) | \
	 OF(IRQ_IMBALANCE) | OF(MEMORY_PRESSURE) | OF(NUMA_REMOTE) | OF(NETWORK_SATURATED))

static const char *const gravities[] = { "notable", "waiting", "failing" };

static const struct column columns[] = {
	{ "kind", "", .type = TYPE_TEXT },
	{ .name = "pid" },
	{ "subject", "", .type = TYPE_TEXT },
	{ "evidence", " ", TYPE_TEXT, .whole = true },
	{ "path", "  code:", TYPE_TEXT, .whole = true },
	{ "next", "  next:", TYPE_TEXT, .whole = true },
	{ .name = "gravity", .type = TYPE_TEXT },
	{ .name = "collector", .type = TYPE_TEXT },
	{ .name = "table", .type = TYPE_TEXT },
	{ .name = "frames", .type = TYPE_STACK },
};

static const struct table_def findings_table = { "findings", NULL, VIEW_LINES,
						 TABLE_COLUMNS(columns) };

static bool blames_the_target(const struct triage *triage, const struct finding *finding)
{
	const struct table *processes = triage->processes;

	if (finding->crowd)
		return row_with_text(processes, "crowd", finding->crowd) < processes->nr_rows;
	return finding->pid && row_with_id(processes, "pid", finding->pid) < processes->nr_rows;
}

static void put_next(FILE *file, const struct triage *triage, const struct finding *finding,
		     char *const *command)
{
	const char *target = run_fact(triage->whole, "target") ?: "";
	/* A command's processes have ended, so it must be run again. */
	bool again = !strncmp(target, "-- ", 3) && blames_the_target(triage, finding);

	if (finding->glance && !again) {
		fprintf(file, "%s -p %d", finding->glance, finding->pid);
		return;
	}
	fputs(finding->tool, file);
	if (finding->operand) {
		shell_put_word(file, " ", finding->operand);
	} else if (again && command) {
		for (char *const *word = command; *word; word++)
			shell_put_word(file, word == command ? " -- " : " ", *word);
	} else if (again) {
		shell_put_word(file, " -- ", target + 3);
	} else {
		if (finding->pid)
			fprintf(file, " -p %d", finding->pid);
		else if (finding->crowd)
			shell_put_word(file, " --comm ", finding->crowd);
		fputs(" --duration 10", file);
	}
}

static int add_finding(struct table *table, const struct triage *triage,
		       const struct finding *finding, char *const *command)
{
	const struct stack *stack = path_find(triage, finding);
	char path[PATH_WIDTH + 1], *next = NULL;
	size_t size;
	FILE *file = open_memstream(&next, &size);
	int err;

	if (!file)
		return -ENOMEM;
	put_next(file, triage, finding, command);
	if (stack)
		path_describe(stack, path, sizeof(path));
	err = fclose(file) ? -ENOMEM : 0;
	err = err
		      ?: table_add(table, (struct cell[ARRAY_SIZE(columns)]){
						  cell_text(kinds[finding->kind].name),
						  cell_int_if(finding->pid, finding->pid),
						  cell_text(finding->subject),
						  cell_text(finding->evidence),
						  cell_text(stack ? path : NULL),
						  cell_text(next),
						  cell_text(gravities[finding->gravity]),
						  cell_text(finding->collector),
						  cell_text(finding->table),
						  cell_stack(stack),
					  });
	free(next);
	return err;
}

static int add_report(struct run *result, const struct triage *triage, char *const *command)
{
	const struct finding *ranked[NR_KINDS * MAX_PER_KIND];
	size_t nr = triage_rank(triage, ranked);
	struct report *report =
		run_append(result, &(struct report){
					   .command = TRIAGE_COMMAND,
					   .start_ns = triage->intervals->start_ns,
					   .duration_ns = (uint64_t)fmin(triage->window_ns, 0x1p63),
				   });
	struct table *table = report ? run_append_table(result, report, &findings_table) : NULL;
	int err = table ? 0 : -ENOMEM;

	for (size_t i = 0; !err && i < triage->whole->nr_reports; i++)
		err = counts_merge((struct counts *)report->lost, triage->whole->reports[i].lost);
	for (size_t i = 0; !err && i < nr; i++)
		err = add_finding(table, triage, ranked[i], command);
	return err ?: summary_add(triage, ranked, nr, result);
}

static int apply_rules(struct triage *triage)
{
	for (size_t i = 0; i < triage->whole->nr_reports; i++)
		triage->window_ns =
			fmax(triage->window_ns, (double)triage->whole->reports[i].duration_ns);
	triage->seconds = triage->window_ns / NSEC_PER_SEC;
	triage->asp_pid = own_pid(triage->whole);
	triage->targeted = strcmp(run_fact(triage->whole, "target") ?: "all", "all") != 0;
	triage->target_unseen = triage->targeted && triage_has_table(triage, "tsa", "threads") &&
				!triage_table(triage, "tsa", "threads")->nr_rows;
	if (processes_gather(triage) || holders_gather(triage))
		return -ENOMEM;
	for (int kind = 0; triage->window_ns > 0 && kind < NR_KINDS; kind++)
		triage->measured[kind] = kinds[kind].rule(triage) &&
					 (!triage->target_unseen || (OF(kind) & OF_THE_MACHINE));
	return 0;
}

struct run *triage_run(const struct run *run, char *const *command)
{
	struct run *whole = run_merge_all(run), *result = run_new();
	struct triage *triage = calloc(1, sizeof(*triage));
	int err = -ENOMEM;

	if (whole && result && triage) {
		triage->intervals = run;
		triage->whole = whole;
		err = apply_rules(triage) ?: add_report(result, triage, command);
		processes_free(triage);
		table_free(triage->holders);
	}
	free(triage);
	run_free(whole);
	if (!err)
		return result;
	run_free(result);
	return NULL;
}
