// SPDX-License-Identifier: MIT
#include "stack/elf/debug_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>
#include <zlib.h>

#include "stack/elf/debuginfod.h"
#include "stack/elf/elf_file.h"
#include "stack/proc/creds.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define MAX_CHECKSUMMED (1024 << 20)

struct search {
	struct creds creds;
	char build_id[BUILD_ID_HEX_SIZE];
	const char *link; /* NULL if there is none */
	GElf_Word link_crc;
	const char *path;
	const char *given_path; /* where the file itself should be, or NULL */
	bool (*is_useful)(Elf *elf);
	bool is_private; /* another user might have found something else */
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
	bool useful = elf && search->is_useful(elf);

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
	int path_fd = creds_find(&search->creds, root, path, 0), fd = target_reopen(path_fd);

	target_close(path_fd);
	search->is_private |= fd == -EACCES;
	if (fd < 0)
		return fd;
	if (!matches(search, fd)) {
		close(fd);
		return -ENOENT;
	}
	search->is_private |= !creds_finds_same(&creds_nobody, root, path, fd);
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
	if (fd < 0 && search->given_path)
		fd = try_path(search, root, search->given_path);
	for (size_t i = 0; fd < 0 && search->link && i < ARRAY_SIZE(link_places); i++) {
		snprintf(path, sizeof(path), "%s%.*s%s/%s", link_places[i].before, dir_len,
			 search->path, link_places[i].after, search->link);
		fd = try_path(search, root, path);
	}
	close(root);
	return fd;
}

static int search_everywhere(struct search *search, const struct target_ids *ids, bool *is_private)
{
	int fd = search_and_close(search, target_open_link(ids, "root"));

	if (fd < 0)
		fd = search_and_close(search, target_open_path("/", O_PATH));
	*is_private |= search->is_private;
	if (fd >= 0)
		return fd;
	/* This belongs to whoever runs asp, so what it holds is no secret from them. */
	fd = debuginfod_open_cached(search->build_id);
	if (fd < 0 || matches(search, fd))
		return fd;
	close(fd);
	return -ENOENT;
}

int debug_file_open(Elf *elf, const char *path, const struct target_ids *ids,
		    bool (*is_useful)(Elf *elf), bool *is_private)
{
	struct search search = { .creds = creds_of_stack(ids),
				 .path = path,
				 .is_useful = is_useful };
	Elf_Scn *link = elf_file_section(elf, ".gnu_debuglink");

	build_id_of_elf(elf, search.build_id);
	if (link && elf_file_section_bytes(elf, link) <= PATH_MAX)
		search.link = dwelf_elf_gnu_debuglink(elf, &search.link_crc);
	return search_everywhere(&search, ids, is_private);
}

static bool has_debug_strings(Elf *elf)
{
	return elf_file_section(elf, ".debug_str") || debug_file_has_dwarf(elf);
}

/* The link is a path, and then a build ID. */
int debug_file_open_shared(Elf *elf, const struct target_ids *ids, char *build_id, bool *is_private)
{
	Elf_Scn *section = elf_file_section(elf, ".gnu_debugaltlink");
	Elf_Data *link = elf_file_section_bytes(elf, section) <= PATH_MAX
				 ? elf_rawdata(section, NULL)
				 : NULL;
	size_t id_at = link && link->d_buf ? strnlen(link->d_buf, link->d_size) + 1 : 0;
	struct search search = { .path = "", .is_useful = has_debug_strings };

	*build_id = '\0';
	if (!id_at || id_at >= link->d_size)
		return -ENOENT;
	build_id_of_bytes((uint8_t *)link->d_buf + id_at, link->d_size - id_at, build_id);
	if (!*build_id)
		return -ENOENT;
	memcpy(search.build_id, build_id, sizeof(search.build_id));
	search.given_path = link->d_buf;
	search.creds = creds_of_stack(ids);
	return search_everywhere(&search, ids, is_private);
}

bool debug_file_has_symbols(Elf *elf)
{
	return elf_file_section_of_type(elf, SHT_SYMTAB);
}

/* The others may be too large for elf_file_open() to show. */
bool debug_file_has_dwarf(Elf *elf)
{
	return elf_file_section(elf, ".debug_abbrev") || elf_file_section(elf, ".zdebug_abbrev");
}
