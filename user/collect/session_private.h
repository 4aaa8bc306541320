/* SPDX-License-Identifier: MIT */
/* The inside of a session, for the files that implement it. */
#pragma once

#include <poll.h>

#include "collect/run.h"
#include "collect/session.h"
#include "collect/signals.h"
#include "collect/target_tasks.h"

#define MAX_INSTANCES 32
#define MAX_TABLES 24
#define MAX_WATCHES 32
#define MESSAGE_SIZE 512

struct instance {
	const struct collector *collector;
	void *state;
	const char *by; /* in place of the session's, if set */
	bool is_source;
	bool opened;
	int err; /* once set, it takes no further step */
	char error[MESSAGE_SIZE];
	uint32_t sources; /* a bit for each instance that it uses */
	struct table *tables[MAX_TABLES];
	size_t nr_tables;
	struct counts lost;        /* in this interval */
	struct counts lost_so_far; /* the totals last given to session_lost_so_far() */
	char verdict[MESSAGE_SIZE];
};

struct session {
	const struct run_opts *opts;
	const struct listener *listener;
	struct instance instances[MAX_INSTANCES];
	size_t nr_instances;
	/* In the order they finished opening, which puts a source before its users. */
	struct instance *order[MAX_INSTANCES];
	size_t nr_ordered;
	struct instance *current;
	struct loading *loading;    /* during the load step */
	struct instance *companion; /* of --pmu: its tables join the first report of an interval */

	struct stack_pool *pool;
	struct child child;
	struct exit_watch *exit_watch;
	struct signals signals;
	struct pollfd watches[MAX_WATCHES];
	struct instance *watchers[MAX_WATCHES];
	size_t nr_watches;

	struct span span;
	int64_t wall_offset_ns;
	uint64_t interval_ns; /* the planned length of this one, or 0 */
	size_t nr_threads;
	bool over;
	bool no_window;

	struct counts lost; /* over the whole run */
	struct counts hints;
	size_t nr_stack_hints;
	char error[MESSAGE_SIZE];
	bool misused;
};

int session_open_all(struct session *session);
/* Runs one callback. Returns 0 if it succeeded, or if the session goes on without it. */
int session_step(struct session *session, struct instance *instance, int (*step)(void *state));

/* The same for one callback of every collector, in order. */
#define session_step_all(session, step) session_step_each(session, offsetof(struct collector, step))
int session_step_each(struct session *session, size_t offset);
/* Frees their probes and memory. Only after a step of all, in which a source's users follow it. */
void session_close_dropped(struct session *session);
