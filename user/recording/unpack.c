// SPDX-License-Identifier: MIT
#include "recording/unpack.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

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

	while (size < UNPACK_CHUNK && got) {
		got = read(unpack->fd, unpack->raw + size, UNPACK_CHUNK - size);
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
static int refill(struct unpack *unpack)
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

int unpack_open(int fd, struct unpack **result)
{
	struct unpack *unpack = *result = calloc(1, sizeof(*unpack));

	if (!unpack) {
		close(fd);
		return -ENOMEM;
	}
	unpack->fd = fd;
	return inflateInit2(&unpack->gzip, MAX_WBITS + 16) == Z_OK ? 0 : -ENOMEM;
}

void unpack_close(struct unpack *unpack)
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

ssize_t unpack_read(struct unpack *unpack, char *buffer, size_t size)
{
	z_stream *stream = &unpack->gzip;
	size_t got;
	int err;

	if (unpack->truncated)
		return 0;
	stream->next_out = (Bytef *)buffer;
	stream->avail_out = size;
	do {
		err = refill(unpack);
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
