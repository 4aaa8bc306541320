/* SPDX-License-Identifier: MIT */
/* How a command runs collectors: session_new(), session_add(), session_load(), session_run(). */
#pragma once

#include "collect/collector.h"
#include "collect/run_opts.h"
#include "model/run.h"

/* Receives everything that comes of a session. Any callback may be NULL. */
struct listener {
	void *ctx;
	/* Every probe is live, and the command is about to run. */
	int (*started)(void *ctx);
	/* The interval will end at a later time than this call's. */
	void (*interval_ending)(void *ctx);
	/* One per collector and interval, and batches of events between. Failing ends the run. */
	int (*report)(void *ctx, const struct report *report);
	/* All of an interval's reports are in. */
	int (*interval_done)(void *ctx);
	/* @about_stacks: it says why stacks lack names or frames, which no command may hide. */
	void (*hint)(void *ctx, const char *text, bool about_stacks);
	void (*method)(void *ctx, const char *collector, const char *job, const char *method);
	/* With this set, a collector that fails is dropped and the others go on. */
	void (*dropped)(void *ctx, const char *collector, const char *why);
	/* It holds no stack past an interval's end without stack_keep(), so old ones are freed. */
	bool streams;
};

/* Both must outlive the session. */
struct session *session_new(const struct run_opts *opts, const struct listener *listener);
void session_free(struct session *session);

/* Sets *@state, for the options to fill in, unless @state is NULL. */
int session_add(struct session *session, const struct collector *collector, void **state);
/* Gives the collector just added a --by of its own. Its sources keep the session's. */
void session_regroup_last(struct session *session, const char *by);

/* Checks the target, forks the command if there is one, and opens every collector. */
int session_open(struct session *session);
int session_load(struct session *session);
/* Until the duration is over, the target is gone, or a signal arrives. */
int session_run(struct session *session);

/* Whether any collector has a table drawn as @view. Known once the session is open. */
bool session_has_view(const struct session *session, enum view view);
/* After a failure: its cause, and whether the user's options are to blame. */
const char *session_error(const struct session *session, int err);
bool session_was_misused(const struct session *session);
/* Whether a collector was dropped for that reason. */
bool session_ran_out_of_memory(const struct session *session);
/* After the run: the collectors' verdicts and the losses. Empty if there is nothing to say. */
void session_closing_line(const struct session *session, char *line, size_t size);
/* After the run: the command's exit status, ending it first if need be; else 0. */
int session_exit_status(struct session *session);

/* Fills in what a reader on another machine needs to know about this one, and about the run. */
int host_describe(struct run *run, const struct run_opts *opts);
