// SPDX-License-Identifier: MIT
#include "stack/runtime/go/goroutines.h"

#include <errno.h>

#include "stack/runtime.h"
#include "stack/runtime/go/thread.h"

#include "go_thread.h"

#define WORD sizeof(uint64_t)
#define G_SELF 72
/* Where a g has its first stack pointer. Go 1.23 and 1.24 have all from there on a word later. */
#define G_TOP_SP 128
#define G_STATUS 144
#define G_ID 152
#define G_WAIT_REASON 176
#define G_RUN_COUNT 184 /* trackingSeq, among flags that stay as they are while it is parked */
#define G_BYTES 200

#define STATUS_WAITING 4
#define STATUS_SCAN 0x1000
#define REASON_IO_WAIT 2
#define MAX_TOP_FRAME_BYTES 64

/* The linker puts small variables first. */
#define BSS_BYTES_SEARCHED (1 << 20)
#define FIRST_GOROUTINES 4 /* main's, and those that the runtime always starts */
#define MAX_SLICES_TRIED 4096
#define MAX_SEARCHES 4
#define GATHERED 128

struct slice {
	uint64_t array, length, capacity;
};

struct g {
	uint64_t words[G_BYTES / WORD];
};

struct goroutine_job {
	struct target_ids ids;
	struct go_list list;
	uint32_t max_bytes;
	size_t nr;
	struct goroutine wanted[MAX_GOROUTINE_STACKS];
};

extern const struct runtime go_runtime;

static bool is_g(struct memory *memory, uint64_t g)
{
	return g && memory_u64(memory, g + G_SELF) == g;
}

static bool has_top_sp_at(struct memory *memory, uint64_t g, uint64_t offset)
{
	return memory_u64(memory, g + GO_G_STACK_HIGH) - memory_u64(memory, g + offset) <=
	       MAX_TOP_FRAME_BYTES;
}

/* It begins with the goroutine whose ID is 1, which also shows the layout. */
static bool is_list_of_all(struct memory *memory, const struct slice *slice, uint32_t *shift)
{
	uint64_t first = memory_u64(memory, slice->array);

	for (size_t i = 0; i < FIRST_GOROUTINES; i++) {
		if (!is_g(memory, memory_u64(memory, slice->array + i * WORD)))
			return false;
	}
	*shift = has_top_sp_at(memory, first, G_TOP_SP + WORD) ? WORD : 0;
	return has_top_sp_at(memory, first, G_TOP_SP + *shift) &&
	       memory_u64(memory, first + G_ID + *shift) == 1;
}

/* A stripped program has no symbol for runtime.allgs, so it is told by what it holds. */
static int find_list(struct memory *memory, struct go_list *list)
{
	unsigned int nr_tried = 0;

	for (uint64_t at = list->bss; at - list->bss < BSS_BYTES_SEARCHED; at += WORD) {
		struct slice slice;

		if (!memory_read(memory, &slice, sizeof(slice), at))
			return memory->err == -EFAULT ? -ENOENT : memory->err;
		if (!slice.array || slice.array % WORD || slice.length < FIRST_GOROUTINES ||
		    slice.length > slice.capacity || slice.capacity > UINT32_MAX)
			continue;
		if (is_list_of_all(memory, &slice, &list->shift)) {
			list->address = at;
			return 0;
		}
		if (++nr_tried == MAX_SLICES_TRIED)
			break;
	}
	return -ENOENT;
}

static struct goroutine goroutine_of(const struct g *g, uint64_t address, uint32_t shift)
{
	const uint64_t *later = g->words + shift / WORD;

	if (g->words[G_SELF / WORD] != address ||
	    ((uint32_t)later[G_STATUS / WORD] & ~STATUS_SCAN) != STATUS_WAITING)
		return (struct goroutine){};
	return (struct goroutine){
		.address = address,
		.id = later[G_ID / WORD],
		.sp = g->words[GO_G_SAVED_SP / WORD],
		.pc = g->words[GO_G_SAVED_PC / WORD],
		.stack_high = g->words[GO_G_STACK_HIGH / WORD],
		.run_count = later[G_RUN_COUNT / WORD],
		.awaits_io = (uint8_t)later[G_WAIT_REASON / WORD] == REASON_IO_WAIT,
	};
}

static int list_job(void *arg)
{
	struct goroutine_job *job = arg;
	struct memory *memory = &(struct memory){ .tid = job->ids.tid ?: job->ids.pid };
	int err = job->list.address ? 0 : find_list(memory, &job->list);
	struct slice slice;

	if (err)
		return err;
	if (!memory_read(memory, &slice, sizeof(slice), job->list.address))
		return memory->err;
	slice.length = MIN(slice.length, MAX_GOROUTINES);
	for (size_t done = 0, nr; done < slice.length; done += nr) {
		struct goroutine found[GATHERED];
		struct g gs[GATHERED];
		uint64_t addresses[GATHERED];

		nr = MIN(slice.length - done, GATHERED);
		if (!memory_read(memory, addresses, nr * WORD, slice.array + done * WORD) ||
		    memory_gather(memory, gs, sizeof(*gs), addresses, nr) < nr)
			return -EAGAIN;
		for (size_t i = 0; i < nr; i++)
			found[i] = goroutine_of(&gs[i], addresses[i], job->list.shift);
		helper_send(0, found, nr * sizeof(*found));
	}
	return 0;
}

static bool is_still_parked(struct memory *memory, const struct goroutine *goroutine,
			    uint32_t shift)
{
	struct goroutine now;
	struct g g;

	if (!memory_gather(memory, &g, sizeof(g), &goroutine->address, 1))
		return false;
	now = goroutine_of(&g, goroutine->address, shift);
	return !memcmp(&now, goroutine, sizeof(now));
}

static int copy_job(void *arg)
{
	const struct goroutine_job *job = arg;
	struct memory *memory = &(struct memory){ .tid = job->ids.tid ?: job->ids.pid };

	for (const struct goroutine *each = job->wanted; each < job->wanted + job->nr; each++) {
		uint64_t size = MIN(each->stack_high - each->sp, job->max_bytes) / WORD * WORD;
		void *bytes = memory_copy(memory, size, each->sp);
		struct stack_sample sample = {
			.pid = job->ids.pid,
			.tid = job->ids.pid,
			.uid = job->ids.uid,
			.gid = job->ids.gid,
			.flags = STACK_USER | STACK_GO |
				 (each->sp + size < each->stack_high ? STACK_CUT : 0),
			.pc = each->pc - 1, /* in the call that parked it */
			.regs[ARCH_SP] = each->sp,
			.user_base = each->sp,
		};

		if (bytes && is_still_parked(memory, each, job->list.shift))
			sample.user_size = size;
		helper_send(0, &sample, sizeof(sample));
		helper_send(0, bytes, sample.user_size);
		free(bytes);
	}
	return 0;
}

static struct go_process *go_of(const struct process *process)
{
	for (struct attachment *each = process ? process->runtimes : NULL; each;
	     each = each->next) {
		if (each->runtime == &go_runtime)
			return (struct go_process *)each->state;
	}
	return NULL;
}

bool process_has_goroutines(const struct process *process)
{
	const struct go_process *go = go_of(process);

	return go && go->list.nr_failures < MAX_SEARCHES;
}

static int run_job(struct go_process *go, int (*function)(void *arg), struct goroutine_job *job,
		   struct helper_output *output)
{
	struct timed_read read = { .since_ns = go->process->born_ns, .optional = true };
	struct helper_job run = HELPER_JOB(function, job, TARGET_PATIENCE_NS);
	int err;

	if (!process_begin_read(go->process, &read))
		return 0;
	job->ids = go->process->ids;
	job->list = go->list;
	err = helper_run(&run);
	go->list = job->list;
	go->list.nr_failures += !go->list.address;
	*output = run.outputs[0];
	return process_end_read(go->process, &read, err);
}

int goroutines_list(struct process *process, struct goroutine **list, size_t *nr)
{
	struct go_process *go = go_of(process);
	struct helper_output output = {};
	struct goroutine_job job = {};
	int err = go ? run_job(go, list_job, &job, &output) : 0;

	*list = output.bytes;
	*nr = output.size / sizeof(**list);
	return err;
}

int goroutines_copy_stacks(struct process *process, const struct goroutine *goroutines, size_t nr,
			   uint32_t max_bytes, struct stack_sample **samples)
{
	struct goroutine_job job = { .max_bytes = max_bytes, .nr = nr };
	struct go_process *go = go_of(process);
	struct helper_output output = {};
	int err;

	memcpy(job.wanted, goroutines, nr * sizeof(*goroutines));
	err = go ? run_job(go, copy_job, &job, &output) : 0;
	*samples = output.bytes;
	return err;
}
