// SPDX-License-Identifier: MIT
/* asp-record: writes each interval of the default set as soon as it ends. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/collector_set.h"
#include "cli/command.h"
#include "cli/flight/flight.h"
#include "cli/output.h"
#include "cli/replay.h"
#include "model/units.h"

struct record {
	struct collector_set set;
	struct flight_opts flight;
	struct output output;
	size_t nr_intervals;
};

/* Notes go out as they come, so that a recording that is cut short has them too. */
static int commit(void *ctx)
{
	struct record *record = ctx;
	struct report about = run_about(record->set.run);
	int err = 0;

	if (!record->output.begun || record->set.nr_notes_shown < record->set.run->notes->nr_rows)
		err = output_write(&record->output, &about);
	collector_set_show_new_notes(&record->set);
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

static void say_what_was_kept(const struct record *record)
{
	const char *path = record->output.path;
	struct stat file;

	if (record->nr_intervals && path && !stat(path, &file) && S_ISREG(file.st_mode))
		message(record->set.program, "%s has %zu interval%s in %s; asp-report reads it",
			path, record->nr_intervals, record->nr_intervals == 1 ? "" : "s",
			quantity_of((double)file.st_size, UNIT_BYTES).text);
}

/* Returns the flags to open it with. */
static unsigned int choose_output(struct output_opts *output)
{
	unsigned int flags = OUTPUT_STACKS | OUTPUT_RECORDS | (output->path ? 0 : OUTPUT_DATED);

	output->path = output->path ?: "asp";
	output->format = (format_by_ending(output->path) ?: &recording_format)->name;
	return flags;
}

/* What asp-report would make of the recording. */
static int write_run(struct output *output, const struct collector_set *set)
{
	struct triage_opts opts = { .command = set->opts.target.command };
	struct report about = run_about(set->run);
	int err = 0;

	if (output->format->needs_stacks && !replay_stack_source(set->run)) {
		message(set->program, "no collector of stacks ran, so there is nothing for %s",
			output->path);
		return -ENODATA;
	}
	output->sink.headings = true;
	if (!output->format->needs_stacks)
		err = findings_write(output, set->run, &opts) ?: output_write(output, &about);
	return err ?: replay(output, set->run, 0);
}

/* Any other format than a recording is written at the end, from memory. */
static int finish(struct record *record)
{
	if (record->output.format == &recording_format)
		return commit(record);
	collector_set_show_new_notes(&record->set);
	return write_run(&record->output, &record->set);
}

static int run(struct record *record)
{
	struct collector_set *set = &record->set;
	unsigned int flags = choose_output(&set->opts.output);
	int status;

	status = collector_set_open(set)
			 ?: output_open(&record->output, set->program, &set->opts.output, flags);
	if (status)
		return status;
	if (record->output.format == &recording_format) {
		set->started = commit;
		set->report = write_report;
		set->interval_done = end_interval;
		set->listener.streams = true;
	}
	status = collector_set_run(set);
	if (!status && finish(record))
		status = EXIT_FAILURE;
	if (output_close(&record->output))
		status = EXIT_FAILURE;
	say_what_was_kept(record);
	return status ?: collector_set_exit_status(set);
}

static int record_main(const struct usage *usage, int argc, char **argv)
{
	struct record record = { .set = { .program = argv[0], .ctx = &record },
				 .flight.after_ns = FLIGHT_DEFAULT_AFTER };
	const char *misuse;
	int status = EXIT_USAGE;

	options_parse(usage, argc, argv, &record.set.opts, &record);
	misuse = flight_find_misuse(&record.flight, &record.set.opts);
	if (misuse)
		message(argv[0], "%s", misuse);
	else if (record.flight.keep_ns)
		status = flight_run(&record.flight, &record.set);
	else
		status = run(&record);
	collector_set_close(&record.set);
	return status;
}

static const struct option_def options[] = {
	{ "output", .key = 'o', .arg = "FILE", SHARED_FIELD(OPTION_TEXT, output.path),
	  .doc = "Record to FILE (asp-DATE-TIME.asp), or write a page to FILE.html" },
	{ "force", SHARED_FIELD(OPTION_FLAG, output.force), .doc = "Overwrite FILE if it exists" },
	{ "interval", .arg = "TIME", INTERVAL_FIELD, .doc = "The length of an interval (1s)" },
	COLLECTOR_SET_OPTIONS(struct record),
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
			    "  asp-record --keep 10m -o /var/tmp   a flight recorder; SIGUSR1 saves\n"
			    "  asp-record --keep 1m --save-on any  the minute around each incident",
		.flags = COLLECTOR_SET_FLAGS,
		.options = options,
		.without = COLLECTOR_SET_WITHOUT ",format,output,force,interval",
	},
	.main = record_main,
};
