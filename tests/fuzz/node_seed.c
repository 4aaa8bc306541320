// SPDX-License-Identifier: MIT
/* The least that passes for node 24: a stack with one optimised method. Indexes count words. */
#include <stdint.h>

#define AT(object) ((uintptr_t)(object))
#define TAGGED(object) (AT(object) + 1)
#define SMI(number) ((uintptr_t)(number) << 32)
#define TYPE(name, symbol, number)              \
	const int v8dbg_type_##symbol = number; \
	static words name = { 0, SMI(number) }
#define SOURCE "class Cart extends A {\r\n\ttotal() { /[/]/ + `${'}'}` } /* */ } // \n"

typedef const uintptr_t words[];

const int major __asm__("_ZN2v88internal7Version6major_E") = 13;
const int minor __asm__("_ZN2v88internal7Version6minor_E") = 6;
const int v8dbg_TaggedSize = 8, v8dbg_CodeKindBaseline = 10;
const int v8dbg_frametype_ExitFrame = 3, v8dbg_frametype_StubFrame = 18;
const int v8dbg_frametype_NativeFrame = 30;
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
const int v8dbg_class_JSFunction__shared__SharedFunctionInfo = 32;
const int v8dbg_class_SharedFunctionInfo__flags__int = 56;
const int v8dbg_class_BytecodeArray__data__uintptr_t = 64;
const int v8dbg_type_InterpreterData__INTERPRETER_DATA_TYPE = 188;
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
TYPE(function_map, JSFunction__JS_FUNCTION_TYPE, 2065);
TYPE(shared_map, SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE, 282);
TYPE(scope_map, ScopeInfo__SCOPE_INFO_TYPE, 280);
TYPE(script_map, Script__SCRIPT_TYPE, 167);
TYPE(bytecode_map, BytecodeArray__BYTECODE_ARRAY_TYPE, 186);
TYPE(code_map, Code__CODE_TYPE, 187);
TYPE(bytes_map, ByteArray__BYTE_ARRAY_TYPE, 217);

static words utf16_map = { 0, SMI(32) }, cons_map = { 0, SMI(33) }, external_map = { 0, SMI(42) };
static words half = { TAGGED(utf16_map), SMI(3), 0xdc00d8000061 };
static words name = { TAGGED(cons_map), SMI(6), TAGGED(half), TAGGED(half) };
static words file = { TAGGED(external_map), SMI(11), 0, AT("file:///%20") };
static words source = { TAGGED(external_map), SMI(sizeof(SOURCE) - 1), 0, AT(SOURCE) };
static words script = { TAGGED(script_map), TAGGED(source), TAGGED(file), [8] = SMI(1) };
static words scope = { TAGGED(scope_map), 1 << 12, [4] = SMI(30), [6] = TAGGED(name) };
static words positions = { TAGGED(bytes_map), SMI(4), 0x02104602 };
static words bytecode = { TAGGED(bytecode_map), SMI(16), 0, TAGGED(positions) };
static words shared = { TAGGED(shared_map), TAGGED(bytecode),     0,
			TAGGED(scope),      [5] = TAGGED(script), [7] = SMI(1) };
static words function = { TAGGED(function_map), [4] = TAGGED(shared) };

static words inlinings = { TAGGED(bytes_map), SMI(16), 80, UINT32_MAX };
static words data = { 0, SMI(9), [9] = TAGGED(shared), TAGGED(inlinings) };
/* From the end: an offset of 40, an inlining of 0, and an exit with the ID 0. */
static words relocations = { TAGGED(bytes_map), SMI(18), 0x0000530000000000, 0x280000004b000000,
			     0x4700 };
static const uintptr_t code[8];
/* Its header, 32 bytes of instructions, and one safepoint. */
static words stream __attribute__((aligned(32))) = {
	TAGGED(code_map), TAGGED(code), TAGGED(relocations), [8] = SMI(1), 0x91, 0x1f0109
};
static const uintptr_t code[8] = { TAGGED(code_map), TAGGED(data),   TAGGED(positions), 0,
				   TAGGED(stream),   AT(&stream[4]), SMI(11),           32 };

words stack = { AT(&stack[6]), AT(&stream[5]) + 1, 0, 0, TAGGED(function), TAGGED(function), 0, 0 };
