// SPDX-License-Identifier: MIT
/*
 * HotSpot keeps Java's frames on the native stack, so they are unwound from the copy like any
 * others. Each is then replaced by the methods that it ran: more than one, if some were inlined.
 */
#include "array.h"
#include "stack/names/merge.h"
#include "stack/runtime.h"
#include "stack/runtime/hotspot/step.h"

#define MODULE "[java]"
#define LIBRARY "libjvm.so"
#define RETRY_NS (100 * NSEC_PER_MSEC)

static const char changed_hint[] =
	"some Java methods show as [java] because their code was freed, or their process ended, before asp could read their names";

/* What a thread of the JVM's own is for, by the innermost of these functions that it is in. */
static const struct role {
	const char *prefix, *label;
} roles[] = {
	{ "GangWorker::", "[GC]" },
	{ "WorkerThread::run", "[GC]" },
	{ "GCTaskThread::run", "[GC]" },
	{ "ConcurrentGCThread::run", "[GC]" },
	{ "VM_G1", "[GC]" },
	{ "VM_GenCollect", "[GC]" },
	{ "VM_Serial", "[GC]" },
	{ "VM_Parallel", "[GC]" },
	{ "VM_CollectFor", "[GC]" },
	{ "VM_Shenandoah", "[GC]" },
	{ "VM_Z", "[GC]" },
	{ "CompileBroker::compiler_thread_loop", "[JIT compiler]" },
	{ "NMethodSweeper::sweeper_loop", "[JIT compiler]" },
	{ "VMThread::run", "[VM thread]" },
};

/* A method in a stack, before it is named. */
struct call {
	size_t location;
	uint64_t method, since_ns; /* what was read of it before then may be of another */
	int32_t bci;
};

/* For all JVMs. */
struct jvms {
	struct jvm_caches caches;
	const struct frame *unnamed;
	uint64_t nr_sweeps; /* of the pool, when that was made */
	/* Of the stack in hand. */
	struct java_walk walk;
	struct java_frame *frames; /* by the number of each location */
	struct call *calls;
	uint64_t *unread;
	size_t nr_calls;
};

struct jvm {
	struct jvms *all;
	struct process *process;
	uint64_t code_start, code_end, base; /* of libjvm.so */
	bool is_open;
	int err; /* why it is not */
	uint64_t tried_ns;
	struct jvm_cache cache;
};

static bool jvm_recognize(const struct mapping *mapping)
{
	return mapping->file && !strncmp(basename(mapping->file->path), LIBRARY, strlen(LIBRARY));
}

static int jvm_attach(void *state, void *shared, struct process *process,
		      const struct mapping *mapping)
{
	struct jvm *jvm = state;

	jvm->all = shared;
	jvm->process = process;
	jvm->code_start = mapping->start;
	jvm->code_end = mapping->end;
	jvm->base = mapping->start - mapping->offset;
	return 0;
}

static void jvm_detach(void *state)
{
	struct jvm *jvm = state;

	if (jvm->is_open)
		jvm_cache_close(&jvm->cache);
}

static void jvm_release(void *shared)
{
	struct jvms *all = shared;

	free(all->frames);
	free(all->calls);
	free(all->unread);
}

static int open_jvm(struct jvm *jvm, const struct unwinder *unwinder)
{
	struct jvms *all = jvm->all;

	if (jvm->err == -ENOTSUP || (jvm->err && unwinder->time_ns < jvm->tried_ns + RETRY_NS))
		return 0;
	/* One more call than fits shows that the stack was cut. */
	all->frames = all->frames ?: calloc(unwinder->max_depth, sizeof(*all->frames));
	all->calls = all->calls ?: calloc(unwinder->max_depth + 1, sizeof(*all->calls));
	all->unread = all->unread ?: calloc(unwinder->max_depth + 1, sizeof(*all->unread));
	if (!all->frames || !all->calls || !all->unread)
		return -ENOMEM;
	jvm->tried_ns = unwinder->time_ns;
	jvm->err = jvm_cache_open(&jvm->cache, &all->caches, jvm->process, jvm->base);
	jvm->is_open = !jvm->err;
	return jvm->err == -ENOMEM ? -ENOMEM : 0;
}

static bool is_ours(const struct jvm *jvm, const struct location *at)
{
	return at->runtime && (const void *)at->runtime->state == jvm;
}

static struct java_frame *frame_at(const struct jvm *jvm, const struct unwinder *unwinder,
				   size_t index)
{
	return &jvm->all->frames[unwinder->locations[index].number];
}

/* Just past the innermost location before @end that is ours, or 0. */
static size_t end_of_ours(const struct jvm *jvm, const struct unwinder *unwinder, size_t end)
{
	while (end && !is_ours(jvm, &unwinder->locations[end - 1]))
		end--;
	return end;
}

static int jvm_step(void *state, struct unwinder *unwinder, const struct location *at)
{
	struct jvm *jvm = state;
	struct jvms *all = jvm->all;

	if (!mapping_is_generated(at->mapping))
		return STEP_DECLINED;
	if (!jvm->is_open && open_jvm(jvm, unwinder))
		return -ENOMEM;
	/* One that is only starting, or has ended, would have no more use for a perf map. */
	if (jvm->err == -EAGAIN || jvm->err == -ESRCH) {
		all->frames[at->number] = (struct java_frame){ .kind = JAVA_UNKNOWN };
		return STEP_LOST;
	}
	if (!jvm->is_open || !hotspot_heap_of(&jvm->cache.layout, at->addr))
		return STEP_DECLINED;
	if (!end_of_ours(jvm, unwinder, at->number)) {
		jvm_caches_trim(&all->caches);
		all->walk = (struct java_walk){ .cache = &jvm->cache, .unwinder = unwinder };
	}
	return java_step(&all->walk, at, &all->frames[at->number]);
}

static const struct frame *plain_frame(struct stack_pool *pool, const char *name)
{
	return stack_pool_frame(pool, &(struct frame){ .name = name, .module = MODULE });
}

/* This stands in until the merge, which can ask for all the names at once. */
static const struct frame *jvm_name(void *state, struct stack_pool *pool, const struct location *at)
{
	struct jvms *all = ((struct jvm *)state)->all;

	if (!all->unnamed || all->nr_sweeps != stack_pool_nr_sweeps(pool))
		all->unnamed = plain_frame(pool, MODULE);
	all->nr_sweeps = stack_pool_nr_sweeps(pool);
	return all->unnamed;
}

static void add_call(struct jvms *all, const struct unwinder *unwinder, struct call call)
{
	if (all->nr_calls <= unwinder->max_depth)
		all->calls[all->nr_calls++] = call;
}

/* Compiled code keeps its methods alive, so they need only have been read after it was. */
static void list_calls(struct jvm *jvm, const struct unwinder *unwinder, size_t index)
{
	const struct java_frame *frame = frame_at(jvm, unwinder, index);
	const struct known_blob *known;

	if (frame->kind == JAVA_INTERPRETED)
		add_call(jvm->all, unwinder,
			 (struct call){ index, frame->method, unwinder->time_ns, NO_BCI });
	if (frame->kind != JAVA_COMPILED)
		return;
	known = jvm_cache_blob(&jvm->cache, frame->address, unwinder->time_ns);
	if (known && frame->scope == NO_SCOPE)
		add_call(jvm->all, unwinder,
			 (struct call){ index, known->blob->method, known->read_ns, NO_BCI });
	for (uint32_t at = frame->scope; known && at < known->blob->nr_scopes;) {
		const struct scope *scope = &blob_scopes(known->blob)[at];

		add_call(jvm->all, unwinder,
			 (struct call){ index, scope->method, known->read_ns, scope->bci });
		at = scope->caller;
	}
}

static int read_calls(struct jvm *jvm, const struct stack_merge *merge)
{
	struct jvms *all = jvm->all;
	size_t nr_unread = 0;

	all->nr_calls = 0;
	for (size_t i = 0; i < merge->depth; i++) {
		if (is_ours(jvm, &merge->unwinder->locations[i]))
			list_calls(jvm, merge->unwinder, i);
	}
	for (const struct call *call = all->calls; call < all->calls + all->nr_calls; call++) {
		if (!jvm_cache_method(&jvm->cache, call->method, call->since_ns))
			all->unread[nr_unread++] = call->method;
	}
	return jvm_cache_fetch_methods(&jvm->cache, all->unread, nr_unread);
}

/* False if the frame's bytecode is not this method's, which must then have replaced its own. */
static bool find_bci(const struct java_frame *frame, const struct java_method *method, int32_t *bci)
{
	for (size_t i = 0; i < ARRAY_SIZE(frame->bytecode); i++) {
		if (frame->bytecode[i] - method->bytecode < method->bytecode_size) {
			*bci = (int32_t)(frame->bytecode[i] - method->bytecode);
			return true;
		}
	}
	return !frame->bytecode[1] || !method->bytecode_size;
}

/* The classes that the JVM makes for lambdas and method handles, which only pass calls on. */
static bool is_hidden(const char *name)
{
	return strstr(name, "$$Lambda") || strstr(name, "java.lang.invoke.LambdaForm$") == name ||
	       (strstr(name, "java.lang.invoke.") == name && strstr(name, "$Holder."));
}

static const struct frame *name_method(struct known_method *known, struct stack_pool *pool,
				       uint32_t version, int32_t bci)
{
	const struct java_method *method = known->method;
	const char *file = method->data + method->file_at;

	if (known->frame && known->bci == bci && known->nr_sweeps == stack_pool_nr_sweeps(pool))
		return known->frame;
	known->bci = bci;
	known->nr_sweeps = stack_pool_nr_sweeps(pool);
	known->is_hidden = is_hidden(method->data);
	known->frame = stack_pool_frame(
		pool,
		&(struct frame){ .name = method->data,
				 .module = MODULE,
				 .file = *file ? file : NULL,
				 .line = *file ? java_method_line(method, version, bci) : 0 });
	return known->frame;
}

static int put(struct stack_merge *merge, const struct frame *frame)
{
	if (frame)
		merge_put(merge, frame);
	return frame ? 0 : -ENOMEM;
}

static int put_unnamed(struct jvm *jvm, struct stack_merge *merge, size_t index)
{
	if (jvm->err != -EAGAIN)
		file_loader_hint(jvm->process->loader, changed_hint);
	return put(merge, merge_native(merge, index));
}

static int put_call(struct jvm *jvm, struct stack_merge *merge, const struct call *call)
{
	struct known_method *known = jvm_cache_method(&jvm->cache, call->method, call->since_ns);
	const struct java_frame *frame = frame_at(jvm, merge->unwinder, call->location);
	int32_t bci = call->bci;

	if (!known || (frame->kind == JAVA_INTERPRETED && known->since_ns > call->since_ns) ||
	    !find_bci(frame, known->method, &bci))
		return put_unnamed(jvm, merge, call->location);
	if (!name_method(known, merge->pool, jvm->cache.layout.version, bci))
		return -ENOMEM;
	return known->is_hidden && !merge->keep_plumbing ? 0 : put(merge, known->frame);
}

/* A stub's time belongs to its caller, if that is known. */
static int put_stub(struct jvm *jvm, struct stack_merge *merge, size_t index)
{
	const struct known_blob *known =
		jvm_cache_blob(&jvm->cache, frame_at(jvm, merge->unwinder, index)->address,
			       merge->unwinder->time_ns);

	if (!merge->keep_plumbing && index + 1 < merge->depth)
		return 0;
	return known ? put(merge, plain_frame(merge->pool, known->blob->name))
		     : put_unnamed(jvm, merge, index);
}

static bool is_in_jvm(const struct jvm *jvm, const struct stack_merge *merge, size_t index)
{
	uint64_t addr = merge->unwinder->locations[index].addr;

	return addr >= jvm->code_start && addr < jvm->code_end;
}

/* What the JVM does for the innermost method is kept. Further out, it only calls Java. */
static int merge_methods(struct jvm *jvm, struct stack_merge *merge)
{
	const struct call *call = jvm->all->calls;
	int err = read_calls(jvm, merge);
	const struct call *end = call + jvm->all->nr_calls;

	for (size_t i = 0; !err && i < merge->depth; i++) {
		if (!is_ours(jvm, &merge->unwinder->locations[i])) {
			if (merge->keep_plumbing || call == jvm->all->calls ||
			    !is_in_jvm(jvm, merge, i))
				merge_put(merge, merge_native(merge, i));
		} else if (frame_at(jvm, merge->unwinder, i)->kind == JAVA_STUB) {
			err = put_stub(jvm, merge, i);
		} else if (call == end || call->location != i) {
			err = put_unnamed(jvm, merge, i);
		}
		while (!err && call < end && call->location == i)
			err = put_call(jvm, merge, call++);
		if (call == end && jvm->all->nr_calls > merge->unwinder->max_depth) {
			merge->last = STEP_CUT;
			break;
		}
	}
	return err;
}

static const char *role_of(const char *function)
{
	for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
		if (*function == *roles[i].prefix &&
		    !strncmp(function, roles[i].prefix, strlen(roles[i].prefix)))
			return roles[i].label;
	}
	return NULL;
}

/* The label takes the place of the JVM's frames that start the thread. */
static int label_thread(struct jvm *jvm, struct stack_merge *merge)
{
	const char *label = NULL;
	size_t end = 0;
	int err;

	for (; !label && end < merge->depth; end++)
		label = is_in_jvm(jvm, merge, end) ? role_of(merge_native(merge, end)->name) : NULL;
	if (!label)
		return 0;
	for (size_t i = 0; i < end; i++)
		merge_put(merge, merge_native(merge, i));
	err = put(merge, plain_frame(merge->pool, label));
	for (size_t i = end; i < merge->depth; i++) {
		if (merge->keep_plumbing || !is_in_jvm(jvm, merge, i))
			merge_put(merge, merge_native(merge, i));
	}
	return err;
}

static int jvm_merge(void *state, struct stack_merge *merge)
{
	struct jvm *jvm = state;

	return end_of_ours(jvm, merge->unwinder, merge->depth) ? merge_methods(jvm, merge)
							       : label_thread(jvm, merge);
}

const struct runtime java_runtime = {
	.language = "Java",
	.recognize = jvm_recognize,
	.state_size = sizeof(struct jvm),
	.shared_size = sizeof(struct jvms),
	.attach = jvm_attach,
	.detach = jvm_detach,
	.release = jvm_release,
	.step = jvm_step,
	.name = jvm_name,
	.merge = jvm_merge,
	.jit_hint =
		"Java methods show as [jit] unless asp may read the JVM's memory, and it is HotSpot 11, 17, 21 or 25; start any other with -XX:+PreserveFramePointer and write a perf map with: jcmd PID Compiler.perfmap",
};
