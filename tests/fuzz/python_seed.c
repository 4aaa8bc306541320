// SPDX-License-Identifier: MIT
/* The least that passes for Python 3.11: one thread, with one frame. Indexes count words. */
#include <stdint.h>

#define AT(object) ((uintptr_t)(object))
#define COMPACT_ASCII 0xe4

typedef const uintptr_t words[];

static words code_type = { [3] = AT("code") }, str_type = { [3] = AT("str") };
static words bytes_type = { [3] = AT("bytes") };
static words name = { 0, AT(str_type), 2, 0, COMPACT_ASCII, 0, 'g' | 'o' << 8 };
static words lines = { 0, AT(bytes_type), 7, 0, 0x000080000002d8 };
static words code = { 0,         AT(code_type), [9] = 1, [14] = AT(name), [16] = AT(name),
		      AT(lines), [24] = 0 };
static words frame = { [4] = AT(code), [7] = AT(&code[23]), 1ULL << 32 };
static words cframe = { 0, AT(frame), 0 };
static words thread = { [7] = AT(cframe), [19] = 0 };
static words interpreter = { [2] = AT(thread) };

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
words _PyRuntime = { [5] = AT(interpreter) };
words Py_Version = { 0x030b00f0 };

void _PyEval_EvalFrameDefault(void)
{
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
