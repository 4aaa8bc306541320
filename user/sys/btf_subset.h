/* SPDX-License-Identifier: MIT */
/*
 * The part of the kernel's BTF that some BPF objects need for CO-RE. Every pointer in it is a
 * void *, and IDs change: bpf_core_type_id_kernel() and bpf_core_type_matches() cannot use it.
 */
#pragma once

#include "sys/btf_index.h"

struct btf_subset;

/* @kernel must outlive it. NULL when out of memory. */
struct btf_subset *btf_subset_new(const struct btf_index *kernel);
void btf_subset_free(struct btf_subset *subset);

/* Adds the types that share a name with one of @object's, and all that those embed. */
int btf_subset_add(struct btf_subset *subset, const struct btf *object);
const struct btf *btf_subset_btf(const struct btf_subset *subset);
