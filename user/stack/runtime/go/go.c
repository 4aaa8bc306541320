// SPDX-License-Identifier: MIT
/*
 * Unwinds Go's code by the frame sizes in its own table (elf/go_table.h), which also names it.
 *
 * A few functions of the runtime move to another stack. A sample has copies of two: the one that
 * the thread was on, and its goroutine's, or else its system stack. At each such function the
 * cursor crosses to where the other stack left off, as Go's own tracebacks do.
 */
#include <errno.h>

#include "stack/runtime.h"
#include "stack/runtime/go/thread.h"

#include "go_thread.h"

#define FRAME_CACHE_BITS 13
#define WORD sizeof(uint64_t)
/* What asmcgocall puts on the system stack before it calls C, at most. */
#define MAX_SWITCH_BYTES 80

#if ARCH_LINK_REGISTER
#define CALLBACK_SAVED_SP 16
#else
#define CALLBACK_SAVED_SP 0
#define VFORK_RETURN_REGISTER 12
/* In a ucontext. */
#define CONTEXT_FP 120
#define CONTEXT_SP 160
#define CONTEXT_PC 168
#endif

enum role {
	NOT_GO,
	PLAIN,
	ROOT,      /* it has no caller, or has given its goroutine up */
	SCHEDULER, /* the thread's goroutine, if it has one, is the next and not the caller */
	CLONE,     /* it also returns to the new thread */
	/* The rest may need the other stack. */
	MOVES_SP,      /* for a call to the vDSO or to C; its frame pointer stays */
	SYSTEM_CALLER, /* it calls a function on the system stack */
	MORESTACK,     /* the same, from a prologue that has no frame yet */
	CALLBACK,      /* C has called Go: it has a frame on each stack */
	C_CALLEE,      /* its frame is laid out as C's are */
	INJECTED,      /* a signal handler made it look as if the interrupted code had called it */
	HANDLER,       /* of signals */
	SIGRETURN,     /* where that returns to, unless the C library or the vDSO has the place */
};

static const struct {
	const char *name;
	enum role role;
} roles[] = {
	{ "gogo", ROOT },
	{ "runtime.mcall", ROOT },
	{ "runtime.execute", SCHEDULER },
	{ "runtime.clone", CLONE },
	{ "runtime.systemstack", SYSTEM_CALLER },
	{ "runtime.asmcgocall", SYSTEM_CALLER },
	{ "runtime.morestack", MORESTACK },
	{ "runtime.cgocallback", CALLBACK },
	{ "crosscall2", C_CALLEE },
	{ "runtime.asyncPreempt", INJECTED },
	{ "runtime.sigpanic", INJECTED },
	{ "runtime.sigtramp", HANDLER },
	{ "runtime.sigreturn", SIGRETURN },
	{ "runtime.sigreturn__sigaction", SIGRETURN },
};

struct cached_frame {
	uint64_t image_serial, offset;
	int32_t size;
	enum role role;
};

/* Of the stack being unwound. */
struct traceback {
	uint64_t serial;
	struct go_thread thread; /* its places move outwards as the cursor crosses */
	struct stack_copy own, other;
	bool was_read; /* a sleeper's thread */
	bool in_scheduler;
	bool has_lr; /* though it was not interrupted: morestack saved it */
};

struct go_shared {
	struct traceback traceback;
	void *sleeper_bytes;
	struct ratelimit reads;
	struct cached_frame frames[1 << FRAME_CACHE_BITS];
};

static enum role role_of(const struct go_frame *frame)
{
	for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
		if (!strcmp(frame->name, roles[i].name))
			return roles[i].role;
	}
	if (frame->flags & GO_TOP_FRAME)
		return ROOT;
	return frame->flags & GO_WRITES_SP && frame->size > 0 ? MOVES_SP : PLAIN;
}

static const struct cached_frame *find_frame(struct go_shared *shared, const struct location *at)
{
	const struct image *image = at->mapping->image;
	uint64_t offset = mapping_offset(at->mapping, at->addr), addr;
	struct cached_frame *slot =
		&shared->frames[hash_bits(offset + (image->serial << 32), FRAME_CACHE_BITS)];
	struct go_frame frame;
	int err = -ENOENT;

	if (slot->image_serial == image->serial && slot->offset == offset)
		return slot;
	if (image_address(image, offset, &addr))
		err = go_table_frame(image->go, &shared->reads, addr, &frame);
	if (err)
		*slot = (struct cached_frame){ err == -ENOENT ? image->serial : 0, offset,
					       .role = NOT_GO };
	else
		*slot = (struct cached_frame){ image->serial, offset, frame.size, role_of(&frame) };
	return slot;
}

static int begin_traceback(struct go_process *go, const struct unwinder *unwinder)
{
	const struct stack_sample *sample = unwinder->sample;
	const struct cursor *cursor = &unwinder->cursor;
	struct traceback *traceback = &go->shared->traceback;

	*traceback = (struct traceback){
		.serial = unwinder->serial,
		.own = { cursor->bytes, cursor->base, cursor->size },
	};
	if (sample->other_size) {
		traceback->thread = sample->go;
		traceback->other = (struct stack_copy){ cursor->bytes + cursor->size,
							sample->other_base, sample->other_size };
	}
	return sample->flags & STACK_GO ? 0 : go_search_tls(go, sample);
}

/* A sleeper's other stack is read only if it is needed. */
static int need_thread(struct go_process *go, const struct stack_sample *sample)
{
	struct traceback *traceback = &go->shared->traceback;
	int err;

	if (!(sample->flags & STACK_ASLEEP) || traceback->was_read)
		return 0;
	traceback->was_read = true;
	err = go_read_sleeper(go, sample, &traceback->thread, &traceback->other);
	free(go->shared->sleeper_bytes);
	go->shared->sleeper_bytes = (void *)traceback->other.bytes;
	return err;
}

/* Has the cursor read from whichever copy holds @sp. */
static void move_to(const struct traceback *traceback, struct cursor *cursor, uint64_t sp)
{
	const struct stack_copy *copy = &traceback->own;

	if (sp - copy->base >= copy->size && sp - traceback->other.base <= traceback->other.size &&
	    traceback->other.size)
		copy = &traceback->other;
	cursor->bytes = copy->bytes;
	cursor->base = copy->base;
	cursor->size = copy->size;
	cursor->regs[ARCH_SP] = sp;
}

/* Where a frame at @sp keeps its caller's frame pointer. */
static uint64_t frame_record(uint64_t sp, int32_t size)
{
	return sp + (ARCH_LINK_REGISTER ? 0 : size) - WORD;
}

static enum step step_out(struct traceback *traceback, struct cursor *cursor, int32_t size)
{
	uint64_t sp = cursor->regs[ARCH_SP], fp = cursor->regs[ARCH_FP], pc = cursor->regs[ARCH_RA];
	bool has_lr = cursor->interrupted || traceback->has_lr;

	traceback->has_lr = false;
#ifdef VFORK_RETURN_REGISTER
	/* The child would overwrite the return address, so it has been popped. */
	if (size == -(int32_t)WORD) {
		cursor_step_to(cursor, cursor->regs[VFORK_RETURN_REGISTER], sp, fp);
		return STEP_NEXT;
	}
#endif
	if (size < 0)
		return STEP_LOST;
	if (size)
		cursor_read(cursor, frame_record(sp, size), &fp);
	if (ARCH_LINK_REGISTER && !size) {
		if (!has_lr)
			return STEP_LOST;
	} else if (!cursor_read(cursor, sp + (ARCH_LINK_REGISTER ? 0 : size), &pc)) {
		/* Of a deep goroutine that did not save its place, only the outer end is here. */
		return sp >= traceback->thread.low && sp < traceback->other.base &&
				       go_is_on_goroutine(&traceback->thread, traceback->other.base)
			       ? STEP_CUT
			       : STEP_LOST;
	}
	cursor_step_to(cursor, pc, sp + size + (ARCH_LINK_REGISTER ? 0 : WORD), fp);
	return STEP_NEXT;
}

/* A frame that calls on the system stack lies on the goroutine's, where that left off. */
static enum step step_to_goroutine(struct traceback *traceback, struct cursor *cursor, int32_t size)
{
	const struct go_thread *thread = &traceback->thread;
	uint64_t sp = cursor->regs[ARCH_SP];

	if (thread->high && thread->system_sp - sp <= MAX_SWITCH_BYTES) {
		move_to(traceback, cursor, thread->sp);
		return go_is_on_goroutine(thread, thread->sp) ? step_out(traceback, cursor, size)
							      : STEP_LOST;
	}
	/* It had yet to switch, had come back, or was on the system stack all along. */
	if (cursor->interrupted)
		return step_out(traceback, cursor, size);
	return !ARCH_LINK_REGISTER && size && cursor_step_by_frame_pointer(cursor) ? STEP_NEXT
										   : STEP_LOST;
}

static enum step step_from_morestack(struct traceback *traceback, struct cursor *cursor,
				     const struct stack_sample *sample)
{
	const struct go_thread *thread = &traceback->thread;

	if (cursor->interrupted &&
	    (!thread->high || go_is_on_goroutine(thread, cursor->regs[ARCH_SP])))
		return ARCH_LINK_REGISTER ? STEP_LOST : step_out(traceback, cursor, 0);
	/* It was called to preempt the goroutine, and has gone on to the scheduler. */
	if (!thread->high || traceback->in_scheduler)
		return sample->flags & (STACK_GO | STACK_ASLEEP) ? STEP_DONE : STEP_LOST;
	cursor_step_to(cursor, thread->pc, thread->sp, 0);
	if (ARCH_LINK_REGISTER)
		cursor->regs[ARCH_RA] = thread->lr;
	traceback->has_lr = true;
	return STEP_NEXT;
}

/*
 * Its frame on the goroutine leads to the call that went out to C, which comes later. Its frame on
 * the system stack leads to the C code, and holds where that stack had left off before.
 */
static enum step step_from_callback(struct traceback *traceback, struct cursor *cursor,
				    int32_t size)
{
	struct go_thread *thread = &traceback->thread;
	uint64_t sp = cursor->regs[ARCH_SP];

	if (!thread->high && !cursor->interrupted)
		return STEP_LOST;
	if (go_is_on_goroutine(thread, sp)) {
		thread->sp = sp + size + (ARCH_LINK_REGISTER ? 0 : WORD);
		sp = thread->system_sp;
		move_to(traceback, cursor, sp);
	}
	if (sp == thread->system_sp) {
		if (!cursor_read(cursor, sp + CALLBACK_SAVED_SP, &sp))
			return STEP_LOST;
		thread->system_sp = sp;
	}
	return step_out(traceback, cursor, size);
}

static enum step step_from_c_callee(struct traceback *traceback, struct cursor *cursor,
				    int32_t size)
{
	uint64_t top, fp, pc;

	if (!ARCH_LINK_REGISTER || cursor->interrupted)
		return step_out(traceback, cursor, ARCH_LINK_REGISTER ? 0 : size);
	top = cursor->regs[ARCH_SP] + size;
	if (!cursor_read(cursor, top - 2 * WORD, &fp) || !cursor_read(cursor, top - WORD, &pc))
		return STEP_LOST;
	cursor_step_to(cursor, pc, top, fp);
	return STEP_NEXT;
}

static enum step step_from_injected(struct traceback *traceback, struct cursor *cursor,
				    int32_t size)
{
	enum step step = step_out(traceback, cursor, size);

	cursor->interrupted = true;
	/* The handler pushed the link register, to put the interrupted instruction in its place. */
	if (ARCH_LINK_REGISTER && step == STEP_NEXT) {
		if (!cursor_read(cursor, cursor->regs[ARCH_SP], &cursor->regs[ARCH_RA]))
			return STEP_LOST;
		cursor->regs[ARCH_SP] += 2 * WORD;
	}
	return step;
}

static enum step step_from_handler(struct traceback *traceback, struct cursor *cursor,
				   const struct location *at, int32_t size)
{
	const struct go_table *table = at->mapping->image->go;
	enum step step = step_out(traceback, cursor, size);
	uint64_t addr;

	/* It returns to the first instruction of a trampoline. If that is Go's, no rule says so. */
	cursor->interrupted =
		image_address(at->mapping->image, mapping_offset(at->mapping, cursor->pc), &addr) &&
		addr - table->text < table->text_size;
	return step;
}

static enum step step_from_sigreturn(struct cursor *cursor)
{
#ifdef CONTEXT_PC
	uint64_t context = cursor->regs[ARCH_SP], pc, sp, fp;

	if (cursor_read(cursor, context + CONTEXT_PC, &pc) &&
	    cursor_read(cursor, context + CONTEXT_SP, &sp) &&
	    cursor_read(cursor, context + CONTEXT_FP, &fp)) {
		cursor_step_to(cursor, pc, sp, fp);
		cursor->interrupted = true;
		return STEP_NEXT;
	}
#endif
	return STEP_LOST;
}

static enum step step_by_role(struct traceback *traceback, struct unwinder *unwinder,
			      const struct location *at, const struct cached_frame *frame)
{
	struct cursor *cursor = &unwinder->cursor;

	switch (frame->role) {
	case ROOT:
		return STEP_DONE;
	case SCHEDULER:
		traceback->in_scheduler = true;
		break;
	case CLONE:
		if (unwinder->depth == 1 && !cursor->regs[ARCH_RESULT])
			return STEP_DONE;
		break;
	case MOVES_SP:
		move_to(traceback, cursor, cursor->regs[ARCH_FP] - frame_record(0, frame->size));
		break;
	case SYSTEM_CALLER:
		return step_to_goroutine(traceback, cursor, frame->size);
	case MORESTACK:
		return step_from_morestack(traceback, cursor, unwinder->sample);
	case CALLBACK:
		return step_from_callback(traceback, cursor, frame->size);
	case C_CALLEE:
		return step_from_c_callee(traceback, cursor, frame->size);
	case INJECTED:
		return step_from_injected(traceback, cursor, frame->size);
	case HANDLER:
		return step_from_handler(traceback, cursor, at, frame->size);
	case SIGRETURN:
		return step_from_sigreturn(cursor);
	default:
		break;
	}
	return step_out(traceback, cursor, frame->size);
}

static int go_step(void *state, struct unwinder *unwinder, const struct location *at)
{
	struct go_process *go = state;
	struct traceback *traceback = &go->shared->traceback;
	struct cursor *cursor = &unwinder->cursor;
	const struct cached_frame *frame;
	enum step step;

	if (!at->mapping->image || !at->mapping->image->go)
		return STEP_DECLINED;
	frame = find_frame(go->shared, at);
	if (frame->role == NOT_GO)
		return STEP_DECLINED;
	if ((traceback->serial != unwinder->serial && begin_traceback(go, unwinder)) ||
	    (frame->role >= MOVES_SP && need_thread(go, unwinder->sample)))
		return -ENOMEM;
	/* A signal's frame in the C library may have led to the other stack. */
	move_to(traceback, cursor, cursor->regs[ARCH_SP]);
	step = step_by_role(traceback, unwinder, at, frame);
	move_to(traceback, cursor, cursor->regs[ARCH_SP]);
	return step;
}

static bool go_recognize(const struct mapping *mapping)
{
	return mapping->image && mapping->image->go;
}

/* It follows what the file has of the last segment. */
static uint64_t bss_of(const struct mapping *mapping)
{
	const struct image *image = mapping->image;
	uint64_t middle = mapping->start + (mapping->end - mapping->start) / 2, addr, end = 0;

	for (size_t i = 0; i < image->nr_segments; i++)
		end = MAX(end, image->segments[i].addr + image->segments[i].size);
	if (!image_address(image, mapping_offset(mapping, middle), &addr))
		return 0;
	return roundup(middle - addr + end, WORD);
}

static int go_attach(void *state, void *shared, struct process *process,
		     const struct mapping *mapping)
{
	struct go_process *go = state;

	if (!go->process)
		*go = (struct go_process){ process, shared, .tls_offset = GO_TLS_OFFSET,
					   .list.bss = bss_of(mapping) };
	return 0;
}

static void go_detach(void *state)
{
	go_forget_tls(state);
}

static void go_release(void *shared)
{
	free(((struct go_shared *)shared)->sleeper_bytes);
}

/* For programs older than Go 1.18, which have their symbols and frame pointers to go by. */
static bool go_is_thread_root(const char *function)
{
	static const char *const roots[] = { "runtime.goexit", "runtime.mstart", "runtime.rt0_go",
					     "runtime.mcall" };

	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		size_t len = strlen(roots[i]);

		if (!strncmp(function, roots[i], len) &&
		    (!function[len] || !strcmp(function + len, ".abi0")))
			return true;
	}
	return false;
}

const struct runtime go_runtime = {
	.language = "Go",
	.recognize = go_recognize,
	.state_size = sizeof(struct go_process),
	.shared_size = sizeof(struct go_shared),
	.attach = go_attach,
	.detach = go_detach,
	.release = go_release,
	.step = go_step,
	.is_thread_root = go_is_thread_root,
};
