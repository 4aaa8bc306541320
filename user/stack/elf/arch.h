/* SPDX-License-Identifier: MIT */
/* How each architecture calls functions. Registers go by their DWARF numbers. */
#pragma once

#include <elf.h>
#include <sys/auxv.h>

#define ARCH_RESULT 0 /* of a system call, on both */

#if defined(__x86_64__)

#define ARCH_MACHINE EM_X86_64
#define ARCH_RELATIVE_RELOCATION R_X86_64_RELATIVE
#define ARCH_NR_REGS 17
#define ARCH_FP 6
#define ARCH_SP 7
#define ARCH_RA 16
#define ARCH_LINK_REGISTER 0 /* a call pushes its return address */
#define ARCH_CODE_MASK (~0ULL)

#elif defined(__aarch64__)

#define ARCH_MACHINE EM_AARCH64
#define ARCH_RELATIVE_RELOCATION R_AARCH64_RELATIVE
#define ARCH_NR_REGS 32
#define ARCH_FP 29
#define ARCH_SP 31
#define ARCH_RA 30
#define ARCH_LINK_REGISTER 1
/*
 * Pointer authentication signs a return address in the bits that addresses leave unused. How
 * many depends on the kernel, and shows in our own first stack, which it puts at the very top.
 */
#define ARCH_CODE_MASK (~0ULL >> __builtin_clzll(getauxval(AT_RANDOM)))

#else
#error "asp supports x86-64 and arm64"
#endif
