// SPDX-License-Identifier: MIT
#include <bpf/bpf.h>
#include <errno.h>

#include "collect/tracer/private.h"
#include "sys/diagnose.h"

#define TARGET_SECTION ".rodata.target"

static const char *const lost_causes[NR_LOST_CAUSES] = {
	[LOST_RING_FULL] = "ring_full",
	[LOST_MAP_FULL] = "map_full",
	[LOST_NO_STORAGE] = "no_storage",
	[LOST_UNSEEN] = "unseen",
};

static const char *const shared_maps[] = { "asp_window", "asp_lost", "asp_marks" };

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

const struct btf_index *tracer_btf(const struct tracer *tracer)
{
	return tracer->types.running_index;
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

static int load_and_attach(struct tracer *tracer, struct bpf_object_skeleton *skeleton)
{
	int err = types_offer(&tracer->types, *skeleton->obj)
			  ?: session_unlocked(tracer->session, load_skeleton, skeleton);

	if (!err && tracer->nr_objects == MAX_OBJECTS)
		err = -E2BIG;
	if (err)
		return tracer_fail(tracer, err, "load the BPF programs");
	err = bpf_object__attach_skeleton(skeleton);
	if (err)
		return tracer_fail(tracer, err, "attach the BPF programs");
	tracer->objects[tracer->nr_objects++] = *skeleton->obj;
	return 0;
}

int tracer_load(struct tracer *tracer, struct bpf_object_skeleton *skeleton)
{
	return share_state(tracer, *skeleton->obj) ?: load_and_attach(tracer, skeleton);
}

int tracer_watch_ring(struct tracer *tracer, const struct bpf_map *ring, bpf_record_fn fn,
		      void *ctx)
{
	struct ring_reader **reader = &tracer->rings[tracer->nr_rings];
	int err = tracer->nr_rings < MAX_RINGS ? ring_reader_new(ring, fn, ctx, reader) : -E2BIG;

	tracer->nr_rings += !err;
	return err;
}

int tracer_consume(struct tracer *tracer)
{
	int err = 0;

	for (size_t i = 0; !err && i < tracer->nr_rings; i++)
		err = ring_reader_consume(tracer->rings[i]);
	return err;
}

static int add_count(void *ctx, const void *key, const void *value)
{
	*(__u64 *)ctx += *(const __u64 *)value;
	return 0;
}

/* The kernel skips a program that would interrupt itself. */
static __u64 count_recursion_misses(const struct tracer *tracer)
{
	struct bpf_program *program;
	__u64 misses = 0;

	for (size_t i = 0; i < tracer->nr_objects; i++) {
		bpf_object__for_each_program(program, tracer->objects[i]) {
			struct bpf_prog_info info = {};
			__u32 size = sizeof(info);

			if (bpf_program__autoload(program) &&
			    !bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
				misses += info.recursion_misses;
		}
	}
	return misses;
}

static int report_losses(struct tracer *tracer)
{
	for (__u32 cause = 0; cause < NR_LOST_CAUSES; cause++) {
		__u64 total = 0;
		int err = map_visit(tracer->skel->maps.asp_lost, &cause, add_count, &total);

		err = err ?: session_lost_so_far(tracer->session, lost_causes[cause], total);
		if (err)
			return err;
	}
	return session_lost_so_far(tracer->session, "recursion", count_recursion_misses(tracer));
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
	libbpf_set_print(opts->verbose ? log_to_stderr : NULL);
	return target_open(tracer);
}

static int tracer_load_own(void *state)
{
	struct tracer *tracer = state;
	int err = types_load(tracer);

	if (err)
		return err;
	tracer->skel = tracer_bpf__open_opts(&tracer->open_opts);
	if (!tracer->skel)
		return -errno;
	err = target_prepare(tracer) ?: load_and_attach(tracer, tracer->skel->skeleton);
	if (err)
		return err;
	err = target_apply(tracer) ?: window_new(tracer);
	return err ? tracer_fail(tracer, err, "set up the target") : crowd_load(tracer);
}

static int tracer_start(void *state)
{
	struct tracer *tracer = state;
	int err = 0;

	for (size_t i = 0; !err && i < tracer->nr_rings; i++)
		err = session_watch(tracer->session, ring_reader_fd(tracer->rings[i]));
	window_open(tracer);
	return err;
}

static int tracer_poll(void *state)
{
	crowd_poll(state);
	return tracer_consume(state);
}

static int tracer_read(void *state)
{
	return window_advance(state) ?: tracer_consume(state) ?: report_losses(state);
}

static void tracer_close(void *state)
{
	struct tracer *tracer = state;

	for (size_t i = 0; i < tracer->nr_rings; i++)
		ring_reader_free(tracer->rings[i]);
	window_free(tracer);
	crowd_free(tracer);
	cgroup_names_free(tracer);
	tracer_bpf__destroy(tracer->skel);
	types_free(&tracer->types);
}

static const struct collector tracer_source = {
	.name = "tracer",
	.state_size = sizeof(struct tracer),
	.defaults = &(const struct tracer){ .types.subset_fd = -1,
					    .barrier_fd = -1,
					    .barrier_inner_fd = -1 },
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
