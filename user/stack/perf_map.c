// SPDX-License-Identifier: MIT
#include "stack/perf_map.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "stack/jit_symbols.h"
#include "stack/owner_access.h"
#include "sys/deadline.h"

#define MAX_BYTES (128 << 20)
#define MAX_TOTAL_BYTES (512 << 20)
#define CHUNK_BYTES (4 << 20)
#define CLOCK_SLACK_NS (2 * NSEC_PER_SEC)

struct perf_map {
	struct target_ids ids;
	struct jit_symbols symbols;
	uint64_t updated_ns;
	int status; /* of the last update */
	/* An update may outlive the total, so it is told how much it may hold instead. */
	size_t *total_bytes, counted_bytes;
	off_t max_size;
	/* The process as last seen, so that its map can still be read when it is gone. */
	struct owner owner;
	uint64_t started_ns;
	int tmp_fd;
	/* The file as last read. */
	struct stat st;
	off_t parsed;  /* up to the end of the last whole line */
	char tail[64]; /* the bytes before that, which stay the same in a file that only grows */
};

static int find_process(struct perf_map *map)
{
	uint64_t started_ns = target_start_time(map->ids.pid);
	struct owner owner;
	int root, tmp_fd;

	if (owner_read(&owner, &map->ids))
		return -ESRCH;
	root = target_open_link(&map->ids, "root");
	if (root < 0)
		return root == -EACCES ? root : -ESRCH;
	tmp_fd = owner_find(&owner, root, "/tmp", O_DIRECTORY);
	close(root);
	if (tmp_fd < 0)
		return -ENOENT;
	target_close(map->tmp_fd);
	map->tmp_fd = tmp_fd;
	map->owner = owner;
	map->started_ns = started_ns;
	return 0;
}

/* Anyone can plant a file in /tmp, and an earlier process with this PID may have left one. */
static bool is_trusted(const struct perf_map *map, const struct stat *st)
{
	return (st->st_uid == map->owner.uid || !st->st_uid) &&
	       timespec_ns(&st->st_mtim) + CLOCK_SLACK_NS >= map->started_ns;
}

static int find_file(struct perf_map *map, struct stat *st)
{
	int err = find_process(map), fd;
	char name[32];

	if (map->tmp_fd < 0)
		return err;
	snprintf(name, sizeof(name), "perf-%d.map", map->owner.inner_pid);
	fd = owner_find(&map->owner, map->tmp_fd, name, O_NOFOLLOW);
	if (!target_may_keep(map->tmp_fd)) {
		close(map->tmp_fd);
		map->tmp_fd = -1;
	}
	if (fd < 0)
		return fd == -ENOENT ? fd : -EPERM;
	if (!fstat(fd, st) && is_trusted(map, st))
		return fd;
	close(fd);
	return -EPERM;
}

static bool read_tail(const struct perf_map *map, int fd, char *tail)
{
	size_t size = MIN((size_t)map->parsed, sizeof(map->tail));

	memset(tail, 0, sizeof(map->tail));
	return pread(fd, tail, size, map->parsed - size) == (ssize_t)size;
}

static bool has_only_grown(const struct perf_map *map, int fd, const struct stat *st)
{
	char tail[sizeof(map->tail)];

	return st->st_ino == map->st.st_ino && st->st_size > map->st.st_size &&
	       read_tail(map, fd, tail) && !memcmp(tail, map->tail, sizeof(tail));
}

/* A last line with no end counts for now, and is read again when there is more of it. */
static int read_lines(struct perf_map *map, int fd, off_t end)
{
	size_t capacity = MIN(end - map->parsed, CHUNK_BYTES);
	char *chunk = malloc(capacity + 1);
	int err = chunk ? 0 : -ENOMEM;

	while (!err && map->parsed < end) {
		ssize_t size =
			pread(fd, chunk, MIN((off_t)capacity, end - map->parsed), map->parsed);
		const char *newline = size > 0 ? memrchr(chunk, '\n', size) : NULL;
		ssize_t whole = newline ? newline + 1 - chunk : size;
		bool last = map->parsed + size == end;

		if (size <= 0)
			break;
		err = jit_symbols_parse(&map->symbols, chunk, last ? size : whole);
		if (newline || !last)
			map->parsed += whole;
		if (last)
			break;
	}
	free(chunk);
	read_tail(map, fd, map->tail);
	return err == -E2BIG ? -EFBIG : err;
}

static int read_file(struct perf_map *map, int path_fd, const struct stat *st)
{
	int fd, err;

	if (st->st_ino == map->st.st_ino && st->st_size == map->st.st_size &&
	    timespec_ns(&st->st_mtim) == timespec_ns(&map->st.st_mtim))
		return 0;
	fd = st->st_size > map->max_size ? -EFBIG : target_reopen(path_fd);
	if (fd < 0 || !has_only_grown(map, fd, st)) {
		jit_symbols_clear(&map->symbols);
		map->parsed = 0;
		map->st = (struct stat){};
	}
	if (fd < 0)
		return fd;
	map->st = *st;
	err = read_lines(map, fd, st->st_size);
	close(fd);
	return err;
}

static int update_job(void *arg)
{
	struct perf_map *map = arg;
	struct stat st;
	int fd = find_file(map, &st), err;

	if (fd < 0)
		return fd;
	err = read_file(map, fd, &st);
	close(fd);
	return err ?: map->parsed && !map->symbols.symtab.count ? -EBADMSG : 0;
}

static void discard_job(void *arg)
{
	struct perf_map *map = arg;

	target_close(map->tmp_fd);
	map->tmp_fd = -1;
	perf_map_free(map);
}

static int locate_job(void *map)
{
	struct stat st;

	target_close(find_file(map, &st));
	return 0;
}

static void count_bytes(struct perf_map *map, size_t bytes)
{
	if (map->total_bytes)
		*map->total_bytes += bytes - map->counted_bytes;
	map->counted_bytes = bytes;
}

static int run_job(struct perf_map **result, const struct target_ids *ids, int (*work)(void *),
		   size_t *total_bytes)
{
	struct perf_map *map = *result;
	int err;

	if (!map) {
		map = calloc(1, sizeof(*map));
		if (!map)
			return -ENOMEM;
		map->tmp_fd = -1;
	}
	map->ids = *ids;
	count_bytes(map, 0);
	map->total_bytes = NULL;
	if (total_bytes)
		map->max_size = MIN(MAX_BYTES, MAX_TOTAL_BYTES - (off_t)*total_bytes);
	err = deadline_run(work, discard_job, map, TARGET_PATIENCE_NS);
	*result = err == -ETIME ? NULL : map;
	if (*result) {
		map->total_bytes = total_bytes;
		count_bytes(map, symtab_bytes(&map->symbols.symtab));
	}
	return err;
}

int perf_map_locate(struct perf_map **map, const struct target_ids *ids)
{
	return *map ? 0 : run_job(map, ids, locate_job, NULL);
}

int perf_map_update(struct perf_map **map, const struct target_ids *ids, size_t *total_bytes)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	int err = run_job(map, ids, update_job, total_bytes);

	if (*map) {
		(*map)->updated_ns = now;
		(*map)->status = err;
	}
	return err;
}

bool perf_map_is_current(const struct perf_map *map, uint64_t time_ns, int *update_result)
{
	if (!map || time_ns >= map->updated_ns)
		return false;
	*update_result = map->status;
	return true;
}

const char *perf_map_find(const struct perf_map *map, uint64_t addr)
{
	return map ? jit_symbols_find(&map->symbols, addr) : NULL;
}

void perf_map_free(struct perf_map *map)
{
	if (!map)
		return;
	count_bytes(map, 0);
	jit_symbols_clear(&map->symbols);
	target_let_go(map->tmp_fd);
	free(map);
}
