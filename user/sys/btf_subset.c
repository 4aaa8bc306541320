// SPDX-License-Identifier: MIT
#include "sys/btf_subset.h"

#include <bpf/btf.h>
#include <errno.h>
#include <stdlib.h>
#include <uthash.h>

struct name {
	UT_hash_handle hh;
};

struct subset {
	const struct btf *kernel;
	struct btf *btf;
	int *ids; /* by the kernel's ID; 0 until the type is copied */
};

/* The length of a name without its ___flavor; 0 for a type that no relocation starts from. */
static size_t root_name(const struct btf *btf, __u32 id, const char **name)
{
	const struct btf_type *type = btf__type_by_id(btf, id);
	const char *flavor;

	if (!type->name_off ||
	    !(btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type)))
		return 0;
	*name = btf__name_by_offset(btf, type->name_off);
	flavor = strstr(*name, "___");
	return flavor > *name ? (size_t)(flavor - *name) : strlen(*name);
}

/* Where @type keeps the ID of the @n-th type that it embeds. NULL past the last. */
static __u32 *embedded_id(const struct btf_type *type, int n)
{
	if (btf_is_composite(type))
		return n < btf_vlen(type) ? &btf_members(type)[n].type : NULL;
	if (btf_is_array(type) && n < 2)
		return n ? &btf_array(type)->index_type : &btf_array(type)->type;
	if (!n && (btf_is_mod(type) || btf_is_typedef(type)))
		return (__u32 *)&type->type;
	return NULL;
}

/* Returns the ID of the copy. */
static int copy_type(struct subset *subset, __u32 kernel_id)
{
	const struct btf_type *type = btf__type_by_id(subset->kernel, kernel_id);
	const __u32 *part;
	int id;

	if (!type)
		return -EINVAL;
	if (!kernel_id || btf_is_func_proto(type))
		return 0;
	if (subset->ids[kernel_id])
		return subset->ids[kernel_id];
	id = btf_is_ptr(type) ? btf__add_ptr(subset->btf, 0)
			      : btf__add_type(subset->btf, subset->kernel, type);
	subset->ids[kernel_id] = id;
	for (int n = 0; id > 0 && (part = embedded_id(type, n)); n++) {
		int part_id = copy_type(subset, *part);

		if (part_id < 0)
			return part_id;
		/* Looked up each time, since adding a type moves the others. */
		*embedded_id(btf__type_by_id(subset->btf, id), n) = part_id;
	}
	return id;
}

static int copy_namesakes(struct subset *subset, const struct btf *object)
{
	struct name *names = calloc(btf__type_cnt(object), sizeof(*names)), *wanted = NULL, *found;
	__u32 nr_types = btf__type_cnt(subset->kernel);
	const char *name;
	size_t length;
	int copy = 0;

	if (!names)
		return -ENOMEM;
	for (__u32 id = 1; id < btf__type_cnt(object); id++) {
		length = root_name(object, id, &name);
		if (length)
			HASH_ADD_KEYPTR(hh, wanted, name, length, &names[id]);
	}
	for (__u32 id = 1; copy >= 0 && id < nr_types; id++) {
		length = root_name(subset->kernel, id, &name);
		if (!length)
			continue;
		HASH_FIND(hh, wanted, name, length, found);
		if (found)
			copy = copy_type(subset, id);
	}
	HASH_CLEAR(hh, wanted);
	free(names);
	return copy < 0 ? copy : 0;
}

struct btf *btf_subset_new(const struct btf *kernel, const struct btf *object)
{
	struct subset subset = {
		.kernel = kernel,
		.btf = btf__new_empty(),
		.ids = calloc(btf__type_cnt(kernel), sizeof(*subset.ids)),
	};
	int err = subset.btf && subset.ids ? copy_namesakes(&subset, object) : -ENOMEM;

	free(subset.ids);
	if (!err)
		return subset.btf;
	btf__free(subset.btf);
	errno = -err;
	return NULL;
}
