/* SPDX-License-Identifier: MIT */
/* The tasks that a run is aimed at: starting "-- COMMAND", and noticing when they have exited. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "collect/run_opts.h"
#include "sys/problem.h"

/* The process behind "-- COMMAND". It waits before its exec until every probe is live. */
struct child {
	pid_t pid; /* 0 if there is none */
	int gate;  /* a socket: a byte lets it go on, and end of file, should asp die, ends it */
	bool released;
};

int child_fork(struct child *child, char **command, bool stdout_to_stderr);
/* Returns once the exec has happened, or with its error. */
int child_release(struct child *child);
/* Gives it a moment to exit by itself. */
void child_await(const struct child *child);
/* Returns its exit status, as a shell would give it. If it still runs, ends it and returns 0. */
int child_finish(struct child *child);

/* Checks that the processes and threads named as the target exist, and notices when none does. */
struct exit_watch;

/* With a @child, only that is watched. Free *@watch even if this fails. */
int exit_watch_new(const struct target_opts *target, pid_t child, struct exit_watch **watch,
		   struct problem *problem);
void exit_watch_free(struct exit_watch *watch);

/* Readable when a process has exited. */
int exit_watch_fd(const struct exit_watch *watch);
/* Whether the command has exited or, with none, every task that was named. */
bool exit_watch_all_gone(struct exit_watch *watch);
