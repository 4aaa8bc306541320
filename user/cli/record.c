// SPDX-License-Identifier: MIT
/* asp-record: writes each interval of the default set as soon as it ends. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/findings.h"
#include "cli/flight/flight.h"
#include "cli/message.h"
#include "cli/replay.h"
#include "cli/survey.h"
#include "model/units.h"

struct record {
	struct survey survey;
	struct flight_opts flight;
	struct output output;
	size_t nr_intervals;
	char default_path[32];
};

/* Notes go out as they come, so that a recording that is cut short has them too. */
static int commit(void *ctx)
{
	struct record *record = ctx;
	struct report about = run_about(record->survey.run);
	int err = 0;

	if (!record->output.begun ||
	    record->survey.nr_notes_shown < record->survey.run->notes->nr_rows)
		err = output_write(&record->output, &about);
	survey_show_new_notes(&record->survey);
	return err ?: output_commit(&record->output);
}

static int end_interval(void *ctx)
{
	int err = commit(ctx);

	((struct record *)ctx)->nr_intervals += !err;
	return err;
}

static int write_report(void *ctx, const struct report *report)
{
	return output_write(&((struct record *)ctx)->output, report);
}

static bool is_file(const char *path, struct stat *file)
{
	return path && !stat(path, file) && S_ISREG(file->st_mode);
}

static void say_what_was_kept(const struct record *record)
{
	const char *path = record->output.path;
	struct stat file;

	if (record->nr_intervals && is_file(path, &file))
		message(record->survey.program, "%s has %zu interval%s in %s; asp-report reads it",
			path, record->nr_intervals, record->nr_intervals == 1 ? "" : "s",
			quantity_of((double)file.st_size, UNIT_BYTES).text);
}

/* In whatever format, an earlier run cannot be made again. Returns an exit status. */
static int choose_output(struct record *record)
{
	struct output_opts *output = &record->survey.opts.output;
	time_t now = time(NULL);
	struct stat file;
	struct tm local;

	strftime(record->default_path, sizeof(record->default_path), "asp-%Y%m%d-%H%M%S.asp",
		 localtime_r(&now, &local));
	output->path = output->path ?: record->default_path;
	output->format = (format_by_ending(output->path) ?: &recording_format)->name;
	if (output->force || !is_file(output_opts_file(output), &file))
		return EXIT_SUCCESS;
	message(record->survey.program,
		"%s exists; give -o another path, or add --force to overwrite it", output->path);
	return EXIT_FAILURE;
}

/* What asp-report would make of the recording. */
static int write_run(struct output *output, const struct survey *survey)
{
	struct report about = run_about(survey->run);
	int err = 0;

	if (output->format->needs_stacks && !replay_stack_source(survey->run)) {
		message(survey->program, "no collector of stacks ran, so there is nothing for %s",
			output->path);
		return -ENODATA;
	}
	output->sink.headings = true;
	if (!output->format->needs_stacks)
		err = findings_write(output, survey->run, survey->opts.target.command)
			      ?: output_write(output, &about);
	return err ?: replay(output, survey->run, 0);
}

/* Any other format than a recording is written at the end, from memory. */
static int finish(struct record *record)
{
	if (record->output.format == &recording_format)
		return commit(record);
	survey_show_new_notes(&record->survey);
	return write_run(&record->output, &record->survey);
}

static int run(struct record *record)
{
	struct survey *survey = &record->survey;
	int status;

	status = choose_output(record) ?: survey_open(survey);
	if (!status)
		status = output_open(&record->output, survey->program, &survey->opts.output, true);
	if (status)
		return status;
	if (record->output.format == &recording_format) {
		survey->started = commit;
		survey->report = write_report;
		survey->interval_done = end_interval;
		survey->listener.streams = true;
	}
	status = survey_run(survey);
	if (!status && finish(record))
		status = EXIT_FAILURE;
	if (output_close(&record->output))
		status = EXIT_FAILURE;
	/* A recording of nothing, as of a misspelt command, would only refuse the next try. */
	if (status && !record->nr_intervals && record->output.created)
		unlink(record->output.path);
	say_what_was_kept(record);
	return status ?: survey_exit_status(survey);
}

static int record_main(const struct usage *usage, int argc, char **argv)
{
	struct record record = { .survey = { .program = argv[0], .ctx = &record } };
	const char *misuse;
	int status = EXIT_USAGE;

	options_parse(usage, argc, argv, &record.survey.opts, &record);
	misuse = flight_find_misuse(&record.flight, &record.survey.opts);
	if (misuse)
		message(argv[0], "%s", misuse);
	else if (record.flight.keep_ns)
		status = flight_run(&record.flight, &record.survey);
	else
		status = run(&record);
	survey_close(&record.survey);
	return status;
}

static const struct option_def options[] = {
	{ "output", .key = 'o', .arg = "FILE", SHARED_FIELD(OPTION_TEXT, output.path),
	  .doc = "Record to FILE (asp-DATE-TIME.asp), or write a page to FILE.html" },
	{ "force", SHARED_FIELD(OPTION_FLAG, output.force), .doc = "Overwrite FILE if it exists" },
	{ "interval", .arg = "TIME", INTERVAL_FIELD, .doc = "The length of an interval (1s)" },
	SURVEY_OPTIONS(struct record),
	FLIGHT_OPTIONS(struct record),
	{},
};

const struct command record_command = {
	.name = "record",
	.usage = {
		.summary = "Record every collector over one window, for asp-report",
		.examples = "  asp-record -o run.asp 60            the whole machine, for a minute\n"
			    "  asp-record -o run.asp -p 181        one process, until Ctrl-C\n"
			    "  asp-record -o run.asp -- make -j8   a command and its children\n"
			    "  asp-record --only use,biolat 1h     no stacks, so a small file\n"
			    "  asp-record --keep 10m -o /var/tmp   a flight recorder; SIGUSR1 saves",
		.flags = SURVEY_FLAGS,
		.options = options,
		.without = SURVEY_WITHOUT ",format,output,force,interval",
	},
	.main = record_main,
};
