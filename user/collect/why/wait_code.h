/* SPDX-License-Identifier: MIT */
/*
 * What a stack says of a wait. To the kernel, a lock, a pool, a queue and a sleep are often the
 * same futex. The names that languages and libraries give to these tell them apart.
 */
#pragma once

#include "model/stack.h"

enum wait_purpose {
	PURPOSE_UNKNOWN,
	PURPOSE_SLEEP,
	PURPOSE_RESOURCE,     /* a place in a pool, or the result of a job */
	PURPOSE_NOTIFICATION, /* whatever may come: a condition, an event or a queue */
	PURPOSE_LOCK,
};

/* These accept NULL. */
enum wait_purpose stack_wait_purpose(const struct stack *stack);
bool stack_collects_garbage(const struct stack *stack);
bool stack_is_of_task_scheduler(const struct stack *stack);

/* The one function to name for @stack, which must have code. */
const struct frame *stack_telling_frame(const struct stack *stack);

bool thread_collects_garbage(const char *comm);
