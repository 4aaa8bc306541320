// SPDX-License-Identifier: MIT
#include "cli/flight/flight.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli/flight/save.h"
#include "cli/flight/watch.h"
#include "cli/message.h"
#include "format/format.h"
#include "model/units.h"

#define DEFAULT_MAX_BYTES (32 << 20)
#define DEFAULT_MAX_SAVES 10
#define WINDOW_NS (10 * NSEC_PER_SEC)

struct flight {
	struct flight_opts opts;
	struct survey *survey;
	char stem[PATH_MAX];
	sigset_t request;
	struct ring *ring;
	struct flight_watch *watch; /* NULL unless findings can still cause a save */
	struct flight_save save;
	bool saving, for_finding;
	uint64_t nr_saves; /* for findings */
};

const char *flight_find_misuse(const struct flight_opts *opts, const struct run_opts *run_opts)
{
	const char *path = run_opts->output.path;
	const struct format *format = path ? format_by_ending(path) : NULL;

	if (!opts->keep_ns && (opts->max_bytes || opts->save_on || opts->no_final_save))
		return "--max-size, --save-on and --no-final-save are for the flight recorder; add --keep 10m";
	if (!opts->save_on && (opts->hold_off_ns || opts->max_saves))
		return "--hold-off and --max-saves are for findings; add --save-on any";
	if (!opts->keep_ns)
		return NULL;
	if (opts->keep_ns < (run_opts->interval_ns ?: NSEC_PER_SEC))
		return "--keep is shorter than an interval; raise it, or lower --interval";
	if (run_opts->output.force)
		return "--keep gives each save a new name, and overwrites nothing; leave out --force";
	if ((format && format != &recording_format) || (path && !strcmp(path, "-")))
		return "--keep saves recordings, which asp-report converts; give -o a directory or NAME.asp";
	return NULL;
}

/* The verdict on what to trust is of the whole run, and so would be untrue of a save. */
static int copy_about(struct run *to, const struct run *from)
{
	int err = 0;

	for (size_t row = 0; !err && row < from->host->nr_rows; row++)
		err = table_add(to->host, from->host->rows[row]);
	for (size_t row = 0; !err && row < from->notes->nr_rows; row++) {
		if (strcmp(from->notes->rows[row][NOTE_KIND].text, NOTE_TRUST) != 0)
			err = table_add(to->notes, from->notes->rows[row]);
	}
	return err;
}

static int describe_save(const struct flight *flight, struct flight_save *save)
{
	char text[sizeof(save->why) + 16];
	int err;

	save->about = run_new();
	if (!save->about)
		return -ENOMEM;
	snprintf(text, sizeof(text), "saved %s", save->why);
	err = run_note(save->about, NOTE_SAVED, NULL, text);
	if (!err && save->excerpt.cramped) {
		snprintf(save->shortfall, sizeof(save->shortfall),
			 "--max-size %s had room for only %s of the %s to keep",
			 quantity_of((double)flight->opts.max_bytes, UNIT_BYTES).text,
			 quantity_of((double)save->excerpt.duration_ns, UNIT_NS).text,
			 quantity_of((double)flight->opts.keep_ns, UNIT_NS).text);
		err = run_note(save->about, NOTE_SIZE_LIMIT, NULL, save->shortfall);
	}
	return err ?: copy_about(save->about, flight->survey->run);
}

/* For a @finding if there is one, or else because it was @requested, or the run has ended. */
static void start_save(struct flight *flight, const char *finding, bool requested)
{
	struct flight_save *save = &flight->save;

	save->program = flight->survey->program;
	save->stem = flight->stem;
	if (finding)
		snprintf(save->why, sizeof(save->why), "for %s", finding);
	else
		snprintf(save->why, sizeof(save->why),
			 requested ? "on SIGUSR1" : "as the run ended");
	flight->saving = true;
	flight->for_finding = finding;
	flight_save_start(save,
			  ring_take(flight->ring, &save->excerpt) ?: describe_save(flight, save));
}

static int finish_save(struct flight *flight)
{
	int err = flight_save_finish(&flight->save);

	flight->saving = false;
	if (!flight->for_finding)
		return err;
	flight->for_finding = false;
	flight_watch_saved(flight->watch, err);
	if (!err && ++flight->nr_saves == flight->opts.max_saves) {
		message(flight->survey->program,
			"--max-saves %" PRIu64
			" is reached: findings cause no more saves, but SIGUSR1 does",
			flight->nr_saves);
		flight_watch_free(flight->watch);
		flight->watch = NULL;
	}
	return err;
}

static bool take_request(const struct flight *flight)
{
	return sigtimedwait(&flight->request, NULL, &(struct timespec){}) > 0;
}

/* One save at a time: a signal or a finding that comes meanwhile waits for its turn. */
static void save_if_due(struct flight *flight)
{
	const char *finding;

	if (flight->saving && flight->save.done)
		finish_save(flight);
	if (flight->saving)
		return;
	if (take_request(flight))
		start_save(flight, NULL, true);
	else if (flight->watch && (finding = flight_watch_take(flight->watch, false)))
		start_save(flight, finding, false);
}

static int explain(const struct flight *flight, int err)
{
	if (err)
		message(flight->survey->program, "cannot go on recording: %s", strerror(-err));
	return err;
}

static int announce(void *ctx)
{
	const struct flight *flight = ctx;

	message(flight->survey->program,
		"holding the last %s in at most %s; kill -USR1 %d saves it as %s-DATE-TIME.asp",
		quantity_of((double)flight->opts.keep_ns, UNIT_NS).text,
		quantity_of((double)flight->opts.max_bytes, UNIT_BYTES).text, getpid(),
		flight->stem);
	survey_show_new_notes(flight->survey);
	return 0;
}

static int add_report(void *ctx, const struct report *report)
{
	struct flight *flight = ctx;
	int err = ring_add(flight->ring, report);

	if (!err && flight->watch)
		err = flight_watch_add(flight->watch, report);
	return explain(flight, err);
}

static int end_interval(void *ctx)
{
	struct flight *flight = ctx;
	int err = ring_commit(flight->ring);

	survey_show_new_notes(flight->survey);
	if (!err && flight->watch)
		err = flight_watch_commit(flight->watch);
	if (!err && !session_is_over(flight->survey->session))
		save_if_due(flight);
	return explain(flight, err);
}

/* Whatever ended the run may be the incident. */
static int save_at_end(struct flight *flight)
{
	const char *finding = NULL;
	bool requested;

	if (flight->saving)
		finish_save(flight);
	requested = take_request(flight);
	if (flight->watch)
		finding = flight_watch_take(flight->watch, true);
	if (flight->opts.no_final_save && !requested && !finding)
		return 0;
	start_save(flight, finding, requested);
	return flight_save_finish(&flight->save);
}

static int prepare(struct flight *flight)
{
	const struct flight_opts *opts = &flight->opts;
	const struct flight_watch_opts watch_opts = {
		.program = flight->survey->program,
		.kinds = opts->save_on,
		.window_ns = MIN(WINDOW_NS, opts->keep_ns),
		.hold_off_ns = opts->hold_off_ns ?: opts->keep_ns / 2,
	};

	flight->ring = ring_new(opts->keep_ns, opts->max_bytes);
	if (opts->save_on)
		flight->watch = flight_watch_new(&watch_opts, flight->survey->run);
	if (flight->ring && (flight->watch || !opts->save_on))
		return EXIT_SUCCESS;
	explain(flight, -ENOMEM);
	return EXIT_FAILURE;
}

int flight_run(const struct flight_opts *opts, struct survey *survey)
{
	struct flight flight = { .opts = *opts, .survey = survey };
	int status;

	flight.opts.max_bytes = opts->max_bytes ?: DEFAULT_MAX_BYTES;
	flight.opts.max_saves = opts->max_saves ?: DEFAULT_MAX_SAVES;
	survey->ctx = &flight;
	survey->started = announce;
	survey->report = add_report;
	survey->interval_done = end_interval;
	/* Before any thread exists. The signal stays pending until an interval ends. */
	sigemptyset(&flight.request);
	sigaddset(&flight.request, SIGUSR1);
	sigprocmask(SIG_BLOCK, &flight.request, NULL);

	survey->judged_ns = opts->save_on ? MIN(WINDOW_NS, opts->keep_ns) : opts->keep_ns;
	status = flight_save_stem(survey->program, survey->opts.output.path, flight.stem)
			 ?: survey_open(survey) ?: prepare(&flight);
	if (status)
		goto out;
	survey->listener.streams = true;
	status = survey_run(survey);
	if (!ring_is_empty(flight.ring) && save_at_end(&flight))
		status = EXIT_FAILURE;
	survey_show_new_notes(survey);
out:
	flight_watch_free(flight.watch);
	ring_free(flight.ring);
	return status ?: survey_exit_status(survey);
}
