// SPDX-License-Identifier: MIT
/* asp doctor: finds out what works on this machine by trying it, and says how to fix the rest. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "collect/run.h"
#include "collect/run_opts.h"
#include "model/table.h"
#include "sys/diagnose.h"

enum doctor_table {
	DOCTOR_CHECKS,
	DOCTOR_COMMANDS,
	DOCTOR_REMEDIES,
	NR_DOCTOR_TABLES
};

struct doctor {
	struct table *tables[NR_DOCTOR_TABLES];
	bool all_run; /* every command can */
	int err;
};

static const struct column check_columns[] = {
	{ "check", "CHECK", .type = TYPE_TEXT },
	{ "met", "MET", .type = TYPE_BOOL },
	{ "needed_by", "NEEDED BY", .type = TYPE_TEXT },
};

enum {
	COL_COMMAND,
	COL_RUNS,
	COL_JOB,
	COL_METHOD,
};

static const struct column command_columns[] = {
	[COL_COMMAND] = { "command", "COMMAND", .type = TYPE_TEXT },
	[COL_RUNS] = { "runs", "RUNS", .type = TYPE_BOOL },
	[COL_JOB] = { "job", "FOR", .type = TYPE_TEXT },
	[COL_METHOD] = { "rung", "USES", .type = TYPE_TEXT },
};

static const struct column remedy_columns[] = {
	{ "subject", "", .type = TYPE_TEXT },
	{ "remedy", "", TYPE_TEXT, .whole = true },
};

static const struct table_def tables[NR_DOCTOR_TABLES] = {
	[DOCTOR_CHECKS] = { "checks", NULL, VIEW_GRID, TABLE_COLUMNS(check_columns) },
	[DOCTOR_COMMANDS] = { "commands", NULL, VIEW_GRID, TABLE_COLUMNS(command_columns) },
	[DOCTOR_REMEDIES] = { "remedies", NULL, VIEW_LINES, TABLE_COLUMNS(remedy_columns) },
};

static void add(struct doctor *doctor, enum doctor_table table, const struct cell *cells)
{
	doctor->err = doctor->err ?: table_add(doctor->tables[table], cells);
}

static void add_remedy(struct doctor *doctor, const char *subject, const char *remedy)
{
	add(doctor, DOCTOR_REMEDIES, (struct cell[]){ cell_text(subject), cell_text(remedy) });
}

static void add_command(struct doctor *doctor, const char *name, bool runs, const char *job,
			const char *method)
{
	add(doctor, DOCTOR_COMMANDS,
	    (struct cell[]){ cell_text(name), cell_int(runs), cell_text(job), cell_text(method) });
}

static void note_method(void *ctx, const char *collector, const char *job, const char *method)
{
	add_command(ctx, collector, true, job, method);
}

static void note_failure(void *ctx, const char *collector, const char *why)
{
	struct doctor *doctor = ctx;

	doctor->all_run = false;
	add_command(doctor, collector, false, NULL, NULL);
	/* What stops every tracer is listed under its own check. */
	if (strcmp(why, diagnose_bpf() ?: "") != 0)
		add_remedy(doctor, collector, why);
}

/* A method is chosen before the load, which may yet fail. A command with one method names none. */
static void complete_rows(struct doctor *doctor, const char *name)
{
	struct table *table = doctor->tables[DOCTOR_COMMANDS];
	const struct cell *last = NULL;

	for (size_t row = table->nr_rows; row--;) {
		if (strcmp(table->rows[row][COL_COMMAND].text, name) != 0)
			continue;
		last = last ?: table->rows[row];
		table->rows[row][COL_RUNS] = last[COL_RUNS];
	}
	if (!last)
		add_command(doctor, name, true, NULL, NULL);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp((*(struct cell *const *)a)[COL_COMMAND].text,
		      (*(struct cell *const *)b)[COL_COMMAND].text);
}

static int try_collectors(struct doctor *doctor, struct run_opts opts)
{
	const struct listener listener = { .ctx = doctor,
					   .method = note_method,
					   .dropped = note_failure };
	struct session *session = session_new(&opts, &listener);
	const struct collector *const *collector;
	int err = session ? 0 : -ENOMEM;
	pid_t self = getpid();

	opts.target.pids = (struct id_list){ &self, 1 };
	for (collector = collectors; !err && *collector; collector++)
		err = session_add(session, *collector, NULL);
	err = err ?: session_open(session) ?: session_load(session);
	session_free(session);
	for (collector = collectors; !err && *collector; collector++)
		complete_rows(doctor, (*collector)->name);
	if (!err)
		qsort(doctor->tables[DOCTOR_COMMANDS]->rows,
		      doctor->tables[DOCTOR_COMMANDS]->nr_rows, sizeof(void *), compare_names);
	return err;
}

static void check(struct doctor *doctor, const struct requirement *need, const char *needed_by)
{
	for (; need->name; need++) {
		bool known = !need->can_tell || need->can_tell(), met = known && need->is_met();

		add(doctor, DOCTOR_CHECKS,
		    (struct cell[]){ cell_text(need->name), cell_int_if(known, met),
				     cell_text(needed_by) });
		if (known && !met)
			add_remedy(doctor, need->name, need->otherwise);
	}
}

static int doctor_examine(struct doctor *doctor, const struct run_opts *opts)
{
	int err;

	*doctor = (struct doctor){ .all_run = true };
	for (size_t i = 0; i < NR_DOCTOR_TABLES; i++) {
		doctor->tables[i] = table_new(&tables[i]);
		if (!doctor->tables[i])
			return -ENOMEM;
	}
	err = try_collectors(doctor, *opts);
	check(doctor, bpf_requirements, "every tracer");
	check(doctor, optional_requirements, "one feature");
	return err ?: doctor->err;
}

static int write_report(const struct doctor *doctor, struct output *output, uint64_t start_ns)
{
	struct report report = {
		.command = "doctor",
		.start_ns = start_ns,
		.duration_ns = clock_ns(CLOCK_REALTIME) - start_ns,
		.lost = &(struct counts){},
		.tables = doctor->tables,
		.nr_tables = NR_DOCTOR_TABLES,
	};

	return output_write(output, &report);
}

static int doctor_main(const struct usage *usage, int argc, char **argv)
{
	uint64_t start_ns = clock_ns(CLOCK_REALTIME);
	struct doctor doctor;
	struct output output;
	struct run_opts opts;
	int status, err;

	options_parse(usage, argc, argv, &opts, NULL);
	status = output_open(&output, argv[0], &opts.output, 0);
	if (status)
		return status;
	err = doctor_examine(&doctor, &opts);
	if (err)
		message(argv[0], "%s", strerror(-err));
	else
		write_report(&doctor, &output, start_ns);
	err = output_close(&output) ?: err;
	for (size_t i = 0; i < NR_DOCTOR_TABLES; i++)
		table_free(doctor.tables[i]);
	return !err && doctor.all_run ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command doctor_command = {
	.name = "doctor",
	.usage = {
		.summary = "What works on this machine, and how to fix what does not",
		.examples = "  asp-doctor                 exits with 1 if any command cannot run\n"
			    "  asp-doctor --format json   the same, for a fleet's inventory",
		.flags = TAKES_BTF,
		.without = "duration,interval,pmu",
	},
	.main = doctor_main,
};
