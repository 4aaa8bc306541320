// SPDX-License-Identifier: MIT
#include "collect/use/mounts.h"

#include <errno.h>
#include <stdlib.h>

#include "util.h"

/* To ask autofs would mount something; the others have no space to run out of. */
#define NOT_STORAGE                                                                        \
	"autofs,binfmt_misc,bpf,cgroup,cgroup2,configfs,debugfs,devpts,devtmpfs,efivarfs," \
	"fusectl,hugetlbfs,mqueue,nsfs,proc,pstore,rpc_pipefs,securityfs,selinuxfs,sysfs,tracefs"

/* The kernel writes blanks and backslashes as \040. */
static const char *unescape(char *text)
{
	char *to = text;

	for (const char *from = text; *from; to++) {
		if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
			from += 4;
		} else {
			*to = *from++;
		}
	}
	*to = '\0';
	return text;
}

static bool parse_line(char *line, struct mount_entry *mount)
{
	enum {
		ID,
		PARENT,
		DEVICE,
		ROOT,
		POINT,
		OPTIONS,
		NR_FIELDS
	};
	char *fields[NR_FIELDS];

	for (int i = 0; i < NR_FIELDS; i++)
		fields[i] = strsep(&line, " ");
	line = line ? strstr(line, "- ") : NULL;
	if (!line)
		return false;
	line += strlen("- ");
	mount->id = strtol(fields[ID], NULL, 10);
	mount->parent_id = strtol(fields[PARENT], NULL, 10);
	mount->read_only = list_has(fields[OPTIONS], "ro");
	mount->device = fields[DEVICE];
	mount->point = unescape(fields[POINT]);
	mount->type = strsep(&line, " ");
	mount->source = line ? unescape(strsep(&line, " ")) : NULL;
	return mount->source;
}

/*
 * Whether the path of @mount leads elsewhere: another mount is on top of it, or on a folder on the
 * way to it, which may be in any mount that it hangs from. No path crosses a mount on top of /.
 */
static bool is_covered(const struct mount_entry *mount, const struct mount_entry *all, size_t nr)
{
	const struct mount_entry *below = NULL;

	for (size_t depth = 0; mount && depth < nr; depth++) {
		const struct mount_entry *parent = NULL;

		for (const struct mount_entry *other = all; other < all + nr; other++) {
			if (other == mount || other == below)
				continue;
			if (other->id == mount->parent_id)
				parent = other;
			else if (other->parent_id == mount->id && strcmp(other->point, "/") != 0 &&
				 path_is_within((below ?: mount)->point, other->point))
				return true;
		}
		below = mount;
		mount = parent;
	}
	return false;
}

/* Returns @nr if there is none. */
static size_t find_device(const struct mount_entry *mounts, size_t nr, const char *device)
{
	size_t at = 0;

	while (at < nr && strcmp(mounts[at].device, device) != 0)
		at++;
	return at;
}

/* A device is known by its first writable mount, or else by its first. */
static size_t choose(const struct mount_entry *all, size_t nr, struct mount_entry *chosen)
{
	size_t kept = 0;

	for (const struct mount_entry *mount = all; mount < all + nr; mount++) {
		size_t at;

		if (list_has(NOT_STORAGE, mount->type))
			continue;
		at = find_device(chosen, kept, mount->device);
		if (at < kept && (!chosen[at].read_only || mount->read_only))
			continue;
		if (is_covered(mount, all, nr))
			continue;
		chosen[at] = *mount;
		kept += at == kept;
	}
	return kept;
}

int mounts_parse(char *text, struct mount_entry **out)
{
	size_t lines = 1, nr = 0;
	struct mount_entry *all;

	for (const char *at = text; (at = strchr(at, '\n')); at++)
		lines++;
	/* The chosen ones come first, and the whole list after them. */
	*out = calloc(2 * lines, sizeof(**out));
	if (!*out)
		return -ENOMEM;
	all = *out + lines;
	while (text)
		nr += parse_line(strsep(&text, "\n"), &all[nr]);
	return (int)choose(all, nr, *out);
}
