// SPDX-License-Identifier: MIT
/* node exports constants named v8dbg_* for debuggers. What they leave out is in a table here. */
#include <errno.h>
#include <stdio.h>

#include "stack/runtime/node/read.h"
#include "util.h"

#define V8_MAJOR "_ZN2v88internal7Version6major_E"
#define V8_MINOR "_ZN2v88internal7Version6minor_E"

/* From shared-function-info.tq, scope-info.tq, code.h and their neighbours in V8's src/objects. */
static const struct release {
	int32_t major, minor; /* of V8, which stays the same for all of a release of node */
	struct node_offsets at;
} releases[] = {
	/* clang-format off */
	{ 10, 2, { /* node 18 */
		.shared_name = 16, .shared_script = 32,
		.scope_flags = 12, .scope_locals = 32, .bytecode_positions = 32,
		.code_data = 16, .code_positions = 24, .code_size = 40, .code_flags = 48,
		.data_literals = 2, .data_shared = 6, .data_inlinings = 7 } },
	{ 11, 3, { /* node 20 */
		.shared_name = 16, .shared_script = 32,
		.scope_flags = 12, .scope_locals = 32, .bytecode_positions = 32,
		.code_data = 16, .code_positions = 24, .code_size = 56, .code_flags = 48,
		.code_stream = 32, .code_start = 40,
		.data_literals = 2, .data_shared = 6, .data_inlinings = 7 } },
	{ 12, 4, { /* node 22 */
		.shared_name = 16, .shared_script = 32,
		.scope_flags = 12, .scope_locals = 32, .bytecode_positions = 24,
		.code_data = 8, .code_positions = 16, .code_size = 52, .code_flags = 48,
		.code_stream = 32, .code_start = 40,
		.data_literals = 2, .data_shared = 6, .data_inlinings = 7 } },
	{ 13, 6, { /* node 24 */
		.shared_name = 24, .shared_script = 40,
		.scope_flags = 8, .scope_start = 32, .scope_locals = 48, .bytecode_positions = 24,
		.code_data = 8, .code_positions = 16, .code_size = 56, .code_flags = 52,
		.code_stream = 32, .code_start = 40,
		.data_literals = 3, .data_shared = 7, .data_inlinings = 8,
		.deopt_relocation = 17 } },
	/* clang-format on */
};

struct constants {
	struct memory *memory;
	uint64_t base;
	bool missing;
};

/* 0 if there is none. */
static int32_t read_export(const struct constants *constants, const char *name)
{
	uint64_t address = memory_find_export(constants->memory, constants->base, name);

	return address ? (int32_t)heap_number(constants->memory, address, sizeof(int32_t)) : 0;
}

static uint16_t optional(const struct constants *constants, const char *name)
{
	char symbol[128];

	snprintf(symbol, sizeof(symbol), "v8dbg_%s", name);
	return read_export(constants, symbol);
}

static uint16_t required(struct constants *constants, const char *name)
{
	uint16_t value = optional(constants, name);

	constants->missing |= !value;
	return value;
}

static void read_types(struct constants *c, struct node_types *type)
{
	type->function = required(c, "type_JSFunction__JS_FUNCTION_TYPE");
	type->shared = required(c, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE");
	type->shared_wrapper =
		optional(c, "type_SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE")
			?: type->shared;
	type->scope = required(c, "type_ScopeInfo__SCOPE_INFO_TYPE");
	type->script = required(c, "type_Script__SCRIPT_TYPE");
	type->bytecode = required(c, "type_BytecodeArray__BYTECODE_ARRAY_TYPE");
	type->interpreter_data = required(c, "type_InterpreterData__INTERPRETER_DATA_TYPE");
	type->code = required(c, "type_Code__CODE_TYPE");
	type->bytes = required(c, "type_ByteArray__BYTE_ARRAY_TYPE");
	type->trusted_bytes =
		optional(c, "type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE") ?: type->bytes;
}

static int describe(struct constants *c, const struct release *release, struct node_layout *layout)
{
	struct node_offsets *at = &layout->at;

	*at = release->at;
	at->function_shared = required(c, "class_JSFunction__shared__SharedFunctionInfo");
	at->shared_flags = required(c, "class_SharedFunctionInfo__flags__int");
	at->bytecode_start = required(c, "class_BytecodeArray__data__uintptr_t");
	if (!at->code_stream)
		at->code_start = required(c, "class_Code__instruction_start__uintptr_t");
	read_types(c, &layout->type);
	layout->baseline_kind = required(c, "CodeKindBaseline");
	layout->exit_frame = required(c, "frametype_ExitFrame");
	layout->stub_frame = required(c, "frametype_StubFrame");
	layout->last_frame = required(c, "frametype_NativeFrame");
	/* A build that compresses its pointers has other offsets throughout. */
	return c->missing || optional(c, "TaggedSize") != sizeof(uint64_t) ? -ENOTSUP : 0;
}

int node_read_layout(struct memory *memory, uint64_t base, struct heap_layout *layout)
{
	struct constants constants = { .memory = memory, .base = base };
	int32_t major = read_export(&constants, V8_MAJOR),
		minor = read_export(&constants, V8_MINOR);

	if (!major)
		return -ENOENT;
	layout->walker = WALK_NODE;
	for (size_t i = 0; i < ARRAY_SIZE(releases); i++) {
		if (releases[i].major == major && releases[i].minor == minor)
			return describe(&constants, &releases[i], &layout->node);
	}
	return -ENOTSUP;
}
