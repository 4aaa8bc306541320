// SPDX-License-Identifier: MIT
/* Loads an ELF file, and names and unwinds from each function that it claims to have. */
#include <sys/param.h>
#include <unistd.h>

#include "fuzz.h"
#include "stack/elf/image.h"
#include "stack/unwind/cursor.h"

#define MAX_FUNCTIONS 16
#define BYTES_TRIED 24

static void unwind_from(const struct cfi *cfi, uint64_t addr)
{
	static const uint64_t stack[64] = { 0x1010, 0x1020, 0x1030 };
	struct cursor cursor = {
		.bytes = (const uint8_t *)stack,
		.base = 0x1000,
		.size = sizeof(stack),
	};
	struct unwind_rule rule;

	if (!rule_find(cfi, addr, &rule))
		return;
	for (int reg = 0; reg < ARCH_NR_REGS; reg++)
		cursor.regs[reg] = cursor.base;
	cfi_function_start(cfi, addr);
	cursor_step_by_rule(&cursor, &rule);
	rule_release(&rule);
}

static void visit(const struct image *image, uint64_t start)
{
	for (uint64_t at = 0; at < BYTES_TRIED; at += 3) {
		const struct symbol *symbol = symtab_find(&image->symtab, start + at);

		if (symbol)
			fuzz_require(strlen(symtab_name(&image->symtab, symbol)) <=
				     SYMBOL_MAX_NAME);
		unwind_from(&image->eh_frame, start + at);
		unwind_from(&image->debug_frame, start + at);
	}
}

static void visit_go(struct go_table *table)
{
	static struct source source;
	struct ratelimit limit = {};
	struct go_frame frame;

	for (uint64_t i = 0; i < MAX_FUNCTIONS; i++) {
		uint64_t addr = table->text + table->text_size / MAX_FUNCTIONS * i;

		if (!go_table_frame(table, &limit, addr, &frame))
			fuzz_require(strlen(frame.name) < sizeof(frame.name));
		if (!go_table_source(table, &limit, addr, &source))
			fuzz_require(source.count && source.count <= SOURCE_MAX_CALLS);
	}
}

int fuzz_one(const char *data, size_t size)
{
	int fd = fuzz_file(data, size);
	struct image *image = image_load(fd, "/nowhere/image", &(struct target_ids){},
					 name_memory_room(0), false);
	uint64_t addr;

	close(fd);
	if (!image)
		return -1;
	if (image_address(image, size / 2, &addr))
		visit(image, addr);
	for (size_t i = 0; i < MIN(image->symtab.count, MAX_FUNCTIONS); i++)
		visit(image, image->symtab.symbols[i].start);
	if (image->go)
		visit_go(image->go);
	image_put(image);
	return 0;
}
