/* SPDX-License-Identifier: MIT */
/* BTF types by name. libbpf's own search reads every type, and a kernel has over 100,000. */
#pragma once

#include <linux/types.h>
#include <stddef.h>

struct btf;
struct btf_index;

/* @btf must outlive it. NULL when out of memory. */
struct btf_index *btf_index_new(const struct btf *btf);
void btf_index_free(struct btf_index *index);
const struct btf *btf_index_btf(const struct btf_index *index);

/* The next type after ID @after that is called by the first @length bytes of @name, or 0. */
__u32 btf_index_next(const struct btf_index *index, const char *name, size_t length, __u32 after);
/* The first type of this name and BTF_KIND, or 0. */
__u32 btf_index_find(const struct btf_index *index, const char *name, int kind);
