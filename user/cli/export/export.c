// SPDX-License-Identifier: MIT
/* asp-export: keeps a file of metrics up to date, for node_exporter's textfile collector. */
#include <errno.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/export/account.h"
#include "cli/export/metrics.h"
#include "cli/message.h"
#include "cli/survey.h"
#include "format/format.h"
#include "sys/textfile.h"

#define DEFAULT_INTERVAL_NS (5 * NSEC_PER_SEC)

struct exporter {
	struct survey survey;
	uint64_t max_series;
	uint64_t expire_ns;
	bool no_cgroups;
	bool accept_wait;
	bool leave_file;

	struct word_list wanted;
	struct prom_store *store;
	struct account account;
	struct textfile file;
	int write_err; /* of the latest try */
};

static void fill_file(void *store, FILE *file)
{
	prom_store_write(store, file);
}

/* What could not be written stays in the totals, and is in the next file that can be. */
static void replace_file(struct exporter *exporter)
{
	const char *program = exporter->survey.program, *path = exporter->file.path;
	int err = textfile_replace(&exporter->file, fill_file, exporter->store);

	if (err && err != exporter->write_err)
		message(program, "cannot write %s: %s; trying again at each interval", path,
			strerror(-err));
	if (!err && exporter->write_err)
		message(program, "%s is up to date again", path);
	exporter->account.new_write_errors += !!err;
	exporter->write_err = err;
}

static int explain(const struct exporter *exporter, int err)
{
	if (err)
		message(exporter->survey.program, "%s", strerror(-err));
	return err;
}

static int publish(void *ctx)
{
	struct exporter *exporter = ctx;
	struct survey *survey = &exporter->survey;
	int err = account_update(&exporter->account, exporter->store, exporter->wanted.words,
				 survey->running.words);

	if (err)
		return explain(exporter, err);
	survey_show_new_notes(survey);
	/*
	 * Before the write, so that a series is absent from a file before it can start over. And
	 * not while writes fail, or its last counts would never be seen.
	 */
	prom_store_age(exporter->store, clock_ns(CLOCK_MONOTONIC),
		       exporter->write_err ? UINT64_MAX : exporter->expire_ns);
	replace_file(exporter);
	prom_store_end_round(exporter->store);
	if (*survey->running.words)
		return 0;
	message(survey->program, "no collector is left");
	return -ECANCELED;
}

static int add_report(void *ctx, const struct report *report)
{
	struct exporter *exporter = ctx;

	return explain(exporter, prom_add_report(exporter->store, report, export_choices));
}

static const char *find_misuse(const struct exporter *exporter)
{
	const char *path = exporter->survey.opts.output.path, *only = exporter->survey.only.words;

	if (!path)
		return "give -o FILE.prom, in the folder of node_exporter's textfile collector";
	if (format_by_ending(path) != &prom_format)
		return "node_exporter reads only files that end in .prom; give -o such a name";
	if (list_has(only, "profile") || list_has(only, "offcpu"))
		return "profile and offcpu take stacks, which make no metrics; asp-record keeps them";
	return NULL;
}

/* An empty file first: it shows at once whether the path will do, and holds the lock. */
static int claim_file(struct exporter *exporter)
{
	const char *program = exporter->survey.program, *path = exporter->file.path;
	int err;

	if (textfile_is_taken(&exporter->file)) {
		message(program,
			"another asp-export is writing %s; stop it, or give -o another path", path);
		return EXIT_FAILURE;
	}
	err = textfile_replace(&exporter->file, fill_file, exporter->store);
	if (!err || err == -ENOSPC || err == -EDQUOT)
		return EXIT_SUCCESS;
	message(program, "cannot write %s: %s; -o takes a file in a folder that asp may write to",
		path, strerror(-err));
	return EXIT_FAILURE;
}

static int prepare(struct exporter *exporter, const struct survey_member *members)
{
	struct survey *survey = &exporter->survey;

	survey->members = members;
	for (; members->name; members++) {
		if (survey_wants(survey, members))
			word_list_add(&exporter->wanted, members->name);
	}
	survey->opts.interval_ns = survey->opts.interval_ns ?: DEFAULT_INTERVAL_NS;
	/* With no key at all, syscalls would keep a row for each process. */
	word_list_add(&survey->opts.by, exporter->no_cgroups ? "syscall" : "cgroup");
	exporter->file.path = survey->opts.output.path;
	exporter->store = prom_store_new(exporter->max_series);
	if (exporter->store)
		return EXIT_SUCCESS;
	explain(exporter, -ENOMEM);
	return EXIT_FAILURE;
}

static int run(struct exporter *exporter)
{
	const struct survey_member members[] = {
		{ .name = "runqlat" },
		{ "biolat", .by = "disk,op" },
		{ "tcpretrans", .flags = "count" },
		{ "accept", .flags = exporter->accept_wait ? NULL : "no-wait" },
		{ "red", .on_request = true },
		{ "tsa", .on_request = true },
		{ "syscalls", .by = "", .on_request = true },
		{ "use", .on_request = true },
		{ "pmu", .by = "", .on_request = true },
		{},
	};
	struct survey *survey = &exporter->survey;
	const char *misuse = find_misuse(exporter);
	int status;

	if (misuse) {
		message(survey->program, "%s", misuse);
		return EXIT_USAGE;
	}
	status = prepare(exporter, members) ?: survey_open(survey) ?: claim_file(exporter);
	status = status ?: survey_run(survey) ?: survey_exit_status(survey);
	if (!status && exporter->leave_file && exporter->write_err)
		return EXIT_FAILURE;
	return status;
}

static int export_main(const struct usage *usage, int argc, char **argv)
{
	struct exporter exporter = {
		.survey = { .program = argv[0],
			    .ctx = &exporter,
			    .started = publish,
			    .report = add_report,
			    .interval_done = publish },
		.max_series = 200,
		.expire_ns = 300 * NSEC_PER_SEC,
	};
	int status;

	options_parse(usage, argc, argv, &exporter.survey.opts, &exporter);
	status = run(&exporter);
	textfile_close(&exporter.file, !exporter.leave_file);
	prom_store_free(exporter.store);
	survey_close(&exporter.survey);
	return status;
}

#define FIELD(type, field) OWN_FIELD(type, struct exporter, field)

static const struct option_def options[] = {
	{ "output", .key = 'o', .arg = "FILE", SHARED_FIELD(OPTION_TEXT, output.path),
	  .doc = "Keep FILE, which ends in .prom, up to date" },
	{ "interval", .arg = "TIME", INTERVAL_FIELD, .doc = "Rewrite it this often (5s)" },
	{ "leave-file", FIELD(OPTION_FLAG, leave_file), .doc = "Do not remove it at exit" },
	{ "all", FIELD(OPTION_FLAG, survey.all), .doc = "Add red, tsa, syscalls, use and pmu" },
	{ "only", .arg = "LIST", FIELD(OPTION_WORDS, survey.only), .words = collector_names,
	  .doc = "Just these collectors (runqlat, biolat, tcpretrans, accept)" },
	{ "skip", .arg = "LIST", FIELD(OPTION_WORDS, survey.skip), .words = collector_names,
	  .doc = "Leave out these collectors" },
	{ "accept-wait", FIELD(OPTION_FLAG, accept_wait),
	  .doc = "Time the waits in accept queues, which on some kernels taxes every system call" },
	{ "no-cgroups", FIELD(OPTION_FLAG, no_cgroups),
	  .doc = "No cgroup labels: fewer series, cheaper probes" },
	{ "max-series", .arg = "N", FIELD(OPTION_NUMBER, max_series), .min = 1, .max = 100000,
	  .doc = "Sets of labels per metric; more share one (200)" },
	{ "expire", .arg = "TIME", FIELD(OPTION_DURATION, expire_ns), .min = 1,
	  .doc = "Drop labels not seen for this long (5m)" },
	{},
};

const struct command export_command = {
	.name = "export",
	.usage = {
		.summary = "Keep a file of Prometheus metrics up to date, for node_exporter",
		.examples = "  asp-export -o /var/lib/prometheus/node-exporter/asp.prom\n"
			    "  asp-export -o asp.prom --only runqlat,red --cgroup /system.slice\n"
			    "  asp-export -o asp.prom --all --duration 10 --leave-file",
		.flags = TAKES_TARGET | TAKES_BTF,
		.options = options,
		.without = SURVEY_WITHOUT ",format,output,force,interval",
	},
	.main = export_main,
};
