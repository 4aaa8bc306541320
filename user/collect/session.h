/* SPDX-License-Identifier: MIT */
/* What a session offers its collectors. Calls are credited to the collector being run. */
#pragma once

#include "collect/collector.h"
#include "model/table.h"
#include "util.h"

/* Times are CLOCK_MONOTONIC. */
struct span {
	uint64_t start_ns;
	uint64_t end_ns;
};

const struct run_opts *session_opts(const struct session *session);
bool session_groups_by(const struct session *session, const char *key);

struct cgroup_place;
/* For open, when --cgroup was given. */
int session_find_cgroup(struct session *session, struct cgroup_place *place);

/* The process that will run "-- COMMAND" once all have started, or 0. */
pid_t session_child(const struct session *session);

/* In start, begins at the window's opening. In stop and read, the interval just ended. */
struct span session_span(const struct session *session);
/* In stop and read, the length of the interval just ended. */
double session_seconds(const struct session *session);
/* How long the current interval is meant to last, or 0 if the run has only one. */
uint64_t session_interval_ns(const struct session *session);
/* Whether the window has closed, making this read the last. */
bool session_is_over(const struct session *session);
/* For load: readable once the user has asked asp to stop. */
int session_signal_fd(const struct session *session);
/* For read: how many threads there are to sum up at the end of each interval. */
void session_note_threads(struct session *session, size_t nr_threads);
/* A monotonic time as a TYPE_TIME cell. */
struct cell session_time_cell(const struct session *session, uint64_t monotonic_ns);

/* For open: a table that the session reports, empties and frees. NULL when out of memory. */
struct table *session_table(struct session *session, const struct table_def *def);
/* For open: sets *@state, a pointer to a pointer, to the source's state; opens it on first use. */
int session_source(struct session *session, const struct collector *source, void *state);
/* Where frames and stacks are interned, for the life of the session. */
struct stack_pool *session_pool(const struct session *session);

/* For open: there is nothing to measure. The tables, already filled, are reported at once. */
void session_skip_window(struct session *session);

/* For load: other collectors go on loading during @work, which must touch nothing shared. */
int session_unlocked(struct session *session, int (*work)(void *arg), void *arg);

/* Has poll called as soon as @fd is readable. */
int session_watch(struct session *session, int fd);
void session_unwatch(struct session *session, int fd);

/* Counts events that went unreported. Call it with 0 too, to show that the cause is watched. */
int session_lost(struct session *session, const char *cause, uint64_t count);
/* The same for a counter that only grows: what it has gained since the last call is lost. */
int session_lost_so_far(struct session *session, const char *cause, uint64_t total);
/* For a source that counts on behalf of others: the collector or source now being run. */
struct instance *session_caller(const struct session *session);
/* If so, it may have been closed, and none of its callbacks or objects may be used. */
bool session_has_dropped(const struct instance *instance);
/* As session_lost(), for what is missing only from that one, and from those that use it. */
int session_lost_by(struct session *session, struct instance *loser, const char *cause,
		    uint64_t count);

/* Gives the one line that says what failed and how to put it right. Returns @err. */
int session_fail(struct session *session, int err, const char *fmt, ...) PRINTF_LIKE(3, 4);
/* The same for options that make no sense together; asp then exits with 2. */
int session_misuse(struct session *session, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* Advice for the user. The same text is passed on only once. */
void session_hint(struct session *session, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* The same for why stacks lack names or frames. There are few such texts, and all are shown. */
void session_stack_hint(struct session *session, const char *text);
/* Sets this collector's part of the closing line, which says how far to trust the result. */
void session_verdict(struct session *session, const char *fmt, ...) PRINTF_LIKE(2, 3);
/* Records which way of doing @job was chosen for this kernel, for -v and asp doctor. */
void session_method(struct session *session, const char *job, const char *method);
