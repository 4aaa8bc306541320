// SPDX-License-Identifier: (MIT OR GPL-2.0-only)
/*
 * Follows what each thread does with files. A system call is timed from sys_enter to sys_exit. In
 * between, sched_switch adds up how long it sleeps, and the page cache's tracepoint what it has to
 * read in. The same two hooks, outside any call, see the page faults in mapped files.
 */
#include "files_thread.bpf.h"

SEC("tp_btf/sys_enter")
int BPF_PROG(files_enter, struct pt_regs *regs, long number)
{
	struct file_call call = file_call_of(number);
	struct task_struct *task;
	struct thread *thread;

	if (!call.op)
		return 0;
	task = bpf_get_current_task_btf();
	thread = thread_of(task);
	if (!thread || !target_matches(task))
		return 0;
	if (syscall_is_compat(task, regs))
		saw_compat_call = true;
	else if (call_prepare(thread, task, regs, call))
		operation_begin(thread, task, call, call_start_ns(thread, regs, number));
	return 0;
}

/* The side that a copy writes to. What the call waited for is charged once, to the first side. */
static __always_inline void account_destination(struct thread *thread, struct task_struct *task,
						__u32 fd)
{
	struct file *file = task_file(task, fd);
	struct files_io *io = &thread->io;

	if (!file_is_stored(file))
		return;
	if (file_ref_is_set(&thread->ref))
		io->sums.blocked_ns = io->token = 0;
	io->sums.misses = io->sums.missed_bytes = 0;
	file_ref_set_file(&thread->ref, file);
	io->key.op = FILE_WRITE;
	io->key.file = file_id(&thread->ref);
	io_account(io, &thread->ref, AT_CALL);
}

/* For a call that has no row on this CPU. Returns as io_account() does. */
static __noinline bool account_call(struct thread *thread, struct task_struct *task, long result)
{
	struct pt_regs *regs = task_regs(task);
	__u64 args[] = { syscall_args(regs) };
	struct file_ref *ref = &thread->ref;
	struct file_call call = thread->call;
	struct files_io *io = &thread->io;
	bool is_busy = false;

	operation_locate(ref, thread, task, true);
	if (call.args == ARGS_IOCBS) {
		aio_submitted(io, ref, args[2], result);
		return false;
	}
	if (call.op == FILE_OPEN && result >= 0 && file_is_stored(task_file(task, result))) {
		file_ref_set_file(ref, task_file(task, result));
		ref->name = 0;
	}
	/* If another thread has closed the descriptor, a row may still have the name. */
	if (thread->id || file_ref_is_set(ref)) {
		io->key.file = thread->id ?: file_id(ref);
		is_busy = io_account(io, ref, AT_CALL);
	}
	if (call_copies(call))
		account_destination(thread, task, call.args == ARGS_SENDFILE ? args[0] : args[2]);
	return is_busy && thread->id;
}

static __always_inline void call_take_stack(void *ctx, struct thread *thread,
					    struct task_struct *task)
{
	struct files_io *io = &thread->io;

	if (thread->call.args == ARGS_IOCBS)
		return;
	io->weight = stack_draw(settings.stacks == WEIGH_TIME ? io->latency_ns : io->sums.bytes);
	if (io->weight)
		io->token = stack_send(ctx, stack_token(task));
}

/* A kernel may withhold a switch. The call then counts, but that sleep has no length. */
static __always_inline void call_check_sleeps(struct thread *thread, struct task_struct *task)
{
	if (!thread->asleep_ns && thread->sleeps == task->nvcsw)
		return;
	count_lost(LOST_UNSEEN);
	thread->slept = true;
	thread->asleep_ns = 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(files_exit, struct pt_regs *regs, long result)
{
	__u64 started_ns, latency_ns;
	const struct window *window;
	struct task_struct *task;
	struct thread *thread;
	struct files_row *row;
	struct files_io *io;
	__u32 epoch;

	if (!file_call_of(syscall_number(regs)).op)
		return 0;
	task = bpf_get_current_task_btf();
	thread = thread_of(task);
	window = window_get();
	if (!thread || !thread->started_ns || !window)
		return 0;
	started_ns = thread->started_ns;
	thread->started_ns = 0;
	call_check_sleeps(thread, task);
	/* These come from the socket or pipe at a copy's other end. */
	if (call_copies(thread->call) &&
	    (result == -EAGAIN || result == -EPIPE || result == -ECONNRESET))
		result = 0;
	/* A new file can have an old one's addresses, and its name in another directory. */
	if (thread->call.op == FILE_OPEN && result >= 0)
		thread->known[result & (NR_KNOWN_FILES - 1)].stamp = 0;
	epoch = READ_ONCE(window->epoch);
	if (!epoch_is_open(epoch) ||
	    !(call_always_counts(thread->call) || thread->slept || result < 0))
		return 0;
	if (started_ns == UNTIMED && !settings.stacks &&
	    account_repeat(call_file(thread), epoch, result))
		return 0;
	latency_ns = started_ns == UNTIMED ? call_file(thread)->quick_ns
					   : time_since(started_ns, bpf_ktime_get_ns(), window);
	io = &thread->io;
	operation_describe(io, thread, task, epoch, latency_ns);
	io_set_result(io, result);
	if (settings.stacks)
		call_take_stack(ctx, thread, task);
	row = thread->id && !io->token ? local_row_find(&local_rows, &io->key) : NULL;
	if (!row) {
		if (account_call(thread, task, result))
			local_row(&local_rows, &io->key);
		return 0;
	}
	row_add(row, io, false);
	if (started_ns != UNTIMED)
		call_note_if_quick(thread, row);
	return 0;
}

/* Whether a task that is in no system call may be in a page fault. */
static __always_inline bool task_may_fault(struct task_struct *task)
{
	return !(task->flags & (PF_NO_USER_CODE | PF_EXITING)) &&
	       syscall_number(task_regs(task)) < 0 && target_matches(task);
}

static __always_inline bool fault_begin(struct thread *thread, struct task_struct *task)
{
	thread->file = task_may_fault(task) ? (__u64)task_faulting_file(task) : 0;
	if (!thread->file)
		return false;
	thread->id = thread->stack_odds = 0;
	operation_begin(thread, task, (struct file_call){ .op = FILE_FAULT, .args = ARGS_ADDRESS },
			bpf_ktime_get_ns());
	return true;
}

static __always_inline void switch_out(void *ctx, struct task_struct *task, __u32 state)
{
	struct thread *thread = task->mm ? thread_of(task) : NULL;

	if (!thread)
		return;
	call_start_clock(thread);
	thread->sleeps = task->nvcsw;
	if (!state_is_sleep(state))
		return;
	if (thread->started_ns && thread->call.op == FILE_FAULT) {
		count_lost(LOST_UNSEEN); /* the switch that ended its last sleep */
		thread->started_ns = thread->asleep_ns = 0;
	}
	if (!thread->started_ns) {
		if (!fault_begin(thread, task))
			return;
		if (settings.stacks == WEIGH_TIME && window_epoch())
			thread->stack_odds = stack_send_early(ctx, stack_token(task));
	}
	/* In a copy, such a sleep is for the socket or pipe at the other end. */
	if (call_copies(thread->call) && !state_is_uninterruptible(state))
		return;
	thread->slept = true;
	thread->asleep_ns = bpf_ktime_get_ns();
}

/* No hook shows a fault's end, so each of its sleeps is an operation. */
static __noinline void account_fault(struct thread *thread, struct task_struct *task,
				     __u64 latency_ns)
{
	struct files_io *io = &thread->io;

	operation_describe(io, thread, task, window_epoch(), latency_ns);
	if (!io->key.epoch)
		return;
	file_ref_init(&thread->ref, task);
	file_ref_set_mapped_file(&thread->ref, (void *)thread->file);
	io->key.file = file_id(&thread->ref);
	io_claim_stack(io, stack_token(task), thread->stack_odds);
	io_account(io, &thread->ref, AT_SWITCH);
}

static __always_inline void switch_in(struct task_struct *task)
{
	struct thread *thread = task->mm ? thread_of(task) : NULL;
	const struct window *window = window_get();
	__u64 away_ns;

	if (!thread || !thread->asleep_ns || !window)
		return;
	away_ns = time_since(thread->asleep_ns, bpf_ktime_get_ns(), window);
	thread->asleep_ns = 0;
	thread->blocked_ns += away_ns - min(task_queued_ns(task), away_ns);
	if (thread->call.op != FILE_FAULT)
		return;
	thread->started_ns = 0;
	account_fault(thread, task, away_ns);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(files_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	switch_out(ctx, prev, switch_out_state(ctx, preempt, prev));
	switch_in(next);
	return 0;
}

/* Before Linux 6.6. */
struct folio___6_1 {
	unsigned char _folio_order;
} __attribute__((preserve_access_index));

static __always_inline __u64 folio_bytes(struct folio *folio)
{
	struct folio___6_1 *old = (void *)folio;
	__u64 flags = (__u64)pointer_at(folio), order;

	if (!(flags >> bpf_core_enum_value(enum pageflags, PG_head) & 1))
		return settings.page_size;
	if (bpf_core_field_exists(old->_folio_order))
		order = BPF_CORE_READ(old, _folio_order);
	else
		order = BPF_CORE_READ(folio, _flags_1);
	return (__u64)settings.page_size << (order & 63);
}

/*
 * A call also adds the file system's own blocks to the cache, and those that a copy writes. Under
 * overlayfs the data is that of another inode, which has the same size.
 */
static __always_inline bool folio_is_of(struct folio *folio, struct file *file)
{
	struct inode *host = BPF_CORE_READ(folio, mapping, host);
	struct inode *inode = BPF_CORE_READ(file, f_mapping, host);

	return host == inode || (BPF_CORE_READ(inode, i_sb, s_stack_depth) &&
				 BPF_CORE_READ(host, i_size) == BPF_CORE_READ(inode, i_size));
}

/* A fault may read ahead and never sleep, so each folio is added up at once. */
static __always_inline void account_fault_miss(void *ctx, struct thread *thread,
					       struct task_struct *task, struct folio *folio)
{
	__u64 fault = task->min_flt + task->maj_flt + 1;
	struct file *file = task_faulting_file(task);
	struct files_io *io = &thread->io;

	if (!file || !folio_is_of(folio, file))
		return;
	/* It is not switched out asleep meanwhile, so nothing else uses these two. */
	*io = (struct files_io){ .key = { .epoch = window_epoch(), .op = FILE_FAULT },
				 .latency_ns = -1 };
	if (!io->key.epoch)
		return;
	io->sums.bytes = io->sums.missed_bytes = folio_bytes(folio);
	io->sums.misses = thread->last_miss != fault;
	thread->last_miss = fault;
	io_describe(io, task, thread->pid);
	if (settings.stacks == WEIGH_BYTES) {
		io->weight = stack_draw(io->sums.bytes);
		io->token = io->weight ? stack_send(ctx, stack_token(task)) : 0;
	}
	file_ref_init(&thread->ref, task);
	file_ref_set_mapped_file(&thread->ref, file);
	io->key.file = file_id(&thread->ref);
	io_account(io, &thread->ref, AT_PAGE_CACHE);
}

SEC("tp_btf/mm_filemap_add_to_page_cache")
int BPF_PROG(files_cache_add, struct folio *folio)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = thread_of(task);

	if (!thread)
		return 0;
	call_start_clock(thread);
	if (task_may_fault(task))
		account_fault_miss(ctx, thread, task, folio);
	else if (thread->started_ns && thread->call.op == FILE_READ &&
		 folio_is_of(folio, task_file(task, call_source_fd(task_regs(task), thread->call))))
		thread->missed_bytes += folio_bytes(folio);
	return 0;
}

/* asp picks the tracepoint, which has been renamed. */
SEC("tp_btf")
int BPF_PROG(files_uring_submit, struct io_kiocb *req)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = uring_op(req->opcode) ? thread_of(task) : NULL;

	if (thread && target_matches(task) && window_epoch())
		uring_submitted(ctx, req, thread->pid);
	return 0;
}

SEC("tp_btf/io_uring_complete")
int BPF_PROG(files_uring_complete, void *ring, void *req)
{
	uring_completed((__u64)pointer_at(&req));
	return 0;
}

SEC("tp_btf/task_newtask")
int BPF_PROG(files_new_task, struct task_struct *task)
{
	thread_create(task);
	return 0;
}

/* Where "-- COMMAND" becomes a target. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(files_exec, struct task_struct *task)
{
	thread_create(task);
	return 0;
}

/* Run once the hooks are live, for the threads that exist and the operations that they sleep in. */
SEC("iter/task")
int files_adopt(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct thread *thread = task ? thread_create(task) : NULL;
	struct file_call call;
	struct pt_regs *regs;

	if (!task || !thread || thread->started_ns || task->flags & PF_NO_USER_CODE ||
	    !state_is_sleep(task->__state) || !target_matches(task))
		return 0;
	regs = task_regs(task);
	call = file_call_of(syscall_number(regs));
	if (call.op && !regs_are_compat(regs) && call_prepare(thread, task, regs, call))
		operation_begin(thread, task, call, bpf_ktime_get_ns());
	else if (!fault_begin(thread, task))
		return 0;
	thread->slept = true;
	thread->asleep_ns = thread->started_ns;
	/* It has woken meanwhile, and may be past the hook that would end the operation. */
	if (!state_is_sleep(READ_ONCE(task->__state)))
		thread->started_ns = thread->asleep_ns = 0;
	return 0;
}

/* Run at the end, for the threads that are asleep in an operation still. */
SEC("iter/task")
int files_pending(struct bpf_iter__task *ctx)
{
	const struct window *window = window_get();
	struct task_struct *task = ctx->task;
	struct thread *thread = task ? thread_of(task) : NULL;
	static struct files_io io; /* too large for the stack */
	static struct file_ref ref;
	struct files_event *event;
	__u64 latency_ns;

	if (!window || !task || !thread || !thread->started_ns || !thread->asleep_ns)
		return 0;
	latency_ns = time_since(thread->started_ns, window->edge_ns[window->epoch % WINDOW_EDGES],
				window);
	operation_locate(&ref, thread, task, false);
	if (!latency_ns || (thread->call.args <= ARGS_SPLICE && !file_ref_is_set(&ref)))
		return 0;
	operation_describe(&io, thread, task, 0, latency_ns);
	event = event_begin(&io, AT_ITERATOR);
	if (!event)
		return 0;
	file_name_fill(&event->name.head, &ref, FILES_PATH_LIMIT);
	bpf_seq_write(ctx->meta->seq, event, sizeof(*event));
	return 0;
}
