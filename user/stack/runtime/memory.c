// SPDX-License-Identifier: MIT
#include "stack/runtime/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "stack/elf/arch.h"
#include "util.h"

#define MAX_SEGMENTS 64
#define MAX_DYNAMIC_TAGS 256
#define MAX_HASH_CHAIN 256

static const struct memory_block *block_at(struct memory *memory, uint64_t address)
{
	struct memory_block *block =
		&memory->blocks[address / MEMORY_BLOCK % ARRAY_SIZE(memory->blocks)];
	const struct iovec to = { block->bytes, MEMORY_BLOCK };
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const struct iovec from = { (void *)address, MEMORY_BLOCK };

	if (address && block->address == address)
		return block;
	block->address = 0;
	if (process_vm_readv(memory->tid, &to, 1, &from, 1, 0) < 0) {
		memory->err = -errno;
		return NULL;
	}
	block->address = address;
	return block;
}

bool memory_read(struct memory *memory, void *to, size_t size, uint64_t address)
{
	for (size_t done = 0, part; done < size; done += part) {
		size_t into = (address + done) % MEMORY_BLOCK;
		const struct memory_block *block = block_at(memory, address + done - into);

		if (!block) {
			memset(to, 0, size);
			return false;
		}
		part = MIN(size - done, MEMORY_BLOCK - into);
		memcpy((char *)to + done, block->bytes + into, part);
	}
	return true;
}

void *memory_copy(struct memory *memory, size_t size, uint64_t address)
{
	const struct iovec to = { malloc(size ?: 1), size };
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const struct iovec from = { (void *)address, size };
	ssize_t copied = to.iov_base ? process_vm_readv(memory->tid, &to, 1, &from, 1, 0) : -1;

	if (copied == (ssize_t)size)
		return to.iov_base;
	memory->err = copied < 0 ? -errno : -EFAULT;
	free(to.iov_base);
	return NULL;
}

size_t memory_gather(struct memory *memory, void *to, size_t size, const uint64_t *addresses,
		     size_t count)
{
	const struct iovec local = { to, size * count };
	struct iovec from[UIO_MAXIOV];
	ssize_t copied;

	count = MIN(count, ARRAY_SIZE(from));
	for (size_t i = 0; i < count; i++) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		from[i] = (struct iovec){ (void *)addresses[i], size };
	copied = count ? process_vm_readv(memory->tid, &local, 1, from, count, 0) : 0;
	if (copied < 0)
		memory->err = -errno;
	return MAX(copied, 0) / size;
}

bool memory_read_text(struct memory *memory, char *text, size_t size, uint64_t address)
{
	size_t done = 0;

	/* A block at a time, since the string may end where memory does. */
	while (done + 1 < size && !memchr(text, '\0', done)) {
		size_t part = MIN(size - 1 - done, MEMORY_BLOCK - (address + done) % MEMORY_BLOCK);

		if (!memory_read(memory, text + done, part, address + done)) {
			*text = '\0';
			return false;
		}
		done += part;
	}
	text[done] = '\0';
	return true;
}

void memory_forget(struct memory *memory)
{
	for (size_t i = 0; i < ARRAY_SIZE(memory->blocks); i++)
		memory->blocks[i].address = 0;
}

bool memory_has_text(struct memory *memory, uint64_t address, const char *text)
{
	char byte;

	do {
		if (!memory_read(memory, &byte, 1, address++) || byte != *text)
			return false;
	} while (*text++);
	return true;
}

struct loaded_object {
	uint64_t bias; /* what was added to the addresses in its file */
	uint64_t end, dynamic;
};

static bool read_object(struct memory *memory, uint64_t base, struct loaded_object *object)
{
	Elf64_Ehdr header;

	*object = (struct loaded_object){};
	if (!memory_read(memory, &header, sizeof(header), base) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine != ARCH_MACHINE)
		return false;
	for (size_t i = 0; i < MIN(header.e_phnum, MAX_SEGMENTS); i++) {
		Elf64_Phdr segment;

		memory_read(memory, &segment, sizeof(segment),
			    base + header.e_phoff + i * sizeof(segment));
		if (segment.p_type == PT_LOAD && !segment.p_offset)
			object->bias = base - segment.p_vaddr;
		if (segment.p_type == PT_LOAD)
			object->end = MAX(object->end, segment.p_vaddr + segment.p_memsz);
		if (segment.p_type == PT_DYNAMIC)
			object->dynamic = segment.p_vaddr;
	}
	return object->dynamic;
}

uint64_t memory_object_end(struct memory *memory, uint64_t base)
{
	struct loaded_object object;

	return read_object(memory, base, &object) ? object.bias + object.end : 0;
}

static uint64_t find_table(struct memory *memory, const struct loaded_object *object, int64_t tag)
{
	for (size_t i = 0; i < MAX_DYNAMIC_TAGS; i++) {
		Elf64_Dyn entry;

		memory_read(memory, &entry, sizeof(entry),
			    object->bias + object->dynamic + i * sizeof(entry));
		/* glibc adds the bias to these in place, and musl does not. */
		if (entry.d_tag == tag)
			return entry.d_un.d_ptr +
			       (entry.d_un.d_ptr < object->end ? object->bias : 0);
		if (entry.d_tag == DT_NULL)
			break;
	}
	return 0;
}

static uint32_t gnu_hash(const char *name)
{
	uint32_t hash = 5381;

	while (*name)
		hash = hash * 33 + (uint8_t)*name++;
	return hash;
}

uint64_t memory_find_export(struct memory *memory, uint64_t base, const char *name)
{
	struct {
		uint32_t nr_buckets, first_symbol, nr_bloom_words, bloom_shift;
	} header;
	uint32_t hash = gnu_hash(name), index, link = 0;
	uint64_t table, buckets, chains, symbols, names;
	struct loaded_object object;

	if (!read_object(memory, base, &object))
		return 0;
	table = find_table(memory, &object, DT_GNU_HASH);
	symbols = find_table(memory, &object, DT_SYMTAB);
	names = find_table(memory, &object, DT_STRTAB);
	if (!table || !memory_read(memory, &header, sizeof(header), table) || !header.nr_buckets)
		return 0;
	buckets = table + sizeof(header) + header.nr_bloom_words * sizeof(uint64_t);
	chains = buckets + header.nr_buckets * sizeof(index);
	memory_read(memory, &index, sizeof(index),
		    buckets + hash % header.nr_buckets * sizeof(index));
	/* A chain holds the hashes of its symbols, and the lowest bit marks its end. */
	for (size_t i = 0; index && !(link & 1) && i < MAX_HASH_CHAIN; i++, index++) {
		Elf64_Sym symbol;

		memory_read(memory, &link, sizeof(link),
			    chains + (index - header.first_symbol) * sizeof(link));
		if ((link | 1) == (hash | 1) &&
		    memory_read(memory, &symbol, sizeof(symbol),
				symbols + index * sizeof(symbol)) &&
		    symbol.st_shndx != SHN_UNDEF &&
		    memory_has_text(memory, names + symbol.st_name, name))
			return object.bias + symbol.st_value;
	}
	return 0;
}
