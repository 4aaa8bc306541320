/* SPDX-License-Identifier: MIT */
#pragma once

#include "collect/tracer/tracer.h"
#include "tracer.skel.h"

#define MAX_OBJECTS 16
#define MAX_RINGS 16
#define NR_HOOK_SECTIONS 3

struct cgroup_name;

struct kernel_types {
	struct btf *running;
	struct btf_index *running_index;
	struct btf *custom; /* of --btf, for CO-RE alone */
	struct btf_index *custom_index;
	struct btf_subset *subset;
	int subset_fd; /* the file in memory that libbpf takes for the kernel's BTF */
	char subset_path[32];
	int handlers[NR_HOOK_SECTIONS];
};

struct tracer {
	struct session *session;
	struct bpf_object_open_opts open_opts;
	struct kernel_types types;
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

	struct crowd_bpf *crowd_skel;
	uint64_t crowd_renewed_ns;

	struct bpf_object *objects[MAX_OBJECTS];
	size_t nr_objects;
	struct ring_reader *rings[MAX_RINGS];
	size_t nr_rings;
};

/* types.c */
int types_load(struct tracer *tracer);
/* Call it before @object is loaded. */
int types_offer(struct kernel_types *types, const struct bpf_object *object);
void types_free(struct kernel_types *types);

/* target.c */
int target_open(struct tracer *tracer);
int target_prepare(struct tracer *tracer);
int target_apply(struct tracer *tracer);

/* window.c */
int window_new(struct tracer *tracer);
void window_free(struct tracer *tracer);
void window_open(struct tracer *tracer);
int window_advance(struct tracer *tracer);

/* crowd.c */
int crowd_load(struct tracer *tracer);
void crowd_begin_interval(struct tracer *tracer, uint64_t now_ns);
void crowd_poll(struct tracer *tracer);
void crowd_free(struct tracer *tracer);

/* cgroup_names.c */
int cgroup_name_of(struct tracer *tracer, __u64 key, const char **path);
void cgroup_names_free(struct tracer *tracer);
