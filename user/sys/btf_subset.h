/* SPDX-License-Identifier: MIT */
/* The part of the kernel's BTF that one BPF object needs for CO-RE. */
#pragma once

struct btf;

/*
 * The types of @kernel that share a name with one of @object, and all that they embed. Every
 * pointer becomes void *, and IDs change: bpf_core_type_id_kernel() and bpf_core_type_matches()
 * would give wrong answers. Returns NULL and sets errno on failure.
 */
struct btf *btf_subset_new(const struct btf *kernel, const struct btf *object);
