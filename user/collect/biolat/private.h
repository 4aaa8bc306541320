/* SPDX-License-Identifier: MIT */
#pragma once

#include "collect/stack_source.h"
#include "collect/tracer/task_columns.h"
#include "sys/block.h"

#include "biolat.h"

struct biolat {
	const char *disk_arg;
	uint64_t slower_ns;
	bool queued;
	bool with_stacks;

	struct session *session;
	struct tracer *tracer;
	struct stack_source *stack_source;
	struct biolat_bpf *skel;
	struct block_disk disk; /* that of -d */
	bool with_bios;
	__u32 by;
	bool by_op;

	struct table *latency;
	struct table *disks;
	struct table *unmeasured;
	struct table *events;
	struct table *stacks;

	struct counts bios_seen; /* by each device without requests, up to the last report */
	struct counts bios_before;
	/* Those with I/O in flight at the last check, and how much each had completed. */
	struct counts busy_disks;
	uint64_t next_stall_check_ns;
	bool saw_requests;
	double stack_period;
	struct budget_user budget_user;
	struct coverage coverage;
};

#define BIOLAT_LIST_NONE UINT64_MAX

const char *biolat_op_name(enum biolat_op op);

/* rows.c: the histograms, the summary per disk, and single requests */
int biolat_rows_open(struct biolat *biolat);
int biolat_add_local(void *ctx, const void *key, const void *value);
int biolat_add_shared(void *ctx, const void *key, const void *value);
int biolat_add_overflow(void *ctx, const void *record, size_t size);
int biolat_add_event(void *ctx, const void *record, size_t size);
void biolat_set_rates(struct biolat *biolat);

/* devices.c: what sysfs knows */
int biolat_devices_open(struct biolat *biolat);
void biolat_set_patterns(const struct biolat *biolat, struct biolat_config *config);
int biolat_devices_start(struct biolat *biolat);
int biolat_devices_read(struct biolat *biolat);
int biolat_check_stalls(struct biolat *biolat);
