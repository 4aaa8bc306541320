// SPDX-License-Identifier: MIT
#include "cli/output.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/options.h"
#include "collect/collector.h"
#include "format/printable.h"
#include "model/run.h"
#include "recording/import/import.h"
#include "recording/load.h"
#include "sys/oom.h"
#include "util.h"

#define NEEDS_THREADS "the %s format is for the data of asp-why or asp-tsa, and this has neither"

/* A recording cannot be made again: none is overwritten unasked, and it overwrites nothing. */
static bool is_protected(const struct output *output, unsigned int flags)
{
	const struct format *implied = format_by_ending(output->path);
	struct stat old;

	if (output->file.old < 0 || (!fstat(output->file.old, &old) && !old.st_size))
		return false;
	return flags & OUTPUT_RECORDS || output->format->whole_run ||
	       (implied && implied->whole_run) || recording_is_in(output->file.old);
}

/* Metrics have no stacks, and are for a scraper that runs as another user. */
static bool is_private(const struct format *format, unsigned int flags)
{
	return format->whole_run ||
	       (flags & (OUTPUT_STACKS | OUTPUT_PRIVATE) && format != &prom_format);
}

static bool names_a_picture(const char *path)
{
	const char *ending = strrchr(path, '.');

	return ending && list_has(".svg,.png,.pdf", ending);
}

const struct format *output_format_asked(const struct output_opts *opts)
{
	const char *path = output_opts_file(opts);

	if (opts->format)
		return format_by_name(opts->format);
	return path ? format_by_ending(path) : NULL;
}

static int pick_format(struct output *output, const struct output_opts *opts, unsigned int flags)
{
	bool has_stacks = flags & OUTPUT_STACKS;
	bool to_terminal = !output->path && isatty(STDOUT_FILENO);

	if (output->path && names_a_picture(output->path)) {
		message(output->program,
			"asp draws no pictures such as %s; pipe folded stacks to flamegraph.pl",
			output->path);
		return EXIT_USAGE;
	}
	output->format = output_format_asked(opts);
	if (!output->format && opts->format) {
		message(output->program, "no format is called '%s'; --help lists them",
			opts->format);
		return EXIT_USAGE;
	}
	if (!output->format)
		output->format = has_stacks && !to_terminal ? &folded_format : &text_format;
	if (output->format->binary && to_terminal) {
		message(output->program, "%s is not for a terminal; give -o FILE",
			output->format->binary);
		return EXIT_USAGE;
	}
	if (output->format->needs_stacks && !has_stacks) {
		message(output->program, "the %s format is for stacks; use --format text or json",
			output->format->name);
		return EXIT_USAGE;
	}
	if (output->format->needs_threads && flags & OUTPUT_NO_THREADS) {
		message(output->program, NEEDS_THREADS, output->format->name);
		return EXIT_USAGE;
	}
	return EXIT_SUCCESS;
}

static void discard_file(void *file)
{
	outfile_discard(file);
}

static int open_file(struct output *output, bool force, unsigned int flags)
{
	struct outfile *file = &output->file;
	struct problem problem;
	int err;

	if (flags & OUTPUT_DATED) {
		err = outfile_open_dated(file, output->path, recording_format.endings,
					 output->dated_path, &problem);
		output->path = output->dated_path;
	} else {
		err = outfile_open(file, output->path, is_private(output->format, flags), &problem);
	}
	if (err) {
		message(output->program, "cannot write %s: %s; give -o another path", output->path,
			problem.text);
		return EXIT_FAILURE;
	}
	if (!force && is_protected(output, flags)) {
		message(output->program,
			"%s exists; give -o another path, or add --force to overwrite it",
			output->path);
		outfile_close(file);
		return EXIT_FAILURE;
	}
	oom_set_clean_up(discard_file, file);
	return EXIT_SUCCESS;
}

static const struct layout *layout_of(const char *command)
{
	return collector_layout(command) ?: import_layout(command);
}

int output_open(struct output *output, const char *program, const struct output_opts *opts,
		unsigned int flags)
{
	struct winsize window;
	int status;

	*output = (struct output){
		.program = program,
		.path = output_opts_file(opts),
		.sink = { .timestamps = opts->timestamps,
			  .milliseconds = opts->milliseconds,
			  .layout_of = layout_of },
	};
	status = pick_format(output, opts, flags);
	if (!status && output->path)
		status = open_file(output, opts->force, flags);
	if (status)
		return status;
	if (!output->path)
		outfile_lock(STDOUT_FILENO);
	output->sink.file = output->path ? output->file.stream : stdout;
	if (!ioctl(fileno(output->sink.file), TIOCGWINSZ, &window))
		output->sink.width = window.ws_col;
	return EXIT_SUCCESS;
}

/* Explains the first error, and returns @err. */
static int fail(struct output *output, int err)
{
	if (!err || output->err)
		return err;
	output->err = err;
	if (err == -ENOMEM)
		message(output->program, OOM_MESSAGE);
	else if (err == -ENODATA && output->format->needs_threads)
		message(output->program, NEEDS_THREADS, output->format->name);
	else if (err == -EEXIST)
		message(output->program,
			"another file has become %s, so the data is beside it, in %s", output->path,
			output->file.draft);
	else if (err != -EPIPE)
		message(output->program, "cannot write %s: %s%s", output->path ?: "the output",
			strerror(-err),
			err == -ENOSPC ? "; free some space or write elsewhere" : "");
	return err;
}

/* Takes a format's result, and finds the write errors that it left in the stream. */
static int flush(struct output *output, int err)
{
	if (fflush(output->sink.file) || ferror(output->sink.file))
		err = -(errno ?: EIO);
	return fail(output, err);
}

static bool can_publish(const struct output *output)
{
	return output->path && output->file.state != OUTFILE_PUBLISHED && output->has_data &&
	       !output->err;
}

/* Lets a live run be read as it goes, and outlive a kill. Some formats write only at the end. */
static int publish_so_far(struct output *output)
{
	if (output->at_once || !can_publish(output) || ftell(output->sink.file) <= 0)
		return 0;
	return fail(output, outfile_publish(&output->file));
}

int output_write(struct output *output, const struct report *report)
{
	int err = flush(output, output->format->write(&output->sink, report));

	output->begun = true;
	output->has_data |= strcmp(report->command, RUN_COMMAND) != 0;
	/* Events in a recording count only once their interval has ended. */
	if (err || !report->events_only || output->format->commit)
		return err;
	return publish_so_far(output);
}

int output_commit(struct output *output)
{
	int err = 0;

	if (output->begun && output->format->commit)
		err = flush(output, output->format->commit(&output->sink));
	return err ?: publish_so_far(output);
}

int output_fail(struct output *output, int err)
{
	return flush(output, err);
}

static void close_file(struct output *output)
{
	/* Or a power failure could leave neither the old data nor the new. */
	if (can_publish(output) && output->file.state == OUTFILE_DRAFT &&
	    fdatasync(fileno(output->sink.file)) && errno != EINVAL)
		fail(output, -errno);
	if (can_publish(output))
		fail(output, outfile_publish(&output->file));
	oom_set_clean_up(NULL, NULL);
	fail(output, outfile_close(&output->file));
}

int output_close(struct output *output)
{
	if (!output->sink.file)
		return 0;
	if (output->begun && output->format->finish)
		flush(output, output->format->finish(&output->sink));
	if (output->path)
		close_file(output);
	output->sink.file = NULL;
	return output->err;
}

void message(const char *program, const char *fmt, ...)
{
	char text[1024];

	text_format_args(text, sizeof(text), fmt);
	fprintf(stderr, "%s: ", program);
	printable_put(stderr, text, "");
	fputc('\n', stderr);
}
