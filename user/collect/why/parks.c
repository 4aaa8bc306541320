// SPDX-License-Identifier: MIT
#include "collect/why/parks.h"

#include <math.h>

#include "collect/stack_source.h"
#include "collect/tracer/tracer.h"
#include "collect/why/services.h"
#include "model/stack_code.h"
#include "stack/runtime/go/goroutines.h"

/* A request that is younger than this is no reason to look. */
#define OVERDUE_NS (5 * NSEC_PER_MSEC)
#define MIN_PERIOD_NS (20 * NSEC_PER_MSEC)
#define SAVING_NS (5 * NSEC_PER_SEC)
#define KEPT_NS (20 * NSEC_PER_SEC)
#define MAX_ENDED 8192
#define MAX_PROCESSES 16

/* The first that the goroutine has called counts. */
static const struct {
	enum park_kind kind;
	const char *function;
} kinds[] = {
	{ PARK_SLEEP, "time.Sleep" },
	{ PARK_SLEEP, "rate.(*Limiter).wait" },
	{ PARK_LOCK, "sync.(*Mutex)." },
	{ PARK_LOCK, "sync.(*RWMutex)." },
	{ PARK_POOL, "sync.(*WaitGroup).Wait" },
	{ PARK_POOL, "semaphore.(*Weighted).Acquire" },
	{ PARK_POOL, "runtime.chansend" },
};

static uint64_t kernel_now(const struct parks *parks)
{
	return tracer_to_kernel_time(parks->tracer, clock_ns(CLOCK_MONOTONIC));
}

static enum park_kind kind_of(const struct stack *stack)
{
	size_t end = stack->depth;
	const struct frame *waiter;

	/* Back to the function that asked the runtime, or package sync, to wait. */
	for (; end > 1; end--) {
		const char *name = stack->frames[end - 1]->name;

		for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
			if (strstr(name, kinds[i].function))
				return kinds[i].kind;
		}
		if (strncmp(name, "runtime.", strlen("runtime.")) != 0 && !strstr(name, "sync."))
			break;
	}
	waiter = stack->frames[end - 1];
	if (!strcmp(waiter->name, "database/sql.(*DB).conn"))
		return PARK_POOL;
	return stack_has_own_source(stack) && waiter == stack_caller(stack) ? PARK_CHANNEL
									    : PARK_LIBRARY;
}

struct process_parks *parks_of(const struct parks *parks, uint32_t pid)
{
	struct process_parks *process = NULL;

	if (parks)
		HASH_FIND(hh, parks->processes, &pid, sizeof(pid), process);
	return process;
}

uint32_t request_goroutine(const struct request *request)
{
	const struct connection *connection = request->connection;
	const struct transfer *all = connection->transfers.items;
	size_t reply = timeline_before(connection->transfers, request->replied_ns), read = reply;

	while (read && all[read - 1].time_ns >= request->read_ns &&
	       (all[read - 1].event != MESSAGE_READ || all[read - 1].flags & MESSAGE_IS_END))
		read--;
	if (!read || all[read - 1].time_ns < request->read_ns)
		return 0;
	if (request->is_unanswered)
		return all[read - 1].goroutine;
	return request->writer && reply < connection->transfers.nr &&
			       all[reply].goroutine == all[read - 1].goroutine
		       ? all[reply].goroutine
		       : 0;
}

/* Like its stacks, a process's memory is read only if it is the target or keeps that waiting. */
static bool may_read(const struct parks *parks, const struct services *services,
		     const struct service *service)
{
	const struct thread_history *reader =
		history_thread(services->history, service->last_reader);

	return reader && (service->is_wanted || reader->schedules_tasks) &&
	       process_has_goroutines(stack_source_process(parks->stacks, reader->pid));
}

static int add_handler(struct parks *parks, uint32_t pid, uint32_t goroutine)
{
	struct process_parks *process = parks_of(parks, pid);

	if (!process) {
		if (HASH_COUNT(parks->processes) >= MAX_PROCESSES)
			return 0;
		process = calloc(1, sizeof(*process));
		if (!process)
			return -ENOMEM;
		process->pid = pid;
		HASH_ADD(hh, parks->processes, pid, sizeof(pid), process);
	}
	if (array_reserve(process->handlers, process->handlers_capacity, process->nr_handlers + 1))
		return -ENOMEM;
	process->handlers[process->nr_handlers++] = goroutine;
	return 0;
}

static int find_handlers(struct parks *parks, const struct services *services, uint64_t now_ns)
{
	const struct service *service = services->all;
	int err = 0;

	while (service && !may_read(parks, services, service))
		service = service->hh.next;
	for (struct connection *each = service ? services->history->connections : NULL;
	     each && !err; each = each->next) {
		struct request request;
		uint32_t goroutine;

		if (!connection_awaits_reply(each) || !each->is_answering ||
		    !may_read(parks, services, each->service) ||
		    !request_outstanding(each, now_ns, &request) ||
		    request_length(&request) < OVERDUE_NS)
			continue;
		goroutine = request_goroutine(&request);
		err = goroutine ? add_handler(parks, each->pid, goroutine) : 0;
	}
	return err;
}

/* Takes over @goroutines. Those that have not run since the last look keep their park. */
static int take_list(struct process_parks *process, struct goroutine *goroutines, size_t nr,
		     uint64_t start_ns, uint64_t end_ns)
{
	struct park *current = calloc(nr, sizeof(*current));
	int err = current ? 0 : -ENOMEM;

	for (size_t i = 0; !err && i < MAX(nr, process->nr); i++) {
		struct park *old = i < process->nr ? &process->current[i] : NULL;

		if (old && i < nr &&
		    !memcmp(&goroutines[i], &process->goroutines[i], sizeof(*goroutines))) {
			current[i] = *old;
			current[i].last_ns = start_ns;
			continue;
		}
		if (i < nr)
			current[i] =
				(struct park){ start_ns, end_ns, process->looked_ns,
					       .goroutine = goroutine_tag(goroutines[i].address) };
		if (old && old->stack) {
			old->after_ns = end_ns;
			err = timeline_add(process->ended, old);
		}
	}
	free(process->goroutines);
	free(process->current);
	process->goroutines = goroutines;
	process->current = current;
	process->nr = err ? 0 : nr;
	process->looked_ns = start_ns;
	return err;
}

static int compare_tags(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(uint32_t));
}

static bool is_handler(const struct process_parks *process, size_t index)
{
	return bsearch(&process->current[index].goroutine, process->handlers, process->nr_handlers,
		       sizeof(*process->handlers), compare_tags);
}

/* In the order in which they get their stacks. Most of the last are idle connections. */
enum group {
	HANDLERS,
	OTHERS,
	OTHERS_IN_IO
};

static enum group group_of(const struct process_parks *process, size_t index)
{
	if (is_handler(process, index))
		return HANDLERS;
	return process->goroutines[index].awaits_io ? OTHERS_IN_IO : OTHERS;
}

static int read_stacks(struct parks *parks, struct process_parks *process, enum group group)
{
	struct process *target = stack_source_process(parks->stacks, process->pid);
	struct goroutine wanted[MAX_GOROUTINE_STACKS];
	struct park *owners[MAX_GOROUTINE_STACKS];
	struct stack_sample *samples = NULL, *sample;
	size_t nr = 0;
	int err;

	for (size_t i = 0; i < process->nr && nr < ARRAY_SIZE(wanted); i++) {
		if (!process->goroutines[i].address || process->current[i].stack ||
		    group_of(process, i) != group)
			continue;
		wanted[nr] = process->goroutines[i];
		owners[nr++] = &process->current[i];
	}
	err = nr ? goroutines_copy_stacks(target, wanted, nr,
					  stack_source_config(parks->stacks).max_bytes, &samples)
		 : 0;
	sample = samples;
	for (size_t i = 0; !err && sample && i < nr; i++) {
		struct named_stack named = {};

		sample->time_ns = process->looked_ns;
		err = sample->user_size ? stack_source_name(parks->stacks, sample, &named) : 0;
		if (named.stack && named.coverage != COVERAGE_INCOMPLETE) {
			owners[i]->stack = named.stack;
			owners[i]->kind = kind_of(named.stack);
		}
		sample = (void *)(sample + 1) + sample->user_size;
	}
	free(samples);
	return err;
}

static bool handler_waits_for_another(const struct process_parks *process)
{
	for (size_t i = 0; i < process->nr; i++) {
		const struct park *park = &process->current[i];

		if (park->stack && park->kind != PARK_LIBRARY && park->kind != PARK_SLEEP &&
		    is_handler(process, i))
			return true;
	}
	return false;
}

static int look(struct parks *parks, struct process_parks *process)
{
	uint64_t start_ns = kernel_now(parks);
	struct goroutine *goroutines;
	size_t nr;
	int err = goroutines_list(stack_source_process(parks->stacks, process->pid), &goroutines,
				  &nr);

	if (err || !goroutines)
		return err;
	err = take_list(process, goroutines, nr, start_ns, kernel_now(parks));
	if (err || !process->nr_handlers)
		return err;
	qsort(process->handlers, process->nr_handlers, sizeof(*process->handlers), compare_tags);
	err = read_stacks(parks, process, HANDLERS);
	if (err || !handler_waits_for_another(process))
		return err;
	return read_stacks(parks, process, OTHERS) ?: read_stacks(parks, process, OTHERS_IN_IO);
}

static void process_free(struct process_parks *process)
{
	free(process->handlers);
	free(process->goroutines);
	free(process->current);
	free(process->ended.items);
	free(process);
}

static uint64_t cpu_ns(void)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) + helper_cpu_ns();
}

static int poll_process(struct parks *parks, struct process_parks *process, uint64_t now_ns)
{
	uint64_t start_ns;
	int err = 0;

	/* One more look after the last such request shows which others went on at the same time. */
	if (process->nr_handlers || process->was_wanted) {
		start_ns = cpu_ns();
		err = look(parks, process);
		parks->spent_ns += (double)(cpu_ns() - start_ns);
	}
	process->wanted_ns = process->nr_handlers ? now_ns : process->wanted_ns;
	process->was_wanted = process->nr_handlers;
	process->nr_handlers = 0;
	timeline_drop(process->ended,
		      MAX(timeline_before(process->ended, now_ns - MIN(now_ns, KEPT_NS)),
			  process->ended.nr - MIN(process->ended.nr, MAX_ENDED)));
	if (process->wanted_ns + KEPT_NS < now_ns) {
		HASH_DEL(parks->processes, process);
		process_free(process);
	}
	return err;
}

int parks_poll(struct parks *parks, const struct services *services, bool is_last)
{
	uint64_t now_ns = kernel_now(parks);
	struct process_parks *process, *next;
	int err;

	/* Without a last look, nothing tells who went on since the one before. */
	if ((!is_last && now_ns < parks->polled_ns + MIN_PERIOD_NS) ||
	    !stack_source_config(parks->stacks).max_bytes)
		return 0;
	parks->spent_ns =
		fmax(0, parks->spent_ns - parks->share * (double)(now_ns - parks->polled_ns));
	parks->polled_ns = now_ns;
	if (parks->share > 0 && parks->spent_ns > parks->share * SAVING_NS)
		return 0;
	err = find_handlers(parks, services, now_ns);
	HASH_ITER(hh, parks->processes, process, next)
		err = err ?: poll_process(parks, process, now_ns);
	return err;
}

void parks_keep_stacks(const struct parks *parks)
{
	for (const struct process_parks *each = parks->processes; each; each = each->hh.next) {
		for (size_t i = 0; i < each->nr; i++)
			stack_keep(each->current[i].stack);
		for (size_t i = 0; i < each->ended.nr; i++)
			stack_keep(each->ended.items[i].stack);
	}
}

void parks_clear(struct parks *parks)
{
	hash_for_each_removed(process, parks->processes)
		process_free(process);
}
