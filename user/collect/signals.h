/* SPDX-License-Identifier: MIT */
/*
 * The first INT, TERM or HUP asks for the report; a second ends asp at once. They are taken by a
 * thread, so the second works even while the report is stuck behind a reader that does not read.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct signals {
	sigset_t set;
	pid_t child;
	int fd; /* readable from the first signal on */
	pthread_t thread;
	bool started;
};

/* The first signal is passed on to @child, unless that is 0. */
int signals_start(struct signals *signals, pid_t child);
void signals_stop(struct signals *signals);
bool signals_received(const struct signals *signals);
