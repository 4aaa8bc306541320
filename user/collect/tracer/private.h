/* SPDX-License-Identifier: MIT */
#pragma once

#include "collect/tracer/tracer.h"
#include "sys/ring_set.h"
#include "tracer.skel.h"

#define MAX_OBJECTS 16
#define MAX_RINGS 16

struct cgroup_name;

/* Each object counts its own losses, which belong to whoever loaded it. */
struct loaded_object {
	struct bpf_object *object;
	struct instance *owner;
	__u64 lost[NR_LOST_CAUSES], recursion_misses; /* as last reported */
};

struct ring_reader {
	const struct bpf_map *map;
	__u32 size;
	struct ring_set *ring; /* NULL unless its object has been loaded */
	const struct instance *owner;
	bpf_record_fn fn;
	void *ctx;
};

struct tracer {
	struct session *session;
	struct bpf_object_open_opts open_opts;
	struct btf *kernel_btf;
	struct btf_subset *btf_subset;
	struct tracer_bpf *skel;

	struct target_config target;
	int cgroup_hierarchy;
	struct cgroup_name *cgroup_names;
	size_t cgroups_walked; /* how many the last walk found */

	struct window *window;
	__u32 epoch;             /* the one that has just ended */
	int64_t clock_offset_ns; /* the kernel's clock less asp's */
	int barrier_fd;
	int barrier_inner_fd;

	struct short_lived_bpf *short_lived_skel;
	uint64_t short_lived_renewed_ns;

	struct loaded_object objects[MAX_OBJECTS];
	size_t nr_objects;
	struct ring_reader rings[MAX_RINGS];
	size_t nr_rings;
};

/* target.c */
int target_open(struct tracer *tracer);
int target_prepare(struct tracer *tracer);
int target_apply(struct tracer *tracer);

/* window.c */
int window_new(struct tracer *tracer);
void window_free(struct tracer *tracer);
void window_open(struct tracer *tracer);
int window_advance(struct tracer *tracer);
int short_lived_load(struct tracer *tracer);
void short_lived_poll(struct tracer *tracer);

/* task_columns.c */
void cgroup_names_free(struct tracer *tracer);
