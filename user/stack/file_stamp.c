// SPDX-License-Identifier: MIT
#include "stack/file_stamp.h"

#include <sys/param.h>

#include "util.h"

static uint64_t timestamp_ns(const struct statx_timestamp *time)
{
	return time->tv_sec * NSEC_PER_SEC + time->tv_nsec;
}

/*
 * The change time also moves when a file is renamed or deleted, and the modification time can be
 * set at will: a write moves both. The birth time tells a new file on a reused inode. Times in
 * the future come from another machine's clock, and tell nothing.
 */
struct file_stamp file_stamp_of(const struct statx *st)
{
	uint64_t modified = timestamp_ns(&st->stx_mtime);
	uint64_t written = MIN(modified, timestamp_ns(&st->stx_ctime));

	if (st->stx_mask & STATX_BTIME)
		written = MAX(written, timestamp_ns(&st->stx_btime));
	if (written > clock_ns(CLOCK_REALTIME))
		written = 0;
	return (struct file_stamp){ st->stx_size, modified, written };
}

bool file_stamp_is_after(const struct file_stamp *stamp, uint64_t time_ns)
{
	/* In this order, a pause between the two readings errs towards "before". */
	uint64_t age_ns = clock_ns(CLOCK_MONOTONIC) - time_ns;

	return stamp->written_ns > clock_ns(CLOCK_REALTIME) - age_ns;
}
