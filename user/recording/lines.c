// SPDX-License-Identifier: MIT
#include "recording/lines.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <unistd.h>
#include <zlib.h>

#include "array.h"

#define MAX_LINE_MIB 8
#define MAX_LINE ((size_t)MAX_LINE_MIB << 20)
/* Recordings expand about tenfold. A gzip bomb expands a thousandfold. */
#define MAX_EXPANSION 250
#define CHUNK (64 << 10)

/*
 * The bytes of a file, gzipped or not, less the zeros that a crash can leave in place of its end.
 * gzread() would decode those, and fail or make up text.
 */
struct unpack {
	uint64_t packed, unpacked; /* bytes so far */
	bool truncated;            /* the file ends early */

	int fd;
	bool gzipped, trims, between_members, at_end;
	z_stream gzip;
	uint64_t zeros;   /* held back until it is known whether anything follows them */
	size_t nr_behind; /* bytes of @raw that wait behind those zeros */
	size_t zeros_after;
	Bytef raw[CHUNK];
};

#define GZIP_MAGIC "\x1f\x8b"
#define MAX_ZEROS (256 << 20)
/* A gzip stream ends in its length, whose upper bytes may well be zeros. */
#define TRAILER_ZEROS 3

static const Bytef zeros[4096];

static void offer(struct unpack *unpack, const Bytef *bytes, size_t size)
{
	unpack->gzip.next_in = (Bytef *)bytes;
	unpack->gzip.avail_in = size;
	unpack->packed += size;
}

/* Reads a whole chunk, even from a pipe, and sets aside the zeros that it ends in. */
static int read_chunk(struct unpack *unpack)
{
	size_t size = 0;
	ssize_t got = 1;

	while (size < CHUNK && got) {
		got = read(unpack->fd, unpack->raw + size, CHUNK - size);
		if (got < 0)
			return -errno;
		size += got;
	}
	unpack->zeros += unpack->zeros_after;
	unpack->at_end = !size || unpack->zeros > MAX_ZEROS;
	unpack->nr_behind = unpack->at_end ? 0 : size;
	if (!unpack->packed) {
		unpack->gzipped = !memcmp(unpack->raw, GZIP_MAGIC, strlen(GZIP_MAGIC));
		/* Other text does not mark its end, so it would pass for whole. */
		unpack->trims = unpack->gzipped || *unpack->raw == '{';
	}
	while (unpack->trims && unpack->nr_behind && !unpack->raw[unpack->nr_behind - 1])
		unpack->nr_behind--;
	unpack->zeros_after = size - unpack->nr_behind;
	return 0;
}

/* Leaves no input on offer only at the end. */
static int refill_input(struct unpack *unpack)
{
	int err = 0;

	if (unpack->gzip.avail_in)
		return 0;
	while (!err && !unpack->nr_behind && !unpack->at_end)
		err = read_chunk(unpack);
	if (err || unpack->at_end)
		return err;
	if (unpack->zeros) {
		offer(unpack, zeros, MIN(unpack->zeros, sizeof(zeros)));
		unpack->zeros -= unpack->gzip.avail_in;
	} else {
		offer(unpack, unpack->raw, unpack->nr_behind);
		unpack->nr_behind = 0;
	}
	return 0;
}

/* Takes @fd, even if it fails. */
static int unpack_open(int fd, struct unpack **result)
{
	struct unpack *unpack = *result = calloc(1, sizeof(*unpack));

	if (!unpack) {
		close(fd);
		return -ENOMEM;
	}
	unpack->fd = fd;
	return inflateInit2(&unpack->gzip, MAX_WBITS + 16) == Z_OK ? 0 : -ENOMEM;
}

static void unpack_close(struct unpack *unpack)
{
	if (!unpack)
		return;
	inflateEnd(&unpack->gzip);
	close(unpack->fd);
	free(unpack);
}

static void copy_some(struct unpack *unpack)
{
	z_stream *stream = &unpack->gzip;
	size_t size = MIN(stream->avail_in, stream->avail_out);

	if (size)
		stream->next_out = mempcpy(stream->next_out, stream->next_in, size);
	stream->next_in += size;
	stream->avail_in -= size;
	stream->avail_out -= size;
}

/* As gunzip does, this reads one member after another, but it refuses anything else there. */
static int inflate_some(struct unpack *unpack)
{
	z_stream *stream = &unpack->gzip;
	int status;

	if (unpack->between_members) {
		if (!stream->avail_in)
			return 0;
		if (*stream->next_in != (Bytef)*GZIP_MAGIC)
			return -EILSEQ;
		inflateReset(stream);
	}
	status = inflate(stream, Z_NO_FLUSH);
	unpack->between_members = status == Z_STREAM_END;
	if (status == Z_MEM_ERROR)
		return -ENOMEM;
	return status == Z_DATA_ERROR || status == Z_NEED_DICT ? -EBADMSG : 0;
}

/* With no room for output, zeros can finish a trailer and do nothing else. */
static bool ends_whole(struct unpack *unpack)
{
	if (!unpack->gzipped)
		return !unpack->zeros;
	if (unpack->between_members)
		return true;
	offer(unpack, zeros, MIN(unpack->zeros, TRAILER_ZEROS));
	unpack->gzip.avail_out = 0;
	unpack->between_members = inflate(&unpack->gzip, Z_NO_FLUSH) == Z_STREAM_END;
	return unpack->between_members;
}

/*
 * Returns how many bytes it gave, 0 at the end, -EBADMSG for corrupt gzip, -EILSEQ if something
 * else follows it, or another errno.
 */
static ssize_t unpack_read(struct unpack *unpack, char *buffer, size_t size)
{
	z_stream *stream = &unpack->gzip;
	size_t got;
	int err;

	if (unpack->truncated)
		return 0;
	stream->next_out = (Bytef *)buffer;
	stream->avail_out = size;
	do {
		err = refill_input(unpack);
		if (!err && unpack->gzipped)
			err = inflate_some(unpack);
		else if (!err)
			copy_some(unpack);
		got = size - stream->avail_out;
	} while (!err && !got && !unpack->at_end);
	if (err)
		return err;
	unpack->unpacked += got;
	if (!got) {
		unpack->truncated = !ends_whole(unpack);
		stream->avail_in = 0;
	}
	return (ssize_t)got;
}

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
		problem_set(lines->problem, err, "%s; give a recording or a profile",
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
			"line %zu is longer than the limit of %d MiB; give a recording or a profile",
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
	size_t previous = lines->number;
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
				"line %zu is binary or UTF-16, not UTF-8 text; give a recording or a profile",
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
		lines->indent = strspn(start, " \t");
		*line = start + lines->indent;
	} while (!**line);
	lines->has_tab = memchr(start, '\t', lines->indent);
	lines->follows_blank = lines->number > previous + 1;
	return 0;
}

const char *lines_ahead(const struct lines *lines)
{
	lines->buffer[lines->end] = '\0';
	return lines->buffer + lines->start;
}

int lines_check_whole(const struct lines *lines)
{
	if (!lines->truncated)
		return 0;
	return problem_set(lines->problem, -EBADMSG, "its gzip data stops early; copy it again");
}

int lines_read_all(struct lines *lines, size_t max_mib, char **bytes, size_t *size)
{
	size_t capacity = 0;
	int err = 0;

	*bytes = NULL;
	*size = 0;
	while (!err && lines->end) {
		if (*size + lines->end > max_mib << 20)
			err = problem_set(
				lines->problem, -EFBIG,
				"unpacked, it is larger than the limit of %zu MiB; make a smaller one",
				max_mib);
		err = err ?: array_reserve(*bytes, capacity, *size + lines->end);
		if (err)
			break;
		memcpy(*bytes + *size, lines->buffer, lines->end);
		*size += lines->end;
		lines->end = 0;
		err = refill(lines);
	}
	err = err ?: lines_check_whole(lines);
	if (err)
		free(*bytes);
	return err;
}
