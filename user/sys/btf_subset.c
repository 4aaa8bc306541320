// SPDX-License-Identifier: MIT
#include "sys/btf_subset.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "hash.h"

#define NAME_BITS (1 << 18)

struct btf_subset {
	const struct btf *whole;
	struct btf *part;
	int fd;
	char path[32];
	int ids[]; /* in the part, by ID in the whole; 0 until it is copied */
};

struct btf_subset *btf_subset_new(const struct btf *whole)
{
	struct btf_subset *subset =
		calloc(1, sizeof(*subset) + btf__type_cnt(whole) * sizeof(*subset->ids));

	if (!subset)
		return NULL;
	subset->whole = whole;
	subset->part = btf__new_empty();
	subset->fd = memfd_create("btf", MFD_CLOEXEC);
	snprintf(subset->path, sizeof(subset->path), "/proc/self/fd/%d", subset->fd);
	if (subset->part && !faccessat(AT_FDCWD, subset->path, R_OK, AT_EACCESS))
		return subset;
	btf_subset_free(subset);
	return NULL;
}

void btf_subset_free(struct btf_subset *subset)
{
	if (!subset)
		return;
	if (subset->fd >= 0)
		close(subset->fd);
	btf__free(subset->part);
	free(subset);
}

const char *btf_subset_path(const struct btf_subset *subset)
{
	return subset->path;
}

/* Where a type has the ID of another, by @index; NULL after the last. */
static __u32 *reference(const struct btf *btf, __u32 id, int index)
{
	struct btf_type *type = (struct btf_type *)btf__type_by_id(btf, id);

	if (btf_is_composite(type))
		return index < btf_vlen(type) ? &btf_members(type)[index].type : NULL;
	if (btf_is_array(type) && index < 2)
		return index ? &btf_array(type)->index_type : &btf_array(type)->type;
	return !index && (btf_is_mod(type) || btf_is_typedef(type) || btf_is_ptr(type))
		       ? &type->type
		       : NULL;
}

/* Copies a type with all that it holds by value. Returns its new ID, or an error. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int copy_type(struct btf_subset *subset, __u32 id)
{
	const struct btf_type *type = btf__type_by_id(subset->whole, id);
	const __u32 *inner;
	int copy;

	if (!id || subset->ids[id] || btf_is_func_proto(type))
		return subset->ids[id];
	copy = btf__add_type(subset->part, subset->whole, type);
	if (copy < 0)
		return copy;
	subset->ids[id] = copy;
	for (int i = 0; (inner = reference(subset->whole, id, i)); i++) {
		int inner_copy = btf_is_ptr(type) ? 0 : copy_type(subset, *inner);

		if (inner_copy < 0)
			return inner_copy;
		*reference(subset->part, copy, i) = inner_copy;
	}
	return copy;
}

/* The name by which a relocation finds the type; NULL if it cannot. */
static const char *name_of(const struct btf *btf, __u32 id)
{
	const struct btf_type *type = btf__type_by_id(btf, id);

	if (!type->name_off || !(btf_is_composite(type) || btf_is_any_enum(type) ||
				 btf_is_typedef(type) || btf_is_int(type)))
		return NULL;
	return btf__name_by_offset(btf, type->name_off);
}

/* Without what follows three underscores, which tells apart an object's versions of one type. */
static unsigned int name_bit(const char *name)
{
	const char *flavor = strstr(name, "___");
	unsigned int hash;

	HASH_VALUE(name, flavor ? (size_t)(flavor - name) : strlen(name), hash);
	return hash % NAME_BITS;
}

/* Names go by their hash. A clash only copies a type in vain. */
static int copy_named_types(struct btf_subset *subset, const struct btf *object)
{
	uint8_t wanted[NAME_BITS / NBBY] = {};
	int copy = 0;

	for (__u32 id = 1; id < btf__type_cnt(object); id++) {
		const char *name = name_of(object, id);

		if (name)
			setbit(wanted, name_bit(name));
	}
	for (__u32 id = 1; copy >= 0 && id < btf__type_cnt(subset->whole); id++) {
		const char *name = name_of(subset->whole, id);

		if (name && isset(wanted, name_bit(name)))
			copy = copy_type(subset, id);
	}
	return MIN(copy, 0);
}

/* A new file takes the old one's path at one stroke, so a reader has either, whole. */
static int replace_file(struct btf_subset *subset)
{
	__u32 size;
	const void *data = btf__raw_data(subset->part, &size);
	int fd = data ? memfd_create("btf", MFD_CLOEXEC) : -1, err = 0;

	if (fd < 0)
		return -errno;
	errno = ENOSPC; /* for a short write */
	if (write(fd, data, size) != size || dup3(fd, subset->fd, O_CLOEXEC) < 0)
		err = -errno;
	close(fd);
	return err;
}

int btf_subset_cover(struct btf_subset *subset, const struct btf *object)
{
	return copy_named_types(subset, object) ?: replace_file(subset);
}
