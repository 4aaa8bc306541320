/* SPDX-License-Identifier: MIT */
/*
 * The helper is a child process that does whatever another process or a dead file server can block.
 * Once a FUSE server has read a request, not even SIGKILL ends the wait for its answer. With such a
 * thread of its own, asp could neither exit, nor close its output, nor detach its probes.
 *
 * The helper is a fork of asp: it has the same functions, but its own memory and descriptors. A job
 * works on a copy of its argument, which is copied back, and sends anything larger as an output.
 * Descriptors that it leaves open are for later jobs to use and close.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#define HELPER_MAX_ARG (16 << 10)
#define HELPER_OUTPUTS 10

/* A job whose argument is the object at @pointer. */
#define HELPER_JOB(function, pointer, patience)                                  \
	{                                                                        \
		.run = (function), .arg = (pointer), .size = sizeof(*(pointer)), \
		.patience_ns = (patience)                                        \
	}

struct helper_job {
	/* These run in the helper. @run must not return -ETIME. */
	int (*run)(void *arg);
	void (*undo)(void *arg); /* if set, follows a run that asp had given up on */
	void *arg;
	size_t size;
	uint64_t patience_ns;
	/* What it sent, for the caller to free. If helper_run() fails, there is none. */
	struct helper_output {
		void *bytes;
		size_t size;
	} outputs[HELPER_OUTPUTS];
};

/* Forks the helper, so it comes before any thread. If that fails, so does every job. */
void helper_start(void);
/* Ends it for good, with @err for later jobs. Otherwise it ends with asp. */
void helper_stop(int err);
/* Its process name, by which findings leave it out. */
const char *helper_name(void);
/* 0 if there is none. */
pid_t helper_pid(void);
/* Its CPU time, which asp's own clock leaves out. */
uint64_t helper_cpu_ns(void);

/*
 * Returns the job's result, or -ETIME once it has stood still for its patience, or has taken ten
 * times as long in all. Its argument is then unchanged. One thread calls at a time.
 */
int helper_run(struct helper_job *job);

/* The rest is for jobs. This appends to an output; they are written in ascending order. */
void helper_send(unsigned int output, const void *bytes, size_t size);
/* The same, but wipes @bytes as it goes, so that a large table is never in memory twice. */
void helper_move(unsigned int output, void *bytes, size_t size);
/* Has asp call @take with the outputs so far, and empty them. Returns its result, or -ETIME. */
int helper_call_back(int (*take)(const struct helper_job *job));
