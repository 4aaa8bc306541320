// SPDX-License-Identifier: MIT
#include "cli/flight/disk_limit.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

#include "sys/safe_path.h"
#include "util.h"

/* The mark is a gzip member with a comment and no data, which every reader passes over. */
#define MARK_HEAD                        \
	"\x1f\x8b\x08\x10\0\0\0\0\0\x03" \
	"asp-record may remove "
#define MARK_TAIL \
	"\0"      \
	"\x03\0"  \
	"\0\0\0\0\0\0\0\0"

#define DIGITS_2 "[0-9][0-9]"
#define DIGITS_6 DIGITS_2 DIGITS_2 DIGITS_2
#define AFTER_STEM "-" DIGITS_2 DIGITS_6 "-" DIGITS_6 "*"

struct mark {
	char bytes[sizeof(MARK_HEAD) + NAME_MAX + sizeof(MARK_TAIL)];
	size_t size;
};

struct old_save {
	char name[NAME_MAX + 1];
	uint64_t time_ns, size;
};

struct old_saves {
	struct old_save *items;
	size_t nr;
	uint64_t size;
};

static struct mark mark_for(const char *name)
{
	struct mark mark;
	char *end = mempcpy(mark.bytes, MARK_HEAD, sizeof(MARK_HEAD) - 1);

	end = mempcpy(end, name, strnlen(name, NAME_MAX));
	end = mempcpy(end, MARK_TAIL, sizeof(MARK_TAIL) - 1);
	mark.size = end - mark.bytes;
	return mark;
}

int disk_limit_mark(FILE *file, const char *name)
{
	struct mark mark = mark_for(name);

	return fwrite(mark.bytes, mark.size, 1, file) ? 0 : -errno;
}

static bool is_marked(int dir, const char *name)
{
	int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct mark mark = mark_for(name);
	char head[sizeof(mark.bytes)];
	bool marked;

	if (fd < 0)
		return false;
	marked = read(fd, head, mark.size) == (ssize_t)mark.size &&
		 !memcmp(head, mark.bytes, mark.size);
	close(fd);
	return marked;
}

/* Another user's file does not count, or a huge one in /var/tmp could push every save out. */
static bool is_own_save(int dir, const char *name, const char *stem, struct stat *file)
{
	return !strncmp(name, stem, strlen(stem)) && !fnmatch(AFTER_STEM, name + strlen(stem), 0) &&
	       !fstatat(dir, name, file, AT_SYMLINK_NOFOLLOW) && S_ISREG(file->st_mode) &&
	       (file->st_uid == geteuid() || file->st_uid == invoker_get().uid) &&
	       is_marked(dir, name);
}

static int list_saves(int dir, const char *stem, struct old_saves *saves)
{
	struct dirent **entries;
	int nr = scandirat(dir, ".", &entries, NULL, NULL), err;
	struct stat file;

	if (nr < 0)
		return -errno;
	saves->items = calloc(nr + 1, sizeof(*saves->items));
	err = saves->items ? 0 : -ENOMEM;
	for (int i = 0; i < nr; i++) {
		if (!err && is_own_save(dir, entries[i]->d_name, stem, &file)) {
			struct old_save *save = &saves->items[saves->nr++];

			snprintf(save->name, sizeof(save->name), "%s", entries[i]->d_name);
			save->time_ns = timespec_ns(&file.st_mtim);
			save->size = file.st_size;
			saves->size += save->size;
		}
		free(entries[i]);
	}
	free(entries);
	return err;
}

/* Names are in local time, which goes back once a year. */
static int oldest_first(const void *left, const void *right)
{
	const struct old_save *a = left, *b = right;

	return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns)
		       ?: strverscmp(a->name, b->name);
}

int disk_limit_trim(int dir, const char *stem, uint64_t max_bytes, unsigned int *nr_removed)
{
	struct old_saves saves = {};
	int err = list_saves(dir, stem, &saves);

	if (!saves.items)
		return err;
	qsort(saves.items, saves.nr, sizeof(*saves.items), oldest_first);
	for (size_t i = 0; i < saves.nr && saves.size > max_bytes; i++) {
		if (!unlinkat(dir, saves.items[i].name, 0)) {
			++*nr_removed;
		} else if (errno != ENOENT) {
			err = -errno;
			continue;
		}
		saves.size -= saves.items[i].size;
	}
	free(saves.items);
	return saves.size > max_bytes ? err : 0;
}
