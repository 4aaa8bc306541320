/* SPDX-License-Identifier: MIT */
#pragma once

#include "stack/elf_file.h"

/* That of a loaded @module, such as "xfs", or with NULL the kernel's own. "" if there is none. */
void kernel_build_id(const char *module, char hex[BUILD_ID_HEX_SIZE]);
