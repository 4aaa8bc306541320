/* SPDX-License-Identifier: MIT */
/* A traced process's memory, for jobs in the helper that follow pointers through it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define MEMORY_BLOCK 512 /* divides every page size */

/* Keeps the blocks that it has read, since fields lie close together. So it serves one job. */
struct memory {
	pid_t tid;
	int err; /* why the last read that failed did so */
	struct memory_block {
		uint64_t address; /* 0 if it is empty */
		uint8_t bytes[MEMORY_BLOCK];
	} blocks[32];
};

/* If it cannot read all, it fills @to with zeros. */
bool memory_read(struct memory *memory, void *to, size_t size, uint64_t address);
/* For a table too large for the blocks. The copy is to be freed; NULL if it cannot be had. */
void *memory_copy(struct memory *memory, size_t size, uint64_t address);
/* @size bytes from each address, in one system call. Returns how many came before it failed. */
size_t memory_gather(struct memory *memory, void *to, size_t size, const uint64_t *addresses,
		     size_t count);
/* A string, cut to fit. If it cannot be read, @text is empty. */
bool memory_read_text(struct memory *memory, char *text, size_t size, uint64_t address);
/* Has the next reads go to the process again. */
void memory_forget(struct memory *memory);
/* Whether @text is there, with its NUL. */
bool memory_has_text(struct memory *memory, uint64_t address, const char *text);
/*
 * Where the ELF object that is loaded at @base defines the dynamic symbol @name; 0 if it does not.
 * Unlike its file, this is at hand in any container and after any upgrade.
 */
uint64_t memory_find_export(struct memory *memory, uint64_t base, const char *name);
/* Where that object ends; 0 if it is none. */
uint64_t memory_object_end(struct memory *memory, uint64_t base);

/* The number at @address, or 0 if it cannot be read. */
static inline uint8_t memory_u8(struct memory *memory, uint64_t address)
{
	uint8_t number;

	memory_read(memory, &number, sizeof(number), address);
	return number;
}

static inline uint16_t memory_u16(struct memory *memory, uint64_t address)
{
	uint16_t number;

	memory_read(memory, &number, sizeof(number), address);
	return number;
}

static inline uint32_t memory_u32(struct memory *memory, uint64_t address)
{
	uint32_t number;

	memory_read(memory, &number, sizeof(number), address);
	return number;
}

static inline uint64_t memory_u64(struct memory *memory, uint64_t address)
{
	uint64_t number;

	memory_read(memory, &number, sizeof(number), address);
	return number;
}
