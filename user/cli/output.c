// SPDX-License-Identifier: MIT
#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "cli/message.h"
#include "cli/options.h"
#include "recording/schema.h"
#include "util.h"

static bool holds_recording(const char *path)
{
	gzFile file = gzopen(path, "re");
	char start[64] = "";

	if (!file)
		return false;
	gzread(file, start, sizeof(start) - 1);
	gzclose(file);
	return strstr(start, "\"" RECORDING_MAGIC "\"");
}

/* A recording cannot be made again: none is overwritten unasked, and it overwrites nothing. */
static bool is_protected(const struct output *output)
{
	struct stat file;

	return !stat(output->path, &file) && S_ISREG(file.st_mode) &&
	       (output->format == &recording_format ||
		format_by_ending(output->path) == &recording_format ||
		holds_recording(output->path));
}

static bool names_a_picture(const char *path)
{
	const char *ending = strrchr(path, '.');

	return ending && list_has(".svg,.png,.pdf", ending);
}

static int pick_format(struct output *output, const struct output_opts *opts, bool has_stacks)
{
	bool to_terminal = !output->path && isatty(STDOUT_FILENO);

	if (output->path && names_a_picture(output->path)) {
		message(output->program,
			"asp draws no pictures such as %s; pipe folded stacks to flamegraph.pl",
			output->path);
		return EXIT_USAGE;
	}
	if (opts->format)
		output->format = format_by_name(opts->format);
	else if (output->path)
		output->format = format_by_ending(output->path);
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
	return EXIT_SUCCESS;
}

static FILE *open_file(struct output *output)
{
	int fd = open(output->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	output->created = fd >= 0;
	if (fd < 0 && errno == EEXIST)
		fd = open(output->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
	return fd < 0 ? NULL : fdopen(fd, "w");
}

int output_open(struct output *output, const char *program, const struct output_opts *opts,
		bool has_stacks)
{
	struct winsize window;
	int status;

	*output = (struct output){
		.program = program,
		.path = output_opts_file(opts),
		.sink = { .timestamps = opts->timestamps, .milliseconds = opts->milliseconds },
	};
	status = pick_format(output, opts, has_stacks);
	if (status)
		return status;
	if (output->path && !opts->force && is_protected(output)) {
		message(program, "%s exists; give -o another path, or add --force to overwrite it",
			output->path);
		return EXIT_FAILURE;
	}
	output->sink.file = output->path ? open_file(output) : stdout;
	if (!output->sink.file) {
		message(program, "cannot write %s: %m; give -o another path", output->path);
		return EXIT_FAILURE;
	}
	if (!ioctl(fileno(output->sink.file), TIOCGWINSZ, &window))
		output->sink.width = window.ws_col;
	return EXIT_SUCCESS;
}

/* Takes a format's result, and finds the write errors that it left in the stream. */
static int flush(struct output *output, int err)
{
	if (fflush(output->sink.file) || ferror(output->sink.file))
		err = -(errno ?: EIO);
	if (err && err != -EPIPE && !output->err)
		message(output->program, "cannot write %s: %s%s", output->path ?: "the output",
			strerror(-err),
			err == -ENOSPC ? "; free some space or write elsewhere" : "");
	output->err = output->err ?: err;
	return err;
}

int output_write(struct output *output, const struct report *report)
{
	int fd = fileno(output->sink.file);
	struct stat file;

	if (!output->begun && output->path && !fstat(fd, &file) && S_ISREG(file.st_mode) &&
	    ftruncate(fd, 0))
		return flush(output, -errno);
	output->begun = true;
	return flush(output, output->format->write(&output->sink, report));
}

int output_commit(struct output *output)
{
	if (!output->begun || !output->format->commit)
		return 0;
	return flush(output, output->format->commit(&output->sink));
}

int output_fail(struct output *output, int err)
{
	return flush(output, err);
}

int output_close(struct output *output)
{
	if (!output->sink.file)
		return 0;
	if (output->begun && output->format->finish)
		flush(output, output->format->finish(&output->sink));
	if (output->path && fclose(output->sink.file) && !output->err) {
		output->err = -errno;
		message(output->program, "cannot write %s: %m", output->path);
	}
	if (output->path && output->created && !output->begun)
		unlink(output->path);
	output->sink.file = NULL;
	return output->err;
}
