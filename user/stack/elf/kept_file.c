// SPDX-License-Identifier: MIT
#include "stack/elf/kept_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "stack/proc/target.h"

#define READ_BURST_NS (3 * NSEC_PER_SEC)

bool kept_file_open(struct kept_file *file, int fd)
{
	*file = (struct kept_file){ .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0) };
	if (!fstat(file->fd, &file->st) && target_may_keep(file->fd))
		return true;
	target_close(file->fd);
	file->fd = -1;
	return false;
}

bool kept_file_is_unchanged(const struct kept_file *file)
{
	struct stat st;

	return !fstat(file->fd, &st) && st.st_size == file->st.st_size &&
	       timespec_ns(&st.st_mtim) == timespec_ns(&file->st.st_mtim);
}

int kept_file_run(struct kept_file *file, struct ratelimit *limit, struct helper_job *job)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	int err;

	if (backoff_active(&file->backoff) || !ratelimit_allows(limit, start_ns, READ_BURST_NS))
		return -ETIME;
	err = helper_run(job);
	ratelimit_charge(limit, start_ns, clock_ns(CLOCK_MONOTONIC), true);
	if (err == -ETIME)
		backoff_start(&file->backoff);
	return err;
}

struct reading {
	struct kept_file file;
	off_t offset;
	size_t size;
	char bytes[KEPT_FILE_MAX_READ];
};

static int read_job(void *arg)
{
	struct reading *reading = arg;

	if (pread(reading->file.fd, reading->bytes, reading->size, reading->offset) <= 0)
		return -ENOENT;
	return kept_file_is_unchanged(&reading->file) ? 0 : -ENOENT;
}

int kept_file_read(struct kept_file *file, struct ratelimit *limit, uint64_t offset, void *to,
		   size_t size)
{
	struct reading reading = { .file = *file, .offset = (off_t)offset, .size = size };
	struct helper_job job = HELPER_JOB(read_job, &reading, TARGET_PATIENCE_NS);
	int err = kept_file_run(file, limit, &job);

	memcpy(to, reading.bytes, size);
	return err;
}
