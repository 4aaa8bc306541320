// SPDX-License-Identifier: MIT
/*
 * An address leads to its unit, then to its function, and then down through the calls inlined
 * there. libdw's own search needs .debug_aranges, which clang leaves out, and walks the whole unit
 * each time. So units are indexed here at the start, and their functions on first use.
 */
#include "stack/elf/dwarf_source.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <sys/param.h>
#include <unistd.h>

#include "array.h"
#include "stack/elf/elf_file.h"
#include "util.h"

#define MAX_NESTING 256
/* A linker gives the code that it has discarded the address 0 or 1. */
#define MIN_CODE_ADDRESS 2

struct range {
	Dwarf_Addr start, end;
	Dwarf_Die die;
	size_t unit;
};

struct ranges {
	struct range *items;
	size_t count, capacity;
};

struct unit {
	bool indexed;
	struct ranges functions;
};

struct dwarf_source {
	Dwarf *own, *shared;
	struct ranges unit_ranges;
	struct unit *units;
	size_t nr_units, units_capacity;
};

__attribute__((noreturn)) static void out_of_memory(void)
{
	_exit(EXIT_FAILURE);
}

static void add_ranges(struct ranges *ranges, Dwarf_Die *die, size_t unit)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		if (start < MIN_CODE_ADDRESS || start >= end)
			continue;
		if (array_reserve(ranges->items, ranges->capacity, ranges->count + 1))
			out_of_memory();
		ranges->items[ranges->count++] = (struct range){ start, end, *die, unit };
	}
}

static int compare_starts(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static void sort_ranges(struct ranges *ranges)
{
	if (ranges->count)
		qsort(ranges->items, ranges->count, sizeof(*ranges->items), compare_starts);
}

static int compare_address(const void *key, const void *item)
{
	const struct range *range = item;
	const uint64_t *addr = key;

	return (*addr >= range->end) - (*addr < range->start);
}

static struct range *find_range(const struct ranges *ranges, uint64_t addr)
{
	if (!ranges->count)
		return NULL;
	return bsearch(&addr, ranges->items, ranges->count, sizeof(*ranges->items),
		       compare_address);
}

/* The places of variables alone take as much as all that is needed. */
static bool is_unused(const char *section)
{
	return strstr(section, "debug_loc") || strstr(section, "debug_mac") ||
	       strstr(section, "debug_frame") || strstr(section, "debug_pub");
}

/* libdw would inflate every section, and go on without any that it could not. */
static bool inflate_sections(Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *name = elf_file_section_name(elf, section);
		GElf_Chdr header;

		if (is_unused(name))
			elf_file_hide(section);
		else if (!strncmp(name, ".zdebug", 7) ? elf_compress_gnu(section, 0, 0) < 0
						      : gelf_getchdr(section, &header) &&
								elf_compress(section, 0, 0) < 0)
			return false;
	}
	return elf;
}

/* Mapped, so that only compressed sections take memory. */
static Dwarf *open_file(int fd)
{
	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
	Dwarf *dwarf = inflate_sections(elf) ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;

	if (dwarf)
		dwarf_new_oom_handler(dwarf, out_of_memory);
	else
		elf_end(elf);
	return dwarf;
}

static void close_file(Dwarf *dwarf)
{
	Elf *elf = dwarf_getelf(dwarf);

	dwarf_end(dwarf);
	elf_end(elf);
}

struct dwarf_source *dwarf_source_open(int fd, int shared_fd)
{
	struct dwarf_source *dwarf = calloc(1, sizeof(*dwarf));
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	if (!dwarf)
		out_of_memory();
	elf_version(EV_CURRENT);
	dwarf->own = open_file(fd);
	dwarf->shared = open_file(shared_fd);
	if (dwarf->own && dwarf->shared)
		dwarf_setalt(dwarf->own, dwarf->shared);
	while (!dwarf_get_units(dwarf->own, unit, &unit, NULL, NULL, &die, NULL)) {
		if (array_reserve(dwarf->units, dwarf->units_capacity, dwarf->nr_units + 1))
			out_of_memory();
		dwarf->units[dwarf->nr_units] = (struct unit){};
		if (die.addr)
			add_ranges(&dwarf->unit_ranges, &die, dwarf->nr_units);
		dwarf->nr_units++;
	}
	sort_ranges(&dwarf->unit_ranges);
	if (dwarf->unit_ranges.count)
		return dwarf;
	dwarf_source_close(dwarf);
	return NULL;
}

void dwarf_source_close(struct dwarf_source *dwarf)
{
	for (size_t i = 0; i < dwarf->nr_units; i++)
		free(dwarf->units[i].functions.items);
	free(dwarf->units);
	free(dwarf->unit_ranges.items);
	close_file(dwarf->own);
	close_file(dwarf->shared);
	free(dwarf);
}

/* A function may lie in a namespace, a type, or another function. */
static void index_functions(struct ranges *functions, Dwarf_Die *unit)
{
	Dwarf_Die path[MAX_NESTING];
	size_t depth = !dwarf_child(unit, path);

	while (depth) {
		Dwarf_Die *die = &path[depth - 1];

		if (dwarf_tag(die) == DW_TAG_subprogram)
			add_ranges(functions, die, 0);
		if (depth < MAX_NESTING && !dwarf_child(die, die + 1)) {
			depth++;
			continue;
		}
		while (depth && dwarf_siblingof(&path[depth - 1], &path[depth - 1]))
			depth--;
	}
	sort_ranges(functions);
}

/* Moves @die to its child that holds @addr. */
static bool enter_scope(Dwarf_Die *die, uint64_t addr)
{
	for (int err = dwarf_child(die, die); !err; err = dwarf_siblingof(die, die)) {
		if (dwarf_tag(die) != DW_TAG_subprogram && dwarf_haspc(die, addr) > 0)
			return true;
	}
	return false;
}

static const char *text_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned int name, Dwarf_Word otherwise)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) ? otherwise : number;
}

/* Only the mangled name has the namespace and the class. Part of one would be of no use. */
static void set_function(struct source_call *call, Dwarf_Die *die)
{
	const char *name =
		text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name);

	if (!name || *name != '_' || !strchr("ZR", name[1]) ||
	    strlen(name) >= sizeof(call->function))
		name = text_of(die, DW_AT_name);
	snprintf(call->function, sizeof(call->function), "%s", name ?: "");
}

static void set_place(struct source_call *call, Dwarf_Die *unit, const char *file, Dwarf_Word line)
{
	const char *directory = file && *file != '/' ? text_of(unit, DW_AT_comp_dir) : NULL;

	/* libdw has put a directory in front already, which may be this relative one. */
	if (directory && *directory == '/')
		snprintf(call->file, sizeof(call->file), "%s/%s", directory, file);
	else
		snprintf(call->file, sizeof(call->file), "%s", file ?: "");
	call->line = file ? line : 0;
}

static void set_call_site(struct source_call *caller, Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Word index = number_of(inlined, DW_AT_call_file, UINT64_MAX);
	Dwarf_Files *files = NULL;

	dwarf_getsrcfiles(unit, &files, NULL);
	set_place(caller, unit, dwarf_filesrc(files, index, NULL, NULL),
		  number_of(inlined, DW_AT_call_line, 0));
}

static void set_line(struct source_call *call, Dwarf_Die *unit, uint64_t addr)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, addr);
	int line = 0;

	dwarf_lineno(row, &line);
	set_place(call, unit, dwarf_linesrc(row, NULL, NULL), line);
}

/* Returns how many: the function, and then each call inlined in the one before. */
static size_t find_scopes(Dwarf_Die function, uint64_t addr, Dwarf_Die *scopes, size_t max)
{
	size_t count = 1;

	scopes[0] = function;
	for (int depth = 0; depth < MAX_NESTING && count < max && enter_scope(&function, addr);
	     depth++) {
		if (dwarf_tag(&function) == DW_TAG_inlined_subroutine)
			scopes[count++] = function;
	}
	return count;
}

void dwarf_source_find(struct dwarf_source *dwarf, uint64_t addr, struct source *source)
{
	struct range *in_unit = find_range(&dwarf->unit_ranges, addr), *function;
	Dwarf_Die scopes[SOURCE_MAX_CALLS + 1];
	struct unit *unit;
	size_t nr_scopes;

	source->function = source->count = 0;
	if (!in_unit)
		return;
	unit = &dwarf->units[in_unit->unit];
	if (!unit->indexed)
		index_functions(&unit->functions, &in_unit->die);
	unit->indexed = true;
	function = find_range(&unit->functions, addr);
	/* Assembly has only lines, and so has a unit whose entries were split off. */
	if (!function) {
		source->count = 1;
		source->calls[0].function[0] = '\0';
		set_line(source->calls, &in_unit->die, addr);
		return;
	}
	nr_scopes = find_scopes(function->die, addr, scopes, ARRAY_SIZE(scopes));
	source->function = function->start;
	source->count = MIN(nr_scopes, SOURCE_MAX_CALLS);
	for (size_t i = 0; i < source->count; i++) {
		struct source_call *call = &source->calls[source->count - 1 - i];

		set_function(call, &scopes[i]);
		if (i + 1 < nr_scopes)
			set_call_site(call, &in_unit->die, &scopes[i + 1]);
		else
			set_line(call, &in_unit->die, addr);
	}
}
