/* SPDX-License-Identifier: MIT */
/*
 * The part of the kernel's BTF that BPF objects name, as a file for libbpf's btf_custom_path.
 * libbpf reads that file for each object, and scans all of it for each type that the object uses.
 *
 * Types get new IDs and every pointer is to void. Relocations of fields, sizes, existence and
 * enumerators depend on neither.
 */
#pragma once

#include <bpf/btf.h>

struct btf_subset;

/* @whole must outlive it. NULL if there can be no such file, as without /proc. */
struct btf_subset *btf_subset_new(const struct btf *whole);
void btf_subset_free(struct btf_subset *subset);
const char *btf_subset_path(const struct btf_subset *subset);
/* Adds the types that @object has by name. Meanwhile, other threads may read the file. */
int btf_subset_cover(struct btf_subset *subset, const struct btf *object);
