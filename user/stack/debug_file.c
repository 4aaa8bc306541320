// SPDX-License-Identifier: MIT
#include "stack/debug_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "stack/build_id.h"
#include "stack/elf_file.h"
#include "stack/owner.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define MAX_CHECKSUMMED (1024 << 20)

struct search {
	struct owner owner;  /* of the process, or once that is gone of the program */
	struct owner author; /* of the program, who chose its link and its build ID */
	char build_id[BUILD_ID_HEX_SIZE];
	const char *link; /* NULL if there is none */
	GElf_Word link_crc;
	const char *path;
};

/* Where a debug link may lead: what comes before and after the program's directory. */
static const struct {
	const char *before, *after;
} link_places[] = { { "", "" }, { "", "/.debug" }, { DEBUG_ROOT, "" } };

static bool has_checksum(int fd, GElf_Word expected)
{
	unsigned char block[64 << 10];
	uLong crc = 0;
	off_t at = 0;
	ssize_t len;

	if (lseek(fd, 0, SEEK_END) > MAX_CHECKSUMMED)
		return false;
	for (; at <= MAX_CHECKSUMMED && (len = pread(fd, block, sizeof(block), at)) > 0; at += len)
		crc = crc32(crc, block, len);
	return crc == expected;
}

static bool matches(const struct search *search, int fd)
{
	char build_id[BUILD_ID_HEX_SIZE];
	Elf *elf = elf_file_open(fd);
	bool useful = elf && elf_file_section_of_type(elf, SHT_SYMTAB);

	if (useful)
		build_id_of_elf(elf, build_id);
	elf_end(elf);
	if (!useful)
		return false;
	return search->build_id[0] ? !strcmp(build_id, search->build_id)
				   : has_checksum(fd, search->link_crc);
}

static bool is_same_file(int a, int b)
{
	struct stat st_a, st_b;

	return !fstat(a, &st_a) && !fstat(b, &st_b) && st_a.st_dev == st_b.st_dev &&
	       st_a.st_ino == st_b.st_ino;
}

/* The process's rights are not enough: it may since have run a set-user-ID program. */
static int find_as_both(const struct search *search, int root, const char *path)
{
	int fd = owner_find(&search->owner, root, path, 0), again;
	bool agreed;

	if (fd < 0 || search->author.uid == search->owner.uid)
		return fd;
	again = owner_find(&search->author, root, path, 0);
	agreed = is_same_file(fd, again);
	target_close(again);
	if (agreed)
		return fd;
	close(fd);
	return -EACCES;
}

static int try_path(const struct search *search, int root, const char *path)
{
	int path_fd = find_as_both(search, root, path), fd = target_reopen(path_fd);

	target_close(path_fd);
	if (fd < 0 || matches(search, fd))
		return fd;
	close(fd);
	return -ENOENT;
}

static int search_and_close(const struct search *search, int root)
{
	int dir_len = (strrchr(search->path, '/') ?: search->path) - search->path, fd = -ENOENT;
	char path[PATH_MAX];

	if (search->build_id[0]) {
		snprintf(path, sizeof(path), DEBUG_ROOT "/.build-id/%.2s/%s.debug",
			 search->build_id, search->build_id + 2);
		fd = try_path(search, root, path);
	}
	for (size_t i = 0; fd < 0 && search->link && i < ARRAY_SIZE(link_places); i++) {
		snprintf(path, sizeof(path), "%s%.*s%s/%s", link_places[i].before, dir_len,
			 search->path, link_places[i].after, search->link);
		fd = try_path(search, root, path);
	}
	target_close(root);
	return fd;
}

int debug_file_open(Elf *elf, int fd, const char *path, const struct target_ids *ids)
{
	struct search search = { .author = owner_of_file(fd), .path = path };

	if (owner_read(&search.owner, ids))
		search.owner = search.author;
	build_id_of_elf(elf, search.build_id);
	if (elf_file_section(elf, ".gnu_debuglink"))
		search.link = dwelf_elf_gnu_debuglink(elf, &search.link_crc);
	fd = search_and_close(&search, target_open_link(ids, "root"));
	return fd >= 0 ? fd : search_and_close(&search, open("/", O_PATH | O_CLOEXEC));
}
