/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
/* Requests that outlive the call that submits them: those of io_uring and of io_submit(). */
#pragma once

#include "files_account.bpf.h"

/* Newer than vmlinux.h. */
#define IORING_OP_READV_FIXED 60
#define IORING_OP_WRITEV_FIXED 61

#define MAX_IOCBS 65536
#define MAX_IOVECS 1024

/* A request gets its file only when it is issued, and may complete in any task. */
struct uring_request {
	struct files_io io;
	struct file_ref ref;
	__u64 submitted_ns;
	__u64 user_data;
	__u32 stack_odds;
};

GROWING_HASH(__u64, struct uring_request, 65536) uring_requests SEC(".maps");

static __always_inline __u32 uring_op(__u32 opcode)
{
	switch (opcode) {
	case IORING_OP_READ:
	case IORING_OP_READV:
	case IORING_OP_READ_FIXED:
	case IORING_OP_READV_FIXED:
		return FILE_READ;
	case IORING_OP_WRITE:
	case IORING_OP_WRITEV:
	case IORING_OP_WRITE_FIXED:
	case IORING_OP_WRITEV_FIXED:
		return FILE_WRITE;
	case IORING_OP_FSYNC:
	case IORING_OP_SYNC_FILE_RANGE:
		return FILE_SYNC;
	}
	return FILE_NO_OP;
}

static __always_inline __u64 uring_flags(struct io_kiocb *req)
{
	return BPF_CORE_READ_BITFIELD_PROBED(req, flags);
}

/* Whether it is known already to be for a socket or the like. */
static __always_inline bool uring_is_for_stream(struct io_kiocb *req, struct task_struct *task)
{
	struct file *file;

	if (uring_flags(req) & REQ_F_FIXED_FILE)
		return false;
	file = task_file(task, req->cqe.fd);
	return file && !file_is_stored(file);
}

static __noinline void uring_note(struct io_kiocb *req, __u64 key, __u32 pid, __u32 stack_odds)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct uring_request *request = tally_get(&uring_requests, &key);

	if (!request)
		return;
	/* The last request at this address ended unseen, as when the completion queue is full. */
	if (request->submitted_ns)
		count_lost(LOST_UNSEEN);
	request->io =
		(struct files_io){ .key = { .op = uring_op(req->opcode), .via = VIA_IO_URING } };
	io_describe(&request->io, task, pid);
	file_ref_init(&request->ref, task);
	request->user_data = req->cqe.user_data;
	request->stack_odds = stack_odds;
	request->submitted_ns = bpf_ktime_get_ns();
}

static __always_inline void uring_submitted(void *ctx, struct io_kiocb *req, __u32 pid)
{
	__u64 key = (__u64)pointer_at(&req);

	if (uring_is_for_stream(req, bpf_get_current_task_btf()))
		return;
	if (uring_flags(req) & REQ_F_CQE_SKIP)
		count_lost(LOST_UNSEEN);
	else
		uring_note(req, key, pid, settings.stacks ? stack_send_early(ctx, key) : 0);
}

static __always_inline void uring_completed(__u64 key)
{
	struct uring_request *request = bpf_map_lookup_elem(&uring_requests, &key);
	struct io_kiocb *req = (void *)key;
	struct files_io *io;
	struct file *file;

	if (!request)
		return;
	io = &request->io;
	io->key.epoch = window_epoch();
	file = BPF_CORE_READ(req, file);
	if (io->key.op != uring_op(BPF_CORE_READ(req, opcode)) ||
	    request->user_data != BPF_CORE_READ(req, cqe.user_data)) {
		count_lost(LOST_UNSEEN);
	} else if (io->key.epoch && file_is_stored(file)) {
		file_ref_set_file(&request->ref, file);
		io->key.file = file_id(&request->ref);
		io->latency_ns = bpf_ktime_get_ns() - request->submitted_ns;
		io_set_result(io, BPF_CORE_READ(req, cqe.res));
		io_claim_stack(io, key, request->stack_odds);
		io_account(io, &request->ref, AT_COMPLETION);
	}
	bpf_map_delete_elem(&uring_requests, &key);
}

struct iovec_sum {
	const struct iovec *iovecs;
	__u64 bytes;
};

static long add_iovec(__u32 index, struct iovec_sum *sum)
{
	struct iovec iovec;

	bpf_probe_read_user(&iovec, sizeof(iovec), sum->iovecs + index);
	sum->bytes += iovec.iov_len;
	return 0;
}

/* No tracepoint shows the end of such a request, so it counts as having moved what it asked to. */
static __noinline struct file *iocb_read(struct files_io *io, __u64 slot)
{
	struct iovec_sum sum = {};
	struct iocb iocb;
	void *address;

	if (bpf_probe_read_user(&address, sizeof(address), (void *)slot) ||
	    bpf_probe_read_user(&iocb, sizeof(iocb), address)) {
		count_lost(LOST_UNSEEN);
		return NULL;
	}
	switch (iocb.aio_lio_opcode) {
	case IOCB_CMD_PREAD:
	case IOCB_CMD_PREADV:
		io->key.op = FILE_READ;
		break;
	case IOCB_CMD_PWRITE:
	case IOCB_CMD_PWRITEV:
		io->key.op = FILE_WRITE;
		break;
	case IOCB_CMD_FSYNC:
	case IOCB_CMD_FDSYNC:
		io->key.op = FILE_SYNC;
		break;
	default:
		return NULL;
	}
	sum.iovecs = (void *)iocb.aio_buf;
	if (iocb.aio_lio_opcode >= IOCB_CMD_PREADV)
		bpf_loop(min(iocb.aio_nbytes, MAX_IOVECS), add_iovec, &sum, 0);
	else
		sum.bytes = iocb.aio_nbytes;
	io->sums = (struct files_sums){ .count = 1, .bytes = sum.bytes };
	return task_file(bpf_get_current_task_btf(), iocb.aio_fildes);
}

/* Not static, so that it is verified once and not for each turn of its loop. */
__noinline int iocb_account(struct files_io *io, struct file_ref *ref, __u64 slot)
{
	struct file *file;

	if (!io || !ref)
		return 0;
	file = iocb_read(io, slot);
	if (!file_is_stored(file))
		return 0;
	file_ref_set_file(ref, file);
	io->key.file = file_id(ref);
	io_account(io, ref, AT_CALL);
	return 0;
}

struct iocb_list {
	struct files_io *io;
	struct file_ref *ref;
	__u64 slots;
};

static long account_next_iocb(__u32 index, struct iocb_list *list)
{
	iocb_account(list->io, list->ref, list->slots + index * sizeof(void *));
	return 0;
}

/* For the @count requests that io_submit() has taken from the array @slots. */
static __always_inline void aio_submitted(struct files_io *io, struct file_ref *ref, __u64 slots,
					  long count)
{
	struct iocb_list list = { io, ref, slots };

	io->key.via = VIA_AIO;
	io->latency_ns = -1;
	if (count > 0)
		bpf_loop(min(count, MAX_IOCBS), account_next_iocb, &list, 0);
}
