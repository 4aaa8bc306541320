// SPDX-License-Identifier: MIT
#include "sys/btf_index.h"

#include <bpf/btf.h>
#include <stdlib.h>

#include "util.h"

#define BUCKET_BITS 16

/* Types whose names hash alike are chained by rising ID. */
struct btf_index {
	const struct btf *btf;
	__u32 first[1 << BUCKET_BITS];
	__u32 next[];
};

/* The length and both ends of a name tell enough, and are quicker to read than all of it. */
static size_t bucket_of(const char *name, size_t length)
{
	uint64_t head = 0, tail = 0;

	if (length >= sizeof(head)) {
		memcpy(&head, name, sizeof(head));
		memcpy(&tail, name + length - sizeof(tail), sizeof(tail));
	} else {
		memcpy(&head, name, length);
	}
	return hash_bits(hash_bits(head, 61) + tail + length, BUCKET_BITS);
}

static const char *name_of(const struct btf *btf, __u32 id)
{
	return btf__name_by_offset(btf, btf__type_by_id(btf, id)->name_off) ?: "";
}

struct btf_index *btf_index_new(const struct btf *btf)
{
	__u32 count = btf__type_cnt(btf);
	struct btf_index *index = calloc(1, sizeof(*index) + count * sizeof(*index->next));

	if (!index)
		return NULL;
	index->btf = btf;
	for (__u32 id = count - 1; id; id--) {
		const char *name = name_of(btf, id);
		__u32 *first;

		if (!*name)
			continue;
		first = &index->first[bucket_of(name, strlen(name))];
		index->next[id] = *first;
		*first = id;
	}
	return index;
}

void btf_index_free(struct btf_index *index)
{
	free(index);
}

const struct btf *btf_index_btf(const struct btf_index *index)
{
	return index->btf;
}

__u32 btf_index_next(const struct btf_index *index, const char *name, size_t length, __u32 after)
{
	__u32 id = after ? index->next[after] : index->first[bucket_of(name, length)];

	for (; id; id = index->next[id]) {
		const char *other = name_of(index->btf, id);

		if (!strncmp(other, name, length) && !other[length])
			break;
	}
	return id;
}

__u32 btf_index_find(const struct btf_index *index, const char *name, int kind)
{
	__u32 id = 0;

	do
		id = btf_index_next(index, name, strlen(name), id);
	while (id && btf_kind(btf__type_by_id(index->btf, id)) != kind);
	return id;
}
