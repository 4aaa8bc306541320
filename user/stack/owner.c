// SPDX-License-Identifier: MIT
#include "stack/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534
#define OVERRIDES (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH)

/* What a thread was before it took on an owner's rights. */
struct rights {
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	int nr_groups;
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3];
};

/* The last number on a line of /proc/PID/status: the file-system ID, or the innermost PID. */
static unsigned long last_number(const char *line, int base)
{
	return strtoul(strrchr(line, '\t') ?: "", NULL, base);
}

static void read_groups(struct owner *owner, const char *list)
{
	for (char *end; owner->nr_groups < OWNER_MAX_GROUPS; list = end) {
		gid_t group = strtoul(list, &end, 10);

		if (end == list)
			break;
		owner->groups[owner->nr_groups++] = group;
	}
}

int owner_read(struct owner *owner, const struct target_ids *ids)
{
	int fd = target_open_proc(ids->pid, "status", O_RDONLY), err = -ESRCH;
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	char *line = NULL;
	size_t size = 0;

	if (!file) {
		target_close(fd);
		return -ESRCH;
	}
	*owner = (struct owner){ .inner_pid = ids->pid };
	while (getline(&line, &size, file) > 0) {
		if (!strncmp(line, "Uid:", 4)) {
			owner->uid = last_number(line, 10);
		} else if (!strncmp(line, "Gid:", 4)) {
			owner->gid = last_number(line, 10);
			err = 0;
		} else if (!strncmp(line, "Groups:", 7)) {
			read_groups(owner, line + 7);
		} else if (!strncmp(line, "NStgid:", 7)) {
			owner->inner_pid = (pid_t)last_number(line, 10);
		} else if (!strncmp(line, "CapEff:", 7)) {
			/* Any user has them all in a user namespace of their own. */
			owner->reads_all = !owner->uid && last_number(line, 16) & OVERRIDES;
		}
	}
	free(line);
	fclose(file);
	return err;
}

struct owner owner_of_file(int fd)
{
	uint32_t fs_type = target_fs_type(fd);
	struct stat st;

	/* A FUSE server can name any owner. */
	if (!fs_type || fs_type == FUSE_SUPER_MAGIC || fstat(fd, &st))
		return (struct owner){ .uid = NOBODY, .gid = NOBODY };
	return (struct owner){ .uid = st.st_uid, .gid = st.st_gid, .reads_all = !st.st_uid };
}

static int call_caps(long number, struct __user_cap_data_struct *caps)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };

	return syscall(number, &header, caps) ? -errno : 0;
}

static int rights_save(struct rights *rights)
{
	int most = getgroups(0, NULL);

	rights->uid = setfsuid(-1);
	rights->gid = setfsgid(-1);
	rights->groups = calloc(most + 1, sizeof(gid_t));
	if (!rights->groups)
		return -ENOMEM;
	rights->nr_groups = getgroups(most, rights->groups);
	return call_caps(SYS_capget, rights->caps);
}

/* Only for this thread, unlike the C library's setgroups(). Tells whether it was allowed. */
static bool set_ids(uid_t uid, gid_t gid, const gid_t *groups, size_t nr_groups)
{
	bool grouped = !syscall(SYS_setgroups, nr_groups, groups);

	setfsgid(gid);
	setfsuid(uid);
	return grouped && (gid_t)setfsgid(-1) == gid && (uid_t)setfsuid(-1) == uid;
}

static int drop_overrides(const struct rights *own)
{
	struct rights lesser = *own;

	lesser.caps[0].effective &= ~OVERRIDES;
	return call_caps(SYS_capset, lesser.caps);
}

static bool mode_allows(const struct owner *owner, const struct stat *st)
{
	bool in_group = st->st_gid == owner->gid;

	for (size_t i = 0; i < owner->nr_groups; i++)
		in_group |= st->st_gid == owner->groups[i];
	if (st->st_uid == owner->uid)
		return st->st_mode & S_IRUSR;
	return st->st_mode & (in_group ? S_IRGRP : S_IROTH);
}

/* The kernel knows of access control lists too, but can only be asked about ourselves. */
static bool may_read(const struct owner *owner, int fd, bool as_owner)
{
	struct stat st;

	if (fstat(fd, &st) || !S_ISREG(st.st_mode))
		return false;
	if (as_owner)
		return !syscall(SYS_faccessat2, fd, "", R_OK, AT_EMPTY_PATH | AT_EACCESS);
	return owner->reads_all || mode_allows(owner, &st);
}

int owner_find(const struct owner *owner, int root, const char *path, int flags)
{
	struct rights own;
	int fd = rights_save(&own);
	bool as_owner;

	if (fd)
		goto out;
	as_owner = set_ids(owner->uid, owner->gid, owner->groups, owner->nr_groups);
	fd = (owner->reads_all ? 0 : drop_overrides(&own)) ?: target_find(root, path, flags, 0);
	if (fd >= 0 && !(flags & O_DIRECTORY) && !may_read(owner, fd, as_owner)) {
		close(fd);
		fd = -EACCES;
	}
	set_ids(own.uid, own.gid, own.groups, own.nr_groups);
	call_caps(SYS_capset, own.caps);
out:
	free(own.groups);
	return fd;
}
