/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/*
 * Tells files apart and names them, as the task that uses them would. Tracepoints may not call
 * bpf_d_path(), so this walks the dentries itself. It takes no lock: every pointer is read by
 * probe, and every walk is bounded.
 */
#pragma once

#include "common.bpf.h"
#include "file_name.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFDIR 0040000
#define S_IFIFO 0010000
#define OVERLAYFS_SUPER_MAGIC 0x794c7630

#define MAX_PATH_STEPS 2048
#define HASHED_NAME_SIZE 128

/*
 * A file, or a name that a program gave for one. Pointers are numbers, for global functions. Keep
 * it in a map: on older kernels the hooks have no room for it on their stack.
 */
struct file_ref {
	__u64 mnt, dentry; /* with a name, the directory that it is relative to */
	__u64 root_mnt, root_dentry;
	__u64 inode; /* that has the data, or is on the same file system; 0 if unknown */
	__u64 name;
	__u64 name_is_user; /* in the memory of the current task */

	/* For the functions here to work in. */
	struct {
		__u64 mnt, dentry, reached_root, hash;
	} walk;
	__u64 name_words[HASHED_NAME_SIZE / 8];
};

static __always_inline void *pointer_at(const void *address)
{
	void *pointer;

	bpf_probe_read_kernel(&pointer, sizeof(pointer), address);
	return pointer;
}

static __always_inline __u32 inode_type(struct inode *inode)
{
	return BPF_CORE_READ(inode, i_mode) & S_IFMT;
}

static __always_inline __u64 hash_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

/* Adjacent members of struct dentry, to be had in one read. */
struct dentry_link {
	__u64 hashed; /* 0 once it is unlinked */
	struct dentry *parent;
	__u64 hash_len;
	const char *name;
};

static __always_inline void dentry_read_link(struct dentry_link *link, struct dentry *dentry)
{
	bpf_core_read(link, sizeof(*link), &dentry->d_hash.pprev);
}

static __always_inline bool dentry_is_deleted(struct dentry *dentry)
{
	return !BPF_CORE_READ(dentry, d_hash.pprev) && BPF_CORE_READ(dentry, d_parent) != dentry;
}

static __always_inline void path_walk_begin(struct file_ref *ref)
{
	ref->walk.mnt = ref->mnt;
	ref->walk.dentry = ref->dentry;
	ref->walk.reached_root = ref->walk.hash = 0;
}

/* Goes up one directory or mount. Returns whether it passed a name, which is then in @link. */
static __always_inline bool path_walk_up(struct file_ref *ref, struct dentry_link *link)
{
	struct mount *mount = (void *)ref->walk.mnt - bpf_core_field_offset(struct mount, mnt);
	struct dentry *dentry = (void *)ref->walk.dentry;
	struct mount *below;

	if (ref->walk.dentry == ref->root_dentry && ref->walk.mnt == ref->root_mnt) {
		ref->walk.reached_root = true;
		return false;
	}
	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		below = BPF_CORE_READ(mount, mnt_parent);
		ref->walk.reached_root = below == mount;
		ref->walk.dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
		ref->walk.mnt = (__u64)below + bpf_core_field_offset(struct mount, mnt);
		return false;
	}
	dentry_read_link(link, dentry);
	/* A file in no directory, such as a memfd. */
	ref->walk.reached_root = link->parent == dentry;
	ref->walk.dentry = (__u64)link->parent;
	return true;
}

static __always_inline bool path_walk_is_over(const struct file_ref *ref)
{
	return ref->walk.reached_root || !ref->walk.dentry;
}

static long hash_next_name(__u32 step, struct file_ref **walker)
{
	struct file_ref *ref = *walker;
	struct dentry_link link;

	if (path_walk_up(ref, &link))
		ref->walk.hash = hash_mix(ref->walk.hash, link.hash_len);
	return path_walk_is_over(ref);
}

struct path_copy {
	struct file_ref *ref;
	struct file_name *name;
	__u64 limit;
};

static long copy_next_name(__u32 step, struct path_copy *copy)
{
	struct file_name *name = copy->name;
	struct dentry_link link;
	long length;
	__u64 size;

	if (!path_walk_up(copy->ref, &link))
		return path_walk_is_over(copy->ref);
	size = name->size;
	if (size >= copy->limit)
		return true;
	length = bpf_probe_read_kernel_str((char *)(name + 1) + size, FILE_NAME_MAX, link.name);
	if (length <= 0)
		return true;
	name->size = size + length;
	return path_walk_is_over(copy->ref);
}

/* Returns the length with the NUL, or a negative errno. */
static __always_inline long given_name_read(char *to, __u32 size, const struct file_ref *ref)
{
	if (ref->name_is_user)
		return bpf_probe_read_user_str(to, size, (void *)ref->name);
	return bpf_probe_read_kernel_str(to, size, (void *)ref->name);
}

/* A long name gets a new hash each time, rather than that of another. */
static __always_inline __u64 given_name_hash(struct file_ref *ref)
{
	__u64 hash = 0;

	__builtin_memset(ref->name_words, 0, HASHED_NAME_SIZE);
	if (given_name_read((char *)ref->name_words, HASHED_NAME_SIZE, ref) == HASHED_NAME_SIZE)
		hash = bpf_get_prandom_u32();
	for (int i = 0; i < HASHED_NAME_SIZE / 8; i++)
		hash = hash_mix(hash, ref->name_words[i]);
	return hash;
}

/*
 * Never 0. Addresses and inode numbers are soon reused, so this is a hash of the whole path too.
 * Not static, so that it is verified once.
 */
__noinline __u64 file_id(struct file_ref *ref)
{
	struct file_ref *walker;
	struct inode *inode;
	__u64 id;

	if (!ref)
		return 1;
	walker = ref;
	path_walk_begin(ref);
	bpf_loop(MAX_PATH_STEPS, hash_next_name, &walker, 0);
	inode = (void *)ref->inode;
	id = ref->name ? given_name_hash(ref) : dentry_is_deleted((void *)ref->dentry);
	id = hash_mix(hash_mix(id, ref->walk.hash), BPF_CORE_READ(inode, i_ino));
	return hash_mix(id, (__u64)BPF_CORE_READ(inode, i_sb)) | 1;
}

/* NULL where the file system does not say: btrfs, and those that have no disk. */
static __always_inline struct gendisk *inode_disk(struct inode *inode)
{
	struct super_block *sb = BPF_CORE_READ(inode, i_sb);
	struct bdev_inode *device;
	struct dentry *upper;

	if (inode_type(inode) == S_IFBLK) {
		device = (void *)inode - bpf_core_field_offset(struct bdev_inode, vfs_inode);
		return BPF_CORE_READ(device, bdev.bd_disk);
	}
	/* A module has no types here. Its inode is followed by the upper layer's dentry, if any. */
	if (BPF_CORE_READ(sb, s_magic) == OVERLAYFS_SUPER_MAGIC) {
		upper = pointer_at((void *)inode + bpf_core_type_size(struct inode));
		sb = BPF_CORE_READ(upper, d_sb);
	}
	return BPF_CORE_READ(sb, s_bdev, bd_disk);
}

static __always_inline void file_name_place(struct file_name *name, struct inode *inode)
{
	struct gendisk *disk = inode_disk(inode);

	bpf_probe_read_kernel_str(name->filesystem, sizeof(name->filesystem),
				  BPF_CORE_READ(inode, i_sb, s_type, name));
	name->disk[0] = '\0';
	if (disk)
		bpf_core_read_str(name->disk, sizeof(name->disk), &disk->disk_name);
}

/* @name is the head of a FILE_NAME(@limit). */
static __always_inline void file_name_fill(struct file_name *name, struct file_ref *ref,
					   const __u32 limit)
{
	struct path_copy copy = { ref, name, limit };
	char *names = (char *)(name + 1);
	long length;

	name->size = name->flags = 0;
	path_walk_begin(ref);
	file_name_place(name, (void *)ref->inode);
	if (ref->name) {
		length = given_name_read(names, limit, ref);
		if (length <= 0)
			return;
		name->size = length;
		name->flags = length == limit ? NAME_CUT : 0;
		ref->walk.reached_root = names[0] == '/';
	} else if (ref->dentry && dentry_is_deleted((void *)ref->dentry)) {
		name->flags = NAME_DELETED;
	}
	if (!path_walk_is_over(ref))
		bpf_loop(MAX_PATH_STEPS, copy_next_name, &copy, 0);
	if (!ref->walk.reached_root)
		return;
	name->flags |= NAME_REACHES_ROOT;
	/* The root directory itself is one empty name. */
	if (!name->size) {
		names[0] = '\0';
		name->size = 1;
	}
}
