// SPDX-License-Identifier: MIT
/* Tells what kind of file was given: a recording, a profile, or one taken for them. */
#include "recording/load.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "recording/import/import.h"
#include "recording/schema.h"
#include "recording/values.h"
#include "sys/oom.h"
#include "util.h"

#define PAGE_TITLE "<title>asp</title>"
#define GO_TEXT_ADVICE "it is a Go profile as text; fetch it again without debug=1"

/* Two hours at the very least, and more than would fit in a reader's memory. */
#define MAX_WHOLE_FILE_MIB 256

static const struct {
	const char *start;
	const char *advice;
} foreigners[] = {
	{ "<!DOCTYPE html>",
	  "it is a page; if asp wrote it, open it and click 'Save the recording'" },
	{ "PERFILE2", "it is perf's binary data; read it with perf script -i FILE | asp-report -" },
	{ "goroutine profile: total", GO_TEXT_ADVICE },
	{ "heap profile: ", GO_TEXT_ADVICE },
	{ "--- mutex:", GO_TEXT_ADVICE },
	{ "--- contention:", GO_TEXT_ADVICE },
	{ "\x1f\x8b", "it is gzipped twice; gunzip it once" },
};

/* Fails if the file begins like one that is easily taken for a recording. */
static int refuse_foreign(const char *head, size_t size, struct problem *problem)
{
	for (size_t i = 0; i < ARRAY_SIZE(foreigners); i++) {
		size_t length = strlen(foreigners[i].start);

		if (size >= length && !memcmp(head, foreigners[i].start, length))
			return problem_set(problem, -EBADMSG, "%s", foreigners[i].advice);
	}
	return 0;
}

static int check_size(const struct reader *reader)
{
	const struct load_opts *opts = reader->opts;

	if (reader->lines.file_size <= (uint64_t)MAX_WHOLE_FILE_MIB << 20 ||
	    load_opts_have_range(opts) || (opts->only && *opts->only))
		return 0;
	return problem_set(reader->lines.problem, -EFBIG,
			   "larger than the limit of %d MiB for reading a file whole; " TAKE_A_PART,
			   MAX_WHOLE_FILE_MIB);
}

static int read_text(struct reader *reader)
{
	struct problem *problem = reader->lines.problem;
	char *line = NULL;
	int err = lines_next(&reader->lines, &line);

	while (!err && line && folded_is_comment(line) &&
	       (line[1] == ' ' || !perf_script_begins(&reader->lines, line)))
		err = lines_next(&reader->lines, &line);
	if (err)
		return err;
	if (!line)
		return problem_set(problem, -ENODATA, "it is empty; record again");
	if (perf_script_begins(&reader->lines, line))
		return perf_script_read(reader, line);
	if (folded_is_line(line))
		return folded_read(reader, line);
	if (*line == '{')
		return recording_read(reader, line);
	return problem_set(
		problem, -EBADMSG,
		"line %zu is neither from a recording, nor from perf script, nor a folded stack such as 'main;work 12'; give one of those, or a pprof profile",
		reader->lines.number);
}

static int read_any(struct reader *reader)
{
	const char *head;
	size_t size;
	int err = check_size(reader) ?: lines_peek(&reader->lines, &head, &size);

	err = err ?: refuse_foreign(head, size, reader->lines.problem);
	if (err)
		return err;
	return pprof_begins(head, size) ? pprof_read(reader) : read_text(reader);
}

int run_load(const char *path, const struct load_opts *opts, struct run **run,
	     struct problem *problem)
{
	struct reader reader = { .opts = opts, .run = run_new() };
	int err;

	err = reader.run ? lines_open(&reader.lines, path, problem) ?: read_any(&reader) : -ENOMEM;
	lines_close(&reader.lines);
	free(reader.texts.items);
	free(reader.frames.items);
	free(reader.stacks.items);
	if (err == -ENOMEM)
		problem_set(problem, err, OOM_MESSAGE);
	if (err)
		run_free(reader.run);
	*run = err ? NULL : reader.run;
	return err;
}

/* Says yes when short of memory to tell, since a no lets the file be replaced. */
bool recording_is_in(int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0), status;
	gzFile file = copy < 0 ? NULL : gzdopen(copy, "r");
	char head[1024] = "";

	if (!file) {
		if (copy >= 0)
			close(copy);
		return true;
	}
	gzread(file, head, sizeof(head) - 1);
	gzerror(file, &status);
	gzclose(file);
	return strstr(head, "\"" RECORDING_MAGIC "\"") || strstr(head, PAGE_TITLE) ||
	       status == Z_MEM_ERROR;
}
