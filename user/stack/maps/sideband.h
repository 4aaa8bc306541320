/* SPDX-License-Identifier: MIT */
/* perf's side-band records of forks, execs and new code mappings, from all CPUs in order. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

/* Executable memory, as the kernel describes it. */
struct region {
	uint64_t start, end, offset;
	uint64_t dev, ino, generation;
	const char *path;
};

/* Memory that is shared, or in huge pages, or mapped twice by a runtime, has a nameless file. */
static inline bool path_is_nameless(const char *path)
{
	return !strncmp(path, "/memfd:", strlen("/memfd:")) ||
	       !strncmp(path, "/dev/zero", strlen("/dev/zero")) ||
	       !strncmp(path, "/anon_hugepage", strlen("/anon_hugepage"));
}

enum change_kind {
	CHANGE_FORK,
	CHANGE_EXEC,
	CHANGE_MAP,
	CHANGE_GAP, /* changes to any process were missed, from gap_start_ns to time_ns */
};

struct change {
	enum change_kind kind;
	uint64_t time_ns;
	pid_t pid;
	union {
		pid_t parent;
		const char *comm; /* after an exec */
		struct region region;
		uint64_t gap_start_ns;
	};
};

typedef int (*change_fn)(void *ctx, const struct change *change);

struct sideband;

/* Times are on our monotonic clock, which is @clock_offset_ns behind the kernel's. */
int sideband_new(int64_t clock_offset_ns, struct sideband **sideband);
void sideband_free(struct sideband *sideband);

/* Readable after a change, at most a few hundred times a second. */
int sideband_fd(const struct sideband *sideband);
/* Passes on every change made before @until_ns, which is not in the future, in order of time. */
int sideband_drain(struct sideband *sideband, uint64_t until_ns, change_fn take, void *ctx);
uint64_t sideband_lost(const struct sideband *sideband);
