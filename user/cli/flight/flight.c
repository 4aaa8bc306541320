// SPDX-License-Identifier: MIT
#include "cli/flight/flight.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/flight/disk_limit.h"
#include "cli/output.h"
#include "collect/session.h"
#include "format/format.h"
#include "model/run.h"
#include "model/units.h"
#include "recording/ring.h"
#include "sys/outfile.h"

#define DEFAULT_MAX_BYTES (32 << 20)
#define DEFAULT_MAX_DISK_BYTES (1 << 30)
#define MIN_SAVES_ON_DISK 4 /* by default */
#define DEFAULT_AFTER_NS (30 * NSEC_PER_SEC)
#define WINDOW_NS (10 * NSEC_PER_SEC)
#define ENDING ".asp"
#define LONGEST_SUFFIX "-20260101-120000_1000" ENDING

/* One save of the flight recorder. It has a thread, since an incident may well be a slow disk. */
struct flight_save {
	const char *program;
	const char *stem;        /* of the file's path */
	uint64_t max_disk_bytes; /* 0 for no limit */
	struct ring_excerpt excerpt;
	struct run *about; /* the host and the notes */
	char why[512];
	char shortfall[192]; /* empty unless the size limited the span */

	bool started;
	pthread_t thread;
	atomic_bool done;
	unsigned int nr_removed;
	int err;
};

/* Better now than when the incident comes. */
static int check_stem(const char *stem, struct problem *problem)
{
	char path[PATH_MAX], name[NAME_MAX + 1];
	int dir = -ENAMETOOLONG, err;

	*problem->text = '\0';
	if (snprintf(path, sizeof(path), "%s" LONGEST_SUFFIX, stem) < PATH_MAX)
		dir = safe_path_resolve(path, name, problem);
	err = dir < 0 ? dir : faccessat(dir, ".", W_OK, AT_EACCESS) ? -errno : 0;
	if (dir >= 0)
		close(dir);
	return !err || *problem->text ? err : problem_set(problem, err, "%s", strerror(-err));
}

/* From -o, which may be a file's name, a directory or NULL. Returns an exit status. */
static int flight_save_stem(const char *program, const char *path, char stem[PATH_MAX])
{
	struct problem problem;
	struct stat file;
	char *ending;
	int err;

	if (!path || path[strlen(path) - 1] == '/')
		snprintf(stem, PATH_MAX, "%sasp", path ?: "");
	else if (!stat(path, &file) && S_ISDIR(file.st_mode))
		snprintf(stem, PATH_MAX, "%s/asp", path);
	else
		snprintf(stem, PATH_MAX, "%s", path);
	ending = strrchr(stem, '.');
	if (ending && !strcmp(ending, ENDING))
		*ending = '\0';
	err = check_stem(stem, &problem);
	if (err)
		message(program,
			"cannot save to %.400s-DATE-TIME" ENDING ": %s; give -o another path", stem,
			problem.text);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Room is made first, so that the limit holds at every moment. */
static int keep_to_limit(struct flight_save *save, const struct outfile *file)
{
	int err;

	if (!save->max_disk_bytes)
		return 0;
	if (save->excerpt.max_bytes > save->max_disk_bytes)
		return -EDQUOT;
	err = disk_limit_trim(file->dir, basename(save->stem),
			      save->max_disk_bytes - save->excerpt.max_bytes, &save->nr_removed);
	return err ?: disk_limit_mark(file->stream, file->name);
}

/* Returns the size. It is synced, as the machine may not have long to live. */
static long write_file(struct flight_save *save, char path[PATH_MAX])
{
	struct report about = run_about(save->about);
	struct problem problem;
	struct outfile file;
	int err = outfile_open_dated(&file, save->stem, ENDING, path, &problem), close_err;
	long size;

	if (err)
		return err;
	err = keep_to_limit(save, &file) ?: ring_excerpt_write(&save->excerpt, &about, file.stream);
	if (!err)
		err = fsync(fileno(file.stream)) ? -errno : outfile_publish(&file);
	size = ftell(file.stream);
	close_err = outfile_close(&file);
	return err ?: close_err ?: size;
}

static const char *remedy_for(int err)
{
	if (err == -EDQUOT)
		return "; raise --max-disk, or the file system's quota";
	return err == -ENOSPC ? "; free some space" : "";
}

static void conclude(struct flight_save *save, const char *path, long size)
{
	save->err = size < 0 ? (int)size : 0;
	flockfile(stderr);
	if (save->nr_removed)
		message(save->program, "removed %u old save%s to keep within --max-disk %s",
			save->nr_removed, save->nr_removed == 1 ? "" : "s",
			quantity_of((double)save->max_disk_bytes, UNIT_BYTES).text);
	if (save->err)
		message(save->program, "cannot save %s: %s%s", path, strerror(-save->err),
			remedy_for(save->err));
	else
		message(save->program, "saved %s, the last %s in %s, %s", path,
			quantity_of((double)save->excerpt.duration_ns, UNIT_NS).text,
			quantity_of((double)size, UNIT_BYTES).text, save->why);
	if (!save->err && *save->shortfall)
		message(save->program, "%s", save->shortfall);
	funlockfile(stderr);
	save->done = true;
}

static void *save_main(void *arg)
{
	char path[PATH_MAX];
	sigset_t all;

	/* A write past RLIMIT_FSIZE is then a failure like any other. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	conclude(arg, path, write_file(arg, path));
	return NULL;
}

/* Says on stderr how it went. With @err, it has failed already. */
static void flight_save_start(struct flight_save *save, int err)
{
	err = err ?: -pthread_create(&save->thread, NULL, save_main, save);
	save->started = !err;
	if (err)
		conclude(save, save->stem, err);
}

/* Waits for it if need be, releases and zeroes it, and returns its result. */
static int flight_save_finish(struct flight_save *save)
{
	int err;

	if (save->started)
		pthread_join(save->thread, NULL);
	err = save->err;
	ring_excerpt_release(&save->excerpt);
	run_free(save->about);
	memset(save, 0, sizeof(*save));
	return err;
}

struct flight {
	struct flight_opts opts;
	struct collector_set *set;
	char stem[PATH_MAX];
	sigset_t request;
	bool is_requested;
	bool needs_why;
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
	bool has_after = opts->after_ns != FLIGHT_DEFAULT_AFTER;

	if (!opts->keep_ns &&
	    (opts->max_bytes || opts->max_disk_bytes || opts->save_on.given || opts->no_final_save))
		return "--max-size, --max-disk, --save-on and --no-final-save are for the flight recorder; add --keep 10m";
	if (!opts->save_on.given && (has_after || opts->hold_off_ns || opts->max_saves))
		return "--after, --hold-off and --max-saves are for findings; add --save-on any";
	if (!opts->keep_ns)
		return NULL;
	if (opts->keep_ns < (run_opts->interval_ns ?: NSEC_PER_SEC))
		return "--keep is shorter than an interval; raise it, or lower --interval";
	if (has_after && opts->after_ns > opts->keep_ns / 2)
		return "--after leaves too little of what led to a finding; make --keep at least twice as long";
	if (opts->max_disk_bytes && opts->max_bytes > opts->max_disk_bytes)
		return "--max-disk has no room for one save; raise it, or lower --max-size";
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
	return err ?: copy_about(save->about, flight->set->run);
}

/* For a @finding if there is one, or else because it was requested, or the run has ended. */
static void start_save(struct flight *flight, const char *finding)
{
	struct flight_save *save = &flight->save;

	save->program = flight->set->program;
	save->stem = flight->stem;
	save->max_disk_bytes = flight->opts.max_disk_bytes;
	if (finding)
		snprintf(save->why, sizeof(save->why), "for %s", finding);
	else
		snprintf(save->why, sizeof(save->why),
			 flight->is_requested ? "on SIGUSR1" : "as the run ended");
	flight->is_requested = false;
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
		message(flight->set->program,
			"--max-saves %" PRIu64
			" is reached: findings cause no more saves, but SIGUSR1 does",
			flight->nr_saves);
		flight_watch_free(flight->watch);
		flight->watch = NULL;
	}
	return err;
}

/* Before an interval ends, so that the moment of the signal is in the save. */
static void note_request(void *ctx)
{
	struct flight *flight = ctx;

	flight->is_requested |= sigtimedwait(&flight->request, NULL, &(struct timespec){}) > 0;
}

/* One save at a time: a signal or a finding that comes meanwhile waits for its turn. */
static void save_if_due(struct flight *flight)
{
	const char *finding;

	if (flight->saving && flight->save.done)
		finish_save(flight);
	if (flight->saving)
		return;
	if (flight->is_requested)
		start_save(flight, NULL);
	else if (flight->watch &&
		 (finding = flight_watch_take(flight->watch, ring_reach_ns(flight->ring), false)))
		start_save(flight, finding);
}

static int explain(const struct flight *flight, int err)
{
	if (err)
		message(flight->set->program, "cannot go on recording: %s", strerror(-err));
	return err;
}

static int announce(void *ctx)
{
	struct flight *flight = ctx;

	flight->needs_why = flight_names_kind(&flight->opts.save_on, "slow-requests") &&
			    list_has(flight->set->running.words, "why");
	message(flight->set->program,
		"holding the last %s in at most %s; kill -USR1 %d saves it as %s-DATE-TIME.asp",
		quantity_of((double)flight->opts.keep_ns, UNIT_NS).text,
		quantity_of((double)flight->opts.max_bytes, UNIT_BYTES).text, getpid(),
		flight->stem);
	if (flight->opts.max_disk_bytes)
		message(flight->set->program, "the oldest saves are removed to keep within %s",
			quantity_of((double)flight->opts.max_disk_bytes, UNIT_BYTES).text);
	collector_set_show_new_notes(flight->set);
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

/* To go on would pass for a quiet machine. A service manager restarts one that ends. */
static int check_collectors(const struct flight *flight)
{
	const struct collector_set *set = flight->set;

	if (!*set->running.words)
		message(set->program, "no collector is left; start asp again");
	else if (flight->needs_why && !list_has(set->running.words, "why"))
		message(set->program, "slow requests can no longer be found; start asp again");
	else
		return 0;
	return -ECANCELED;
}

static int end_interval(void *ctx)
{
	struct flight *flight = ctx;
	int err = ring_commit(flight->ring);

	collector_set_show_new_notes(flight->set);
	if (!err && flight->watch)
		err = flight_watch_commit(flight->watch, session_is_over(flight->set->session));
	if (!err && !session_is_over(flight->set->session))
		save_if_due(flight);
	return explain(flight, err) ?: check_collectors(flight);
}

/* Whatever ended the run may be the incident. */
static int save_at_end(struct flight *flight)
{
	const char *finding = NULL;

	if (flight->saving)
		finish_save(flight);
	note_request(flight);
	if (flight->watch)
		finding = flight_watch_take(flight->watch, ring_reach_ns(flight->ring), true);
	if (flight->opts.no_final_save && !flight->is_requested && !finding)
		return 0;
	start_save(flight, finding);
	return flight_save_finish(&flight->save);
}

/* What was judged must still be held when it is saved, up to half of the span later. */
static uint64_t window_ns(const struct flight_opts *opts)
{
	return MIN(WINDOW_NS, opts->keep_ns / 2);
}

static int prepare(struct flight *flight)
{
	const struct flight_opts *opts = &flight->opts;
	const struct flight_watch_opts watch_opts = {
		.program = flight->set->program,
		.kinds = opts->save_on,
		.window_ns = window_ns(opts),
		.after_ns = opts->after_ns,
		.hold_off_ns = opts->hold_off_ns,
	};

	flight->ring = ring_new(opts->keep_ns, opts->max_bytes);
	if (opts->save_on.given)
		flight->watch = flight_watch_new(&watch_opts, flight->set->run);
	if (flight->ring && (flight->watch || !opts->save_on.given))
		return EXIT_SUCCESS;
	explain(flight, -ENOMEM);
	return EXIT_FAILURE;
}

static void set_defaults(struct flight_opts *opts)
{
	if (!opts->max_disk_bytes && opts->save_on.given)
		opts->max_disk_bytes = DEFAULT_MAX_DISK_BYTES;
	if (!opts->max_bytes)
		opts->max_bytes = MIN(opts->max_disk_bytes / MIN_SAVES_ON_DISK ?: UINT64_MAX,
				      DEFAULT_MAX_BYTES);
	if (opts->after_ns == FLIGHT_DEFAULT_AFTER)
		opts->after_ns = DEFAULT_AFTER_NS;
	opts->hold_off_ns = opts->hold_off_ns ?: opts->keep_ns / 2;
}

int flight_run(const struct flight_opts *opts, struct collector_set *set)
{
	struct flight flight = { .opts = *opts, .set = set };
	int status;

	set_defaults(&flight.opts);
	set->ctx = &flight;
	set->started = announce;
	set->interval_ending = note_request;
	set->report = add_report;
	set->interval_done = end_interval;
	/* Before any thread exists. The signal stays pending until an interval ends. */
	sigemptyset(&flight.request);
	sigaddset(&flight.request, SIGUSR1);
	sigprocmask(SIG_BLOCK, &flight.request, NULL);

	set->judged_ns = opts->save_on.given ? window_ns(opts) : opts->keep_ns;
	status = flight_save_stem(set->program, set->opts.output.path, flight.stem)
			 ?: collector_set_open(set) ?: prepare(&flight);
	if (status)
		goto out;
	set->listener.streams = true;
	status = collector_set_run(set);
	if (!ring_is_empty(flight.ring) && save_at_end(&flight))
		status = EXIT_FAILURE;
	collector_set_show_new_notes(set);
out:
	flight_watch_free(flight.watch);
	ring_free(flight.ring);
	return status ?: collector_set_exit_status(set);
}
