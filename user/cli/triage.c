// SPDX-License-Identifier: MIT
/* asp with no command: watches with the default set, then says what it found. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/findings.h"
#include "cli/message.h"
#include "cli/replay.h"
#include "cli/survey.h"

#define DEFAULT_DURATION_NS (10 * NSEC_PER_SEC)
#define BAR "####################"
#define ERASE_LINE "\r\033[K"

struct watch {
	struct survey survey;
	struct output output;
	bool shows_progress;
};

static int show_progress(void *ctx)
{
	const struct watch *watch = ctx;
	const struct run *run = watch->survey.run;
	double seconds = (double)(run->end_ns - run->start_ns) / NSEC_PER_SEC;
	double total = (double)watch->survey.opts.duration_ns / NSEC_PER_SEC;
	int width = (int)strlen(BAR);

	if (!watch->shows_progress)
		return 0;
	fprintf(stderr, ERASE_LINE "[%-*.*s] %.0f of %.0f s; Ctrl-C reports now", width,
		(int)(width * MIN(seconds / total, 1) + 0.5), BAR, seconds, total);
	fflush(stderr);
	return 0;
}

static bool is_skipped_for(const struct cell *note, const char *why)
{
	return !strcmp(note[NOTE_KIND].text, NOTE_SKIPPED) && !strcmp(note[NOTE_TEXT].text, why);
}

/* One line for all the collectors that were left out for the same reason as that in @first. */
static void show_skipped(const struct survey *survey, size_t first)
{
	const struct table *notes = survey->run->notes;
	const char *why = notes->rows[first][NOTE_TEXT].text;
	struct word_list names = {};

	for (size_t row = 0; row < notes->nr_rows; row++) {
		if (!is_skipped_for(notes->rows[row], why))
			continue;
		if (row < first)
			return;
		word_list_add(&names, notes->rows[row][NOTE_COLLECTOR].text);
	}
	message(survey->program, "without %s: %s", names.words, why);
}

static void show_notes(const struct survey *survey)
{
	const struct table *notes = survey->run->notes;

	for (size_t row = 0; row < notes->nr_rows; row++) {
		if (!strcmp(notes->rows[row][NOTE_KIND].text, NOTE_SKIPPED))
			show_skipped(survey, row);
		else if (survey->opts.verbose)
			message(survey->program, "%s", notes->rows[row][NOTE_TEXT].text);
	}
}

/* A page or a recording gets the evidence too. */
static int write_result(struct output *output, const struct survey *survey)
{
	struct report about = run_about(survey->run);
	char *const *command = survey->opts.target.command;

	if (!output->format->whole_run)
		return findings_write(output, survey->run, command) ?: output_commit(output);
	return findings_write(output, survey->run, command) ?: output_write(output, &about)
			?: replay(output, survey->run, 0);
}

/* Whoever waited at a terminal should not have to open a file to learn the answer. */
static void show_screen_too(const struct watch *watch)
{
	const struct survey *survey = &watch->survey;
	struct output screen;

	if (!watch->output.path || !watch->output.format->whole_run || !isatty(STDOUT_FILENO) ||
	    output_open(&screen, survey->program, &(struct output_opts){}, false))
		return;
	findings_write(&screen, survey->run, survey->opts.target.command);
	output_close(&screen);
}

static int run(struct watch *watch)
{
	struct survey *survey = &watch->survey;
	int status, err;

	status = survey_open(survey)
			 ?: output_open(&watch->output, survey->program, &survey->opts.output,
					false);
	if (status)
		return status;
	status = survey_run(survey);
	if (watch->shows_progress)
		fputs(ERASE_LINE, stderr);
	fflush(stderr);
	if (!status) {
		show_notes(survey);
		write_result(&watch->output, survey);
		show_screen_too(watch);
	}
	err = output_close(&watch->output);
	if (err && err != -EPIPE)
		status = EXIT_FAILURE;
	return status ?: survey_exit_status(survey);
}

static int triage_main(const struct usage *usage, int argc, char **argv)
{
	struct watch watch = {
		.survey = { .program = argv[0],
			    .ctx = &watch,
			    .started = show_progress,
			    .interval_done = show_progress },
	};
	struct run_opts *opts = &watch.survey.opts;
	int status;

	options_parse(usage, argc, argv, opts, &watch);
	/* A command decides how long it takes, and has the terminal meanwhile. */
	if (!opts->target.command) {
		opts->duration_ns = opts->duration_ns ?: DEFAULT_DURATION_NS;
		watch.survey.judged_ns = opts->duration_ns;
		watch.shows_progress = isatty(STDERR_FILENO);
	}
	status = run(&watch);
	survey_close(&watch.survey);
	return status;
}

static const struct option_def options[] = {
	{ "interval", .arg = "TIME", INTERVAL_FIELD,
	  .doc = "The step in which trends are judged (1s)" },
	SURVEY_OPTIONS(struct watch),
	{},
};

const struct command triage_command = {
	.name = "triage",
	.usage = {
		.summary = "Say what is slow and why; this is what plain 'asp' runs",
		.examples = "  asp-triage                   the whole machine, for 10 seconds\n"
			    "  asp -p 181 30                one process, for 30 seconds\n"
			    "  asp -- make -j8              a command and its children\n"
			    "  asp -o report.html           the findings and all their evidence",
		.flags = SURVEY_FLAGS,
		.options = options,
		.without = SURVEY_WITHOUT ",interval",
	},
	.main = triage_main,
};
