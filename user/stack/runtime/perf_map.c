// SPDX-License-Identifier: MIT
#include "stack/runtime/perf_map.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "stack/proc/creds.h"
#include "sys/helper.h"

#define CHUNK_BYTES (256 << 10)
#define CLOCK_SLACK_NS (2 * NSEC_PER_SEC)
#define MAX_UNSORTED 512
#define MAX_OVERLAPS 4096

/* The helper follows the file and sends what is new in it. asp parses that, and keeps the names. */
struct map_file {
	struct target_ids ids;
	size_t room;
	/* The process as last seen, so that its map can still be read when it is gone. */
	struct creds creds;
	uint64_t started_ns;
	int tmp_fd;
	/* The file as last read. */
	struct stat st;
	off_t first;   /* what comes before was left out, for lack of room */
	off_t parsed;  /* up to the end of the last whole line */
	char tail[64]; /* the bytes before that, which stay the same in a file that only grows */
};

struct perf_map {
	struct map_file file; /* first, so that a job's argument leads to the map */
	struct jit_symbols symbols;
	size_t *total_bytes, counted_bytes;
};

/* Reads a number and the blanks after it. The text has no terminator, so strtoull() is out. */
static bool read_hex(const char **text, const char *end, uint64_t *value)
{
	const char *at = *text, *digits;

	if (end - at > 2 && at[0] == '0' && tolower((unsigned char)at[1]) == 'x')
		at += 2;
	*value = 0;
	for (digits = at; at < end && isxdigit((unsigned char)*at) && !(*value >> 60); at++)
		*value = *value << 4 | (*at <= '9' ? *at - '0' : (*at | 0x20) - 'a' + 10);
	if (at == digits || at == end || !isblank((unsigned char)*at))
		return false;
	while (at < end && isblank((unsigned char)*at))
		at++;
	*text = at;
	return true;
}

static int add_line(struct jit_symbols *jit, const char *line, const char *end)
{
	size_t mark = strlen(BYTE_ORDER_MARK);
	uint64_t start, size;

	if ((size_t)(end - line) > mark && !memcmp(line, BYTE_ORDER_MARK, mark))
		line += mark;
	while (line < end && isblank((unsigned char)*line))
		line++;
	while (line < end && isspace((unsigned char)end[-1]))
		end--;
	if (!read_hex(&line, end, &start) || !read_hex(&line, end, &size) || !size || !*line)
		return 0;
	return symtab_add(&jit->symtab, start, size, SYMBOL_GLOBAL, line, end - line);
}

/* Names are stored in the order of their lines. */
static bool is_later(const struct symbol *a, const struct symbol *b)
{
	return a->name > b->name;
}

static int compare_entries(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->start != b->start)
		return a->start > b->start ? 1 : -1;
	return is_later(a, b) - is_later(b, a);
}

static int sort(struct jit_symbols *jit)
{
	const struct symtab *symtab = &jit->symtab;
	uint64_t *reach = reallocarray(jit->reach, symtab->count, sizeof(*reach)), highest = 0;

	if (!reach)
		return -ENOMEM;
	qsort(symtab->symbols, symtab->count, sizeof(struct symbol), compare_entries);
	for (size_t i = 0; i < symtab->count; i++) {
		highest = MAX(highest, symtab->symbols[i].start + symtab->symbols[i].size);
		reach[i] = highest;
	}
	jit->reach = reach;
	jit->nr_sorted = symtab->count;
	return 0;
}

int jit_symbols_parse(struct jit_symbols *jit, const char *text, size_t size)
{
	int err = 0;

	for (size_t at = 0; !err && at < size;) {
		const char *end = text + at;

		while (end < text + size && *end != '\n' && *end != '\r')
			end++;
		err = add_line(jit, text + at, end);
		at = end - text + 1;
	}
	/* The larger the table, the dearer a sort, so the longer we put it off. */
	if (!err && jit->symtab.count - jit->nr_sorted > MAX_UNSORTED + jit->nr_sorted / 256)
		err = sort(jit);
	return err;
}

const char *jit_symbols_find(const struct jit_symbols *jit, uint64_t addr)
{
	const struct symbol *symbols = jit->symtab.symbols, *best = NULL;
	size_t below = symtab_count_below(&jit->symtab, jit->nr_sorted, addr);

	for (size_t i = jit->symtab.count; i-- > jit->nr_sorted;) {
		if (addr - symbols[i].start < symbols[i].size)
			return symtab_name(&jit->symtab, &symbols[i]);
	}
	for (size_t i = below; i-- > 0 && jit->reach[i] > addr && below - i <= MAX_OVERLAPS;) {
		if (addr - symbols[i].start < symbols[i].size &&
		    (!best || is_later(&symbols[i], best)))
			best = &symbols[i];
	}
	return best ? symtab_name(&jit->symtab, best) : NULL;
}

size_t jit_symbols_bytes(const struct jit_symbols *jit)
{
	return symtab_bytes(&jit->symtab) + jit->nr_sorted * sizeof(*jit->reach);
}

void jit_symbols_clear(struct jit_symbols *jit)
{
	symtab_clear(&jit->symtab);
	free(jit->reach);
	*jit = (struct jit_symbols){};
}

/* These two run in asp. */
static int parse_lines(const struct helper_job *job)
{
	struct perf_map *map = job->arg;

	symtab_limit(&map->symbols.symtab, map->file.room);
	return jit_symbols_parse(&map->symbols, job->outputs[0].bytes, job->outputs[0].size);
}

static int forget_names(const struct helper_job *job)
{
	struct perf_map *map = job->arg;

	jit_symbols_clear(&map->symbols);
	return 0;
}

static int find_process(struct map_file *map)
{
	uint64_t started_ns = target_start_time(map->ids.pid);
	struct creds creds;
	int root, tmp_fd;

	if (creds_read(&creds, &map->ids))
		return -ESRCH;
	root = target_open_link(&map->ids, "root");
	if (root < 0)
		return root == -EACCES ? root : -ESRCH;
	tmp_fd = creds_find(&creds, root, "/tmp", O_DIRECTORY);
	close(root);
	if (tmp_fd < 0)
		return -ENOENT;
	target_close(map->tmp_fd);
	map->tmp_fd = tmp_fd;
	map->creds = creds;
	map->started_ns = started_ns;
	return 0;
}

/* Anyone can plant a file in /tmp, and an earlier process with this PID may have left one. */
static bool is_trusted(const struct map_file *map, const struct stat *st)
{
	return (st->st_uid == map->creds.uid || !st->st_uid) &&
	       timespec_ns(&st->st_mtim) + CLOCK_SLACK_NS >= map->started_ns;
}

static int find_file(struct map_file *map, struct stat *st)
{
	int err = find_process(map), fd;
	char name[32];

	if (map->tmp_fd < 0)
		return err;
	snprintf(name, sizeof(name), "perf-%d.map", map->creds.inner_pid);
	fd = creds_find(&map->creds, map->tmp_fd, name, O_NOFOLLOW);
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

static bool read_tail(const struct map_file *map, int fd, char *tail)
{
	size_t size = MIN((size_t)map->parsed, sizeof(map->tail));

	memset(tail, 0, sizeof(map->tail));
	return pread(fd, tail, size, map->parsed - size) == (ssize_t)size;
}

static bool has_only_grown(const struct map_file *map, int fd, const struct stat *st)
{
	char tail[sizeof(map->tail)];

	return st->st_ino == map->st.st_ino && st->st_size > map->st.st_size &&
	       read_tail(map, fd, tail) && !memcmp(tail, map->tail, sizeof(tail));
}

/* A last line with no end counts for now, and is read again when there is more of it. */
static int read_lines(struct map_file *map, int fd, off_t end)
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
		ssize_t skip = 0;

		if (size <= 0)
			break;
		/* The end of a line that began earlier may look like an entry. */
		if (map->first && map->parsed == map->first)
			skip = newline ? (char *)memchr(chunk, '\n', size) - chunk : size;
		helper_send(0, chunk + skip, (last ? size : whole) - skip);
		err = helper_call_back(parse_lines);
		if (newline || !last)
			map->parsed += whole;
		if (last)
			break;
	}
	free(chunk);
	read_tail(map, fd, map->tail);
	return err;
}

/* Later entries win, so leaving out the oldest can cost a name but never gives a wrong one. */
static int read_newest(struct map_file *map, int fd, off_t end)
{
	for (;;) {
		int err = -E2BIG;

		if (end - map->parsed <= (off_t)map->room)
			err = read_lines(map, fd, end);
		if (err != -E2BIG)
			return err;
		helper_call_back(forget_names);
		map->first += (end - map->first + 1) / 2;
		map->parsed = map->first;
	}
}

static int read_file(struct map_file *map, int path_fd, const struct stat *st)
{
	int fd, err;

	if (st->st_ino == map->st.st_ino && st->st_size == map->st.st_size &&
	    timespec_ns(&st->st_mtim) == timespec_ns(&map->st.st_mtim))
		return 0;
	fd = target_reopen(path_fd);
	if (fd < 0 || !has_only_grown(map, fd, st)) {
		helper_call_back(forget_names);
		map->first = map->parsed = 0;
		map->st = (struct stat){};
	}
	if (fd < 0)
		return fd;
	map->st = *st;
	err = read_newest(map, fd, st->st_size);
	close(fd);
	return err;
}

static int update_job(void *arg)
{
	struct map_file *map = arg;
	struct stat st;
	int fd = find_file(map, &st), err;

	if (fd < 0)
		return fd;
	err = read_file(map, fd, &st);
	close(fd);
	return err ?: map->first ? -EFBIG : 0;
}

static void undo_job(void *arg)
{
	const struct map_file *map = arg;

	target_close(map->tmp_fd);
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
	struct helper_job job;
	int err;

	if (!map) {
		map = calloc(1, sizeof(*map));
		if (!map)
			return -ENOMEM;
		map->file.tmp_fd = -1;
	}
	map->file.ids = *ids;
	count_bytes(map, 0);
	map->total_bytes = total_bytes;
	if (total_bytes)
		map->file.room = name_memory_room(*total_bytes);
	job = (struct helper_job)HELPER_JOB(work, &map->file, TARGET_PATIENCE_NS);
	job.undo = undo_job;
	err = helper_run(&job);
	count_bytes(map, jit_symbols_bytes(&map->symbols));
	if (err == -ETIME) {
		map->file.tmp_fd = -1; /* the stuck job's to close */
		perf_map_free(map);
	}
	*result = err == -ETIME ? NULL : map;
	return err;
}

int perf_map_locate(struct perf_map **map, const struct target_ids *ids)
{
	return *map ? 0 : run_job(map, ids, locate_job, NULL);
}

int perf_map_update(struct perf_map **map, const struct target_ids *ids, size_t *total_bytes)
{
	int err = run_job(map, ids, update_job, total_bytes);

	return !err && (*map)->file.parsed && !(*map)->symbols.symtab.count ? -EBADMSG : err;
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
	target_let_go(map->file.tmp_fd);
	free(map);
}
