// SPDX-License-Identifier: MIT
/* Checks an unwind table before libdw reads it. See cfi.h for why. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "stack/elf/cfi.h"
#include "util.h"

#define MAX_REGISTER 255
#define MAX_REMEMBERED 64
#define MAX_ENTRIES (2 << 20)
/* libdw runs an entry from its start at each look-up, and that is under no deadline. */
#define MAX_ENTRY_BYTES (256 << 10)
#define MAX_COPIES 4096
#define MAX_AUGMENTATION 16
#define MAX_EXPRESSION_BYTES 255

/* Operands: r a register, n a number, b a block, a an address, digits so many bytes. */
static const char *const operands[] = {
	[DW_CFA_nop] = "",
	[DW_CFA_set_loc] = "a",
	[DW_CFA_advance_loc1] = "1",
	[DW_CFA_advance_loc2] = "2",
	[DW_CFA_advance_loc4] = "4",
	[DW_CFA_offset_extended] = "rn",
	[DW_CFA_restore_extended] = "r",
	[DW_CFA_undefined] = "r",
	[DW_CFA_same_value] = "r",
	[DW_CFA_register] = "rr",
	[DW_CFA_remember_state] = "",
	[DW_CFA_restore_state] = "",
	[DW_CFA_def_cfa] = "rn",
	[DW_CFA_def_cfa_register] = "r",
	[DW_CFA_def_cfa_offset] = "n",
	[DW_CFA_def_cfa_expression] = "b",
	[DW_CFA_expression] = "rb",
	[DW_CFA_offset_extended_sf] = "rn",
	[DW_CFA_def_cfa_sf] = "rn",
	[DW_CFA_def_cfa_offset_sf] = "n",
	[DW_CFA_val_offset] = "rn",
	[DW_CFA_val_offset_sf] = "rn",
	[DW_CFA_val_expression] = "rb",
	[DW_CFA_AARCH64_negate_ra_state] = "",
	[DW_CFA_GNU_args_size] = "n",
	[DW_CFA_GNU_negative_offset_extended] = "rn",
};

struct reader {
	const uint8_t *at, *end;
	bool failed;
};

/* What an FDE needs to know of its CIE. */
struct layout {
	size_t address_size;
	bool has_data;
};

struct verifier {
	const unsigned char *ident;
	Elf_Data *data;
	bool eh_frame;
	uint8_t *starts; /* a bit for each offset at which a verified entry starts */
};

static void skip(struct reader *reader, uint64_t size, uint64_t max)
{
	if (size > max || size > (size_t)(reader->end - reader->at))
		reader->failed = true;
	else
		reader->at += size;
}

static uint64_t read_number(struct reader *reader)
{
	uint64_t value = 0;

	for (int shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
		value |= (uint64_t)(*reader->at & 0x7f) << shift;
		if (!(*reader->at++ & 0x80))
			return value;
	}
	reader->failed = true;
	return 0;
}

static void skip_operand(struct reader *reader, char operand, const struct layout *layout)
{
	if (operand == 'r')
		reader->failed |= read_number(reader) > MAX_REGISTER;
	else if (operand == 'n')
		read_number(reader);
	else if (operand == 'b')
		skip(reader, read_number(reader), MAX_EXPRESSION_BYTES);
	else
		skip(reader, operand == 'a' ? layout->address_size : (size_t)operand - '0', 8);
}

static bool verify_program(struct reader *reader, const struct layout *layout)
{
	int remembered = 0, copies = 0;

	while (!reader->failed && reader->at < reader->end) {
		uint8_t op = *reader->at++;

		if (op >= DW_CFA_advance_loc) { /* the first operand is in the opcode */
			if ((op & 0xc0) == DW_CFA_offset)
				read_number(reader);
			continue;
		}
		if (op >= ARRAY_SIZE(operands) || !operands[op])
			return true; /* libdw stops here too */
		remembered += (op == DW_CFA_remember_state) - (op == DW_CFA_restore_state);
		copies += op == DW_CFA_remember_state;
		reader->failed = remembered > MAX_REMEMBERED || copies > MAX_COPIES;
		for (const char *operand = operands[op]; *operand; operand++)
			skip_operand(reader, *operand, layout);
	}
	return !reader->failed;
}

/* 0 for the encodings of variable size, which no compiler uses here. */
static size_t encoded_size(uint8_t encoding)
{
	static const uint8_t sizes[8] = { [DW_EH_PE_absptr] = 8,
					  [DW_EH_PE_udata2] = 2,
					  [DW_EH_PE_udata4] = 4,
					  [DW_EH_PE_udata8] = 8 };

	return (encoding & 0x70) == DW_EH_PE_aligned ? 0 : sizes[encoding & 7];
}

static bool read_layout(const Dwarf_CIE *cie, struct layout *layout)
{
	const char *letter = cie->augmentation;
	size_t at = 0;

	*layout = (struct layout){ .address_size = 8, .has_data = letter[0] == 'z' };
	if (!layout->has_data)
		return !letter[0];
	if (strnlen(letter, MAX_AUGMENTATION) == MAX_AUGMENTATION)
		return false;
	for (letter++; *letter && strchr("LPRS", *letter); letter++) {
		size_t size;

		if (*letter == 'S')
			continue;
		if (at >= cie->augmentation_data_size)
			return false;
		size = encoded_size(cie->augmentation_data[at++]);
		if (!size && *letter != 'L')
			return false;
		if (*letter == 'R')
			layout->address_size = size;
		else if (*letter == 'P')
			at += size;
	}
	return !strpbrk(letter, "LPRz"); /* marks such as arm64's B come last */
}

static bool verify_cie(const Dwarf_CIE *cie, struct layout *layout)
{
	struct reader reader = { cie->initial_instructions, cie->initial_instructions_end, false };

	return read_layout(cie, layout) && verify_program(&reader, layout);
}

static bool verify_fde(const Dwarf_FDE *fde, const struct layout *layout)
{
	struct reader reader = { fde->start, fde->end, false };

	skip(&reader, 2 * layout->address_size, 16);
	if (layout->has_data)
		skip(&reader, read_number(&reader), 16);
	return verify_program(&reader, layout);
}

static bool is_start(const struct verifier *verifier, uint64_t offset)
{
	return offset < verifier->data->d_size && isset(verifier->starts, offset);
}

static bool layout_at(const struct verifier *verifier, Dwarf_Off offset, struct layout *layout)
{
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	return is_start(verifier, offset) &&
	       !dwarf_next_cfi(verifier->ident, verifier->data, verifier->eh_frame, offset, &next,
			       &entry) &&
	       dwarf_cfi_cie_p(&entry) && read_layout(&entry.cie, layout);
}

static size_t verify_entries(struct verifier *verifier)
{
	Dwarf_Off at = 0, next, cie = -1;
	struct layout layout = {};
	Dwarf_CFI_Entry entry;
	int ret;

	verifier->starts = calloc(verifier->data->d_size / NBBY + 1, 1);
	if (!verifier->starts)
		return 0;
	for (size_t count = 0; count < MAX_ENTRIES; count++, at = next) {
		ret = dwarf_next_cfi(verifier->ident, verifier->data, verifier->eh_frame, at, &next,
				     &entry);
		if (ret || next - at > MAX_ENTRY_BYTES)
			return ret > 0 ? count : 0;
		if (dwarf_cfi_cie_p(&entry)) {
			if (!verify_cie(&entry.cie, &layout))
				return 0;
			cie = at;
		} else {
			if ((entry.fde.CIE_pointer != cie &&
			     !layout_at(verifier, entry.fde.CIE_pointer, &layout)) ||
			    !verify_fde(&entry.fde, &layout))
				return 0;
			cie = entry.fde.CIE_pointer;
		}
		setbit(verifier->starts, at);
	}
	return 0;
}

/* Every linker writes this one form: a header, then pairs of offsets to code and to its FDE. */
static bool verify_index(const struct verifier *verifier, Elf_Scn *section, Elf_Scn *index)
{
	static const uint8_t form[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	const Elf_Data *data = elf_rawdata(index, NULL);
	GElf_Shdr entries, table;
	const int32_t *words;

	if (!data || data->d_size < 12 || memcmp(data->d_buf, form, sizeof(form)) != 0 ||
	    (uintptr_t)data->d_buf % sizeof(*words) || !gelf_getshdr(section, &entries) ||
	    !gelf_getshdr(index, &table))
		return false;
	words = data->d_buf;
	if (words[2] <= 0 || (size_t)words[2] > (data->d_size - 12) / 8)
		return false;
	for (int32_t i = 0; i < words[2]; i++) {
		if (!is_start(verifier, table.sh_addr + words[4 + 2 * i] - entries.sh_addr))
			return false;
	}
	return true;
}

size_t cfi_verify_eh_frame(Elf *elf, Elf_Scn *section, Elf_Scn **index)
{
	struct verifier verifier = { (unsigned char *)elf_getident(elf, NULL),
				     elf_rawdata(section, NULL), true, NULL };
	size_t nr_entries = verify_entries(&verifier);

	if (nr_entries && !verify_index(&verifier, section, *index))
		*index = NULL;
	free(verifier.starts);
	return nr_entries;
}

size_t cfi_verify_debug_frame(Elf *elf, Elf_Data *data)
{
	struct verifier verifier = { (unsigned char *)elf_getident(elf, NULL), data, false, NULL };
	size_t nr_entries = verify_entries(&verifier);

	free(verifier.starts);
	return nr_entries;
}
