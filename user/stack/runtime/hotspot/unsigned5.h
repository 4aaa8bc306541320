/* SPDX-License-Identifier: MIT */
/* HotSpot's packing of a number into at most five bytes, for scopes and tables of lines. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define UNSIGNED5_MAX_BYTES 5
#define UNSIGNED5_MORE 192 /* a byte from here up is not the last */
#define UNSIGNED5_BITS 6

struct unsigned5_stream {
	const uint8_t *bytes;
	size_t size, at; /* at is past size once it has run out */
	uint32_t version;
};

static inline uint8_t unsigned5_byte(struct unsigned5_stream *stream)
{
	return stream->at++ < stream->size ? stream->bytes[stream->at - 1] : 0;
}

static inline uint32_t unsigned5_read(struct unsigned5_stream *stream)
{
	uint32_t lowest = stream->version >= 20, sum = 0; /* which never writes a byte of 0 */

	for (int i = 0; i < UNSIGNED5_MAX_BYTES; i++) {
		uint8_t byte = unsigned5_byte(stream);

		sum += (byte - lowest) << UNSIGNED5_BITS * i;
		if (byte < UNSIGNED5_MORE)
			break;
	}
	return sum;
}

/* In two's complement. */
static inline uint32_t unsigned5_read_signed(struct unsigned5_stream *stream)
{
	uint32_t value = unsigned5_read(stream);

	return value >> 1 ^ -(value & 1);
}
