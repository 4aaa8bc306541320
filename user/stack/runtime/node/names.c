// SPDX-License-Identifier: MIT
#include "stack/runtime/node/names.h"

#include <errno.h>
#include <stdio.h>

#include "util.h"

/* Past that, all is forgotten, and what is in use is read again. */
#define MAX_CACHE_BYTES (16 << 20)
/* A function may run several at once: a baseline one, optimised ones, and one entered in a loop. */
#define CODES_PER_FUNCTION 4

/* Each thread has a heap of its own. */
struct object_key {
	uint32_t layout, tid, is_script;
	struct node_identity identity;
	uint32_t built_in; /* from its address: all typed arrays' constructors have one number */
};

struct known_object {
	UT_hash_handle hh;
	struct object_key key;
	struct node_object object;
	bool used; /* since the pool was last swept */
	/* Of a function. */
	struct known_object *script;
	struct node_object *codes[CODES_PER_FUNCTION]; /* the newest first */
	struct {
		const struct frame *frame;
		uint32_t offset;
		uint64_t nr_sweeps; /* of the pool, when it was made */
	} last;
};

struct read_job {
	node_reader *read;
	pid_t tid, pid;
	struct node_layout layout;
	struct node_object object;
	bool found;
};

static int read_object(void *arg)
{
	struct read_job *job = arg;
	struct memory memory = { .tid = job->tid };

	/* A worker's memory may outlast its thread. */
	if (!memory_read(&memory, &(char){ 0 }, 1, job->object.address))
		memory.tid = job->pid;
	job->found = job->read(&memory, &job->layout, &job->object);
	for (unsigned int i = 0; job->found && i < NODE_TABLES; i++) {
		if (job->object.tables[i].size)
			helper_send(i, job->object.tables[i].bytes, job->object.tables[i].size);
	}
	node_object_clear(&job->object);
	return 0;
}

static size_t size_of(const struct node_object *object)
{
	size_t size = sizeof(struct known_object);

	for (size_t i = 0; i < NODE_TABLES; i++)
		size += object->tables[i].size;
	return size;
}

/* Returns -ENOENT if it is not there, and -EAGAIN if it cannot be read just now. */
static int fetch(struct node_naming *naming, node_reader *read, struct node_object *object)
{
	const struct stack_merge *merge = naming->merge;
	struct read_job job = { read, (pid_t)merge->sample->tid, (pid_t)merge->sample->pid,
				naming->layout->node, .object = *object };
	struct helper_job run = HELPER_JOB(read_object, &job, TARGET_PATIENCE_NS);
	/* A process can make new functions without end. */
	struct timed_read timed = { .since_ns = merge->unwinder->time_ns };
	int err;

	if (naming->cache->bytes >= MAX_CACHE_BYTES || !process_begin_read(naming->process, &timed))
		return -EAGAIN;
	err = helper_run(&run);
	naming->err = naming->err ?: process_end_read(naming->process, &timed, err);
	if (err)
		return -EAGAIN;
	*object = job.object;
	memcpy(object->tables, run.outputs, sizeof(object->tables));
	return job.found ? 0 : -ENOENT;
}

static struct object_key key_of(const struct node_naming *naming, struct node_identity identity,
				bool is_script)
{
	return (struct object_key){ naming->layout->id, naming->merge->sample->tid, is_script,
				    .identity = identity };
}

static struct known_object *find_known(const struct node_cache *cache, struct object_key key)
{
	struct known_object *known;

	HASH_FIND(hh, cache->by_key, &key, sizeof(key), known);
	if (known)
		known->used = true;
	if (known && known->script)
		known->script->used = true;
	return known;
}

/* It is not yet in the cache. */
static struct known_object *read_known(struct node_naming *naming, struct object_key key,
				       uint64_t address)
{
	struct known_object *known = calloc(1, sizeof(*known));
	int err;

	if (!known) {
		naming->err = -ENOMEM;
		return NULL;
	}
	known->key = key;
	known->used = true;
	known->object.address = address;
	known->object.identity = key.identity;
	err = fetch(naming, key.is_script ? node_read_script : node_read_function, &known->object);
	if (!err)
		return known;
	naming->changed |= err == -ENOENT;
	free(known);
	return NULL;
}

static void add_known(struct node_cache *cache, struct known_object *known)
{
	HASH_ADD(hh, cache->by_key, key, sizeof(known->key), known);
	cache->bytes += size_of(&known->object);
}

static void free_code(struct node_cache *cache, struct node_object **code)
{
	if (!*code)
		return;
	cache->bytes -= size_of(*code);
	node_object_clear(*code);
	free(*code);
	*code = NULL;
}

static void free_known(struct node_cache *cache, struct known_object *known)
{
	for (size_t i = 0; i < CODES_PER_FUNCTION; i++)
		free_code(cache, &known->codes[i]);
	node_object_clear(&known->object);
	free(known);
}

void node_cache_clear(struct node_cache *cache)
{
	hash_for_each_removed(known, cache->by_key)
		free_known(cache, known);
	cache->bytes = 0;
}

static void forget_unused(struct node_cache *cache)
{
	hash_for_each_removed(known, cache->by_key) {
		if (known->used) {
			known->used = false;
			HASH_ADD(hh, cache->by_key, key, sizeof(known->key), known);
		} else {
			cache->bytes -= size_of(&known->object);
			free_known(cache, known);
		}
	}
}

void node_cache_trim(struct node_cache *cache, const struct stack_pool *pool)
{
	if (cache->nr_sweeps != stack_pool_nr_sweeps(pool))
		forget_unused(cache);
	cache->nr_sweeps = stack_pool_nr_sweeps(pool);
	if (cache->bytes >= MAX_CACHE_BYTES)
		node_cache_clear(cache);
}

static struct known_object *get_script(struct node_naming *naming,
				       const struct node_object *function)
{
	struct object_key key = key_of(naming, function->function.script_identity, true);
	struct known_object *known = find_known(naming->cache, key);

	if (!known && (known = read_known(naming, key, function->function.script)))
		add_known(naming->cache, known);
	return known;
}

/* Replaces the name that V8 has with the one that its user would write. */
static int qualify_name(struct node_object *function, const struct node_object *script)
{
	struct helper_output *table = &function->tables[FUNCTION_NAME];
	uint32_t start = function->function.start;
	const char *name = table->bytes, *class = node_find_class(script, start);
	char *text;
	int length;

	if (!*name && !start)
		length = asprintf(&text, "<module>");
	else if (!*name)
		length = asprintf(&text, "<anonymous %s:%u>",
				  basename(script->tables[SCRIPT_FILE].bytes),
				  node_find_line(script, start));
	else if (class)
		length =
			asprintf(&text, "%s.%s", class, strcmp(name, class) ? name : "constructor");
	else
		return 0;
	if (length < 0)
		return -ENOMEM;
	free(table->bytes);
	*table = (struct helper_output){ text, length + 1 };
	return 0;
}

static struct known_object *get_function(struct node_naming *naming, uint64_t shared,
					 struct node_identity identity)
{
	struct object_key key = key_of(naming, identity, false);
	struct known_object *known;

	key.built_in = identity.script == NODE_NO_SCRIPT ? shared : 0;
	known = find_known(naming->cache, key);
	if (known)
		return known;
	known = read_known(naming, key, shared);
	if (!known)
		return NULL;
	if (known->object.function.script) {
		known->script = get_script(naming, &known->object);
		if (known->script && qualify_name(&known->object, &known->script->object))
			naming->err = -ENOMEM;
		if (!known->script || naming->err) {
			free_known(naming->cache, known);
			return NULL;
		}
	}
	add_known(naming->cache, known);
	return known;
}

static void put_frame(struct node_naming *naming, const struct frame *frame)
{
	if (frame)
		merge_put(naming->merge, frame);
	else
		naming->err = -ENOMEM;
}

void node_put_mark(struct node_naming *naming, const char *mark)
{
	put_frame(naming, stack_pool_frame(naming->merge->pool,
					   &(struct frame){ .name = mark, .module = NODE_MARK }));
}

/* Where V8 does not say which line was running, the function's first stands in. */
static const struct frame *frame_at(struct stack_pool *pool, struct known_object *function,
				    uint32_t offset)
{
	struct frame frame = { .name = function->object.tables[FUNCTION_NAME].bytes,
			       .module = NODE_MARK };

	if (offset == NODE_NO_POSITION)
		offset = function->object.function.start;
	if (function->last.frame && function->last.offset == offset &&
	    function->last.nr_sweeps == stack_pool_nr_sweeps(pool))
		return function->last.frame;
	if (function->script) {
		frame.file = function->script->object.tables[SCRIPT_FILE].bytes;
		frame.line = node_find_line(&function->script->object, offset);
	}
	function->last.frame = stack_pool_frame(pool, &frame);
	function->last.offset = offset;
	function->last.nr_sweeps = stack_pool_nr_sweeps(pool);
	return function->last.frame;
}

static void put_function(struct node_naming *naming, struct known_object *function, uint32_t offset)
{
	if (!function)
		node_put_mark(naming, NODE_MARK);
	/* Those built-in functions that have no name only carry promises and the like. */
	else if (*(const char *)function->object.tables[FUNCTION_NAME].bytes)
		put_frame(naming, frame_at(naming->merge->pool, function, offset));
}

void node_put_function(struct node_naming *naming, const struct node_frame *frame,
		       uint64_t offset_slot)
{
	struct known_object *function = get_function(naming, frame->shared, frame->identity);
	struct node_position position = {};

	if (function)
		position = node_find_in_bytecode(&function->object, &naming->layout->node,
						 offset_slot);
	put_function(naming, function, position.offset);
}

static bool was_running(const struct node_object *code, const struct node_frame *frame)
{
	const struct helper_output *hashes = &code->tables[CODE_HASHES];
	uint64_t index = (frame->addr - code->code.start) / NODE_HASHED_BYTES;

	return index < hashes->size / sizeof(uint32_t) &&
	       ((const uint32_t *)hashes->bytes)[index] == frame->instructions_hash;
}

static struct node_object **read_code(struct node_naming *naming, struct known_object *function,
				      const struct node_frame *frame)
{
	uint32_t hash = frame->instructions_hash ^ frame->identity.function;
	uint32_t *unread = &naming->cache->unread_code[hash_bits(hash, NODE_UNREAD_CODE_BITS)];
	struct node_object code = { .address = frame->addr, .identity = frame->identity };
	struct node_object **codes = function->codes, *kept;
	int err = *unread == hash ? -ENOENT : fetch(naming, node_read_code, &code);

	if (err || !was_running(&code, frame)) {
		if (err != -EAGAIN)
			*unread = hash;
		node_object_clear(&code);
		return NULL;
	}
	kept = malloc(sizeof(*kept));
	if (!kept) {
		naming->err = -ENOMEM;
		node_object_clear(&code);
		return NULL;
	}
	*kept = code;
	naming->cache->bytes += size_of(kept);
	free_code(naming->cache, &codes[CODES_PER_FUNCTION - 1]);
	for (size_t i = CODES_PER_FUNCTION - 1; i; i--)
		codes[i] = codes[i - 1];
	codes[0] = kept;
	return codes;
}

static struct node_object **get_code(struct node_naming *naming, struct known_object *function,
				     const struct node_frame *frame)
{
	for (size_t i = 0; i < CODES_PER_FUNCTION; i++) {
		if (function->codes[i] && was_running(function->codes[i], frame))
			return &function->codes[i];
	}
	return read_code(naming, function, frame);
}

bool node_put_optimised(struct node_naming *naming, const struct node_frame *frame)
{
	struct known_object *function = get_function(naming, frame->shared, frame->identity);
	struct node_object **code = function ? get_code(naming, function, frame) : NULL;
	const struct node_inlining *inlinings;
	struct node_position position;
	bool outdated = false;

	if (!code || !(*code)->code.optimised)
		return false;
	inlinings = (*code)->tables[CODE_INLININGS].bytes;
	position = node_find_in_code(*code, frame->addr);
	while (position.inlining) {
		const struct node_inlining *inlining = &inlinings[position.inlining - 1];
		struct known_object *inlined =
			get_function(naming, inlining->shared, inlining->identity);

		put_function(naming, inlined, position.offset);
		outdated |= !inlined;
		position = inlining->call;
	}
	put_function(naming, function, position.offset);
	/* Reading it again will tell where those functions have been moved to. */
	if (outdated)
		free_code(naming->cache, code);
	return true;
}
