// SPDX-License-Identifier: MIT
#include "stack/runtime/heap/heap.h"

#include <bpf/libbpf.h>
#include <errno.h>

#include "stack/elf/arch.h"
#include "stack/runtime/heap/find.h"
#include "stack/runtime/heap/interleave.h"
#include "sys/helper.h"

#define RETRY_NS (100 * NSEC_PER_MSEC)

/* One run of an interpreter, shared with its forks. It is in BPF's map while it is here. */
struct interpreter {
	UT_hash_handle hh;
	struct exec_key key;
	unsigned int refs;
	struct heap_object object;
};

static void use_interpreter(struct heap_process *heap, struct interpreter *interpreter)
{
	heap->interpreter = interpreter;
	interpreter->refs++;
}

static int add_interpreter(struct heap_process *heap, const struct exec_key *key)
{
	struct interpreter *added = calloc(1, sizeof(*added));
	struct file_loader *loader = heap->process->loader;
	struct heap_layout *layout;
	int err;

	if (!added)
		return -ENOMEM;
	added->key = *key;
	layout = &added->object.layout;
	err = heap_find_object(heap->language, &heap->process->ids, &added->object);
	layout->id = ++loader->last_layout_id;
	/* A program that embeds two interpreters has the frames of the first. */
	if (!err)
		err = bpf_map__update_elem(loader->layout_map, key, sizeof(*key), layout,
					   sizeof(*layout), BPF_NOEXIST);
	if (err) {
		free(added);
		return err;
	}
	HASH_ADD(hh, heap->all->by_key, key, sizeof(*key), added);
	use_interpreter(heap, added);
	return 0;
}

static int find_interpreter(struct heap_process *heap)
{
	struct process *process = heap->process;
	struct timed_read read = { .since_ns = process->born_ns, .optional = true };
	struct interpreter *known = NULL;
	struct exec_key key;

	if (heap->interpreter || heap->err == -ENOTSUP || heap->err == -EEXIST ||
	    !process->loader->layout_map || !process_begin_read(process, &read))
		return 0;
	heap->tried_ns = read.start_ns;
	heap->err = heap_find_exec_key(&process->ids, &key);
	if (!heap->err)
		HASH_FIND(hh, heap->all->by_key, &key, sizeof(key), known);
	if (known)
		use_interpreter(heap, known);
	else if (!heap->err)
		heap->err = add_interpreter(heap, &key);
	return heap->err == -ENOMEM ? -ENOMEM : process_end_read(process, &read, heap->err);
}

/* BPF takes no frames until it has the layout, so that cannot wait for the first stack. */
int heap_attach(const struct heap_language *language, struct heap_process *heap,
		struct heap_shared *all, struct process *process, const struct mapping *mapping)
{
	heap->language = all->codes.language = language;
	heap->process = process;
	heap->all = all;
	return mapping->seen_ns >= heap->tried_ns ? find_interpreter(heap) : 0;
}

void heap_detach(void *state)
{
	struct heap_process *heap = state;
	struct interpreter *interpreter = heap->interpreter;

	if (!interpreter || --interpreter->refs)
		return;
	bpf_map__delete_elem(heap->process->loader->layout_map, &interpreter->key,
			     sizeof(interpreter->key), 0);
	HASH_DEL(heap->all->by_key, interpreter);
	free(interpreter);
}

void heap_release(void *shared)
{
	heap_codes_clear(&((struct heap_shared *)shared)->codes);
}

/* For a process whose interpreter was not found when it was mapped. */
static int catch_up(struct heap_process *heap, const struct stack_merge *merge)
{
	uint32_t id = merge->sample->heap.interpreter;

	/* BPF knows it if this is a fork that was gone before asp could ask. */
	for (struct interpreter *each = heap->all->by_key; id && each; each = each->hh.next) {
		if (each->object.layout.id == id) {
			use_interpreter(heap, each);
			return 0;
		}
	}
	/* Any try before the first such stack may have come while it was still being loaded. */
	if ((heap->has_run && merge->unwinder->time_ns < heap->tried_ns + RETRY_NS) ||
	    !count_evaluators(heap->language, merge))
		return 0;
	heap->has_run = true;
	return find_interpreter(heap);
}

struct sleeper_job {
	const struct heap_language *language;
	struct heap_layout layout;
	struct stack_sample sample;
	uint64_t guess;
	struct heap_stack stack;
};

static int read_sleeper(void *arg)
{
	struct sleeper_job *job = arg;
	struct memory memory = { .tid = (pid_t)job->sample.tid };
	struct heap_walk walk = { .memory = &memory,
				  .thread_pointer = job->sample.thread_pointer,
				  .pc = job->sample.pc,
				  .sp = job->sample.regs[ARCH_SP],
				  .fp = job->sample.regs[ARCH_FP],
				  .lr = ARCH_LINK_REGISTER ? job->sample.regs[ARCH_RA] : 0,
				  .stack_end = job->sample.user_base + job->sample.user_size,
				  .pid = job->sample.pid,
				  .tid = job->sample.tid,
				  .thread = job->guess };

	heap_walk_begin(&walk, &job->layout, STACK_HEAP_FRAMES);
	job->language->walk(&walk);
	job->guess = walk.thread;
	job->stack = heap_walk_result(&walk);
	helper_send(0, walk.frames, job->stack.depth * sizeof(*walk.frames));
	return 0;
}

static int fetch_sleeper(struct heap_process *heap, const struct stack_sample *sample,
			 struct heap_stack *stack)
{
	struct sleeper_job job = { heap->language, heap->interpreter->object.layout, *sample,
				   .guess = heap->next_thread };
	struct helper_job run = HELPER_JOB(read_sleeper, &job, TARGET_PATIENCE_NS);
	struct timed_read read = { .since_ns = heap->process->born_ns };
	int err;

	if (!process_begin_read(heap->process, &read))
		return 0;
	err = helper_run(&run);
	if (run.outputs[0].size) {
		memcpy(heap->all->sleeper, run.outputs[0].bytes, run.outputs[0].size);
		heap->next_thread = job.guess;
		*stack = job.stack;
	}
	free(run.outputs[0].bytes);
	return process_end_read(heap->process, &read, err);
}

const struct heap_object *heap_object_of(const struct heap_process *heap)
{
	return heap->interpreter ? &heap->interpreter->object : NULL;
}

int heap_take_frames(struct heap_process *heap, const struct stack_merge *merge,
		     struct heap_sample *taken)
{
	if (!heap->interpreter && catch_up(heap, merge))
		return -ENOMEM;
	*taken = (struct heap_sample){ heap_object_of(heap), merge->sample->heap,
				       merge->heap_frames };
	if (taken->object && merge->sample->flags & STACK_ASLEEP) {
		taken->frames = heap->all->sleeper;
		if (fetch_sleeper(heap, merge->sample, &taken->stack))
			return -ENOMEM;
	}
	if (!taken->object || taken->stack.interpreter != taken->object->layout.id)
		taken->stack = (struct heap_stack){};
	return 0;
}

void heap_explain(const struct heap_process *heap, const struct stack_merge *merge)
{
	/* Unless it was found missing after it had run, it may just have been loading. */
	if (heap->err == -ENOTSUP ||
	    (heap->err == -ENOENT && heap->tried_ns > merge->unwinder->time_ns))
		file_loader_hint(heap->process->loader, heap->language->unknown_hint);
	else if (heap->err == -EPERM || heap->err == -EACCES)
		file_loader_hint(heap->process->loader, heap->language->denied_hint);
	else if (heap->err == -E2BIG)
		file_loader_hint(heap->process->loader, heap->language->crowded_hint);
}

/* With no frames from the heap, the native ones are all that there is, so none is left out. */
static int mark_evaluators(struct heap_process *heap, struct stack_merge *merge)
{
	const struct frame *unnamed;

	if (heap->err == -ENOTSUP) /* a stripped build may not name its evaluator */
		heap_explain(heap, merge);
	if (!count_evaluators(heap->language, merge))
		return 0;
	unnamed = heap_unnamed_frame(heap->language, merge->pool);
	if (!unnamed)
		return -ENOMEM;
	for (size_t i = 0; i < merge->depth; i++) {
		if (heap->language->is_evaluator(merge_native(merge, i)))
			merge_put(merge, unnamed);
		merge_put(merge, merge_native(merge, i));
	}
	if (!heap->interpreter)
		heap_explain(heap, merge);
	return 0;
}

int heap_merge(void *state, struct stack_merge *merge)
{
	struct heap_process *heap = state;
	struct heap_sample taken;
	int nr_unnamed;

	if (heap_take_frames(heap, merge, &taken))
		return -ENOMEM;
	if (!taken.stack.interpreter)
		return mark_evaluators(heap, merge);

	nr_unnamed = heap_codes_resolve(&heap->all->codes, merge->pool, heap->process, taken.object,
					taken.frames, taken.stack.depth, heap->all->named);
	if (nr_unnamed < 0)
		return nr_unnamed;
	if (nr_unnamed)
		file_loader_hint(heap->process->loader, heap->language->changed_hint);
	heap_interleave(merge, heap->language, taken.object, taken.stack, taken.frames,
			heap->all->named);
	return 0;
}
