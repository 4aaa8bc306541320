// SPDX-License-Identifier: MIT
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>

#include "collect/tracer/private.h"
#include "sys/btf_subset.h"
#include "sys/diagnose.h"
#include "sys/kernel.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define TARGET_SECTION ".rodata.target"

static const char *const lost_causes[NR_LOST_CAUSES] = {
	[LOST_RING_FULL] = "ring_full",
	[LOST_MAP_FULL] = "map_full",
	[LOST_NO_STORAGE] = "no_storage",
	[LOST_UNSEEN] = "unseen",
};

static const char *const shared_maps[] = { "asp_window", "asp_marks", "asp_layouts",
					   "asp_dependencies" };

int tracer_fail(struct tracer *tracer, int err, const char *doing)
{
	const char *cause = diagnose_bpf();

	if (cause)
		return session_fail(tracer->session, err, "%s", cause);
	return session_fail(tracer->session, err, "cannot %s: %s; -v shows libbpf's log", doing,
			    strerror(-err));
}

const struct bpf_object_open_opts *tracer_open_opts(const struct tracer *tracer)
{
	return &tracer->open_opts;
}

const struct btf *tracer_btf(const struct tracer *tracer)
{
	return tracer->kernel_btf;
}

const struct bpf_map *tracer_layout_map(const struct tracer *tracer)
{
	return tracer->skel->maps.asp_layouts;
}

void tracer_expect_dependencies(struct tracer *tracer)
{
	tracer->target.has_dependencies =
		!target_is_whole_machine(&session_opts(tracer->session)->target);
}

int tracer_add_dependency(struct tracer *tracer, __u32 pid, __u64 until_ns)
{
	if (!tracer->target.has_dependencies)
		return 0;
	return bpf_map_update_elem(bpf_map__fd(tracer->skel->maps.asp_dependencies), &pid,
				   &until_ns, BPF_ANY);
}

const char *tracer_kernel_symbol(void *tracer, __u64 addr)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &addr, .ctx_size_in = sizeof(addr));
	const struct tracer_bpf *skel = ((struct tracer *)tracer)->skel;
	int err = bpf_prog_test_run_opts(bpf_program__fd(skel->progs.name_address), &run);

	return err || run.retval ? NULL : skel->bss->symbol;
}

static int share_state(const struct tracer *tracer, const struct bpf_object *object)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object, TARGET_SECTION);
	int err =
		map ? bpf_map__set_initial_value(map, &tracer->target, sizeof(tracer->target)) : 0;

	for (size_t i = 0; !err && i < ARRAY_SIZE(shared_maps); i++) {
		map = bpf_object__find_map_by_name(object, shared_maps[i]);
		if (map)
			err = bpf_map__reuse_fd(map, bpf_object__find_map_fd_by_name(
							     tracer->skel->obj, shared_maps[i]));
	}
	return err;
}

static int load_skeleton(void *skeleton)
{
	return bpf_object__load_skeleton(skeleton);
}

static int open_ring(void *arg)
{
	struct ring_reader *reader = arg;

	return ring_set_new(reader->map, reader->size, &reader->ring);
}

static int open_rings(struct tracer *tracer, const struct bpf_object *object)
{
	struct bpf_map *map;
	int err = 0;

	bpf_object__for_each_map(map, object) {
		for (size_t i = 0; !err && i < tracer->nr_rings; i++) {
			if (tracer->rings[i].map == map)
				err = session_unlocked(tracer->session, open_ring,
						       &tracer->rings[i]);
		}
	}
	return err;
}

static int load_and_attach(struct tracer *tracer, struct bpf_object_skeleton *skeleton)
{
	int err = 0;

	if (tracer->btf_subset)
		err = btf_subset_cover(tracer->btf_subset, bpf_object__btf(*skeleton->obj));
	err = err ?: session_unlocked(tracer->session, load_skeleton, skeleton);
	err = err ?: open_rings(tracer, *skeleton->obj);
	if (!err && tracer->nr_objects == MAX_OBJECTS)
		err = -E2BIG;
	if (err)
		return tracer_fail(tracer, err, "load the BPF programs");
	err = bpf_object__attach_skeleton(skeleton);
	if (err)
		return tracer_fail(tracer, err, "attach the BPF programs");
	tracer->objects[tracer->nr_objects++] =
		(struct loaded_object){ .object = *skeleton->obj,
					.owner = session_caller(tracer->session) };
	return 0;
}

int tracer_load(struct tracer *tracer, struct bpf_object_skeleton *skeleton)
{
	return share_state(tracer, *skeleton->obj) ?: load_and_attach(tracer, skeleton);
}

int tracer_add_ring(struct tracer *tracer, struct bpf_map *map, __u32 size, bpf_record_fn fn,
		    void *ctx)
{
	if (tracer->nr_rings == MAX_RINGS)
		return -E2BIG;
	tracer->rings[tracer->nr_rings++] =
		(struct ring_reader){ map, size, .owner = session_caller(tracer->session), .fn = fn,
				      .ctx = ctx };
	return ring_set_size_map(map);
}

int tracer_consume(struct tracer *tracer)
{
	int err = 0;

	for (size_t i = 0; !err && i < tracer->nr_rings; i++) {
		const struct ring_reader *reader = &tracer->rings[i];

		if (reader->ring && !session_has_dropped(reader->owner))
			err = ring_set_consume(reader->ring, tracer->clock_offset_ns, reader->fn,
					       reader->ctx);
	}
	return err;
}

static int add_count(void *ctx, const void *key, const void *value)
{
	*(__u64 *)ctx += *(const __u64 *)value;
	return 0;
}

/* The kernel skips a program that would interrupt itself. */
static __u64 count_recursion_misses(const struct bpf_object *object)
{
	struct bpf_program *program;
	__u64 misses = 0;

	bpf_object__for_each_program(program, object) {
		struct bpf_prog_info info = {};
		__u32 size = sizeof(info);

		if (bpf_program__autoload(program) &&
		    !bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
			misses += info.recursion_misses;
	}
	return misses;
}

static int report_losses(struct session *session, struct loaded_object *loaded)
{
	const struct bpf_map *map = bpf_object__find_map_by_name(loaded->object, "asp_lost");
	__u64 misses = loaded->recursion_misses;
	int err = 0;

	for (__u32 cause = 0; !err && cause < NR_LOST_CAUSES; cause++) {
		__u64 total = 0;

		err = map_visit(map, &cause, add_count, &total)
			      ?: session_lost_by(session, loaded->owner, lost_causes[cause],
						 total - loaded->lost[cause]);
		loaded->lost[cause] = total;
	}
	loaded->recursion_misses = count_recursion_misses(loaded->object);
	return err
		       ?: session_lost_by(session, loaded->owner, "recursion",
					  loaded->recursion_misses - misses);
}

static int report_all_losses(struct tracer *tracer)
{
	int err = 0;

	for (size_t i = 0; !err && i < tracer->nr_objects; i++) {
		if (!session_has_dropped(tracer->objects[i].owner))
			err = report_losses(tracer->session, &tracer->objects[i]);
	}
	return err;
}

static int log_to_stderr(enum libbpf_print_level level, const char *fmt, va_list args)
{
	return vfprintf(stderr, fmt, args);
}

static int tracer_open(void *state, struct session *session)
{
	const struct run_opts *opts = session_opts(session);
	struct tracer *tracer = state;

	tracer->session = session;
	tracer->open_opts.sz = sizeof(tracer->open_opts);
	/* Given no file, libbpf searches the modules' BTF too, which needs CAP_SYS_ADMIN. */
	tracer->open_opts.btf_custom_path = opts->btf_path ?: KERNEL_BTF;
	libbpf_set_print(opts->verbose ? log_to_stderr : NULL);
	return target_open(tracer);
}

/* libbpf reads the file again for each object, but would report only that loading failed. */
static int check_custom_btf(struct tracer *tracer, const char *path)
{
	struct btf *btf = btf__parse(path, NULL);
	int err = btf ? 0 : -errno;

	btf__free(btf);
	if (!err)
		return 0;
	return session_fail(tracer->session, err,
			    "cannot read BTF from %s: %s; --btf takes raw BTF or a vmlinux file",
			    path,
			    err == -ENOENT || err == -EACCES ? strerror(-err) : "it holds none");
}

static int tracer_load_own(void *state)
{
	struct tracer *tracer = state;
	const char *custom_path = session_opts(tracer->session)->btf_path;
	int err = custom_path ? check_custom_btf(tracer, custom_path) : 0;

	if (err)
		return err;
	tracer->kernel_btf = btf__parse_raw(KERNEL_BTF);
	if (!tracer->kernel_btf)
		return tracer_fail(tracer, -errno, "read the kernel's BTF");
	/* Such a kernel would load the programs, with a warning or a panic. */
	if (!kernel_has_bpf_allocator(tracer_btf(tracer)))
		return tracer_fail(tracer, -EOPNOTSUPP, "trace on this kernel");
	tracer->btf_subset = custom_path ? NULL : btf_subset_new(tracer->kernel_btf);
	if (tracer->btf_subset)
		tracer->open_opts.btf_custom_path = btf_subset_path(tracer->btf_subset);
	tracer->skel = tracer_bpf__open_opts(&tracer->open_opts);
	if (!tracer->skel)
		return -errno;
	err = target_prepare(tracer) ?: load_and_attach(tracer, tracer->skel->skeleton);
	if (err)
		return err;
	err = target_apply(tracer) ?: window_new(tracer);
	return err ? tracer_fail(tracer, err, "set up the target") : short_lived_load(tracer);
}

static int tracer_start(void *state)
{
	struct tracer *tracer = state;
	int err = 0;

	for (size_t i = 0; !err && i < tracer->nr_rings; i++) {
		if (tracer->rings[i].ring)
			err = session_watch(tracer->session, ring_set_fd(tracer->rings[i].ring));
	}
	window_open(tracer);
	return err;
}

static void free_dropped_rings(struct tracer *tracer)
{
	for (size_t i = 0; i < tracer->nr_rings; i++) {
		struct ring_reader *reader = &tracer->rings[i];

		if (!reader->ring || !session_has_dropped(reader->owner))
			continue;
		session_unwatch(tracer->session, ring_set_fd(reader->ring));
		ring_set_free(reader->ring);
		reader->ring = NULL;
	}
}

static int tracer_poll(void *state)
{
	free_dropped_rings(state);
	short_lived_poll(state);
	return tracer_consume(state);
}

static int tracer_read(void *state)
{
	return window_advance(state) ?: tracer_consume(state) ?: report_all_losses(state);
}

static void tracer_close(void *state)
{
	struct tracer *tracer = state;

	for (size_t i = 0; i < tracer->nr_rings; i++)
		ring_set_free(tracer->rings[i].ring);
	window_free(tracer);
	cgroup_names_free(tracer);
	tracer_bpf__destroy(tracer->skel);
	btf_subset_free(tracer->btf_subset);
	btf__free(tracer->kernel_btf);
}

static const struct collector tracer_source = {
	.name = "tracer",
	.state_size = sizeof(struct tracer),
	.defaults = &(const struct tracer){ .barrier_fd = -1, .barrier_inner_fd = -1 },
	.open = tracer_open,
	.load = tracer_load_own,
	.start = tracer_start,
	.poll = tracer_poll,
	.read = tracer_read,
	.close = tracer_close,
};

int tracer_get(struct session *session, struct tracer **tracer)
{
	return session_source(session, &tracer_source, tracer);
}
