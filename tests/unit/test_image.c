// SPDX-License-Identifier: MIT
/* Loads this program's own file: intact, damaged, and with tables made to do harm. */
#include <dwarf.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

#include <cmocka.h>

#include "stack/elf/image.h"
#include "stack/maps/mapped_file.h"
#include "stack/names/names.h"
#include "stack/unwind/rule.h"

#define MAX_VISITS 20000

struct copy {
	uint8_t *bytes;
	size_t size;
	Elf64_Ehdr *header;
	Elf64_Shdr *sections;
};

extern const char __executable_start[]; /* NOLINT(bugprone-reserved-identifier) */

static struct copy copy_self(void)
{
	int fd = open("/proc/self/exe", O_RDONLY);
	struct copy copy = { .size = lseek(fd, 0, SEEK_END) };

	copy.bytes = mmap(NULL, copy.size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	copy.header = (void *)copy.bytes;
	copy.sections = (void *)(copy.bytes + copy.header->e_shoff);
	close(fd);
	return copy;
}

static Elf64_Shdr *section(const struct copy *copy, const char *name)
{
	const char *names =
		(char *)copy->bytes + copy->sections[copy->header->e_shstrndx].sh_offset;
	Elf64_Shdr *found = copy->sections;

	while (strcmp(names + found->sh_name, name) != 0)
		found++;
	return found;
}

/* Loads the copy, as the start of a sparse file of @size bytes that is emptied afterwards. */
static struct image *load(struct copy *copy, off_t size)
{
	int fd = memfd_create("image", 0);
	struct image *image;

	assert_int_equal(write(fd, copy->bytes, copy->size), copy->size);
	assert_int_equal(ftruncate(fd, size), 0);
	munmap(copy->bytes, copy->size);
	image = image_load(fd, "/nowhere/image", &(struct target_ids){}, name_memory_room(0),
			   false);
	assert_int_equal(ftruncate(fd, 0), 0);
	close(fd);
	return image;
}

static uint64_t own_address(const struct image *image)
{
	uint64_t addr = 0;

	image_address(image, (uintptr_t)copy_self - (uintptr_t)__executable_start, &addr);
	return addr;
}

static bool has_rule(const struct image *image, uint64_t addr)
{
	struct unwind_rule rule;
	bool found = rule_find(&image->eh_frame, addr, &rule);

	rule_release(&rule);
	return found;
}

static void a_loaded_file_is_not_read_again(void **state)
{
	struct copy copy = copy_self();
	struct image *image = load(&copy, copy.size);
	const struct symbol *symbol = symtab_find(&image->symtab, own_address(image));

	assert_non_null(symbol);
	assert_string_equal(symtab_name(&image->symtab, symbol), "copy_self");
	assert_true(has_rule(image, own_address(image)));
	image_put(image);
}

static int reads_until_cut = -1;
static size_t largest_read;

/* Takes the C library's place, for libelf too. */
ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
	if (fd >= 0 && reads_until_cut >= 0 && !reads_until_cut--)
		assert_int_equal(ftruncate(fd, offset + size / 2), 0);
	largest_read = MAX(largest_read, size);
	return syscall(SYS_pread64, fd, buffer, size, offset);
}

static void a_file_may_be_cut_short_at_any_read(void **state)
{
	int cuts = 0, named = 0;

	for (; reads_until_cut < 0; cuts++) {
		struct copy copy = copy_self();
		const struct symbol *symbol;
		struct image *image;

		reads_until_cut = cuts;
		image = load(&copy, copy.size);
		symbol = image ? symtab_find(&image->symtab, own_address(image)) : NULL;
		if (symbol) {
			assert_string_equal(symtab_name(&image->symtab, symbol), "copy_self");
			has_rule(image, own_address(image));
			named++;
		}
		image_put(image);
	}
	reads_until_cut = -1;
	assert_true(cuts > 20);
	assert_in_range(named, 1, cuts - 10);
}

static void enormous_sections_are_not_read(void **state)
{
	struct copy copy = copy_self();
	struct image *image;

	section(&copy, ".symtab")->sh_size = sizeof(Elf64_Sym) << 30;
	section(&copy, ".eh_frame")->sh_size = 1ULL << 35;
	image = load(&copy, 1LL << 40);
	assert_null(symtab_find(&image->symtab, own_address(image)));
	assert_false(has_rule(image, own_address(image)));
	image_put(image);
}

static void a_billion_sections_are_refused(void **state)
{
	struct copy copy = copy_self();

	copy.header->e_shnum = 0;
	copy.sections[0].sh_size = 1 << 30;
	assert_null(load(&copy, 1LL << 40));
}

/* Moves a section to the end of a sparse file, where it begins with @bytes and has @size. */
static struct image *load_with(const char *name, const void *bytes, size_t length, size_t size)
{
	struct copy copy = copy_self();
	Elf64_Shdr *moved = section(&copy, name);
	off_t end = (off_t)(copy.size + 7) / 8 * 8;
	int fd = memfd_create("image", 0);
	struct image *image;

	if (!bytes) {
		bytes = copy.bytes + moved->sh_offset;
		length = moved->sh_size;
	}
	moved->sh_offset = end;
	moved->sh_size = size;
	assert_int_equal(write(fd, copy.bytes, copy.size), copy.size);
	assert_int_equal(pwrite(fd, bytes, length, end), length);
	assert_int_equal(ftruncate(fd, end + size), 0);
	munmap(copy.bytes, copy.size);
	image = image_load(fd, "/nowhere/image", &(struct target_ids){}, name_memory_room(0),
			   false);
	close(fd);
	return image;
}

static void padded_sections_are_not_held(void **state)
{
	struct image *image = load_with(".eh_frame_hdr", NULL, 0, 64 << 20);

	assert_true(has_rule(image, own_address(image)));
	assert_null(image->eh_frame.index);
	image_put(image);
	image = load_with(".shstrtab", NULL, 0, 64 << 20);
	assert_null(image->eh_frame.elf);
	image_put(image);
}

static void padded_tables_of_stubs_are_not_read(void **state)
{
	const size_t size = sizeof(Elf64_Rela) << 20;

	largest_read = 0;
	image_put(load_with(".plt", NULL, 0, size));
	image_put(load_with(".rela.plt", NULL, 0, size));
	assert_true(largest_read < size);
}

static void strings_without_an_end_are_not_searched(void **state)
{
	const size_t size = 4 << 20;
	char *strings = memset(malloc(size), 'a', size);
	struct image *image;

	strings[size / 2] = '\0';
	image = load_with(".strtab", strings, size, size);
	assert_null(symtab_find(&image->symtab, own_address(image)));
	image_put(image);
	free(strings);
}

/* A table of one CIE with @augmentation, whose instructions are @times @pair. */
static bool is_table_used(const char *augmentation, uint16_t pair, size_t times)
{
	size_t size = 0;
	struct image *image;
	uint32_t length;
	char *table;
	FILE *file = open_memstream(&table, &size);
	bool used;

	fwrite((uint8_t[]){ [8] = 1 }, 1, 9, file);
	fprintf(file, "%s%c\x01\x78\x10%c", augmentation, 0, 0);
	while (times--)
		fwrite(&pair, sizeof(pair), 1, file);
	fclose(file);
	length = size - sizeof(length);
	memcpy(table, &length, sizeof(length));
	image = load_with(".eh_frame", table, size, size);
	used = image->eh_frame.table;
	image_put(image);
	free(table);
	return used;
}

static void slow_unwind_tables_are_not_used(void **state)
{
	const uint16_t copy = DW_CFA_remember_state | DW_CFA_restore_state << 8;

	assert_true(is_table_used("zS", copy, 4096));
	assert_false(is_table_used("zS", copy, 4097));
	assert_false(is_table_used("zS", DW_CFA_nop, 128 << 10));
	assert_false(is_table_used("zSSSSSSSSSSSSSSSSSSSS", copy, 1));
}

static void the_tree_of_a_table_with_no_index_is_counted(void **state)
{
	const size_t count = 100000, least_per_entry = 80;
	uint32_t(*table)[6] = calloc(count, sizeof(*table));
	struct image *image;

	memcpy(table[0], (uint32_t[6]){ 20, 0, 0x78010001, 16 }, sizeof(*table));
	for (uint32_t i = 1; i < count; i++)
		memcpy(table[i], (uint32_t[6]){ 20, i * 24 + 4, i, 0, 1 }, sizeof(*table));
	image = load_with(".eh_frame", table, count * sizeof(*table), count * sizeof(*table));
	assert_true(has_rule(image, count - 1));
	assert_true(image->bytes > count * (sizeof(*table) + least_per_entry));
	image_put(image);
	free(table);
}

struct caches {
	struct rule_cache rules;
	struct names names;
};

/* Visits one location after another in @image, until @is_given_up says so of one. */
static size_t visits_until(struct image *image,
			   bool (*is_given_up)(struct caches *, const struct location *))
{
	struct caches *caches = calloc(1, sizeof(*caches));
	struct mapping mapping = { .file = calloc(1, sizeof(struct mapped_file) + 1),
				   .image = image };
	struct location at = { .mapping = &mapping };

	caches->names.pool = stack_pool_new();
	image->serial = 1;
	image->entry = 0;
	image->segments[0].size = MAX_VISITS;
	while (at.addr < MAX_VISITS && !is_given_up(caches, &at))
		at.addr++;
	rule_cache_clear(&caches->rules);
	stack_pool_free(caches->names.pool);
	free(caches);
	free(mapping.file);
	image_put(image);
	return at.addr;
}

static bool has_no_rule(struct caches *caches, const struct location *at)
{
	return rule_cache_find(&caches->rules, at->mapping->image, at->addr)->rule.kind ==
	       RULE_NONE;
}

static void rules_that_are_each_a_little_slow_are_given_up(void **state)
{
	const size_t size = 255 << 10;
	const uint32_t head[] = { 12, 0, 0x78010001, 16, size - 20, 20, 0, 0, MAX_VISITS, 0 };
	uint8_t *table = memset(malloc(size), DW_CFA_restore | 1, size), *at = table + sizeof(head);

	memcpy(table, head, sizeof(head));
	at = mempcpy(at, (uint8_t[]){ DW_CFA_undefined, 0xff, 0x01 }, 3);
	for (int i = 0; i < 4096; i++)
		at = mempcpy(at, (uint8_t[]){ DW_CFA_remember_state, DW_CFA_restore_state }, 2);
	assert_in_range(visits_until(load_with(".eh_frame", table, size, size), has_no_rule), 1,
			MAX_VISITS - 1);
	free(table);
}

static bool is_mangled(struct caches *caches, const struct location *at)
{
	const struct frame *frames[1];
	bool reached_root;

	assert_int_equal(names_resolve(&caches->names, at, 1, frames + 1, &reached_root), 1);
	return !strncmp(frames[0]->name, "_R", 2);
}

/* 62^4 lifetimes are counted in time, and none is printed. A newer libiberty may refuse them. */
static void names_that_are_each_a_little_slow_are_given_up(void **state)
{
	static const char name[] = "_RNvC1a1bINvC1c1dFGZZZZ_EuE";
	struct image *image = calloc(1, sizeof(*image));

	*image = (struct image){ .refs = 1, .nr_segments = 1 };
	symtab_add(&image->symtab, 0, MAX_VISITS, SYMBOL_GLOBAL, name, strlen(name));
	assert_true(visits_until(image, is_mangled) < MAX_VISITS);
}

/* Gives the name .debug_frame, and a packed table of @size bytes, to a section that has room. */
static bool is_inflated(size_t size)
{
	struct copy copy = copy_self();
	Elf64_Shdr *packed = section(&copy, ".symtab");
	Elf64_Chdr header = { ELFCOMPRESS_ZLIB, .ch_size = size, .ch_addralign = 1 };
	uint8_t *at = copy.bytes + packed->sh_offset, *table = calloc(1, size);
	uLongf length = packed->sh_size - sizeof(header);
	struct image *image;
	bool inflated;

	memcpy(table, (uint32_t[]){ size - 4, UINT32_MAX, 0x78010001, 16 }, 16);
	memcpy(at, &header, sizeof(header));
	assert_int_equal(compress(at + sizeof(header), &length, table, size), Z_OK);
	*packed = (Elf64_Shdr){ section(&copy, ".eh_frame_hdr")->sh_name,
				SHT_PROGBITS,
				SHF_COMPRESSED,
				.sh_offset = packed->sh_offset,
				.sh_size = sizeof(header) + length,
				.sh_addralign = 8 };
	section(&copy, ".eh_frame_hdr")->sh_name = 0;
	memcpy(copy.bytes + copy.sections[copy.header->e_shstrndx].sh_offset + packed->sh_name,
	       ".debug_frame", sizeof(".debug_frame"));
	image = load(&copy, copy.size);
	inflated = image->debug_frame.table;
	image_put(image);
	free(table);
	return inflated;
}

static void a_table_that_expands_hugely_stays_packed(void **state)
{
	assert_true(is_inflated(1 << 10));
	assert_false(is_inflated(128 << 10));
}

/* Overwrites the instructions of the first FDE that has room for @program. */
static bool is_table_used_with(const uint8_t *program, size_t size)
{
	const size_t fields = 13; /* its CIE, address, length, and an empty augmentation */
	struct copy copy = copy_self();
	uint32_t *entry = (void *)(copy.bytes + section(&copy, ".eh_frame")->sh_offset);
	struct image *image;
	bool used;

	while (!entry[1] || entry[0] < fields + size)
		entry += 1 + entry[0] / sizeof(*entry);
	memset((char *)(entry + 1) + fields, DW_CFA_nop, entry[0] - fields);
	memcpy((char *)(entry + 1) + fields, program, size);
	image = load(&copy, copy.size);
	used = image->eh_frame.table;
	image_put(image);
	return used;
}

static void greedy_unwind_tables_are_not_used(void **state)
{
	static const uint8_t modest[] = { DW_CFA_undefined, 3, DW_CFA_remember_state };
	static const uint8_t huge_register[] = { DW_CFA_undefined, 0xff, 0xff, 0xff, 0x3f };
	uint8_t many_states[65];

	memset(many_states, DW_CFA_remember_state, sizeof(many_states));
	assert_true(is_table_used_with(modest, sizeof(modest)));
	assert_false(is_table_used_with(huge_register, sizeof(huge_register)));
	assert_false(is_table_used_with(many_states, sizeof(many_states)));
}

static void a_misleading_index_is_ignored(void **state)
{
	struct copy copy = copy_self();
	int32_t *words = (void *)(copy.bytes + section(&copy, ".eh_frame_hdr")->sh_offset);
	struct image *image;

	for (int32_t i = 0; i < words[2]; i++)
		words[4 + 2 * i] += 4;
	image = load(&copy, copy.size);
	assert_true(has_rule(image, own_address(image)));
	image_put(image);
}

static void damage(struct copy *copy, unsigned int *seed)
{
	static const char *const names[] = { ".eh_frame", ".eh_frame_hdr", ".symtab", ".strtab" };
	const Elf64_Shdr *part = section(copy, names[rand_r(seed) % ARRAY_SIZE(names)]);
	const size_t places[][2] = {
		{ part->sh_offset, part->sh_size },
		{ part->sh_offset, part->sh_size },
		{ 0, 1024 },
		{ copy->header->e_shoff, copy->header->e_shnum * sizeof(Elf64_Shdr) },
	};
	const size_t *place = places[rand_r(seed) % ARRAY_SIZE(places)];

	for (int left = 1 + rand_r(seed) % 8; left; left--)
		copy->bytes[place[0] + rand_r(seed) % place[1]] = rand_r(seed);
}

static void damaged_files_are_survived(void **state)
{
	unsigned int seed = 1, usable = 0;

	for (int round = 0; round < 1000; round++) {
		struct copy copy = copy_self();
		const Elf64_Shdr text = *section(&copy, ".text");
		struct image *image;

		damage(&copy, &seed);
		image = load(&copy, round % 10 ? copy.size : rand_r(&seed) % copy.size);
		for (uint64_t at = 0; image && at < text.sh_size; at += text.sh_size / 200) {
			const struct symbol *symbol =
				symtab_find(&image->symtab, text.sh_addr + at);

			usable += has_rule(image, text.sh_addr + at) && symbol &&
				  strlen(symtab_name(&image->symtab, symbol));
		}
		image_put(image);
	}
	assert_true(usable > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_loaded_file_is_not_read_again),
		cmocka_unit_test(a_file_may_be_cut_short_at_any_read),
		cmocka_unit_test(enormous_sections_are_not_read),
		cmocka_unit_test(a_billion_sections_are_refused),
		cmocka_unit_test(padded_sections_are_not_held),
		cmocka_unit_test(padded_tables_of_stubs_are_not_read),
		cmocka_unit_test(strings_without_an_end_are_not_searched),
		cmocka_unit_test(slow_unwind_tables_are_not_used),
		cmocka_unit_test(the_tree_of_a_table_with_no_index_is_counted),
		cmocka_unit_test(rules_that_are_each_a_little_slow_are_given_up),
		cmocka_unit_test(names_that_are_each_a_little_slow_are_given_up),
		cmocka_unit_test(a_table_that_expands_hugely_stays_packed),
		cmocka_unit_test(greedy_unwind_tables_are_not_used),
		cmocka_unit_test(a_misleading_index_is_ignored),
		cmocka_unit_test(damaged_files_are_survived),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
