// SPDX-License-Identifier: MIT
#include "stack/runtime/go/thread.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/uio.h>

#include "stack/runtime/heap/find.h"

#include "go_thread.h"

#define MAX_TLS_BYTES (64 << 10)
#define MAX_SLEEPER_BYTES (256 << 10)
/* A thread that is just starting or ending has no g. */
#define MAX_SEARCHES 16
#define SEARCH_PAUSE_NS (100 * NSEC_PER_MSEC)

struct thread_job {
	pid_t tid;
	uint64_t g_register;
	int32_t tls_offset;
	struct go_extent extent;
	struct go_thread thread;
};

static bool try_offset(struct thread_job *job, struct memory *memory, int32_t offset)
{
	struct go_extent *extent = &job->extent;

	extent->g = offset == GO_IN_REGISTER ? job->g_register
					     : heap_word(memory, extent->thread_pointer + offset);
	extent->m = go_thread_of(memory, extent->g);
	if (extent->m)
		job->tls_offset = offset;
	return extent->m;
}

/* The storage of the program and of its first libraries runs from the usual place outwards. */
static bool find_g(struct thread_job *job, struct memory *memory)
{
	int32_t step = GO_TLS_OFFSET < 0 ? -(int32_t)sizeof(uint64_t) : (int32_t)sizeof(uint64_t);

	if (try_offset(job, memory, job->tls_offset))
		return true;
	for (int32_t offset = GO_TLS_OFFSET;
	     job->extent.thread_pointer && abs(offset) < MAX_TLS_BYTES; offset += step) {
		if (try_offset(job, memory, offset))
			return true;
	}
	return try_offset(job, memory, GO_IN_REGISTER);
}

static int search_job(void *arg)
{
	struct thread_job *job = arg;
	struct memory memory = { .tid = job->tid };

	return find_g(job, &memory) ? 0 : -ENOENT;
}

static int sleeper_job(void *arg)
{
	struct thread_job *job = arg;
	struct memory memory = { .tid = job->tid };
	struct go_extent *extent = &job->extent;
	struct iovec to, from;
	ssize_t size;

	if (!find_g(job, &memory))
		return -ENOENT;
	go_read_thread(&memory, extent->m, &job->thread);
	go_find_extent(&memory, &job->thread, extent);
	if (extent->other_sp >= extent->other_top)
		return 0;
	to.iov_len = MIN(extent->other_top - extent->other_sp, extent->room);
	to.iov_base = malloc(to.iov_len);
	if (!to.iov_base)
		return -ENOMEM;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	from = (struct iovec){ (void *)extent->other_sp, to.iov_len };
	size = process_vm_readv(job->tid, &to, 1, &from, 1, 0);
	helper_send(0, to.iov_base, MAX(size, 0));
	free(to.iov_base);
	return 0;
}

static struct thread_job job_for(const struct go_process *go, const struct stack_sample *sample)
{
	return (struct thread_job){
		.tid = (pid_t)sample->tid,
		.g_register = ARCH_LINK_REGISTER ? sample->regs[GO_G_REGISTER] : 0,
		.tls_offset = go->tls_offset,
		.extent = { .sp = sample->regs[ARCH_SP],
			    .thread_pointer = sample->thread_pointer,
			    .first_stack_top = UINT64_MAX,
			    .room = MAX_SLEEPER_BYTES },
	};
}

static int tell_bpf(struct go_process *go)
{
	const struct heap_layout layout = { .walker = WALK_GO, .go_tls_offset = go->tls_offset };
	const struct bpf_map *map = go->process->loader->layout_map;
	int err = heap_find_exec_key(&go->process->ids, &go->key);

	/* An interpreter that has loaded a library written in Go keeps its place. */
	go->told_bpf = !err && map &&
		       !bpf_map__update_elem(map, &go->key, sizeof(go->key), &layout,
					     sizeof(layout), BPF_NOEXIST);
	return err;
}

int go_search_tls(struct go_process *go, const struct stack_sample *sample)
{
	struct timed_read read = { .since_ns = go->process->born_ns, .optional = true };
	struct thread_job job = job_for(go, sample);
	struct helper_job run = HELPER_JOB(search_job, &job, TARGET_PATIENCE_NS);
	int err;

	if (go->nr_searches == MAX_SEARCHES ||
	    clock_ns(CLOCK_MONOTONIC) < go->searched_ns + SEARCH_PAUSE_NS ||
	    !process_begin_read(go->process, &read))
		return 0;
	go->searched_ns = read.start_ns;
	err = helper_run(&run);
	go->nr_searches = err ? go->nr_searches + 1 : MAX_SEARCHES;
	go->tls_offset = job.tls_offset;
	if (!err && go->tls_offset != GO_TLS_OFFSET)
		err = tell_bpf(go);
	return process_end_read(go->process, &read, err);
}

void go_forget_tls(struct go_process *go)
{
	if (go->told_bpf)
		bpf_map__delete_elem(go->process->loader->layout_map, &go->key, sizeof(go->key), 0);
}

int go_read_sleeper(struct go_process *go, const struct stack_sample *sample,
		    struct go_thread *thread, struct stack_copy *other)
{
	struct timed_read read = { .since_ns = go->process->born_ns };
	struct thread_job job = job_for(go, sample);
	struct helper_job run = HELPER_JOB(sleeper_job, &job, TARGET_PATIENCE_NS);
	int err;

	if (!process_begin_read(go->process, &read))
		return 0;
	err = helper_run(&run);
	*thread = job.thread;
	*other = (struct stack_copy){ run.outputs[0].bytes, job.extent.other_sp,
				      run.outputs[0].size };
	return process_end_read(go->process, &read, err);
}
