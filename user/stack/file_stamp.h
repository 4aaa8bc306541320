/* SPDX-License-Identifier: MIT */
/* Tells one content of an inode from another. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Times are on the wall clock. */
struct file_stamp {
	uint64_t size;
	uint64_t modified_ns;
	uint64_t written_ns; /* the best guess at when it got this content */
};

struct file_stamp file_stamp_of(const struct statx *st);
/* Whether the content is newer than @time_ns, on the monotonic clock. */
bool file_stamp_is_after(const struct file_stamp *stamp, uint64_t time_ns);
