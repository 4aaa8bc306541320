// SPDX-License-Identifier: MIT
/* asp-export: keeps a file of metrics up to date, for node_exporter's textfile collector. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/collector_set.h"
#include "cli/command.h"
#include "cli/export/metrics.h"
#include "cli/output.h"
#include "format/format.h"
#include "recording/load.h"
#include "sys/safe_path.h"

#define DEFAULT_INTERVAL_NS (5 * NSEC_PER_SEC)
#define FILE_MODE 0644

/* A file that others read while asp replaces it, again and again. They never see part of one. */
struct textfile {
	const char *path;
	FILE *published; /* kept open for its lock */
};

/*
 * Whether another process is publishing under this path.
 * Only a write lock counts, so that one who can merely read the file cannot keep asp out.
 */
static bool textfile_is_taken(const struct textfile *textfile)
{
	int fd = open(textfile->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct flock lock = { .l_type = F_RDLCK };
	bool taken;

	if (fd < 0)
		return false;
	taken = !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
	close(fd);
	return taken;
}

/* O_EXCL follows no link. The name is fixed, so that kills leave one stray file at most. */
static FILE *create(const char *path)
{
	FILE *file;
	int fd;

	unlink(path);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return NULL;
	/* A file system that has no locks is still good to write to. */
	fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK });
	file = fdopen(fd, "w");
	if (!file)
		close(fd);
	return file;
}

static bool is_still_ours(const struct textfile *textfile)
{
	struct stat ours, named;

	return !fstat(fileno(textfile->published), &ours) && !lstat(textfile->path, &named) &&
	       ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

/* With @remove, the file goes, unless another has taken its place. */
static void textfile_close(struct textfile *textfile, bool remove)
{
	if (!textfile->published)
		return;
	if (remove && is_still_ours(textfile))
		unlink(textfile->path);
	fclose(textfile->published);
	textfile->published = NULL;
}

/*
 * Publishes the metrics, for all to read. After a failure the last version is still there.
 * No fsync(): the figures mean nothing after a crash, and a slow disk must not hold asp.
 */
static int textfile_replace(struct textfile *textfile, struct prom_store *store)
{
	char draft[PATH_MAX];
	FILE *file;
	int err;

	if (snprintf(draft, sizeof(draft), "%s.tmp", textfile->path) >= (int)sizeof(draft))
		return -ENAMETOOLONG;
	file = create(draft);
	if (!file)
		return -errno;
	prom_store_write(store, file);
	if (fflush(file) || ferror(file) || fchmod(fileno(file), FILE_MODE) ||
	    rename(draft, textfile->path)) {
		err = -(errno ?: EIO);
		unlink(draft);
		fclose(file);
		return err;
	}
	textfile_close(textfile, false);
	textfile->published = file;
	return 0;
}

struct exporter {
	struct collector_set set;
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

/* What could not be written stays in the totals, and is in the next file that can be. */
static void replace_file(struct exporter *exporter)
{
	const char *program = exporter->set.program, *path = exporter->file.path;
	int err = textfile_replace(&exporter->file, exporter->store);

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
		message(exporter->set.program, "%s", strerror(-err));
	return err;
}

static int publish(void *ctx)
{
	struct exporter *exporter = ctx;
	struct collector_set *set = &exporter->set;
	int err = account_update(&exporter->account, exporter->store, exporter->wanted.words,
				 set->running.words);

	if (err)
		return explain(exporter, err);
	collector_set_show_new_notes(set);
	/*
	 * Before the write, so that a series is absent from a file before it can start over. And
	 * not while writes fail, or its last counts would never be seen.
	 */
	prom_store_age(exporter->store, clock_ns(CLOCK_MONOTONIC),
		       exporter->write_err ? UINT64_MAX : exporter->expire_ns);
	replace_file(exporter);
	prom_store_end_round(exporter->store);
	if (*set->running.words)
		return 0;
	message(set->program, "no collector is left");
	return -ECANCELED;
}

static int add_report(void *ctx, const struct report *report)
{
	struct exporter *exporter = ctx;

	return explain(exporter, prom_add_report(exporter->store, report, export_choices));
}

static const char *find_misuse(const struct exporter *exporter)
{
	const char *path = exporter->set.opts.output.path, *only = exporter->set.only.words;

	if (!path)
		return "give -o FILE.prom, in the folder of node_exporter's textfile collector";
	if (format_by_ending(path) != &prom_format)
		return "node_exporter reads only files that end in .prom; give -o such a name";
	if (list_has(only, "profile") || list_has(only, "offcpu"))
		return "profile and offcpu take stacks, which make no metrics; asp-record keeps them";
	return NULL;
}

/* The file itself is replaced and never followed, so only the way to its folder matters. */
static int check_path(const char *program, const char *path)
{
	char beside[PATH_MAX], name[NAME_MAX + 1];
	struct problem problem = {};
	bool is_recording;
	int fd;

	snprintf(beside, sizeof(beside), "%.*s.", (int)(basename(path) - path), path);
	fd = safe_path_resolve(beside, name, &problem);
	if (fd >= 0)
		close(fd);
	if (*problem.text) {
		message(program, "cannot write %s: %s; give -o another path", path, problem.text);
		return EXIT_FAILURE;
	}
	fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return EXIT_SUCCESS;
	is_recording = recording_is_in(fd);
	close(fd);
	if (is_recording)
		message(program, "%s holds a recording; move it, or give -o another path", path);
	return is_recording ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* An empty file first: it shows at once whether the path will do, and holds the lock. */
static int claim_file(struct exporter *exporter)
{
	const char *program = exporter->set.program, *path = exporter->file.path;
	int err;

	if (check_path(program, path))
		return EXIT_FAILURE;
	if (textfile_is_taken(&exporter->file)) {
		message(program,
			"another asp-export is writing %s; stop it, or give -o another path", path);
		return EXIT_FAILURE;
	}
	err = textfile_replace(&exporter->file, exporter->store);
	if (!err || err == -ENOSPC || err == -EDQUOT)
		return EXIT_SUCCESS;
	message(program, "cannot write %s: %s; -o takes a file in a folder that asp may write to",
		path, strerror(-err));
	return EXIT_FAILURE;
}

static int prepare(struct exporter *exporter, const struct collector_set_member *members)
{
	struct collector_set *set = &exporter->set;

	set->members = members;
	for (; members->name; members++) {
		if (collector_set_wants(set, members))
			word_list_add(&exporter->wanted, members->name);
	}
	set->opts.interval_ns = set->opts.interval_ns ?: DEFAULT_INTERVAL_NS;
	/* With no key at all, syscalls would keep a row for each process. */
	word_list_add(&set->opts.by, exporter->no_cgroups ? "syscall" : "cgroup");
	exporter->file.path = set->opts.output.path;
	exporter->store = prom_store_new(exporter->max_series);
	if (exporter->store)
		return EXIT_SUCCESS;
	explain(exporter, -ENOMEM);
	return EXIT_FAILURE;
}

static int run(struct exporter *exporter)
{
	const struct collector_set_member members[] = {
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
	struct collector_set *set = &exporter->set;
	const char *misuse = find_misuse(exporter);
	int status;

	if (misuse) {
		message(set->program, "%s", misuse);
		return EXIT_USAGE;
	}
	status = prepare(exporter, members) ?: collector_set_open(set) ?: claim_file(exporter);
	status = status ?: collector_set_run(set) ?: collector_set_exit_status(set);
	if (!status && exporter->leave_file && exporter->write_err)
		return EXIT_FAILURE;
	return status;
}

static int export_main(const struct usage *usage, int argc, char **argv)
{
	struct exporter exporter = {
		.set = { .program = argv[0],
			 .ctx = &exporter,
			 .started = publish,
			 .report = add_report,
			 .interval_done = publish },
		.max_series = 200,
		.expire_ns = 300 * NSEC_PER_SEC,
	};
	int status;

	options_parse(usage, argc, argv, &exporter.set.opts, &exporter);
	status = run(&exporter);
	textfile_close(&exporter.file, !exporter.leave_file);
	prom_store_free(exporter.store);
	collector_set_close(&exporter.set);
	return status;
}

#define FIELD(type, field) OWN_FIELD(type, struct exporter, field)

static const struct option_def options[] = {
	{ "output", .key = 'o', .arg = "FILE", SHARED_FIELD(OPTION_TEXT, output.path),
	  .doc = "Keep FILE, which ends in .prom, up to date" },
	{ "interval", .arg = "TIME", INTERVAL_FIELD, .doc = "Rewrite it this often (5s)" },
	{ "leave-file", FIELD(OPTION_FLAG, leave_file), .doc = "Do not remove it at exit" },
	{ "all", FIELD(OPTION_FLAG, set.all), .doc = "Add red, tsa, syscalls, use and pmu" },
	{ "only", .arg = "LIST", FIELD(OPTION_WORDS, set.only), .words = collector_names,
	  .doc = "Just these collectors (runqlat, biolat, tcpretrans, accept)" },
	{ "skip", .arg = "LIST", FIELD(OPTION_WORDS, set.skip), .words = collector_names,
	  .doc = "Leave out these collectors" },
	{ "accept-wait", FIELD(OPTION_FLAG, accept_wait),
	  .doc = "Time the waits in accept queues, which costs a little for each connection" },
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
		.without = COLLECTOR_SET_WITHOUT ",format,output,force,interval",
	},
	.main = export_main,
};
