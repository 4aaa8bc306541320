/* SPDX-License-Identifier: MIT */
/* The GNU build ID of a file or of the kernel, in hexadecimal. "" if there is none. */
#pragma once

#include <gelf.h>

#define BUILD_ID_HEX_SIZE (2 * 32 + 1)

void build_id_of_elf(Elf *elf, char hex[BUILD_ID_HEX_SIZE]);
/* That of a loaded @module, such as "xfs", or with NULL the kernel's own. */
void build_id_of_kernel(const char *module, char hex[BUILD_ID_HEX_SIZE]);
