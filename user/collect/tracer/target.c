// SPDX-License-Identifier: MIT
/* Turns the target options into the filter of target.bpf.h. */
#include <bpf/bpf.h>

#include "collect/tracer/private.h"
#include "collect/tracer/task_columns.h"
#include "sys/cgroup.h"

#define MAX_REMOVED_CGROUPS 4096

/* The kernel keeps 15 bytes of a name, and old kernels leave litter after its end. */
static void match_comm(struct target_config *config, const char *comm)
{
	size_t length = strnlen(comm, COMM_SIZE - 1);

	memcpy(config->comm, comm, length);
	memset(config->comm_mask, 0xff, length + 1);
}

int target_open(struct tracer *tracer)
{
	const struct target_opts *opts = &session_opts(tracer->session)->target;
	struct target_config *config = &tracer->target;
	struct cgroup_place place;
	int err;

	config->by = task_fields_asked(tracer->session);
	config->marked_only = target_names_tasks(opts);
	config->groups_births = short_lived_max_births(tracer->session) > 0;
	if (opts->comm)
		match_comm(config, opts->comm);
	if (!opts->cgroup)
		return 0;
	err = session_find_cgroup(tracer->session, &place);
	if (err)
		return err;
	config->cgroup_id = place.id;
	tracer->cgroup_hierarchy = place.hierarchy;
	return 0;
}

int target_prepare(struct tracer *tracer)
{
	const struct target_opts *opts = &session_opts(tracer->session)->target;
	struct tracer_bpf *skel = tracer->skel;
	bool by_cgroup = tracer->target.by & BY_CGROUP;

	skel->bss->hierarchy_asked = tracer->cgroup_hierarchy;
	bpf_program__set_autoload(skel->progs.mark_named, tracer->target.marked_only);
	bpf_program__set_autoload(skel->progs.mark_new, tracer->target.marked_only);
	bpf_program__set_autoload(skel->progs.mark_exec, opts->command);
	bpf_program__set_autoload(skel->progs.remember_cgroup, by_cgroup);
	return bpf_map__set_max_entries(skel->maps.named_tasks, opts->pids.nr + opts->tids.nr + 1)
		       ?: bpf_map__set_max_entries(skel->maps.removed_cgroups,
						   by_cgroup ? MAX_REMOVED_CGROUPS : 1);
}

static int describe_self(struct tracer *tracer)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);
	const struct self *self = &tracer->skel->bss->self;
	struct target_config *config = &tracer->target;
	uint64_t before = clock_ns(CLOCK_MONOTONIC), after;
	int err;

	err = bpf_prog_test_run_opts(bpf_program__fd(tracer->skel->progs.describe_self), &run);
	after = clock_ns(CLOCK_MONOTONIC);
	if (self->now_ns < before || self->now_ns > after)
		tracer->clock_offset_ns = (int64_t)(self->now_ns - before);
	config->pidns = self->pidns;
	config->pidns_level = self->pidns_level;
	if (tracer->cgroup_hierarchy && self->controller >= 0) {
		config->cgroup_kind = CGROUP_V1_CONTROLLER;
		config->cgroup_index = self->controller;
	} else if (tracer->cgroup_hierarchy) {
		config->cgroup_kind = CGROUP_V1_NAMED;
		config->cgroup_index = tracer->cgroup_hierarchy;
	}
	return err;
}

static int name_task(struct tracer *tracer, pid_t id, __u32 mark)
{
	struct named_task name = { .id = id, .is_process = mark != MARK_THREAD };

	return bpf_map_update_elem(bpf_map__fd(tracer->skel->maps.named_tasks), &name, &mark,
				   BPF_ANY);
}

int target_apply(struct tracer *tracer)
{
	const struct target_opts *opts = &session_opts(tracer->session)->target;
	int err = describe_self(tracer);

	if (err || !tracer->target.marked_only)
		return err;
	if (opts->command)
		err = name_task(tracer, session_child(tracer->session), MARK_AT_EXEC);
	for (size_t i = 0; !err && i < opts->pids.nr; i++)
		err = name_task(tracer, opts->pids.ids[i], MARK_PROCESS);
	for (size_t i = 0; !err && i < opts->tids.nr; i++)
		err = name_task(tracer, opts->tids.ids[i], MARK_THREAD);
	return err ?: iterator_run(tracer->skel->links.mark_named, 0, NULL, NULL);
}
