// SPDX-License-Identifier: MIT
#include "stack/owner_access.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What a thread was before it took on an owner's rights. */
struct rights {
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	int nr_groups;
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3];
	bool replaced; /* by the owner's IDs, which takes CAP_SETUID and CAP_SETGID */
};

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

	lesser.caps[0].effective &= ~OWNER_OVERRIDES;
	return call_caps(SYS_capset, lesser.caps);
}

static void rights_restore(struct rights *own)
{
	set_ids(own->uid, own->gid, own->groups, own->nr_groups);
	call_caps(SYS_capset, own->caps);
	free(own->groups);
}

/* If it succeeds, the thread acts as @owner until rights_restore(@own). */
static int act_as(const struct owner *owner, struct rights *own)
{
	int err = rights_save(own);

	if (err) {
		free(own->groups);
		return err;
	}
	own->replaced = set_ids(owner->uid, owner->gid, owner->groups, owner->nr_groups);
	err = owner->reads_all ? 0 : drop_overrides(own);
	if (err)
		rights_restore(own);
	return err;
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

bool owner_may_read(const struct owner *owner, int fd)
{
	struct rights own;
	bool allowed;

	if (act_as(owner, &own))
		return false;
	allowed = may_read(owner, fd, own.replaced);
	rights_restore(&own);
	return allowed;
}

int owner_find(const struct owner *owner, int root, const char *path, int flags)
{
	struct rights own;
	int fd = act_as(owner, &own);

	if (fd)
		return fd;
	fd = target_find(root, path, flags, 0);
	if (fd >= 0 && !(flags & O_DIRECTORY) && !may_read(owner, fd, own.replaced)) {
		close(fd);
		fd = -EACCES;
	}
	rights_restore(&own);
	return fd;
}

bool owner_finds_too(const struct owner *owner, int root, const char *path, int fd)
{
	int found = owner_find(owner, root, path, 0);
	struct stat a, b;
	bool same = found >= 0 && !fstat(found, &a) && !fstat(fd, &b) && a.st_dev == b.st_dev &&
		    a.st_ino == b.st_ino;

	target_close(found);
	return same;
}
