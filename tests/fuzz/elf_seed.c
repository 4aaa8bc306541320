// SPDX-License-Identifier: MIT
/* A tiny library with one of each table that asp reads. It is never run. */
#include <stdint.h>

void elsewhere(void *buffer);

__attribute__((section(".gopclntab"), used)) static const struct {
	uint32_t magic;
	uint8_t sizes[4];
	uint64_t counts[2], text_start, offsets[5];
	uint32_t entries[4], details[2];
	char names[16];
} go_table = {
	0xfffffff1,          { 0, 0, 1, 8 },   { 1, 0 }, 0x400,
	{ 96, 0, 0, 0, 72 }, { 0, 16, 32, 0 }, { 0, 0 }, "main.main",
};

__attribute__((noinline)) static void realigned(int size)
{
	_Alignas(64) char aligned[64];
	char sized[size];

	elsewhere(aligned);
	elsewhere(sized);
}

int exported(int size)
{
	if (size > 9)
		realigned(size);
	elsewhere(0);
	return size;
}
