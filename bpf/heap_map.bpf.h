/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The interpreters that asp has found. tracer_load() shares the map between objects. */
#pragma once

#include "common.bpf.h"
#include "heap_layout.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_INTERPRETERS);
	__type(key, struct exec_key);
	__type(value, struct heap_layout);
} asp_layouts SEC(".maps");
