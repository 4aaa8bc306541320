// SPDX-License-Identifier: MIT
#include "recording/lines.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recording/unpack.h"

#define MAX_LINE_MIB 8
#define MAX_LINE ((size_t)MAX_LINE_MIB << 20)
#define CHUNK (64 << 10)
/* Recordings expand about tenfold. A gzip bomb expands a thousandfold. */
#define MAX_EXPANSION 250

static int explain(struct lines *lines, int err)
{
	if (err == -EBADMSG)
		return problem_set(lines->problem, err,
				   "damaged: its gzip data is corrupt; copy it again, in binary");
	if (err == -EILSEQ)
		return problem_set(
			lines->problem, err,
			"something is appended to its gzip data; zcat gives the part before it");
	if (err != -ENOMEM)
		problem_set(lines->problem, err, "%s; give a recording or a folded file",
			    strerror(-err));
	return err;
}

int lines_open(struct lines *lines, const char *path, struct problem *problem)
{
	int fd = strcmp(path, "-") != 0 ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
	struct stat status;

	*lines = (struct lines){ .problem = problem };
	if (fd < 0)
		return problem_set(problem, -errno, "%m; check the path and its permissions");
	if (!fstat(fd, &status))
		lines->file_size = status.st_size;
	lines->buffer = malloc(MAX_LINE + CHUNK + 1);
	return unpack_open(fd, &lines->file) ?: lines->buffer ? 0 : -ENOMEM;
}

void lines_close(struct lines *lines)
{
	unpack_close(lines->file);
	free(lines->buffer);
}

static int check_expansion(struct lines *lines)
{
	if (lines->file->unpacked > 2 * MAX_LINE + MAX_EXPANSION * lines->file->packed)
		return problem_set(
			lines->problem, -EFBIG,
			"it expands more than %d times, which is the limit; if you trust it, gunzip it first",
			MAX_EXPANSION);
	return 0;
}

static int refill(struct lines *lines)
{
	size_t kept = lines->end - lines->start;
	ssize_t got;

	if (kept > MAX_LINE)
		return problem_set(
			lines->problem, -EFBIG,
			"line %zu is longer than the limit of %d MiB; give a recording or a folded file",
			lines->number + 1, MAX_LINE_MIB);
	if (lines->start)
		memmove(lines->buffer, lines->buffer + lines->start, kept);
	got = unpack_read(lines->file, lines->buffer + kept, CHUNK);
	lines->start = 0;
	lines->end = kept + (got > 0 ? got : 0);
	lines->drained = got <= 0;
	lines->truncated = lines->file->truncated;
	return got < 0 ? explain(lines, (int)got) : check_expansion(lines);
}

int lines_peek(struct lines *lines, const char **head, size_t *size)
{
	int err = refill(lines);

	*head = lines->buffer;
	*size = lines->end;
	return err;
}

/* Finds where the next line ends, which at the end of the file may be where it starts. */
static int find_end(struct lines *lines, char **end)
{
	size_t searched = 0;
	int err = 0;

	while (!err) {
		char *from = lines->buffer + lines->start + searched;

		*end = memchr(from, '\n', lines->buffer + lines->end - from);
		lines->unterminated = !*end;
		if (*end || lines->drained)
			break;
		searched = lines->end - lines->start;
		err = refill(lines);
	}
	*end = *end ?: lines->buffer + lines->end;
	return err;
}

int lines_next(struct lines *lines, char **line)
{
	char *start, *end;
	int err;

	do {
		*line = NULL;
		err = find_end(lines, &end);
		if (err || lines->start == lines->end)
			return err;
		start = lines->buffer + lines->start;
		lines->start = end - lines->buffer + !lines->unterminated;
		lines->number++;
		if (memchr(start, '\0', end - start))
			return problem_set(
				lines->problem, -EBADMSG,
				"line %zu is binary or UTF-16, not UTF-8 text; give a recording or a folded file",
				lines->number);
		while (end > start && isspace((unsigned char)end[-1]))
			end--;
		*end = '\0';
		if (strchr(start, '\r'))
			return problem_set(lines->problem, -EBADMSG,
					   "line %zu has a CR within it; end lines with LF or CRLF",
					   lines->number);
		if (!strncmp(start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
			start += strlen(BYTE_ORDER_MARK);
		*line = start + strspn(start, " \t");
	} while (!**line);
	return 0;
}
