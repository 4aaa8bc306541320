/* SPDX-License-Identifier: MIT */
/*
 * The source under every BPF collector. It keeps the window, the target and the loss counters,
 * and loads BPF objects so that they share them.
 */
#pragma once

#include <bpf/libbpf.h>

#include "collect/session.h"
#include "common.h"
#include "sys/bpf_read.h"

struct tracer;

/* For open. */
int tracer_get(struct session *session, struct tracer **tracer);

/* For load: what to open a skeleton with, and the running kernel's types, for sys/kernel.h. */
const struct bpf_object_open_opts *tracer_open_opts(const struct tracer *tracer);
const struct btf *tracer_btf(const struct tracer *tracer);

/* Loads and attaches an opened skeleton, or says why it cannot. It must outlive the last read. */
int tracer_load(struct tracer *tracer, struct bpf_object_skeleton *skeleton);
/* Says why a BPF operation of the caller's own has failed. Returns @err. */
int tracer_fail(struct tracer *tracer, int err, const char *doing);

/*
 * Before tracer_load(): gives a RING() buffers, the shared one of @size bytes. @fn gets its records
 * as they come, and all before each read.
 */
int tracer_add_ring(struct tracer *tracer, struct bpf_map *map, __u32 size, bpf_record_fn fn,
		    void *ctx);
/* Takes in the rings' records now. */
int tracer_consume(struct tracer *tracer);

/* For read: hands over and removes what a TALLY() holds for the interval just ended. */
int tracer_drain(struct tracer *tracer, const struct bpf_map *tally, bpf_entry_fn fn, void *ctx);
/* For read: the epoch of the interval just ended. */
__u32 tracer_epoch(const struct tracer *tracer);

/* Where programs that capture stacks look for the layouts of interpreters. */
const struct bpf_map *tracer_layout_map(const struct tracer *tracer);
/* For open, and later with a kernel's time: see bpf/dependency.bpf.h. */
void tracer_expect_dependencies(struct tracer *tracer);
int tracer_add_dependency(struct tracer *tracer, __u32 pid, __u64 until_ns);
/* A kernel_symbol_fn of stack/names/kernel_names.h. */
const char *tracer_kernel_symbol(void *tracer, __u64 addr);

/* Converts between bpf_ktime_get_ns() and asp's clock, which differ in a time namespace. */
uint64_t tracer_to_kernel_time(const struct tracer *tracer, uint64_t ns);
struct cell tracer_time_cell(const struct tracer *tracer, uint64_t kernel_ns);
