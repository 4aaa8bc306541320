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
#include "stack/owner_access.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define MAX_CHECKSUMMED (1024 << 20)

struct search {
	struct owner owner;
	char build_id[BUILD_ID_HEX_SIZE];
	const char *link; /* NULL if there is none */
	GElf_Word link_crc;
	const char *path;
	bool personal; /* another user might have found something else */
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

static int try_path(struct search *search, int root, const char *path)
{
	int path_fd = owner_find(&search->owner, root, path, 0), fd = target_reopen(path_fd);

	target_close(path_fd);
	search->personal |= fd == -EACCES;
	if (fd < 0)
		return fd;
	if (!matches(search, fd)) {
		close(fd);
		return -ENOENT;
	}
	search->personal |= !owner_finds_too(&owner_nobody, root, path, fd);
	return fd;
}

static int search_and_close(struct search *search, int root)
{
	int dir_len = (strrchr(search->path, '/') ?: search->path) - search->path, fd = -ENOENT;
	char path[PATH_MAX];

	if (root < 0)
		return root;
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
	close(root);
	return fd;
}

int debug_file_open(Elf *elf, const char *path, const struct target_ids *ids, bool *personal)
{
	struct search search = { .owner = owner_of_stack(ids), .path = path };
	int fd;

	build_id_of_elf(elf, search.build_id);
	if (elf_file_section(elf, ".gnu_debuglink"))
		search.link = dwelf_elf_gnu_debuglink(elf, &search.link_crc);
	fd = search_and_close(&search, target_open_link(ids, "root"));
	if (fd < 0)
		fd = search_and_close(&search, target_open_path("/", O_PATH));
	*personal = search.personal;
	return fd;
}
