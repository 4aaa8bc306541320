/* SPDX-License-Identifier: MIT */
/* When a library runs out of memory and cannot pass that on, asp says so and exits with 1. */
#pragma once

#define OOM_MESSAGE "out of memory; free some, or raise ulimit -v or the cgroup's limit"

/* @program begins the message. From here on, jansson's allocations succeed or end asp. */
void oom_init(const char *program);
/* Has oom_exit() call @clean_up first, which must not allocate. NULL takes that back. */
void oom_set_clean_up(void (*clean_up)(void *ctx), void *ctx);
_Noreturn void oom_exit(void);
