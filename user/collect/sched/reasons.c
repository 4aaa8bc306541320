// SPDX-License-Identifier: MIT
/* The tables by which bpf/sched_reason.bpf.h classifies a wait. */
#include <sys/syscall.h>

#include "collect/sched/probe.h"

/* Newer than some C libraries, and the same on every architecture. */
#define NR_EPOLL_PWAIT2 441
#define NR_FUTEX_WAITV 449
#define NR_FUTEX_WAIT 455

#define CALLS(...)              \
	(const int[])           \
	{                       \
		__VA_ARGS__, -1 \
	}

/* clang-format off */
static const struct {
	__u8 rule;
	const int *numbers;
} calls[] = {
	{ WAIT_POLL, CALLS(SYS_ppoll, SYS_pselect6, SYS_epoll_pwait, NR_EPOLL_PWAIT2,
			   SYS_io_uring_enter) },
	{ WAIT_TIMER, CALLS(SYS_nanosleep, SYS_clock_nanosleep) },
	{ WAIT_CONDITION, CALLS(NR_FUTEX_WAITV, NR_FUTEX_WAIT) },
	{ WAIT_EVENT, CALLS(SYS_msgrcv, SYS_mq_timedreceive, SYS_restart_syscall, SYS_rt_sigsuspend,
			    SYS_rt_sigtimedwait, SYS_wait4, SYS_waitid) },
#ifdef __x86_64__
	{ WAIT_POLL, CALLS(SYS_poll, SYS_select, SYS_epoll_wait) },
	{ WAIT_EVENT, CALLS(SYS_pause) },
#endif
	{ WAIT_ACCEPT | CALL_HAS_FD, CALLS(SYS_accept, SYS_accept4) },
	{ WAIT_NETWORK | CALL_HAS_FD, CALLS(SYS_connect, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg,
					    SYS_sendto, SYS_sendmsg, SYS_sendmmsg) },
	{ WAIT_DISK, CALLS(SYS_sync, SYS_msync, SYS_io_submit, SYS_io_getevents,
			   SYS_io_pgetevents) },
	{ WAIT_DISK | CALL_HAS_FD, CALLS(SYS_fsync, SYS_fdatasync, SYS_syncfs, SYS_sync_file_range,
					 SYS_fallocate, SYS_ftruncate) },
	{ CALL_ON_FILE | CALL_HAS_FD, CALLS(SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2,
					    SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev,
					    SYS_pwritev2, SYS_sendfile, SYS_splice,
					    SYS_copy_file_range) },
	{ CALL_FUTEX, CALLS(SYS_futex) },
	{ CALL_FLOCK, CALLS(SYS_flock) },
	{ CALL_FCNTL, CALLS(SYS_fcntl) },
	{ CALL_SEMOP, CALLS(SYS_semop, SYS_semtimedop) },
};

static const __u32 event_loop_calls[NR_EVENT_LOOP_CALLS] = {
	SYS_epoll_pwait, NR_EPOLL_PWAIT2, SYS_io_uring_enter,
#ifdef __x86_64__
	SYS_epoll_wait,
#else
	SYS_epoll_pwait,
#endif
};

/* Prefixes, since functions get renamed and the compiler adds suffixes. */
static const struct {
	char prefix[CODE_PREFIX_SIZE + 1];
	enum code_kind kind;
} functions[NR_CODE_RULES] = {
	{ "do_swap_page", CODE_SWAP }, { "shmem_swapin", CODE_SWAP },
	{ "swap_write", CODE_SWAP }, { "__swap_write", CODE_SWAP },
	{ "filemap_fault", CODE_FILE_FAULT },
	{ "__mutex_lock", CODE_LOCK }, { "rt_mutex_slow", CODE_LOCK }, { "rwsem_down_", CODE_LOCK },
	{ "percpu_rwsem_wai", CODE_LOCK }, { "__down", CODE_LOCK },
	{ "rpc_wait_bit", CODE_NETWORK }, { "__lock_sock", CODE_NETWORK },
	{ "request_wait_ans", CODE_MOUNT }, { "fuse_simple_", CODE_MOUNT },
	{ "__fuse_simple_", CODE_MOUNT }, { "fuse_file_", CODE_MOUNT }, { "fuse_read", CODE_MOUNT },
	{ "nfs_", CODE_MOUNT }, { "__nfs_", CODE_MOUNT }, { "nfs4_", CODE_MOUNT },
	{ "cifs_", CODE_MOUNT }, { "ceph_", CODE_MOUNT }, { "v9fs_", CODE_MOUNT },
	{ "__hrtimer_run_qu", CODE_TIMER }, { "hrtimer_wakeup", CODE_TIMER },
	{ "call_timer_fn", CODE_TIMER },
	{ "asm_sysvec_", CODE_INTERRUPT }, { "asm_common_inter", CODE_INTERRUPT },
	{ "fred_extint", CODE_INTERRUPT }, { "el1h_64_irq", CODE_INTERRUPT },
	{ "el0t_64_irq", CODE_INTERRUPT }, { "el0t_32_irq", CODE_INTERRUPT },
};
/* clang-format on */

void reason_rules_fill(struct reason_rules *rules)
{
	memset(rules->calls, WAIT_OTHER, sizeof(rules->calls));
	memcpy(rules->event_loop_calls, event_loop_calls, sizeof(event_loop_calls));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		for (const int *number = calls[i].numbers; *number >= 0; number++)
			rules->calls[*number] = calls[i].rule;
	}
	for (size_t i = 0; i < NR_CODE_RULES; i++) {
		struct code_rule *rule = &rules->code[i];

		memcpy(rule->prefix, functions[i].prefix, sizeof(rule->prefix));
		memset(rule->mask, 0xff, strlen(functions[i].prefix));
		rule->kind = functions[i].kind;
	}
}
