// SPDX-License-Identifier: MIT
/* The least that passes for Ruby 3.MINOR: a C method, called from a block in a singleton method. */
#include <stdint.h>

#ifndef MINOR
#define MINOR 4
#endif
#define AT(object) ((uintptr_t)(object))
#define STRING(text)                                       \
	{                                                  \
		5 | 1 << 13, 0, sizeof(text) - 1, AT(text) \
	}
#define ARRAY(items)                                                 \
	{                                                            \
		7, 0, sizeof(items) / sizeof(*(items)), 0, AT(items) \
	}
#define FRAME_WORDS (MINOR < 3 ? 8 : 7)
#define LINES (MINOR == 1 ? 15 : 14)

typedef const uintptr_t words[]; /* indexes count words */

static words plus = STRING("+"), path_key = STRING("__classpath__"), path = STRING("Object");
static words attached_key = STRING("__attached__");
static words label = STRING("block in go"), base_label = STRING("go");
static words id_items = { [2] = AT(path_key), [4] = AT(attached_key), [2 * '+'] = AT(plus) };
static words id_block = ARRAY(id_items), blocks = { AT(id_block) }, ids = ARRAY(blocks);

/* Each class has its member in all three ways: in a table, by its shape, and in place. */
static words shapes = { [5] = 1, 1, [9] = 2, 1, 0 }, vm = { 0, AT(shapes) };
static words entries = { 0, 1, AT(path) }, table = { [5] = 1, AT(entries) },
	     more = { 0, AT(table) };
static words object = { 2 | 1ULL << 32, [3] = AT(more), AT(&entries[2]), [19] = AT(path) };
static words own_entries = { 0, 2, AT(object) }, own_table = { [5] = 1, AT(own_entries) };
static words own_more = { 0, AT(own_table) };
static words singleton = { 2 | 3 << 12 | 2ULL << 32, [3] = AT(own_more),
			   AT(&own_entries[2]), [16] = AT(object) };

static words definition = { [4] = '+', 1 },
	     method = { 0x601a, 0, AT(definition), 0, AT(singleton) };
static words lines = { 1, 2ULL << 32, 0 }, line_index = { 1 | 2 << 7, [16] = 0 };
static words body = {
	60ULL << 32, AT(lines), [8] = AT(path), AT(base_label), AT(label), [LINES] = AT(lines),
	0,           2,         AT(line_index)
};
static words iseq = { 0x701a, 0, AT(body) };
static words method_env = { AT(method), 0, 0x11110003 }, c_env = { AT(method), 0, 0x55550003 };
static words block_env = { 0, AT(&method_env[2]), 0x22220021 };
static const uintptr_t frames[2 * FRAME_WORDS] = {
	[4] = AT(&c_env[2]), [FRAME_WORDS] = AT(&lines[2]), 0, AT(iseq), 0, AT(&block_env[2])
};
static const uintptr_t thread[7];
static words context = { AT(frames), sizeof(frames) / 8, AT(frames), [6] = AT(thread) };
static const uintptr_t thread[7] = { [5] = AT(context), AT(context) };

const int ruby_api_version[] = { 3, MINOR };
words rb_cObject = { AT(object) }, rb_cThread = { AT(object) }, ruby_current_vm_ptr = { AT(vm) };
words variables = { AT(context), AT(ids) };
