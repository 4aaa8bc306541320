// SPDX-License-Identifier: MIT
/* Keeps a session's collectors and takes them through their steps. */
#include "collect/session.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "collect/session_private.h"
#include "sys/cgroup.h"
#include "sys/oom.h"

struct session *session_new(const struct run_opts *opts, const struct listener *listener)
{
	struct session *session = calloc(1, sizeof(*session));

	if (!session)
		return NULL;
	session->opts = opts;
	session->listener = listener;
	session->pool = stack_pool_new();
	if (!session->pool) {
		free(session);
		return NULL;
	}
	return session;
}

static void instance_free(struct session *session, struct instance *instance)
{
	if (!instance->state)
		return;
	session->current = instance;
	if (instance->collector->close)
		instance->collector->close(instance->state);
	session->current = NULL;
	while (instance->nr_tables)
		table_free(instance->tables[--instance->nr_tables]);
	counts_clear(&instance->lost);
	counts_clear(&instance->lost_so_far);
	free(instance->state);
	instance->state = NULL;
}

void session_close_dropped(struct session *session)
{
	for (size_t i = session->nr_ordered; i--;) {
		if (session->order[i]->err)
			instance_free(session, session->order[i]);
	}
}

void session_free(struct session *session)
{
	if (!session)
		return;
	for (size_t i = session->nr_ordered; i--;)
		instance_free(session, session->order[i]);
	for (size_t i = 0; i < session->nr_instances; i++)
		instance_free(session, &session->instances[i]);
	signals_stop(&session->signals);
	child_finish(&session->child);
	exit_watch_free(session->exit_watch);
	stack_pool_free(session->pool);
	counts_clear(&session->lost);
	counts_clear(&session->hints);
	free(session);
}

int session_add(struct session *session, const struct collector *collector, void **state)
{
	struct instance *instance = &session->instances[session->nr_instances];

	if (session->nr_instances == MAX_INSTANCES)
		return -E2BIG;
	instance->collector = collector;
	instance->state = calloc(1, collector->state_size);
	if (!instance->state)
		return -ENOMEM;
	if (collector->defaults)
		memcpy(instance->state, collector->defaults, collector->state_size);
	session->nr_instances++;
	if (state)
		*state = instance->state;
	return 0;
}

void session_regroup_last(struct session *session, const char *by)
{
	session->instances[session->nr_instances - 1].by = by;
}

/* An instance fails with the first of its sources that has. */
static int inherit_failure(struct session *session, struct instance *instance)
{
	for (size_t i = 0; i < session->nr_instances; i++) {
		const struct instance *source = &session->instances[i];

		if (instance->sources & (1U << i) && source->err) {
			memmove(instance->error, source->error, sizeof(instance->error));
			return source->err;
		}
	}
	return 0;
}

static int note_failure(struct session *session, struct instance *instance, int err)
{
	const struct listener *listener = session->listener;

	instance->err = err;
	if (!*instance->error)
		snprintf(instance->error, sizeof(instance->error), "%s",
			 err == -ENOMEM ? OOM_MESSAGE : strerror(-err));
	for (size_t i = 0; i < session->nr_watches; i++) {
		if (session->watchers[i] == instance)
			session->watches[i].fd = -1;
	}
	if (!listener->dropped || session->misused) {
		memmove(session->error, instance->error, sizeof(session->error));
		return err;
	}
	if (!instance->is_source)
		listener->dropped(listener->ctx, instance->collector->name, instance->error);
	return 0;
}

int session_step(struct session *session, struct instance *instance, int (*step)(void *state))
{
	int err;

	if (instance->err)
		return 0;
	session->current = instance;
	err = inherit_failure(session, instance) ?: step ? step(instance->state) : 0;
	session->current = NULL;
	return err ? note_failure(session, instance, err) : 0;
}

int session_step_each(struct session *session, size_t offset)
{
	int err = 0;

	for (size_t i = 0; !err && i < session->nr_ordered; i++) {
		struct instance *instance = session->order[i];
		int (*const *step)(void *) = (const void *)instance->collector + offset;

		err = session_step(session, instance, *step);
	}
	return err;
}

static int instance_open(struct session *session, struct instance *instance)
{
	struct instance *caller = session->current;
	int err = 0;

	if (instance->opened)
		return 0;
	instance->opened = true;
	session->current = instance;
	if (instance->collector->open)
		err = instance->collector->open(instance->state, session);
	session->current = caller;
	session->order[session->nr_ordered++] = instance;
	return err ? note_failure(session, instance, err) : 0;
}

int session_open_all(struct session *session)
{
	int err = 0;

	for (size_t i = 0; !err && i < session->nr_instances; i++)
		err = instance_open(session, &session->instances[i]);
	return err;
}

int session_source(struct session *session, const struct collector *source, void *state)
{
	size_t i = 0;
	int err;

	while (i < session->nr_instances && session->instances[i].collector != source)
		i++;
	if (i == session->nr_instances) {
		err = session_add(session, source, NULL);
		if (err)
			return err;
		session->instances[i].is_source = true;
	}
	instance_open(session, &session->instances[i]);
	session->current->sources |= 1U << i | session->instances[i].sources;
	*(void **)state = session->instances[i].state;
	return inherit_failure(session, session->current);
}

bool session_ran_out_of_memory(const struct session *session)
{
	for (size_t i = 0; i < session->nr_instances; i++) {
		if (session->instances[i].err == -ENOMEM)
			return true;
	}
	return false;
}

void session_skip_window(struct session *session)
{
	session->no_window = true;
}

const struct run_opts *session_opts(const struct session *session)
{
	return session->opts;
}

bool session_groups_by(const struct session *session, const char *key)
{
	const char *own = session->current ? session->current->by : NULL;

	return list_has(own ?: session->opts->by.words, key);
}

int session_find_cgroup(struct session *session, struct cgroup_place *place)
{
	const char *path = session->opts->target.cgroup;
	int err = cgroup_find(path, place);

	if (err)
		session_fail(
			session, err,
			"no cgroup %s; give a directory under /sys/fs/cgroup, or a path from /proc/PID/cgroup",
			path);
	return err;
}

pid_t session_child(const struct session *session)
{
	return session->child.pid;
}

struct span session_span(const struct session *session)
{
	return session->span;
}

double session_seconds(const struct session *session)
{
	return (double)(session->span.end_ns - session->span.start_ns) / NSEC_PER_SEC;
}

uint64_t session_interval_ns(const struct session *session)
{
	return session->interval_ns;
}

bool session_is_over(const struct session *session)
{
	return session->over;
}

int session_signal_fd(const struct session *session)
{
	return session->signals.fd;
}

void session_note_threads(struct session *session, size_t nr_threads)
{
	session->nr_threads = nr_threads;
}

struct cell session_time_cell(const struct session *session, uint64_t monotonic_ns)
{
	return cell_int((int64_t)monotonic_ns + session->wall_offset_ns);
}

struct stack_pool *session_pool(const struct session *session)
{
	return session->pool;
}

struct table *session_table(struct session *session, const struct table_def *def)
{
	struct instance *instance = session->current;
	struct table *table = instance->nr_tables < MAX_TABLES ? table_new(def) : NULL;

	if (table)
		instance->tables[instance->nr_tables++] = table;
	return table;
}

bool session_has_view(const struct session *session, enum view view)
{
	for (size_t i = 0; i < session->nr_instances; i++) {
		for (size_t t = 0; t < session->instances[i].nr_tables; t++) {
			if (!session->instances[i].is_source &&
			    session->instances[i].tables[t]->view == view)
				return true;
		}
	}
	return false;
}

int session_watch(struct session *session, int fd)
{
	if (session->nr_watches == MAX_WATCHES)
		return -E2BIG;
	session->watches[session->nr_watches] = (struct pollfd){ .fd = fd, .events = POLLIN };
	session->watchers[session->nr_watches++] = session->current;
	return 0;
}

void session_unwatch(struct session *session, int fd)
{
	for (size_t i = 0; i < session->nr_watches; i++) {
		if (session->watches[i].fd == fd)
			session->watches[i].fd = -1;
	}
}
