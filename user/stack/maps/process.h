/* SPDX-License-Identifier: MIT */
/*
 * One traced process, and the reading of its files. A read can be slow or hang, so each is timed,
 * and may be refused: the stack then goes without. These functions fail only for lack of memory.
 */
#pragma once

#include "hash.h"
#include "stack/maps/addr_space.h"
#include "stack/ratelimit.h"

#define MAX_HINTS 64

/* What all processes share. */
struct file_loader {
	struct mapped_files files;
	uint64_t gap_end_ns; /* of the last gap in the side band; what came after it is new */
	struct ratelimit new_reads, slow_old_reads, timeouts;
	struct attachment *shared; /* each runtime's state for all processes */
	const struct bpf_map *layout_map;
	uint32_t last_layout_id;
	void (*hint)(void *ctx, const char *text);
	void *hint_ctx;
	const char *hints_given[MAX_HINTS];
};

/* A runtime that a process uses. */
struct attachment {
	struct attachment *next; /* in the order of runtimes[] */
	const struct runtime *runtime;
	uint64_t state[];
};

/* One per PID. After an exec or the PID's reuse, what went before is its space's past. */
struct process {
	struct target_ids ids;
	struct file_loader *loader;
	struct addr_space space;
	struct attachment *runtimes;
	uint64_t born_ns;   /* its last fork or exec, or the end of a gap in the side band */
	uint64_t listed_ns; /* when /proc was last asked */
	unsigned int sweeps_gone;
	bool complete;                    /* the space lacks nothing, so /proc need not be asked */
	bool wanted;                      /* it or an ancestor is traced: hold on to its files */
	bool runtimes_known;              /* they have been shown all of its mappings */
	char exec_comm[TARGET_COMM_SIZE]; /* from an exec until its program is mapped */
	struct backoff backoff;
	UT_hash_handle hh;
};

/* Holds a new mapping's file, and shows it to the runtimes. By its first stack it may be gone. */
int process_hold_mapping(struct process *process, const struct mapping *mapping);
/* Gives a file's mapping its image, if that can be had now. */
int process_load_image(struct process *process, struct mapping *mapping);
/* Settles whether a mapping is a copy of its origin's code, if it can now. Mappings may move. */
int process_check_origin(struct process *process, struct mapping *mapping);

/* Shows the runtimes the mappings that were inherited, or made before it was traced. */
int process_attach_runtimes(struct process *process);
void process_detach_runtimes(struct process *process);
/* Once every process is detached. */
void file_loader_release_runtimes(struct file_loader *loader);

struct timed_read {
	uint64_t since_ns; /* when what is read was mapped */
	bool optional;     /* no stack needs it yet */
	bool slow;         /* before: it is expected to be, and counts in full; after: it was */
	uint64_t start_ns;
};

/* These two go around a read, if the first allows it. @err is the read's result. */
bool process_begin_read(struct process *process, struct timed_read *read);
int process_end_read(struct process *process, struct timed_read *read, int err);
/* Whether reading from it has timed out lately, or from too many others. */
bool process_is_backed_off(const struct process *process);
/* Backs off after a timeout, and tells the user why a read failed. */
int process_note_error(struct process *process, int err);

/* Advice on how to get better stacks. @text is a constant, and is passed on only once. */
void file_loader_hint(struct file_loader *loader, const char *text);
