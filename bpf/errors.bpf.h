/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* The kernel's error numbers, which BTF lacks. They are the same on x86-64 and arm64. */
#pragma once

#define EAGAIN 11
#define EBUSY 16
#define EEXIST 17
#define EPIPE 32
#define ECONNABORTED 103
#define ECONNRESET 104
#define ETIMEDOUT 110
#define ECONNREFUSED 111
