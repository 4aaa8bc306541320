// SPDX-License-Identifier: MIT
#include "stack/runtime/heap/codes.h"

#include <errno.h>
#include <sys/param.h>

#include "sys/helper.h"

/* Some 20,000 functions. Past that, all are forgotten, and those in use are read again. */
#define MAX_CODE_BYTES (8 << 20)
#define CODES_PER_JOB 32

struct known_code {
	UT_hash_handle hh;
	struct code_key key;
	struct heap_code *code;
	bool used; /* since the pool was last swept */
};

struct code_job {
	const struct heap_language *language;
	struct target_ids ids;
	struct heap_object object;
	size_t nr;
	struct heap_frame frames[CODES_PER_JOB];
	bool found[CODES_PER_JOB];
};

const struct frame *heap_unnamed_frame(const struct heap_language *language,
				       struct stack_pool *pool)
{
	return stack_pool_frame(
		pool, &(struct frame){ .name = language->mark, .module = language->mark });
}

static struct code_key key_of(const struct heap_layout *layout, const struct heap_frame *frame)
{
	return (struct code_key){ frame->code,      frame->scope,     frame->file,     layout->id,
				  frame->code_hash, frame->name_hash, frame->file_hash };
}

static const struct heap_code *find_code(struct heap_codes *codes, struct code_key key)
{
	struct known_code *known;

	HASH_FIND(hh, codes->by_key, &key, sizeof(key), known);
	if (!known)
		return NULL;
	known->used = true;
	return known->code;
}

static int add_code(struct heap_codes *codes, struct code_key key, const struct heap_code *code)
{
	struct known_code *known = malloc(sizeof(*known) + code->size);

	if (!known)
		return -ENOMEM;
	*known = (struct known_code){ .key = key, .used = true };
	known->code = memcpy(known + 1, code, code->size);
	HASH_ADD(hh, codes->by_key, key, sizeof(key), known);
	codes->bytes += sizeof(*known) + code->size;
	return 0;
}

void heap_codes_clear(struct heap_codes *codes)
{
	hash_free_all(codes->by_key);
	codes->bytes = 0;
}

/* Programs end, and some make new functions for as long as they run. */
static void forget_unused(struct heap_codes *codes)
{
	hash_for_each_removed(known, codes->by_key) {
		if (known->used) {
			known->used = false;
			HASH_ADD(hh, codes->by_key, key, sizeof(known->key), known);
		} else {
			codes->bytes -= sizeof(*known) + known->code->size;
			free(known);
		}
	}
}

/* A fork that has ended leaves its code with its parent, and the fingerprints tell if it is so. */
static int read_codes(void *arg)
{
	struct code_job *job = arg;
	const pid_t holders[] = { job->ids.pid, job->ids.tid, job->ids.parent };
	struct memory memory = { .err = -ESRCH };

	for (size_t i = 0; memory.err == -ESRCH && i < ARRAY_SIZE(holders); i++) {
		memory = (struct memory){ .tid = holders[i] };
		memory_read(&memory, &(char){ 0 }, 1, job->object.start);
	}
	for (size_t i = 0; i < job->nr; i++) {
		struct heap_code *code =
			job->language->read_code(&memory, &job->object.layout, &job->frames[i]);

		job->found[i] = code;
		if (code)
			helper_send(0, code, code->size);
		free(code);
	}
	return 0;
}

/* Runs the job, and empties it. */
static int fetch_codes(struct heap_codes *codes, struct process *process, struct code_job *job)
{
	struct helper_job run = HELPER_JOB(read_codes, job, TARGET_PATIENCE_NS);
	struct timed_read read = { .since_ns = process->born_ns };
	const char *next;
	int err = 0;

	if (job->nr && codes->bytes < MAX_CODE_BYTES && process_begin_read(process, &read))
		err = process_end_read(process, &read, helper_run(&run));
	next = run.outputs[0].bytes;
	for (size_t i = 0; next && !err && i < job->nr; i++) {
		const struct heap_code *code = (const void *)next;
		struct code_key key = key_of(&job->object.layout, &job->frames[i]);

		if (!job->found[i])
			continue;
		if (!find_code(codes, key))
			err = add_code(codes, key, code);
		next += code->size;
	}
	free(run.outputs[0].bytes);
	job->nr = 0;
	return err;
}

static struct name_slot *slot_of(struct heap_codes *codes, const struct heap_frame *frame)
{
	uint64_t key = (uint64_t)frame->position << 32 | (frame->code_hash ^ frame->name_hash);

	return &codes->slots[hash_bits(key, HEAP_NAME_CACHE_BITS)];
}

static const struct frame *cached_name(struct heap_codes *codes, struct code_key key,
				       const struct heap_frame *frame)
{
	const struct name_slot *slot = slot_of(codes, frame);

	return slot->position == frame->position && !memcmp(&slot->key, &key, sizeof(key))
		       ? slot->frame
		       : NULL;
}

static const struct frame *name_code(struct heap_codes *codes, struct stack_pool *pool,
				     const struct heap_layout *layout, const struct heap_code *code,
				     const struct heap_frame *frame)
{
	const char *file = code->data + code->file_at;
	const struct frame *named = stack_pool_frame(
		pool, &(struct frame){ .name = code->data,
				       .module = codes->language->mark,
				       .file = *file ? file : NULL,
				       .line = codes->language->line(code, layout, frame) });

	*slot_of(codes, frame) =
		(struct name_slot){ key_of(layout, frame), frame->position, named };
	return named;
}

int heap_codes_resolve(struct heap_codes *codes, struct stack_pool *pool, struct process *process,
		       const struct heap_object *object, const struct heap_frame *frames,
		       size_t depth, const struct frame **named)
{
	struct code_job job = { codes->language, process->ids, .object = *object };
	const struct heap_layout *layout = &object->layout;
	int err = 0, nr_unnamed = 0;

	if (codes->nr_sweeps != stack_pool_nr_sweeps(pool)) {
		memset(codes->slots, 0, sizeof(codes->slots));
		forget_unused(codes);
	}
	codes->nr_sweeps = stack_pool_nr_sweeps(pool);
	if (codes->bytes >= MAX_CODE_BYTES)
		heap_codes_clear(codes);

	for (size_t i = 0; !err && i < depth; i++) {
		struct code_key key = key_of(layout, &frames[i]);

		named[i] = cached_name(codes, key, &frames[i]);
		if (frames[i].code && !named[i] && !find_code(codes, key))
			job.frames[job.nr++] = frames[i];
		if (job.nr == CODES_PER_JOB || i + 1 == depth)
			err = fetch_codes(codes, process, &job);
	}
	for (size_t i = 0; !err && i < depth; i++) {
		const struct heap_code *code;

		if (!frames[i].code || named[i])
			continue;
		code = find_code(codes, key_of(layout, &frames[i]));
		if (code && !*code->data)
			continue;
		named[i] = code ? name_code(codes, pool, layout, code, &frames[i])
				: heap_unnamed_frame(codes->language, pool);
		nr_unnamed += !code;
		err = named[i] ? 0 : -ENOMEM;
	}
	return err ?: nr_unnamed;
}
