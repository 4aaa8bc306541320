// SPDX-License-Identifier: MIT
/* The least that passes for PHP 8.2: a generator, one that delegates to it, and a script. */
#include <stdint.h>

#define AT(object) ((uintptr_t)(object))
#define INTERNED_STRING (0x46ULL << 32)

typedef const uintptr_t words[]; /* indexes count words */

static words name = { INTERNED_STRING, 0, 2, 'g' | 'o' << 8 }, class = { 0, AT(name) };
static words opline = { [3] = 7 };
static words method = { 2, AT(name), AT(class), [10] = 1, AT(opline), [19] = AT(name) };
static words script = { 2, [10] = 1, AT(opline), [19] = AT(name) };
static words outermost = { AT(opline), [3] = AT(script), [5] = 1 << 17, 0 };
static words suspended = { AT(opline), [3] = AT(method), [6] = 0 };
static const uintptr_t running[7];
static words inner = { [7] = AT(running) };
static words outer = {
	[7] = AT(suspended), [19] = AT(inner), [27] = AT(outer), [29] = AT(outermost)
};
static const uintptr_t running[7] = { AT(opline), [3] = AT(method), [6] = AT(&outer[23]) };
static words core = { 168 | 20220829ULL << 32, 0 }, buckets = { AT(core) };

words module_registry = { [2] = AT(buckets) };
words executor_globals = { [61] = AT(running) };

void execute_ex(void)
{
}
