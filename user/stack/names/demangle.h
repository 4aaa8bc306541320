/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

#define DEMANGLED_SIZE 1024

/*
 * A C++ or Rust name as its source spells it, without arguments or hash, written to @buffer and
 * cut to fit. Any other name is returned as it is. Returns NULL for a name made to hang the
 * demangler, which costs 0.2 s: do not ask about its neighbours. Adds the CPU time that it took to
 * @cost_ns.
 */
const char *demangle(const char *name, char buffer[DEMANGLED_SIZE], uint64_t *cost_ns);
