/* SPDX-License-Identifier: MIT */
/* asp-files --stacks: time or bytes by the code that used the file, sampled within the budget. */
#pragma once

#include "collect/files/rows.h"
#include "collect/stack_source.h"

struct file_stacks {
	struct session *session;
	struct tracer *tracer;
	struct stack_source *source;
	struct table *table;
	struct held_stack *held; /* until their operations end */
	double period;
	struct budget_user budget_user;
	struct coverage coverage;
};

int file_stacks_open(struct file_stacks *stacks, struct session *session, enum files_weight weight);
void file_stacks_close(struct file_stacks *stacks);

int file_stacks_hold(struct file_stacks *stacks, const struct files_stack *record);
/* For an event that has a token. */
int file_stacks_add(struct file_stacks *stacks, const struct files_event *event);

/* For load and poll: the value of stack_period in the BPF programs. */
__u64 file_stacks_period(struct file_stacks *stacks);
int file_stacks_read(struct file_stacks *stacks);
