// SPDX-License-Identifier: MIT
#include "sys/file_use.h"

#include <sys/syscall.h>

#include "util.h"

/* A name that a program gave can have several parts. ".." stays, since it may follow a link. */
static void append_names(char *path, size_t size, const char *names)
{
	while (*names) {
		size_t length = strcspn(names, "/");

		if (length > 1 || (length && *names != '.'))
			text_append(path, size, "/%.*s", (int)length, names);
		names += length + !!names[length];
	}
}

void file_name_path(const struct file_name *name, char *path, size_t size)
{
	const char *names = (const char *)(name + 1);

	*path = '\0';
	if (!name->size)
		return;
	if (!(name->flags & NAME_REACHES_ROOT))
		text_append(path, size, "...");
	for (const char *end = names + name->size - 1; end;) {
		const char *before = memrchr(names, '\0', end - names);

		append_names(path, size, before ? before + 1 : names);
		end = before;
	}
	text_append(path, size, "%s%s%s", *path ? "" : "/", name->flags & NAME_CUT ? "..." : "",
		    name->flags & NAME_DELETED ? " (deleted)" : "");
}

void file_calls_fill(struct file_calls *calls)
{
	static const struct file_calls table = { {
		[SYS_read] = { FILE_READ, .args = ARGS_FD, .has_size = true },
		[SYS_readv] = { FILE_READ, .args = ARGS_FD },
		[SYS_pread64] = { FILE_READ, .args = ARGS_FD, .has_size = true },
		[SYS_preadv] = { FILE_READ, .args = ARGS_FD },
		[SYS_preadv2] = { FILE_READ, .args = ARGS_FD },
		[SYS_sendfile] = { FILE_READ, .args = ARGS_SENDFILE },
		[SYS_splice] = { FILE_READ, .args = ARGS_SPLICE },
		[SYS_copy_file_range] = { FILE_READ, .args = ARGS_SPLICE },
		[SYS_io_submit] = { FILE_READ, .args = ARGS_IOCBS },
		[SYS_write] = { FILE_WRITE, .args = ARGS_FD, .has_size = true },
		[SYS_writev] = { FILE_WRITE, .args = ARGS_FD },
		[SYS_pwrite64] = { FILE_WRITE, .args = ARGS_FD, .has_size = true },
		[SYS_pwritev] = { FILE_WRITE, .args = ARGS_FD },
		[SYS_pwritev2] = { FILE_WRITE, .args = ARGS_FD },
		[SYS_fsync] = { FILE_SYNC, .args = ARGS_FD },
		[SYS_fdatasync] = { FILE_SYNC, .args = ARGS_FD },
		[SYS_sync_file_range] = { FILE_SYNC, .args = ARGS_FD },
		[SYS_syncfs] = { FILE_SYNC, .args = ARGS_FD },
		[SYS_msync] = { FILE_SYNC, .args = ARGS_ADDRESS },
		[SYS_openat] = { FILE_OPEN, .args = ARGS_FD_AND_NAME },
		[SYS_openat2] = { FILE_OPEN, .args = ARGS_FD_AND_NAME },
		[SYS_fstat] = { FILE_STAT, .args = ARGS_FD },
		[SYS_newfstatat] = { FILE_STAT, .args = ARGS_FD_AND_NAME },
		[SYS_statx] = { FILE_STAT, .args = ARGS_FD_AND_NAME },
		[SYS_faccessat] = { FILE_STAT, .args = ARGS_FD_AND_NAME },
		[SYS_faccessat2] = { FILE_STAT, .args = ARGS_FD_AND_NAME },
		[SYS_flock] = { FILE_LOCK, .args = ARGS_FD },
		[SYS_fcntl] = { FILE_LOCK, .args = ARGS_FCNTL },
		[SYS_ftruncate] = { FILE_RESIZE, .args = ARGS_FD },
		[SYS_fallocate] = { FILE_RESIZE, .args = ARGS_FD },
		[SYS_truncate] = { FILE_RESIZE, .args = ARGS_NAME },
		[SYS_renameat] = { FILE_RENAME, .args = ARGS_FD_AND_NAME },
		[SYS_renameat2] = { FILE_RENAME, .args = ARGS_FD_AND_NAME },
		[SYS_unlinkat] = { FILE_UNLINK, .args = ARGS_FD_AND_NAME },
#ifdef __x86_64__
		[SYS_open] = { FILE_OPEN, .args = ARGS_NAME },
		[SYS_creat] = { FILE_OPEN, .args = ARGS_NAME },
		[SYS_stat] = { FILE_STAT, .args = ARGS_NAME },
		[SYS_lstat] = { FILE_STAT, .args = ARGS_NAME },
		[SYS_access] = { FILE_STAT, .args = ARGS_NAME },
		[SYS_rename] = { FILE_RENAME, .args = ARGS_NAME },
		[SYS_unlink] = { FILE_UNLINK, .args = ARGS_NAME },
#endif
	} };

	*calls = table;
}
