// SPDX-License-Identifier: MIT
/* asp-report: replays one recording or folded file, or compares two. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "analyze/compare/compare.h"
#include "analyze/quality.h"
#include "analyze/triage/triage.h"
#include "cli/command.h"
#include "cli/findings.h"
#include "cli/message.h"
#include "cli/replay.h"
#include "cli/survey.h"
#include "model/units.h"
#include "recording/load.h"

#define MAX_FILES 2

struct reporter {
	const char *program;
	struct run_opts opts;
	const char *paths[MAX_FILES];
	struct word_list only, skip;
	struct load_opts part;

	struct run *runs[MAX_FILES];
	struct output output;
};

static bool is_same_file(const char *a, const char *b)
{
	struct stat x, y;

	return a && b && !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev &&
	       x.st_ino == y.st_ino && S_ISREG(x.st_mode);
}

static const char *find_misuse(const struct reporter *reporter)
{
	const char *output = reporter->opts.output.path;

	if (!reporter->paths[0])
		return "give a recording or a folded file, or two to compare";
	if (reporter->part.to_ns && reporter->part.from_ns >= reporter->part.to_ns)
		return "--from must be earlier than --to";
	if (is_same_file(output, reporter->paths[0]) || is_same_file(output, reporter->paths[1]))
		return "-o names a file that is being read; give it another";
	if (reporter->paths[1] && reporter->opts.interval_ns)
		return "--interval is for one recording; leave it out to compare two";
	return NULL;
}

static void mention_gaps(const struct reporter *reporter, const char *path, const struct run *run)
{
	struct quantity length = quantity_of((double)(run->end_ns - run->start_ns), UNIT_NS);

	if (run_was_cut_short(run))
		message(reporter->program, "%s was cut short; this is %s of it", path, length.text);
}

static int load(struct reporter *reporter)
{
	struct problem problem;

	/* A recording saved from a page has findings in it, which are worked out afresh. */
	word_list_add(&reporter->skip, TRIAGE_COMMAND);
	reporter->part.only = reporter->only.words;
	reporter->part.skip = reporter->skip.words;
	for (size_t i = 0; i < MAX_FILES && reporter->paths[i]; i++) {
		if (run_load(reporter->paths[i], &reporter->part, &reporter->runs[i], &problem)) {
			message(reporter->program, "%s: %s", reporter->paths[i], problem.text);
			return EXIT_FAILURE;
		}
		mention_gaps(reporter, reporter->paths[i], reporter->runs[i]);
	}
	return EXIT_SUCCESS;
}

/* With --only, the output is just what that collector's own command would have written. */
static bool wants_overview(const struct reporter *reporter)
{
	const struct format *format = reporter->output.format;

	if (!reporter->runs[0]->host->nr_rows || format->needs_stacks)
		return false;
	return format->whole_run || !*reporter->only.words;
}

static int show_one(struct reporter *reporter)
{
	const struct run *run = reporter->runs[0];
	struct report about = run_about(run);
	int err = 0;

	if (wants_overview(reporter)) {
		reporter->output.sink.headings = true;
		err = findings_write(&reporter->output, run, NULL)
			      ?: output_write(&reporter->output, &about);
	}
	return err ?: replay(&reporter->output, run, reporter->opts.interval_ns);
}

/* Text has the functions that moved; the stacks behind them are for graphs and programs. */
static int show_two(struct reporter *reporter)
{
	struct run *result = compare_runs(reporter->runs[0], reporter->runs[1]);
	struct output *output = &reporter->output;
	int err;

	if (!result)
		return output_fail(output, -ENOMEM);
	if (output->format == &text_format)
		err = output_write(output, &result->reports[0]);
	else
		err = replay(output, result, 0);
	run_free(result);
	return err;
}

static bool have_a_collector_in_common(const struct run *a, const struct run *b)
{
	for (size_t i = 0; i < a->nr_reports; i++) {
		if (run_next(b, a->reports[i].command, NULL))
			return true;
	}
	return false;
}

static int check_comparable(const struct reporter *reporter)
{
	struct run *const *runs = reporter->runs;
	bool folded;

	if (!runs[1] || have_a_collector_in_common(runs[0], runs[1]))
		return EXIT_SUCCESS;
	folded = run_next(runs[0], FOLDED_COMMAND, NULL) || run_next(runs[1], FOLDED_COMMAND, NULL);
	message(reporter->program, "%s",
		folded ? "one file is folded stacks; fold the other with asp-report FILE -o FILE.folded"
		       : "the recordings have no collector in common; record both alike");
	return EXIT_FAILURE;
}

/* Folded files are compared as shares of their totals. */
static int check_totals(const struct reporter *reporter)
{
	for (size_t i = 0; reporter->runs[1] && i < MAX_FILES; i++) {
		const struct table *stacks = run_table(reporter->runs[i], FOLDED_COMMAND, "stacks");
		int weight = stacks ? table_sort_column(stacks) : -1;

		if (weight < 0 || table_total(stacks, weight) > 0)
			continue;
		message(reporter->program,
			"%s: its weights add up to 0, so it has no shares to compare; profile again",
			reporter->paths[i]);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

static int check_interval(const struct reporter *reporter)
{
	if (!reporter->opts.interval_ns || !run_next(reporter->runs[0], FOLDED_COMMAND, NULL))
		return EXIT_SUCCESS;
	message(reporter->program, "%s: folded stacks have no times; leave out --interval",
		reporter->paths[0]);
	return EXIT_FAILURE;
}

static int run(struct reporter *reporter)
{
	struct output_opts *output = &reporter->opts.output;
	const char *misuse = find_misuse(reporter);
	int status, err;

	if (misuse) {
		message(reporter->program, "%s", misuse);
		return EXIT_USAGE;
	}
	status = load(reporter) ?: check_comparable(reporter) ?: check_totals(reporter) ?: check_interval(reporter);
	if (status)
		return status;
	/* A report is text even in a pipe, where a command of stacks would turn to folded. */
	if (!output->format && !(output->path && format_by_ending(output->path)))
		output->format = text_format.name;
	status = output_open(&reporter->output, reporter->program, output,
			     replay_stack_source(reporter->runs[0]));
	if (status)
		return status;
	if (reporter->runs[1])
		show_two(reporter);
	else
		show_one(reporter);
	err = output_close(&reporter->output);
	return err && err != -EPIPE ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int report_main(const struct usage *usage, int argc, char **argv)
{
	struct reporter reporter = { .program = argv[0] };
	int status;

	options_parse(usage, argc, argv, &reporter.opts, &reporter);
	status = run(&reporter);
	for (size_t i = 0; i < MAX_FILES; i++)
		run_free(reporter.runs[i]);
	options_release(&reporter.opts);
	return status;
}

#define FIELD(type, field) OWN_FIELD(type, struct reporter, field)

static const struct option_def options[] = {
	{ "from", .arg = "TIME", FIELD(OPTION_DURATION, part.from_ns),
	  .doc = "Begin this far into the recording: 10, 1.5s, 2m" },
	{ "to", .arg = "TIME", FIELD(OPTION_DURATION, part.to_ns), .min = 1,
	  .doc = "End this far into the recording" },
	{ "interval", .arg = "TIME", INTERVAL_FIELD,
	  .doc = "A report for every TIME, not one for the whole" },
	{ "only", .arg = "LIST", FIELD(OPTION_WORDS, only), .words = collector_names,
	  .doc = "Just these collectors; a single one is shown in full" },
	{ "skip", .arg = "LIST", FIELD(OPTION_WORDS, skip), .words = collector_names,
	  .doc = "Leave out these collectors" },
	{ OPTION_MILLISECONDS },
	{},
};

static const struct option_def operands[] = {
	{ "FILE", FIELD(OPTION_TEXT, paths[0]) },
	{ "FILE", FIELD(OPTION_TEXT, paths[1]) },
	{},
};

const struct command report_command = {
	.name = "report",
	.usage = {
		.summary = "Show a recording or folded stacks, or compare two",
		.examples = "  asp-report run.asp                      findings, then each collector\n"
			    "  asp-report run.asp -o report.html       one page, to open anywhere\n"
			    "  asp-report run.asp --only runqlat --from 20 --to 25\n"
			    "  asp-report run.asp --only offcpu -o waits.folded\n"
			    "  asp-report before.asp after.asp         what moved, and in which code\n"
			    "  asp-report old.folded new.folded -o diff.html",
		.flags = TAKES_STACKS,
		.options = options,
		.without = "duration,interval,verbose,pmu,stack-bytes,max-depth,budget,exact,"
			   "stack-storage-size",
		.operands = operands,
		.operands_doc = "FILE\nBEFORE AFTER",
	},
	.main = report_main,
};
