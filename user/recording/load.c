// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdlib.h>

#include "recording/reader.h"

#define MAX_MEMORY_GIB 4
/* Two hours at the very least, and more than would fit in the memory above. */
#define MAX_WHOLE_FILE_MIB 256
#define TAKE_A_PART "take a part of a recording with --from, --to or --only"

int reader_charge(struct reader *reader, size_t bytes)
{
	reader->memory += bytes;
	if (reader->memory <= (uint64_t)MAX_MEMORY_GIB << 30)
		return 0;
	return problem_set(reader->lines.problem, -EFBIG,
			   "it needs more than the limit of %d GiB of memory; " TAKE_A_PART,
			   MAX_MEMORY_GIB);
}

int reader_reject(struct reader *reader, const char *flaw)
{
	return problem_set(
		reader->lines.problem, -EBADMSG,
		"damaged at line %zu: %s; copy it again, or keep what precedes it with zcat -f | head -n %zu",
		reader->lines.number, flaw, reader->lines.number - 1);
}

static int check_size(const struct reader *reader)
{
	const struct load_opts *opts = reader->opts;

	if (reader->lines.file_size <= (uint64_t)MAX_WHOLE_FILE_MIB << 20 || opts->from_ns ||
	    opts->to_ns || (opts->only && *opts->only))
		return 0;
	return problem_set(reader->lines.problem, -EFBIG,
			   "larger than the limit of %d MiB for reading a file whole; " TAKE_A_PART,
			   MAX_WHOLE_FILE_MIB);
}

static int read_any(struct reader *reader)
{
	struct problem *problem = reader->lines.problem;
	char *line = NULL;
	int err = check_size(reader) ?: refuse_foreign(&reader->lines);

	err = err ?: lines_next(&reader->lines, &line);
	while (!err && line && folded_is_comment(line))
		err = lines_next(&reader->lines, &line);
	if (err)
		return err;
	if (!line)
		return problem_set(problem, -ENODATA, "it is empty; record again");
	if (folded_is_line(line))
		return folded_read(reader, line);
	if (*line == '{')
		return recording_read(reader, line);
	return problem_set(
		problem, -EBADMSG,
		"line %zu is neither from a recording nor a folded stack, such as 'main;work 12'; asp-record makes the one, stackcollapse scripts the other",
		reader->lines.number);
}

int run_load(const char *path, const struct load_opts *opts, struct run **run,
	     struct problem *problem)
{
	struct reader reader = { .opts = opts, .run = run_new() };
	int err;

	problem_set(problem, 0, "%s", strerror(ENOMEM));
	err = reader.run ? lines_open(&reader.lines, path, problem) ?: read_any(&reader) : -ENOMEM;
	lines_close(&reader.lines);
	free(reader.texts.items);
	free(reader.frames.items);
	free(reader.stacks.items);
	if (err)
		run_free(reader.run);
	*run = err ? NULL : reader.run;
	return err;
}
