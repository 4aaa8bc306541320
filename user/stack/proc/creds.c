// SPDX-License-Identifier: MIT
#include "stack/proc/creds.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534

const struct creds creds_nobody = { .uid = NOBODY, .gid = NOBODY };

/* The last number on a line of /proc/PID/status: the file-system ID, or the innermost PID. */
static unsigned long last_number(const char *line, int base)
{
	return strtoul(strrchr(line, '\t') ?: "", NULL, base);
}

static void read_groups(struct creds *creds, const char *list)
{
	for (char *end; creds->nr_groups < CREDS_MAX_GROUPS; list = end) {
		gid_t group = strtoul(list, &end, 10);

		if (end == list)
			break;
		creds->groups[creds->nr_groups++] = group;
	}
}

int creds_read(struct creds *creds, const struct target_ids *ids)
{
	FILE *file = target_read_proc(ids->pid, "status");
	int err = -ESRCH;
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return err;
	*creds = (struct creds){ .inner_pid = ids->pid };
	while (getline(&line, &size, file) > 0) {
		if (!strncmp(line, "Uid:", 4)) {
			creds->uid = last_number(line, 10);
		} else if (!strncmp(line, "Gid:", 4)) {
			creds->gid = last_number(line, 10);
			err = 0;
		} else if (!strncmp(line, "Groups:", 7)) {
			read_groups(creds, line + 7);
		} else if (!strncmp(line, "NStgid:", 7)) {
			creds->inner_pid = (pid_t)last_number(line, 10);
		} else if (!strncmp(line, "CapEff:", 7)) {
			/* Any user has them all in a user namespace of their own. */
			creds->reads_all = !creds->uid && last_number(line, 16) & CREDS_OVERRIDES;
		}
	}
	free(line);
	fclose(file);
	return err;
}

struct creds creds_of_stack(const struct target_ids *ids)
{
	struct creds creds;

	if (!creds_read(&creds, ids) && creds.uid == ids->uid && creds.gid == ids->gid)
		return creds;
	return (struct creds){ .uid = ids->uid, .gid = ids->gid, .reads_all = !ids->uid };
}

/* What a thread was before it took on an owner's rights. */
struct saved_creds {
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

static int save_creds(struct saved_creds *rights)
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

static int drop_overrides(const struct saved_creds *own)
{
	struct saved_creds lesser = *own;

	lesser.caps[0].effective &= ~CREDS_OVERRIDES;
	return call_caps(SYS_capset, lesser.caps);
}

static void revert_creds(struct saved_creds *own)
{
	set_ids(own->uid, own->gid, own->groups, own->nr_groups);
	call_caps(SYS_capset, own->caps);
	free(own->groups);
}

/* If it succeeds, the thread acts as @creds until revert_creds(@own). */
static int override_creds(const struct creds *creds, struct saved_creds *own)
{
	int err = save_creds(own);

	if (err) {
		free(own->groups);
		return err;
	}
	own->replaced = set_ids(creds->uid, creds->gid, creds->groups, creds->nr_groups);
	err = creds->reads_all ? 0 : drop_overrides(own);
	if (err)
		revert_creds(own);
	return err;
}

static bool mode_allows(const struct creds *creds, const struct stat *st)
{
	bool in_group = st->st_gid == creds->gid;

	for (size_t i = 0; i < creds->nr_groups; i++)
		in_group |= st->st_gid == creds->groups[i];
	if (st->st_uid == creds->uid)
		return st->st_mode & S_IRUSR;
	return st->st_mode & (in_group ? S_IRGRP : S_IROTH);
}

/* The kernel knows of access control lists too, but can only be asked about ourselves. */
static bool may_read(const struct creds *creds, int fd, bool ids_replaced)
{
	struct stat st;

	if (fstat(fd, &st) || !S_ISREG(st.st_mode))
		return false;
	if (ids_replaced)
		return !syscall(SYS_faccessat2, fd, "", R_OK, AT_EMPTY_PATH | AT_EACCESS);
	return creds->reads_all || mode_allows(creds, &st);
}

bool creds_may_read(const struct creds *creds, int fd)
{
	struct saved_creds own;
	bool allowed;

	if (override_creds(creds, &own))
		return false;
	allowed = may_read(creds, fd, own.replaced);
	revert_creds(&own);
	return allowed;
}

int creds_find(const struct creds *creds, int root, const char *path, int flags)
{
	struct saved_creds own;
	int fd = override_creds(creds, &own);

	if (fd)
		return fd;
	fd = target_find(root, path, flags, 0);
	if (fd >= 0 && !(flags & O_DIRECTORY) && !may_read(creds, fd, own.replaced)) {
		close(fd);
		fd = -EACCES;
	}
	revert_creds(&own);
	return fd;
}

bool creds_finds_same(const struct creds *creds, int root, const char *path, int fd)
{
	int found = creds_find(creds, root, path, 0);
	struct stat a, b;
	bool same = found >= 0 && !fstat(found, &a) && !fstat(fd, &b) && a.st_dev == b.st_dev &&
		    a.st_ino == b.st_ino;

	target_close(found);
	return same;
}
