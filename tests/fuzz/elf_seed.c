// SPDX-License-Identifier: MIT
/* A tiny library with one of each table that asp reads. It is never run. */
#include <stdint.h>

void elsewhere(void *buffer);

/* One function of Go 1.20, with a call inlined in its second half. */
static const struct go_table {
	uint32_t magic;
	uint8_t sizes[4];
	uint64_t counts[2], text_start, offsets[5];
	char names[16];
	uint32_t units[1];
	char files[8];
	uint8_t pc_tables[12];
	uint32_t entries[4], function[11], pcdata[3], funcdata[4], inlined[4];
} go_table = {
	0xfffffff1,
	{ 0, 0, 1, 8 },
	{ 1, 1 },
	.offsets = { 72, 88, 92, 100, 112 },
	.names = "main.f\0main.g",
	.files = "f.go",
	.pc_tables = { 0, 2, 32, 0, 0, 16, 2, 16 },
	.entries = { 0, 16, 32 },
	.function = { [4] = 1, 1, 1, 3, [10] = 4 << 24 },
	.pcdata = { [2] = 4 },
	.inlined = { 0, 7, 1 },
};

__attribute__((section(".noptrdata"), used)) static struct {
	const void *header, *names;
	uint64_t names_length, names_capacity, slices[9];
	const void *functions;
	uint64_t more[7], max_pc, text;
	const void *rest[32];
} go_module = {
	&go_table,
	go_table.names,
	16,
	16,
	.functions = go_table.entries,
	.max_pc = 0x420,
	.text = 0x400,
	.rest[17] = go_table.inlined,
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
