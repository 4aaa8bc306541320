/* SPDX-License-Identifier: MIT */
/*
 * The bytes of a file, gzipped or not, less the zeros that a crash can leave in place of its end.
 * gzread() would decode those, and fail or make up text.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <zlib.h>

#define UNPACK_CHUNK (64 << 10)

struct unpack {
	uint64_t packed, unpacked; /* bytes so far */
	bool truncated;            /* the file ends early */

	int fd;
	bool gzipped, trims, between_members, at_end;
	z_stream gzip;
	uint64_t zeros;   /* held back until it is known whether anything follows them */
	size_t nr_behind; /* bytes of @raw that wait behind those zeros */
	size_t zeros_after;
	Bytef raw[UNPACK_CHUNK];
};

/* Takes @fd, even if it fails. */
int unpack_open(int fd, struct unpack **unpack);
void unpack_close(struct unpack *unpack);

/*
 * Returns how many bytes it gave, 0 at the end, -EBADMSG for corrupt gzip, -EILSEQ if something
 * else follows it, or another errno.
 */
ssize_t unpack_read(struct unpack *unpack, char *buffer, size_t size);
