// SPDX-License-Identifier: MIT
/*
 * A compiled method's frame has a fixed size, and the interpreter's has a frame pointer. Stubs come
 * in all shapes, so for those each is tried. No caller is believed unless it can have made the
 * call.
 */
#include "stack/runtime/hotspot/step.h"

#include "array.h"

#define WORD sizeof(uint64_t)
#define RECORD_SIZE (2 * WORD)
#define MAX_LOCALS_BYTES ((1 << 16) * WORD)
/* In words. A wider search would come upon the return addresses of earlier calls. */
#define MAX_STUB_PUSHES 6
#define MAX_METHOD_PUSHES 2

/* Words below the interpreter's frame pointer, and its registers. */
#define SENDER_SP_SLOT 1
#define METHOD_SLOT 3
#if defined(__x86_64__)
#define BYTECODE_SLOT 8
#define BYTECODE_REG 13
#define METHOD_REG 3
#define POPPED_RETURN_REG 0
#define SENDER_SP_REG(version) 13
#else
#define BYTECODE_SLOT 9
#define BYTECODE_REG 22
#define METHOD_REG 12
#define POPPED_RETURN_REG ARCH_RA
#define SENDER_SP_REG(version) ((version) < 21 ? 13 : 19)
#endif

/* The registers of a caller. Its pc is 0 if they could not be read. */
struct caller {
	uint64_t pc, sp, fp;
};

static struct cursor *cursor_of(const struct java_walk *walk)
{
	return &walk->unwinder->cursor;
}

/* 0 if it is not in the copy. */
static uint64_t word_at(const struct java_walk *walk, uint64_t address)
{
	uint64_t word = 0;

	cursor_read(cursor_of(walk), address, &word);
	return word;
}

static uint64_t code_address(uint64_t word)
{
	return word & ARCH_CODE_MASK;
}

static bool is_generated(const struct java_walk *walk, uint64_t word)
{
	return hotspot_heap_of(&walk->cache->layout, code_address(word));
}

/* Asking the helper takes far longer than reading, so this asks once for all that may be needed. */
static int fetch_code(struct java_walk *walk, uint64_t address)
{
	const struct cursor *cursor = cursor_of(walk);
	uint64_t skipped = MIN(cursor->regs[ARCH_SP] - cursor->base, cursor->size) / WORD;
	uint64_t *words = malloc((1 + ARCH_NR_REGS + cursor->size / WORD - skipped) * WORD);
	size_t count = 0;
	int err;

	if (!words)
		return -ENOMEM;
	words[count++] = address;
	for (size_t i = 0; cursor->interrupted && i < ARCH_NR_REGS; i++)
		words[count++] = cursor->regs[i];
	for (size_t i = skipped; i < cursor->size / WORD; i++)
		memcpy(&words[count++], cursor->bytes + i * WORD, WORD);
	/* A return address may lie just past its code. */
	for (size_t i = 1, mask = ARCH_CODE_MASK; i < count; i++)
		words[i] = (words[i] & mask) - 1;
	err = jvm_cache_fetch_blobs(walk->cache, words, count, walk->unwinder->time_ns);
	free(words);
	return err;
}

/* A blob that has been returned is fresh, so no fetch frees it while this stack is walked. */
static const struct blob *blob_at(struct java_walk *walk, uint64_t address)
{
	const struct known_blob *known;

	if (!is_generated(walk, address))
		return NULL;
	known = jvm_cache_blob(walk->cache, address, walk->unwinder->time_ns);
	if (!known && !walk->fetched) {
		walk->fetched = true;
		walk->err = fetch_code(walk, address);
		known = jvm_cache_blob(walk->cache, address, walk->unwinder->time_ns);
	}
	return known ? known->blob : NULL;
}

/* The caller whose frame pointer and return address are at @record. */
static struct caller by_record(const struct java_walk *walk, uint64_t record)
{
	return (struct caller){ code_address(word_at(walk, record + WORD)), record + RECORD_SIZE,
				word_at(walk, record) };
}

static struct caller by_size(const struct java_walk *walk, const struct blob *blob, uint64_t sp)
{
	return by_record(walk, sp + blob->frame_size - RECORD_SIZE);
}

/* Of code that has no frame, and has pushed that many words. */
static struct caller by_top(const struct java_walk *walk, size_t pushed)
{
	const uint64_t *regs = cursor_of(walk)->regs;
	uint64_t sp = regs[ARCH_SP] + pushed * WORD;

	if (ARCH_LINK_REGISTER)
		return (struct caller){ code_address(regs[ARCH_RA]), sp, regs[ARCH_FP] };
	return (struct caller){ word_at(walk, sp), sp + WORD, regs[ARCH_FP] };
}

/* The interpreter and its adapters move the stack pointer, and keep the caller's in a register. */
static struct caller by_registers(const struct java_walk *walk, int return_reg, int sp_reg,
				  bool prefer_top)
{
	const uint64_t *regs = cursor_of(walk)->regs;
	uint64_t top = by_top(walk, 0).pc, popped = code_address(regs[return_reg]);
	bool use_top = prefer_top ? is_generated(walk, top) : !is_generated(walk, popped);

	return (struct caller){ use_top ? top : popped, regs[sp_reg], regs[ARCH_FP] };
}

/* A method handle drops an argument, so the caller's stack pointer may lie within the record. */
static bool is_interpreted_frame(const struct java_walk *walk, uint64_t fp)
{
	uint64_t method = word_at(walk, fp - METHOD_SLOT * WORD);

	return method && !(method % WORD) && !is_generated(walk, method) &&
	       word_at(walk, fp - SENDER_SP_SLOT * WORD) - fp < MAX_LOCALS_BYTES &&
	       is_generated(walk, word_at(walk, fp + WORD));
}

/* HotSpot makes a deoptimised frame return to a handler, and saves the true address in it. */
static uint64_t true_return(const struct java_walk *walk, const struct blob *blob, uint64_t pc,
			    uint64_t sp)
{
	if (pc != blob->deopt_handlers[0] && pc != blob->deopt_handlers[1])
		return pc;
	return code_address(word_at(walk, sp + blob->orig_pc_offset));
}

static bool returns_to_site(const struct java_walk *walk, const struct blob *blob,
			    struct caller caller)
{
	uint64_t pc = true_return(walk, blob, caller.pc, caller.sp);
	const struct site *site = blob_site_after(blob, pc - 1);

	return site && blob->start + site->offset == pc;
}

static bool can_call_java(struct java_walk *walk, struct caller caller)
{
	const struct blob *blob = blob_at(walk, caller.pc - 1);

	if (!blob)
		return false;
	switch (blob->kind) {
	case BLOB_INTERPRETER:
		return caller.fp >= caller.sp && is_interpreted_frame(walk, caller.fp);
	case BLOB_COMPILED:
		return returns_to_site(walk, blob, caller);
	case BLOB_NATIVE_WRAPPER: /* the one that enters a virtual thread */
		return true;
	default:
		/* Any other is the barrier past which a virtual thread's frames are on the heap. */
		return caller.pc == walk->cache->layout.entry_return ||
		       strcasestr(blob->name, "upcall");
	}
}

/* Away from its sites, compiled code may have pushed a little below its frame. */
static struct caller by_size_and_pushes(struct java_walk *walk, const struct blob *blob,
					uint64_t sp)
{
	for (size_t pushed = 0; pushed <= MAX_METHOD_PUSHES; pushed++) {
		struct caller caller = by_size(walk, blob, sp + pushed * WORD);

		if (can_call_java(walk, caller))
			return caller;
	}
	return by_size(walk, blob, sp);
}

/* A call of a stub need not be at a site, so the proof is in the caller's own caller. */
static bool can_call_stub(struct java_walk *walk, struct caller caller)
{
	const struct blob *blob = blob_at(walk, caller.pc - 1);

	if (caller.sp < cursor_of(walk)->regs[ARCH_SP])
		return false;
	if (blob && (blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE_WRAPPER))
		return can_call_java(walk, by_size_and_pushes(walk, blob, caller.sp));
	return can_call_java(walk, caller);
}

static bool is_in_file(const struct java_walk *walk, struct caller caller)
{
	const struct mapping *mapping = addr_space_find(&walk->unwinder->process->space,
							caller.pc - 1, walk->unwinder->time_ns);

	return mapping && !mapping_is_generated(mapping);
}

static enum step return_to(struct java_walk *walk, struct caller caller)
{
	if (caller.sp < cursor_of(walk)->regs[ARCH_SP])
		return STEP_LOST;
	cursor_step_to(cursor_of(walk), caller.pc, caller.sp, caller.fp);
	return STEP_NEXT;
}

/* If the caller's code is gone, the next step marks it. */
static enum step return_from_method(struct java_walk *walk, struct caller caller)
{
	bool is_gone = is_generated(walk, caller.pc) && !blob_at(walk, caller.pc - 1);

	return is_gone || can_call_java(walk, caller) ? return_to(walk, caller) : STEP_LOST;
}

static enum step step_adapter(struct java_walk *walk)
{
	int sp_reg = SENDER_SP_REG(walk->cache->layout.version);
	const struct caller shapes[] = {
		by_top(walk, 0),
		by_registers(walk, POPPED_RETURN_REG, sp_reg, true),
		by_registers(walk, POPPED_RETURN_REG, sp_reg, false),
	};

	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		if (can_call_stub(walk, shapes[i]))
			return return_to(walk, shapes[i]);
	}
	return STEP_LOST;
}

static enum step step_stub(struct java_walk *walk, const struct blob *blob)
{
	const struct cursor *cursor = cursor_of(walk);
	uint64_t sp = cursor->regs[ARCH_SP], fp = cursor->regs[ARCH_FP];
	/* An interpreted frame's pointer may have outlasted any number of compiled frames. */
	bool may_have_record = fp >= sp && !is_interpreted_frame(walk, fp);
	struct caller shapes[5 + MAX_STUB_PUSHES];
	size_t count = 0;

	if (!cursor->interrupted && cursor->pc == walk->cache->layout.entry_return)
		return return_to(walk, by_record(walk, fp));
	if (cursor->interrupted)
		shapes[count++] = by_top(walk, 0);
	if (blob->frame_size)
		shapes[count++] = by_size(walk, blob, sp);
	if (may_have_record) {
		shapes[count++] = by_record(walk, fp);
		/* The barrier at a method's entry pushes a word before its frame pointer. */
		shapes[count] = by_record(walk, fp + WORD);
		shapes[count++].fp = word_at(walk, fp);
	}
	if (cursor->interrupted)
		shapes[count++] = by_record(walk, sp);
	for (size_t pushed = 1; cursor->interrupted && pushed <= MAX_STUB_PUSHES; pushed++)
		shapes[count++] = by_top(walk, pushed);
	for (size_t i = 0; i < count; i++) {
		if (can_call_stub(walk, shapes[i]))
			return return_to(walk, shapes[i]);
	}
	/* The JVM calls some stubs itself, and one stub may call another. */
	if (cursor->interrupted && is_in_file(walk, by_top(walk, 0)))
		return return_to(walk, by_top(walk, 0));
	if (may_have_record) {
		struct caller caller = by_record(walk, fp);
		const struct blob *other = blob_at(walk, caller.pc - 1);

		if (other ? other->kind == BLOB_STUB : is_in_file(walk, caller))
			return return_to(walk, caller);
	}
	return STEP_LOST;
}

static enum step step_interpreted(struct java_walk *walk, struct frame_row row,
				  struct java_frame *frame)
{
	const uint64_t *regs = cursor_of(walk)->regs;
	uint64_t fp = regs[ARCH_FP], method_slot = fp - METHOD_SLOT * WORD;
	struct caller caller;

	if (row.state == FRAME_ENTERING || row.state == FRAME_LEAVING) {
		caller =
			by_registers(walk, row.return_reg, row.sp_reg, row.state == FRAME_ENTERING);
		frame->method = row.state == FRAME_ENTERING ? regs[METHOD_REG] : 0;
	} else if (row.state == FRAME_LINKED ||
		   (!ARCH_LINK_REGISTER && method_slot < regs[ARCH_SP])) {
		caller = by_record(walk, fp);
		caller.sp = row.state == FRAME_LINKED ? regs[row.sp_reg]
						      : word_at(walk, fp - SENDER_SP_SLOT * WORD);
		frame->method = regs[METHOD_REG];
	} else if (is_interpreted_frame(walk, fp)) {
		caller = by_record(walk, fp);
		caller.sp = word_at(walk, fp - SENDER_SP_SLOT * WORD);
		frame->method = word_at(walk, method_slot);
		/* The register is saved only for calls of Java, and of most of the JVM. */
		frame->bytecode[0] = walk->passed_method ? 0 : regs[BYTECODE_REG];
		if (fp - BYTECODE_SLOT * WORD >= regs[ARCH_SP])
			frame->bytecode[1] = word_at(walk, fp - BYTECODE_SLOT * WORD);
	} else {
		return STEP_LOST;
	}
	if (frame->method)
		frame->kind = JAVA_INTERPRETED;
	return return_from_method(walk, caller);
}

static enum step step_compiled(struct java_walk *walk, const struct blob *blob,
			       struct frame_row row, struct java_frame *frame)
{
	const struct cursor *cursor = cursor_of(walk);
	uint64_t sp = cursor->regs[ARCH_SP], fp = cursor->regs[ARCH_FP];
	struct caller caller = by_size(walk, blob, sp);
	const struct site *site;

	frame->kind = JAVA_COMPILED;
	switch (row.state) {
	case FRAME_ABSENT:
		return return_from_method(walk, by_top(walk, 0));
	case FRAME_RECORD_ONLY:
		return return_from_method(walk, by_record(walk, sp));
	case FRAME_UNSAVED:
		caller.pc = ARCH_LINK_REGISTER ? by_top(walk, 0).pc : caller.pc;
		caller.fp = fp;
		return return_from_method(walk, caller);
	default:
		break;
	}
	site = blob_site_after(blob, cursor->interrupted
					     ? cursor->pc
					     : true_return(walk, blob, cursor->pc, sp) - 1);
	frame->scope = site ? site->scope : NO_SCOPE;
	if (cursor->interrupted ||
	    !returns_to_site(walk, blob, (struct caller){ cursor->pc, sp, fp }))
		caller = by_size_and_pushes(walk, blob, sp);
	/* These keep a frame pointer, and move the stack pointer as they please. */
	if (blob->kind == BLOB_NATIVE_WRAPPER && !can_call_java(walk, caller) &&
	    !is_interpreted_frame(walk, fp))
		caller = by_record(walk, fp);
	return return_from_method(walk, caller);
}

static enum step step_in_blob(struct java_walk *walk, const struct blob *blob,
			      struct java_frame *frame)
{
	const struct cursor *cursor = cursor_of(walk);
	struct frame_row row = { .state = FRAME_BUILT };

	if (cursor->interrupted)
		row = blob_row_at(blob, cursor->pc);
	switch (blob->kind) {
	case BLOB_STUB:
		return step_stub(walk, blob);
	case BLOB_ADAPTER:
		return cursor->interrupted ? step_adapter(walk) : step_stub(walk, blob);
	case BLOB_INTERPRETER:
		return step_interpreted(walk, row, frame);
	default:
		return cursor->interrupted && cursor->pc >= blob->stubs_start
			       ? step_stub(walk, blob)
			       : step_compiled(walk, blob, row, frame);
	}
}

int java_step(struct java_walk *walk, const struct location *at, struct java_frame *frame)
{
	const struct blob *blob = blob_at(walk, at->addr);
	enum step step = STEP_LOST;

	*frame = (struct java_frame){};
	if (blob) {
		*frame = (struct java_frame){ .kind = JAVA_STUB,
					      .address = at->addr,
					      .scope = NO_SCOPE };
		step = step_in_blob(walk, blob, frame);
	}
	walk->passed_method |= frame->kind != JAVA_STUB;
	return walk->err ?: (int)step;
}
