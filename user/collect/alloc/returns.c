// SPDX-License-Identifier: MIT
#include "collect/alloc/returns.h"

#include <sys/param.h>
#include <unistd.h>

#include "collect/alloc/instruction.h"
#include "hash.h"
#include "stack/elf/image.h"

/* jemalloc's functions have 15,000 between them. */
#define MAX_INSTRUCTIONS 100000
#define MAX_SKIPPED 4
#define MAX_STUBS 64
#define CHUNK_BYTES 4096

struct visit {
	UT_hash_handle hh;
	uint64_t addr;
	struct instruction instruction;
	bool by_memset;
};

struct code_walk {
	int fd;
	GElf_Phdr segments[IMAGE_MAX_SEGMENTS]; /* of code */
	size_t nr_segments;
	struct symtab symtab;
	struct cfi cfi;
	GElf_Shdr plts[2];

	uint64_t chunk_offset;
	uint8_t chunk[CHUNK_BYTES + INSTRUCTION_MAX_BYTES];
	size_t chunk_size;

	struct visit *visits; /* in the order found, which is the queue too */
	size_t nr_stubs;
};

struct code_walk *code_walk_new(int fd, Elf *symbols)
{
	struct code_walk *walk = calloc(1, sizeof(*walk));
	Elf *elf = walk ? elf_file_open(fd) : NULL;
	GElf_Phdr segment;

	if (!walk)
		return NULL;
	walk->fd = fd;
	for (int i = 0; walk->nr_segments < IMAGE_MAX_SEGMENTS && gelf_getphdr(elf, i, &segment);
	     i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
			walk->segments[walk->nr_segments++] = segment;
	}
	gelf_getshdr(elf_file_section(elf, ".plt.sec") ?: elf_file_section(elf, ".plt"),
		     &walk->plts[0]);
	gelf_getshdr(elf_file_section(elf, ".iplt"), &walk->plts[1]);
	symtab_limit(&walk->symtab, MAX_NAME_MEMORY);
	elf_symbols_add_plt(&walk->symtab, elf);
	if (!elf_symbols_add(&walk->symtab, symbols, SHT_SYMTAB))
		elf_symbols_add(&walk->symtab, elf, SHT_DYNSYM);
	symtab_finish(&walk->symtab);
	cfi_load_eh_frame(&walk->cfi, elf, MAX_NAME_MEMORY);
	return walk;
}

void code_walk_free(struct code_walk *walk)
{
	hash_free_all(walk->visits);
	symtab_clear(&walk->symtab);
	cfi_clear(&walk->cfi);
	free(walk);
}

/* 0 if it is not in the file's code. */
static uint64_t offset_of(const struct code_walk *walk, uint64_t addr)
{
	for (size_t i = 0; i < walk->nr_segments; i++) {
		if (addr - walk->segments[i].p_vaddr < walk->segments[i].p_filesz)
			return addr - walk->segments[i].p_vaddr + walk->segments[i].p_offset;
	}
	return 0;
}

static bool decode(struct code_walk *walk, uint64_t addr, struct instruction *instruction)
{
	uint64_t offset = offset_of(walk, addr), within = offset % CHUNK_BYTES;

	if (!offset)
		return false;
	if (!walk->chunk_size || walk->chunk_offset != offset - within) {
		ssize_t size =
			pread(walk->fd, walk->chunk, sizeof(walk->chunk), (off_t)(offset - within));

		walk->chunk_offset = offset - within;
		walk->chunk_size = MAX(size, 0);
	}
	return instruction_decode(walk->chunk + within, instruction) &&
	       within + instruction->length <= walk->chunk_size;
}

static struct visit *find_visit(const struct code_walk *walk, uint64_t addr)
{
	struct visit *visit;

	HASH_FIND(hh, walk->visits, &addr, sizeof(addr), visit);
	return visit;
}

/* Returns it if it is new. */
static struct visit *enqueue(struct code_walk *walk, uint64_t addr)
{
	struct visit *visit;

	if (HASH_COUNT(walk->visits) >= MAX_INSTRUCTIONS || find_visit(walk, addr))
		return NULL;
	visit = calloc(1, sizeof(*visit));
	if (!visit || !decode(walk, addr, &visit->instruction)) {
		free(visit);
		return NULL;
	}
	visit->addr = addr;
	HASH_ADD(hh, walk->visits, addr, sizeof(addr), visit);
	return visit;
}

/* tcmalloc reaches its own slow paths through the PLT. */
static uint64_t past_stub(struct code_walk *walk, uint64_t addr)
{
	const struct symtab *symtab = &walk->symtab;
	const struct symbol *stub = symtab_find(symtab, addr);
	const char *name = stub ? symtab_name(symtab, stub) : "";
	const char *suffix = strstr(name, PLT_SUFFIX);

	if (!suffix || walk->nr_stubs++ >= MAX_STUBS)
		return addr;
	for (size_t i = 0; i < symtab->count; i++) {
		const char *other = symtab_name(symtab, &symtab->symbols[i]);

		if (!strncmp(other, name, suffix - name) && !other[suffix - name])
			return symtab->symbols[i].start;
	}
	return addr;
}

/*
 * calloc() ends by jumping to memset(). glibc picks that at run time, through a stub with no name,
 * and no other function that is picked so could give an allocator's result.
 */
static bool is_memset(const struct code_walk *walk, uint64_t addr)
{
	const struct symbol *symbol = symtab_find(&walk->symtab, addr);

	if (symbol)
		return symbol->start == addr &&
		       list_has("memset,memcpy,memmove,memset@plt,memcpy@plt,memmove@plt",
				symtab_name(&walk->symtab, symbol));
	return addr - walk->plts[0].sh_addr < walk->plts[0].sh_size ||
	       addr - walk->plts[1].sh_addr < walk->plts[1].sh_size;
}

/* What follows a call that never returns may be anything. */
static bool is_same_function(const struct code_walk *walk, uint64_t addr, uint64_t next)
{
	const struct cfi *cfi = &walk->cfi;

	return symtab_find(&walk->symtab, addr) == symtab_find(&walk->symtab, next) &&
	       (!cfi->nr_indexed || cfi_function_start(cfi, addr) == cfi_function_start(cfi, next));
}

void code_walk_follow(struct code_walk *walk, uint64_t function)
{
	for (struct visit *visit = enqueue(walk, function); visit; visit = visit->hh.next) {
		const struct instruction *instruction = &visit->instruction;
		uint64_t next = visit->addr + instruction->length;
		uint64_t target = visit->addr + instruction->target;
		enum flow flow = instruction->flow;

		visit->by_memset = flow == FLOW_JUMP && is_memset(walk, target);
		if (flow == FLOW_BRANCH || (flow == FLOW_JUMP && !visit->by_memset))
			enqueue(walk, past_stub(walk, target));
		if (flow <= FLOW_BRANCH && is_same_function(walk, visit->addr, next))
			enqueue(walk, next);
	}
}

/* A breakpoint there would change that other instruction. */
static bool is_inside_another(const struct code_walk *walk, uint64_t addr)
{
	for (size_t back = 1; back < INSTRUCTION_MAX_BYTES; back++) {
		const struct visit *before = find_visit(walk, addr - back);

		if (before && before->instruction.length > back)
			return true;
	}
	return false;
}

size_t code_walk_returns(const struct code_walk *walk, struct code_place *places, size_t max)
{
	size_t nr = 0;

	for (const struct visit *visit = walk->visits; visit && nr < max; visit = visit->hh.next) {
		if ((visit->instruction.flow == FLOW_RETURN || visit->by_memset) &&
		    !is_inside_another(walk, visit->addr))
			places[nr++] = (struct code_place){ offset_of(walk, visit->addr),
							    visit->instruction.emulated,
							    visit->by_memset };
	}
	return nr;
}

bool code_walk_entry(struct code_walk *walk, uint64_t function, struct code_place *place)
{
	struct instruction instruction;
	uint64_t addr = function;

	for (int i = 0; i <= MAX_SKIPPED && decode(walk, addr, &instruction); i++) {
		if (!instruction.skippable) {
			*place = (struct code_place){ offset_of(walk, addr),
						      .emulated = instruction.emulated };
			return !is_inside_another(walk, addr);
		}
		addr += instruction.length;
	}
	return false;
}
