/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* What a task's user registers say, on each architecture. */
#pragma once

#include "common.bpf.h"

static __always_inline struct pt_regs *task_regs(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task);
}

#if defined(__TARGET_ARCH_x86)

#define USER_CS 0x33
#define TS_COMPAT 0x2

static __always_inline bool regs_are_compat(const struct pt_regs *regs)
{
	/* cs follows ip on every kernel, but its declared type has changed. */
	return (__u16)(&regs->ip)[1] != USER_CS;
}

/* A 64-bit task can make a 32-bit call too, with int 0x80. */
static __always_inline bool syscall_is_compat(struct task_struct *task, const struct pt_regs *regs)
{
	return task->thread_info.status & TS_COMPAT;
}

/* Negative outside a call. */
static __always_inline int syscall_number(const struct pt_regs *regs)
{
	return regs->orig_ax;
}

#define syscall_args(regs) (regs)->di, (regs)->si, (regs)->dx, (regs)->r10
#define syscall_fifth_arg(regs) (regs)->r8
/* Where Go's own code keeps the current goroutine. */
#define go_g_register(pt_regs) (pt_regs)->r14

#elif defined(__TARGET_ARCH_arm64)

#define PSR_MODE32_BIT 0x10

static __always_inline bool regs_are_compat(const struct pt_regs *regs)
{
	return regs->pstate & PSR_MODE32_BIT;
}

static __always_inline bool syscall_is_compat(struct task_struct *task, const struct pt_regs *regs)
{
	return regs_are_compat(regs);
}

static __always_inline int syscall_number(const struct pt_regs *regs)
{
	return regs->syscallno;
}

#define syscall_args(regs) (regs)->orig_x0, (regs)->regs[1], (regs)->regs[2], (regs)->regs[3]
#define syscall_fifth_arg(regs) (regs)->regs[4]
#define go_g_register(pt_regs) (pt_regs)->regs[28]

#endif
