// SPDX-License-Identifier: MIT
#include "collect/why/wait_code.h"

#include "model/stack_code.h"
#include "util.h"

/* Of a native program, whose own functions cannot be told from its libraries'. */
#define MAX_CALLS_DEEP 10

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/*
 * The first that matches counts: a pool is made of a condition, and a condition of a lock. Python
 * ends each of them by taking the GIL.
 */
static const struct {
	enum wait_purpose purpose;
	const char *const *words;
} purposes[] = {
	{ PURPOSE_LOCK, WORDS("take_gil", "PyEval_RestoreThread") },
	{ PURPOSE_SLEEP, WORDS(".sleep", "#sleep", "_sleep", "usleep", "JVM_Sleep") },
	{ PURPOSE_RESOURCE, WORDS("Future", "Pool", "pool", "Semaphore", ".join", "#join") },
	{ PURPOSE_NOTIFICATION,
	  WORDS("Condition.wait", "ConditionObject.await", "ConditionVariable", "Event.wait",
		"Object.wait", "Queue.get", "Queue#pop", "CountDownLatch", "condition_variable",
		"Condvar") },
	{ PURPOSE_LOCK, WORDS("Lock", "_lock", "lock_", ".lock", "Mutex", "mutex", "Monitor",
			      "monitorenter", "flock") },
};

static bool has_any(const char *name, const char *const *words)
{
	for (; *words; words++) {
		if (strstr(name, *words))
			return true;
	}
	return false;
}

/* The outermost user frame from @first inwards that has one of @words, or NULL. */
static const struct frame *calls_any(const struct stack *stack, size_t first,
				     const char *const *words)
{
	for (size_t i = first; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		if (frame->kind == FRAME_USER && !strstr(frame->name, "clock_") &&
		    has_any(frame->name, words))
			return frame;
	}
	return NULL;
}

/* The first frame of what the program called in order to wait. */
static size_t start_of_call(const struct stack *stack)
{
	const struct frame *caller = stack_caller(stack);
	size_t at = stack->depth - 1;

	while (at && stack->frames[at] != caller)
		at--;
	if (stack_has_own_source(stack))
		return at + 1;
	return at > MAX_CALLS_DEEP ? at - MAX_CALLS_DEEP : 0;
}

enum wait_purpose stack_wait_purpose(const struct stack *stack)
{
	size_t first;

	if (!stack || !stack_has_code(stack))
		return PURPOSE_UNKNOWN;
	first = start_of_call(stack);
	for (size_t i = 0; i < ARRAY_SIZE(purposes); i++) {
		if (calls_any(stack, first, purposes[i].words))
			return purposes[i].purpose;
	}
	return PURPOSE_UNKNOWN;
}

const struct frame *stack_telling_frame(const struct stack *stack)
{
	const struct frame *frame = stack_caller(stack), *named = NULL;

	if (frame->file)
		return frame;
	for (size_t i = 0; !named && i < ARRAY_SIZE(purposes); i++)
		named = calls_any(stack, start_of_call(stack), purposes[i].words);
	if (named || !frame_is_nameless(frame))
		return named ?: frame;
	for (size_t i = 0; stack->frames[i] != frame; i++)
		named = frame_is_nameless(stack->frames[i]) ||
					stack->frames[i]->module != frame->module
				? named
				: stack->frames[i];
	return named ?: frame;
}

bool stack_collects_garbage(const struct stack *stack)
{
	return stack && calls_any(stack, 0,
				  WORDS("CollectGarbage", "PerformGarbageCollection", "gc_collect",
					"garbage_collect", "runtime.gcAssistAlloc",
					"runtime.gcBgMarkWorker", "runtime.gcStart", "gc_start",
					"CollectedHeap::mem_allocate", "Heap::do_collection"));
}

bool stack_is_of_task_scheduler(const struct stack *stack)
{
	return stack && calls_any(stack, 0,
				  WORDS("runtime.findRunnable", "runtime.findrunnable",
					"runtime.sysmon", "multi_thread::worker"));
}

bool thread_collects_garbage(const char *comm)
{
	static const char *const prefixes[] = { "GC Thread", "G1 ",     "VM Thread",
						"ZWorker",   "ZDriver", "Shenandoah" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (!strncmp(comm, prefixes[i], strlen(prefixes[i])))
			return true;
	}
	return false;
}
