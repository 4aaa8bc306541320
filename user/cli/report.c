// SPDX-License-Identifier: MIT
/* asp-report: replays one recording or profile, or compares two. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyze/compare/compare.h"
#include "analyze/quality.h"
#include "analyze/triage/triage.h"
#include "cli/collector_set.h"
#include "cli/command.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/replay.h"
#include "model/units.h"
#include "recording/import/import.h"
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

/* "10:16:36.5 UTC", or with the date before it, as a page or JSON has them. */
static bool parse_utc(const char *text, struct moment *moment)
{
	struct tm date = {}, clock = {};
	const char *rest = strptime(text, "%F", &date);
	char *zone;

	moment->base = rest ? SINCE_1970 : SINCE_MIDNIGHT;
	if (rest && (date.tm_year < 70 || date.tm_year > 300))
		return false;
	moment->ns = rest ? timegm(&date) * NSEC_PER_SEC : 0;
	zone = strptime(rest ? rest + (*rest == 'T') : text, "%T", &clock);
	if (!zone)
		return false;
	moment->ns += (clock.tm_hour * 3600 + clock.tm_min * 60 + clock.tm_sec) * NSEC_PER_SEC;
	if (*zone == '.' && !strpbrk(zone, "eE"))
		moment->ns += llround(strtod(zone, &zone) * NSEC_PER_SEC);
	return list_has("Z,UTC, UTC", zone);
}

/* Text has local times and a page has UTC, so a time of day must say which it is. */
static const char *parse_moment(const char *arg, void *field)
{
	struct moment *moment = field;

	*moment = (struct moment){};
	if (number_parse_duration(arg, NSEC_PER_SEC, &moment->ns) || parse_utc(arg, moment))
		return NULL;
	return "seconds, a time such as 1.5s or '16m 36s', or one of day such as '10:16:36 UTC'";
}

static const char *parse_end(const char *arg, void *field)
{
	return parse_moment(arg, field)
		       ?: (moment_is_given(*(struct moment *)field) ? NULL : "more than 0");
}

static bool is_stray_time(const char *path)
{
	uint64_t ns;

	return path && access(path, F_OK) &&
	       (list_has("s,UTC", path) || number_parse_duration(path, 0, &ns));
}

static const char *find_misuse(const struct reporter *reporter)
{
	const char *output = reporter->opts.output.path;
	struct moment from = reporter->part.from, to = reporter->part.to;

	if (!reporter->paths[0])
		return "give a recording or a profile, or two to compare";
	if (load_opts_have_range(&reporter->part) &&
	    (is_stray_time(reporter->paths[0]) || is_stray_time(reporter->paths[1])))
		return "put a time that has a space in quotes: --from '16m 36s'";
	if (to.ns && from.base == to.base && to.base != SINCE_MIDNIGHT && from.ns >= to.ns)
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

static void mention_stack_hints(const struct reporter *reporter, const struct run *run)
{
	for (size_t row = 0; replay_stack_source(run) && row < run->notes->nr_rows; row++) {
		const struct cell *note = run->notes->rows[row];

		if (note_is_on_stacks(note) && note[NOTE_TEXT].text)
			message(reporter->program, "%s", note[NOTE_TEXT].text);
	}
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
		reporter->runs[i]->path = reporter->paths[i];
		mention_gaps(reporter, reporter->paths[i], reporter->runs[i]);
	}
	return EXIT_SUCCESS;
}

/* With --only, the output is just what that collector's own command would have written. */
static bool wants_overview(const struct reporter *reporter)
{
	const struct format *format = reporter->output.format;

	if (!reporter->runs[0]->host->nr_rows || format->needs_stacks ||
	    import_layout(reporter->runs[0]->reports->command))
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
	} else {
		mention_stack_hints(reporter, run);
		if (reporter->output.format->whole_run && run_fact(run, FACT_ORIGIN))
			err = output_write(&reporter->output, &about);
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
	/* A recording's own hints are in the comparison. These tell what else a file has. */
	for (size_t i = 0; i < MAX_FILES; i++) {
		if (import_layout(reporter->runs[i]->reports->command))
			mention_stack_hints(reporter, reporter->runs[i]);
	}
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

/* The stacks of another tool's file; NULL for a recording of asp's. */
static const struct table *imported_stacks(const struct run *run)
{
	const struct table *stacks = report_table(run->reports, "stacks");

	return import_layout(run->reports->command) && stacks && stacks->view == VIEW_STACKS
		       ? stacks
		       : NULL;
}

/* What they are weighed in: perf's event without its modifiers, or else the column. */
static struct quantity sample_type_of(const struct run *run)
{
	const struct table *sampling = report_table(run->reports, "sampling");
	const struct table *stacks = imported_stacks(run);
	const char *event = sampling && sampling->nr_rows ? table_text(sampling, 0, "event") : NULL;
	const char *name = event ?: stacks->columns[table_sort_column(stacks)].name;
	const char *modifiers = strrchr(name, ':');
	struct quantity type;

	if (modifiers && modifiers[1 + strspn(modifiers + 1, "ukhpPGHSDIWe")])
		modifiers = NULL;
	snprintf(type.text, sizeof(type.text), "%.*s",
		 modifiers ? (int)(modifiers - name) : INT_MAX, name);
	return type;
}

static const char *find_mismatch(struct run *const *runs)
{
	const struct table *first = imported_stacks(runs[0]), *second = imported_stacks(runs[1]);
	bool are_alike = have_a_collector_in_common(runs[0], runs[1]);

	if (!first && !second)
		return are_alike ? NULL
				 : "the recordings have no collector in common; record both alike";
	if ((first && table_column(first, "before") >= 0) ||
	    (second && table_column(second, "before") >= 0))
		return "one file has two weights, and is a comparison already; give it alone";
	if (are_alike && run_is_timeless(runs[0]) == run_is_timeless(runs[1]))
		return NULL;
	if (run_next(runs[0], FOLDED_COMMAND, NULL) || run_next(runs[1], FOLDED_COMMAND, NULL))
		return "one file is folded stacks; fold the other with asp-report FILE -o FILE.folded";
	return "the files are of different kinds; fold each with asp-report FILE -o FILE.folded";
}

static int check_comparable(const struct reporter *reporter)
{
	struct run *const *runs = reporter->runs;
	const char *mismatch = runs[1] ? find_mismatch(runs) : NULL;

	if (mismatch) {
		message(reporter->program, "%s", mismatch);
		return EXIT_FAILURE;
	}
	if (!runs[1] || !imported_stacks(runs[0]) || !imported_stacks(runs[1]) ||
	    !strcmp(sample_type_of(runs[0]).text, sample_type_of(runs[1]).text))
		return EXIT_SUCCESS;
	message(reporter->program, "one file has %s and the other %s; choose with --sample-type",
		sample_type_of(runs[0]).text, sample_type_of(runs[1]).text);
	return EXIT_FAILURE;
}

/* Files without times are compared as shares of their totals. */
static int check_totals(const struct reporter *reporter)
{
	for (size_t i = 0; reporter->runs[1] && i < MAX_FILES; i++) {
		const struct table *stacks = run_is_timeless(reporter->runs[i])
						     ? imported_stacks(reporter->runs[i])
						     : NULL;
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
	if (!reporter->opts.interval_ns || !run_is_timeless(reporter->runs[0]))
		return EXIT_SUCCESS;
	message(reporter->program, "%s: its stacks have no times; leave out --interval",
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
			     replay_stack_source(reporter->runs[0]) ? OUTPUT_STACKS : 0);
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
	{ "from", .arg = "TIME", FIELD(OPTION_CUSTOM, part.from), .parse = parse_moment,
	  .doc = "Begin this far into the recording: 1.5, '2m 30s'" },
	{ "to", .arg = "TIME", FIELD(OPTION_CUSTOM, part.to), .parse = parse_end,
	  .doc = "End this far into the recording" },
	{ "interval", .arg = "TIME", INTERVAL_FIELD,
	  .doc = "A report for every TIME, not one for the whole" },
	{ "only", .arg = "LIST", FIELD(OPTION_WORDS, only), .words = collector_names,
	  .doc = "Just these collectors; a single one is shown in full" },
	{ "skip", .arg = "LIST", FIELD(OPTION_WORDS, skip), .words = collector_names,
	  .doc = "Leave out these collectors" },
	{ "sample-type", .arg = "NAME", FIELD(OPTION_TEXT, part.sample_type),
	  .doc = "Which of a profile's sample types or events" },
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
		.summary = "Show a recording or another tool's profile, or compare two",
		.examples = "  asp-report run.asp                      findings, then each collector\n"
			    "  asp-report run.asp -o report.html       one page, to open anywhere\n"
			    "  asp-report run.asp --only runqlat --from 20 --to 25\n"
			    "  asp-report run.asp --only offcpu -o waits.folded\n"
			    "  asp-report before.asp after.asp         what moved, and in which code\n"
			    "  asp-report old.folded new.folded -o diff.html",
		.flags = TAKES_STACKS | TRACES_THREADS,
		.options = options,
		.without = "duration,interval,verbose,pmu,stack-bytes,max-depth,budget,exact,"
			   "stack-storage-size",
		.operands = operands,
		.operands_doc = "FILE\nBEFORE AFTER",
	},
	.main = report_main,
};
