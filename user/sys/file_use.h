/* SPDX-License-Identifier: MIT */
/* The user side of bpf/file_name.bpf.h and bpf/file_in_use.bpf.h. */
#pragma once

#include <linux/types.h>
#include <stddef.h>

#include "file_calls.h"
#include "file_name.h"

/* What a path takes beyond the size of its FILE_NAME(). */
#define FILE_PATH_EXTRA sizeof("...... (deleted)")

/* "/var/log/app.log", with "..." for a part that is missing. Empty if the file is unknown. */
void file_name_path(const struct file_name *name, char *path, size_t size);

void file_calls_fill(struct file_calls *calls);
