// SPDX-License-Identifier: MIT
#include "stack/cfi.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "stack/arch.h"
#include "stack/cfi_screen.h"
#include "stack/elf_file.h"

#define MAX_EXPANSION 64 /* real tables pack to a fifth or so */

/* So that libdw finds no table but the ones that were screened. The names have to stay. */
static bool hide_all_but(Elf *elf, const Elf_Scn *kept, const Elf_Scn *also_kept)
{
	Elf_Scn *section = NULL, *names;
	size_t index = 0;

	elf_getshdrstrndx(elf, &index);
	names = elf_getscn(elf, index);
	while ((section = elf_nextscn(elf, section))) {
		if (section != kept && section != also_kept && section != names)
			elf_file_hide(section);
	}
	return !strstr(elf_file_section_name(elf, names), "_frame");
}

static size_t size_of_names(Elf *elf)
{
	GElf_Shdr header;
	size_t index = 0;

	elf_getshdrstrndx(elf, &index);
	return gelf_getshdr(elf_getscn(elf, index), &header) ? header.sh_size : 0;
}

static void finish_loading(struct cfi *cfi, const Elf_Data *data)
{
	if (!data || !cfi->table) {
		cfi_clear(cfi);
		return;
	}
	cfi->bytes += data->d_size + size_of_names(cfi->elf);
	elf_cntl(cfi->elf, ELF_C_FDDONE);
}

/* @index has been screened: three words, the last a count, and then that many pairs. */
static void keep_index(struct cfi *cfi, Elf_Scn *index)
{
	const Elf_Data *data = elf_rawdata(index, NULL);
	const int32_t *words = data ? data->d_buf : NULL;
	GElf_Shdr header;

	if (!words || !gelf_getshdr(index, &header))
		return;
	cfi->index = (const void *)&words[3];
	cfi->nr_indexed = words[2];
	cfi->index_addr = header.sh_addr;
}

void cfi_load_eh_frame(struct cfi *cfi, Elf *elf)
{
	Elf_Scn *section = elf_file_is_native(elf) ? elf_file_section(elf, ".eh_frame") : NULL;
	Elf_Scn *index = section ? elf_file_section(elf, ".eh_frame_hdr") : NULL;
	Elf_Data *data = elf_rawdata(section, NULL);
	GElf_Shdr header;

	/* It has less to say of each function than the table has. Even if refused, it is held. */
	if (data && gelf_getshdr(index, &header) && header.sh_size <= data->d_size)
		cfi->bytes = header.sh_size;
	else
		index = NULL;
	cfi->elf = elf;
	if (data && cfi_screen_eh_frame(elf, section, &index) &&
	    hide_all_but(elf, section, index)) {
		cfi->table = dwarf_getcfi_elf(elf);
		keep_index(cfi, index);
	}
	finish_loading(cfi, data);
}

static Elf_Data *inflated(Elf_Scn *section)
{
	GElf_Chdr header;
	GElf_Shdr packed;

	if (gelf_getshdr(section, &packed) && gelf_getchdr(section, &header) &&
	    (header.ch_size > MIN(ELF_MAX_SECTION, MAX_EXPANSION * packed.sh_size) ||
	     elf_compress(section, 0, 0) < 0))
		return NULL;
	return elf_getdata(section, NULL);
}

void cfi_load_debug_frame(struct cfi *cfi, Elf *elf)
{
	Elf_Scn *section = elf_file_is_native(elf) ? elf_file_section(elf, ".debug_frame") : NULL;
	Elf_Data *data = inflated(section);

	cfi->elf = elf;
	/* libdw would also read, and inflate, all other debug sections. */
	if (data && cfi_screen_debug_frame(elf, data) && hide_all_but(elf, section, NULL)) {
		cfi->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
		cfi->table = dwarf_getcfi(cfi->dwarf);
	}
	finish_loading(cfi, data);
}

void cfi_clear(struct cfi *cfi)
{
	if (cfi->dwarf)
		dwarf_end(cfi->dwarf);
	else
		dwarf_cfi_end(cfi->table);
	elf_end(cfi->elf);
	*cfi = (struct cfi){};
}

static bool fits_offset(Dwarf_Word offset)
{
	return (int64_t)offset == (int32_t)offset;
}

static bool simplify_register(Dwarf_Frame *frame, int reg, struct rule *rule)
{
	Dwarf_Op buffer[3], *ops;
	Dwarf_Word offset = 0;
	size_t count;

	if (dwarf_frame_register(frame, reg, buffer, &ops, &count))
		return false;
	if (!count)
		return true; /* unchanged */
	if (ops[0].atom != DW_OP_call_frame_cfa || count > 2)
		return false;
	if (reg == ARCH_SP)
		return count == 2 && ops[1].atom == DW_OP_stack_value;
	if (count == 2) {
		if (ops[1].atom != DW_OP_plus_uconst)
			return false;
		offset = ops[1].number;
	}
	if (rule->nr_saved == RULE_MAX_SAVED || !fits_offset(offset))
		return false;
	rule->saved_reg[rule->nr_saved] = reg;
	rule->saved_offset[rule->nr_saved++] = (int32_t)offset;
	return true;
}

static bool simplify(Dwarf_Frame *frame, struct rule *rule)
{
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) || count != 1 || ops->atom != DW_OP_bregx ||
	    ops->number >= ARCH_NR_REGS || !fits_offset(ops->number2))
		return false;
	rule->cfa_reg = ops->number;
	rule->cfa_offset = (int32_t)ops->number2;
	for (int reg = 0; reg < ARCH_NR_REGS; reg++) {
		if (!simplify_register(frame, reg, rule))
			return false;
	}
	return true;
}

/* libdw tells an undefined register from an unchanged one by the pointer alone. */
static bool is_undefined(Dwarf_Frame *frame, int reg)
{
	Dwarf_Op buffer[3], *ops;
	size_t count;

	return !dwarf_frame_register(frame, reg, buffer, &ops, &count) && !count && ops;
}

bool cfi_find_rule(const struct cfi *cfi, uint64_t addr, struct rule *rule)
{
	Dwarf_Frame *frame;
	int return_reg;

	*rule = (struct rule){};
	if (!cfi->table || dwarf_cfi_addrframe(cfi->table, addr, &frame))
		return false;
	return_reg = dwarf_frame_info(frame, NULL, NULL, &rule->signal);
	if (return_reg == ARCH_RA && is_undefined(frame, return_reg)) {
		rule->kind = RULE_OUTERMOST;
	} else if (return_reg == ARCH_RA && simplify(frame, rule)) {
		rule->kind = RULE_OFFSETS;
	} else {
		rule->kind = RULE_GENERAL;
		rule->frame = frame;
		return true;
	}
	free(frame);
	return true;
}

void rule_release(struct rule *rule)
{
	if (rule->kind == RULE_GENERAL)
		free(rule->frame);
	rule->kind = RULE_NONE;
}

uint64_t cfi_function_start(const struct cfi *cfi, uint64_t addr)
{
	size_t low = 0, high = cfi->nr_indexed;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (cfi->index_addr + cfi->index[middle][0] <= addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? cfi->index_addr + cfi->index[low - 1][0] : addr;
}
