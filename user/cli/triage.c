// SPDX-License-Identifier: MIT
/* asp with no command: watches with the default set, then says what it found. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "analyze/triage/triage.h"
#include "cli/collector_set.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/replay.h"
#include "model/run.h"
#include "sys/oom.h"

#define DEFAULT_DURATION_NS (10 * NSEC_PER_SEC)
#define BAR "####################"
#define ERASE_LINE "\r\033[K"

struct watch {
	struct collector_set set;
	struct output output;
	struct digest digest;  /* unless the output wants every interval */
	struct spikes *spikes; /* likewise, since a digest leaves no seconds to judge */
	bool shows_progress;
};

static int show_progress(void *ctx)
{
	const struct watch *watch = ctx;
	const struct run *run = watch->set.run;
	double seconds = (double)(run->end_ns - run->start_ns) / NSEC_PER_SEC;
	double total = (double)watch->set.opts.duration_ns / NSEC_PER_SEC;
	int width = (int)strlen(BAR);

	if (!watch->shows_progress)
		return 0;
	fprintf(stderr, ERASE_LINE "[%-*.*s] %.0f of %.0f s; Ctrl-C reports now", width,
		(int)(width * MIN(seconds / total, 1) + 0.5), BAR, seconds, total);
	fflush(stderr);
	return 0;
}

static int explain(const struct watch *watch, int err)
{
	if (err)
		message(watch->set.program, OOM_MESSAGE);
	return err;
}

static int take_interval(struct watch *watch, struct run *run)
{
	int err;

	watch->spikes = watch->spikes ?: spikes_new();
	err = watch->spikes ? spikes_judge(watch->spikes, run) : -ENOMEM;
	if (err)
		return err;
	watch->digest.on_hold = spikes_lag(watch->spikes, run);
	return digest_interval(&watch->digest, run);
}

static int end_interval(void *ctx)
{
	struct watch *watch = ctx;
	int err = 0;

	if (!watch->output.format->whole_run)
		err = take_interval(watch, watch->set.run);
	return explain(watch, err) ?: show_progress(watch);
}

static bool is_skipped_for(const struct cell *note, const char *why)
{
	return !strcmp(note[NOTE_KIND].text, NOTE_SKIPPED) && !strcmp(note[NOTE_TEXT].text, why);
}

/* One line for all the collectors that were left out for the same reason as that in @first. */
static void show_skipped(const struct collector_set *set, size_t first)
{
	const struct table *notes = set->run->notes;
	const char *why = notes->rows[first][NOTE_TEXT].text;
	struct word_list names = {};

	for (size_t row = 0; row < notes->nr_rows; row++) {
		if (!is_skipped_for(notes->rows[row], why))
			continue;
		if (row < first)
			return;
		word_list_add(&names, notes->rows[row][NOTE_COLLECTOR].text);
	}
	message(set->program, "without %s: %s", names.words, why);
}

static void show_notes(const struct collector_set *set)
{
	const struct table *notes = set->run->notes;

	for (size_t row = 0; row < notes->nr_rows; row++) {
		if (!strcmp(notes->rows[row][NOTE_KIND].text, NOTE_SKIPPED))
			show_skipped(set, row);
		else if (set->opts.verbose || note_is_on_stacks(notes->rows[row]))
			message(set->program, "%s", notes->rows[row][NOTE_TEXT].text);
	}
}

static int write_findings(struct output *output, const struct watch *watch)
{
	struct triage_opts opts = { watch->set.opts.target.command, watch->spikes };

	return findings_write(output, watch->set.run, &opts);
}

/* A page or a recording gets the evidence too. */
static int write_result(struct output *output, const struct watch *watch)
{
	struct report about = run_about(watch->set.run);

	if (!output->format->whole_run)
		return write_findings(output, watch) ?: output_commit(output);
	return write_findings(output, watch) ?: output_write(output, &about)
			?: replay(output, watch->set.run, 0);
}

/* Whoever waited at a terminal should not have to open a file to learn the answer. */
static void show_screen_too(const struct watch *watch)
{
	const struct collector_set *set = &watch->set;
	struct output screen;

	if (!watch->output.path || !watch->output.format->whole_run || !isatty(STDOUT_FILENO) ||
	    output_open(&screen, set->program, &(struct output_opts){}, 0))
		return;
	write_findings(&screen, watch);
	output_close(&screen);
}

static int run(struct watch *watch)
{
	struct collector_set *set = &watch->set;
	int status, err;

	status = collector_set_open(set)
			 ?: output_open(&watch->output, set->program, &set->opts.output,
					OUTPUT_PRIVATE);
	if (status)
		return status;
	set->listener.streams = !watch->output.format->whole_run;
	status = collector_set_run(set);
	if (!status && explain(watch, digest_finish(&watch->digest, set->run)))
		status = EXIT_FAILURE;
	if (watch->shows_progress)
		fputs(ERASE_LINE, stderr);
	fflush(stderr);
	if (!status) {
		show_notes(set);
		write_result(&watch->output, watch);
		show_screen_too(watch);
	}
	err = output_close(&watch->output);
	if (err && err != -EPIPE)
		status = EXIT_FAILURE;
	return status ?: collector_set_exit_status(set);
}

static int triage_main(const struct usage *usage, int argc, char **argv)
{
	struct watch watch = {
		.set = { .program = argv[0],
			 .ctx = &watch,
			 .started = show_progress,
			 .interval_done = end_interval },
		.digest = { .trend = "use", .unwanted = "requests,segments" },
	};
	struct run_opts *opts = &watch.set.opts;
	int status;

	options_parse(usage, argc, argv, opts, &watch);
	/* A command decides how long it takes, and has the terminal meanwhile. */
	if (!opts->target.command) {
		opts->duration_ns = opts->duration_ns ?: DEFAULT_DURATION_NS;
		watch.set.judged_ns = opts->duration_ns;
		watch.shows_progress = isatty(STDERR_FILENO);
	}
	status = run(&watch);
	spikes_free(watch.spikes);
	collector_set_close(&watch.set);
	return status;
}

static const struct option_def options[] = {
	{ "interval", .arg = "TIME", INTERVAL_FIELD,
	  .doc = "The step in which trends are judged (1s)" },
	COLLECTOR_SET_OPTIONS(struct watch),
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
		.flags = COLLECTOR_SET_FLAGS | TRACES_THREADS,
		.options = options,
		.without = COLLECTOR_SET_WITHOUT ",interval",
	},
	.main = triage_main,
};
