/* SPDX-License-Identifier: MIT */
/* The options that every collector shares. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

/* A list of processes or threads. */
struct id_list {
	pid_t *ids;
	size_t nr;
};

static inline int id_list_add(struct id_list *list, pid_t id)
{
	pid_t *ids = reallocarray(list->ids, list->nr + 1, sizeof(*ids));

	if (!ids)
		return -ENOMEM;
	ids[list->nr++] = id;
	list->ids = ids;
	return 0;
}

/* Writes @option and the IDs as it takes them, or nothing if there are none. */
static inline void id_list_put(FILE *file, const char *option, const struct id_list *list)
{
	for (size_t i = 0; i < list->nr; i++)
		fprintf(file, "%s%d", i ? "," : option, list->ids[i]);
}

struct word_list {
	char words[192]; /* separated by commas: see list_has() */
};

/* A task is traced if it is named, by pids and tids or else by command, and matches the rest. */
struct target_opts {
	struct id_list pids;
	struct id_list tids;
	char **command; /* NULL-terminated */
	const char *comm;
	const char *cgroup;
};

static inline bool target_names_tasks(const struct target_opts *target)
{
	return target->pids.nr || target->tids.nr || target->command;
}

static inline bool target_is_whole_machine(const struct target_opts *target)
{
	return !target_names_tasks(target) && !target->comm && !target->cgroup;
}

struct stack_opts {
	uint64_t bytes;
	uint64_t max_depth;
	double budget_percent;
	bool exact;
	bool user_only;
	bool kernel_only;
	bool interpreter_frames;
	bool lines;
	bool debuginfod;
	bool delimit;  /* a "-" frame between user and kernel */
	bool annotate; /* "_[k]" after kernel frames */
};

struct output_opts {
	const char *format;
	const char *path;
	bool force;
	bool timestamps;
	bool milliseconds;
};

/* The file to write, or NULL for stdout. */
static inline const char *output_opts_file(const struct output_opts *opts)
{
	return opts->path && strcmp(opts->path, "-") != 0 ? opts->path : NULL;
}

struct run_opts {
	struct target_opts target;
	struct word_list by;
	bool by_is_implied;       /* nobody asked for it, so it splits only the stacks */
	uint64_t duration_ns;     /* 0: until interrupted */
	uint64_t interval_ns;     /* 0: one report, at the end */
	uint64_t max_interval_ns; /* up to this, the interval grows with the number of threads */
	double max_birth_rate;    /* with more new processes a second, they share rows; 0: never */
	bool sparing;             /* one of many collectors, left on: it keeps less detail */
	uint64_t count;           /* of intervals; 0: no limit */
	struct stack_opts stacks;
	struct output_opts output;
	const char *btf_path;
	bool pmu;           /* add counters for the same target and window */
	bool raw_addresses; /* of traced processes may be shown: what is kept or shared has none */
	bool verbose;
};
