/* SPDX-License-Identifier: MIT */
/*
 * What the running kernel offers, found by looking or by trying, never from its version.
 * Each answers no for a name listed in $ASP_DISABLE, which is how a fallback is forced.
 */
#pragma once

#include <stdbool.h>

struct bpf_link;
struct bpf_program;
struct btf;

bool kernel_feature_allowed(const char *name);

bool kernel_has_field(const struct btf *btf, const char *structure, const char *field);

/*
 * Whether hash maps take their entries from BPF's own allocator, as they do from Linux 6.1. Before
 * that, a tracing program that uses a BPF_F_NO_PREALLOC hash can deadlock, and loading one raises a
 * kernel warning. Disabled as "bpf_mem_alloc".
 */
bool kernel_has_bpf_allocator(const struct btf *btf);

/* How many arguments a tracepoint has; 0 if there is no such tracepoint. */
int kernel_tracepoint_args(const struct btf *btf, const char *tracepoint);

/* The value of an enumerator, even of an enum with no name; @otherwise if there is none. */
int kernel_enumerator(const struct btf *btf, const char *name, int otherwise);

/*
 * Whether a program for @function loads. Only attaching shows whether it works, and a trial of
 * that would wait for several RCU grace periods. Disabled as "fentry".
 */
bool kernel_loads_fentry(const struct btf *btf, const char *function);

/*
 * A perf event on @function, or on a copy that the compiler gave a suffix such as ".isra.0";
 * else a negative errno. Disabled as "kprobe".
 */
int kernel_open_kprobe(const char *function);
/* Takes over @kprobe, a result of the above, even if it fails and returns NULL. */
struct bpf_link *kernel_attach_kprobe(const struct bpf_program *program, int kprobe);
