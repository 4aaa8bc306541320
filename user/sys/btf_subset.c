// SPDX-License-Identifier: MIT
#include "sys/btf_subset.h"

#include <bpf/btf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct btf_subset {
	const struct btf_index *index;
	const struct btf *kernel;
	struct btf *btf;
	int ids[]; /* by the kernel's ID; 0 until the type is copied */
};

struct btf_subset *btf_subset_new(const struct btf_index *kernel)
{
	const struct btf *types = btf_index_btf(kernel);
	struct btf_subset *subset =
		calloc(1, sizeof(*subset) + btf__type_cnt(types) * sizeof(*subset->ids));

	if (!subset)
		return NULL;
	subset->index = kernel;
	subset->kernel = types;
	subset->btf = btf__new_empty();
	if (subset->btf)
		return subset;
	free(subset);
	return NULL;
}

void btf_subset_free(struct btf_subset *subset)
{
	if (!subset)
		return;
	btf__free(subset->btf);
	free(subset);
}

const struct btf *btf_subset_btf(const struct btf_subset *subset)
{
	return subset->btf;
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
static int copy_type(struct btf_subset *subset, __u32 kernel_id)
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

static bool can_start_relocation(const struct btf_type *type)
{
	return type->name_off &&
	       (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type));
}

static int copy_namesakes(struct btf_subset *subset, const char *name)
{
	const char *flavor = strstr(name + 1, "___");
	size_t length = flavor ? (size_t)(flavor - name) : strlen(name);
	int copy = 0;

	for (__u32 id = 0; copy >= 0 && (id = btf_index_next(subset->index, name, length, id));) {
		if (can_start_relocation(btf__type_by_id(subset->kernel, id)))
			copy = copy_type(subset, id);
	}
	return copy < 0 ? copy : 0;
}

int btf_subset_add(struct btf_subset *subset, const struct btf *object)
{
	int err = 0;

	for (__u32 id = 1; !err && id < btf__type_cnt(object); id++) {
		const struct btf_type *type = btf__type_by_id(object, id);

		if (can_start_relocation(type))
			err = copy_namesakes(subset, btf__name_by_offset(object, type->name_off));
	}
	return err;
}
