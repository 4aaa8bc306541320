/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* A file's name as BPF programs collect it. user/sys/file_use.h makes a path of it. */
#pragma once

#define FILE_NAME_MAX 256 /* of one name in a directory, with its NUL */

enum file_name_flags {
	NAME_REACHES_ROOT = 1 << 0,
	NAME_CUT = 1 << 1, /* the first name, which a program gave, lacks its end */
	NAME_DELETED = 1 << 2,
};

/* Followed by the names on the way from the file up to the root, each ending in a NUL. */
struct file_name {
	__u32 size; /* of those; 0 if the file is unknown */
	__u32 flags;
	char filesystem[16]; /* these two are empty if they are unknown */
	char disk[32];
};

/* With room for a path of @limit bytes. */
#define FILE_NAME(limit)                             \
	struct {                                     \
		struct file_name head;               \
		char names[(limit) + FILE_NAME_MAX]; \
	}
