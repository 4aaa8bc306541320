// SPDX-License-Identifier: MIT
#include "sys/diagnose.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sys/capability.h"
#include "sys/kernel.h"
#include "sys/perf.h"
#include "util.h"

static bool may_load(void)
{
	return has_capability(CAP_BPF) || has_capability(CAP_SYS_ADMIN);
}

static bool may_trace(void)
{
	return has_capability(CAP_PERFMON) || has_capability(CAP_SYS_ADMIN);
}

static bool has_syscall(void)
{
	return syscall(SYS_bpf, -1, NULL, 0) >= 0 || errno != ENOSYS;
}

static bool syscall_is_allowed(void)
{
	return libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL) > 0;
}

static bool has_btf(void)
{
	return !access("/sys/kernel/btf/vmlinux", R_OK);
}

/* BTF that cannot be read says nothing against the kernel. */
static bool has_allocator(void)
{
	struct btf *btf = btf__load_vmlinux_btf();
	bool found = !btf || kernel_has_bpf_allocator(btf);

	btf__free(btf);
	return found;
}

/* Loads a bare call: it passes only if the kernel knows the helper and lets asp use it. */
static bool may_read_kernel(void)
{
	static const struct bpf_insn read_nothing[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X,
		  .dst_reg = BPF_REG_1,
		  .src_reg = BPF_REG_10 },
		{ .code = BPF_ALU64 | BPF_ADD | BPF_K, .dst_reg = BPF_REG_1, .imm = -8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2, .imm = 8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "asp_probe", "Dual MIT/GPL",
			       read_nothing, ARRAY_SIZE(read_nothing), NULL);

	return fd >= 0 && !close(fd);
}

static bool may_load_and_trace(void)
{
	return may_load() && may_trace();
}

static bool may_try_programs(void)
{
	return may_load_and_trace() && syscall_is_allowed();
}

/* In order: the first that is not met is the cause of any that follow. */
const struct requirement bpf_requirements[] = {
	{ "CAP_BPF", may_load, NULL, "missing capability CAP_BPF; run asp with sudo, or grant it" },
	{ "CAP_PERFMON", may_trace, NULL,
	  "missing capability CAP_PERFMON; run asp with sudo, or grant it" },
	{ "BPF", has_syscall, NULL,
	  "this kernel has no bpf() system call; it needs CONFIG_BPF_SYSCALL=y" },
	{ "BPF allowed", syscall_is_allowed, may_load_and_trace,
	  "bpf() is refused despite asp's capabilities, by a user namespace, seccomp or a security module; run asp on the host or in a privileged container" },
	{ "BTF", has_btf, NULL,
	  "no BTF at /sys/kernel/btf/vmlinux; mount sysfs, or boot a kernel with CONFIG_DEBUG_INFO_BTF=y" },
	{ "BPF allocator", has_allocator, has_btf,
	  "this kernel lacks the BPF memory allocator, which makes tracing safe; boot Linux 6.1 or later" },
	{ "no lockdown", may_read_kernel, may_try_programs,
	  "kernel lockdown forbids BPF to read kernel memory; boot with lockdown=integrity or none" },
	{},
};

const char *diagnose_bpf(void)
{
	if (!may_load() && !may_trace())
		return "missing capabilities CAP_BPF and CAP_PERFMON; run asp with sudo, or grant both";
	for (const struct requirement *need = bpf_requirements; need->name; need++) {
		if (!need->is_met())
			return need->otherwise;
	}
	return NULL;
}

static bool may_ptrace(void)
{
	return has_capability(CAP_SYS_PTRACE);
}

static bool may_read_any_file(void)
{
	return has_capability(CAP_DAC_READ_SEARCH) || has_capability(CAP_DAC_OVERRIDE);
}

/* Returns 0 or the error from opening the event on the CPU that asp is running on. */
static int try_event(const char *name)
{
	const struct event_part *part;
	struct problem problem;
	struct event event;
	int cpu = sched_getcpu(), fd = event_parse(name, &event, &problem);

	if (fd)
		return fd;
	part = event_part_on(&event, cpu);
	fd = part ? perf_open(&part->attr, -1, cpu, -1, 0) : -ENODEV;
	event_release(&event);
	return fd < 0 ? fd : close(fd);
}

static bool may_open_events(void)
{
	return !try_event("cpu-clock");
}

static bool has_pmu(void)
{
	return !try_event("cycles");
}

const struct requirement optional_requirements[] = {
	{ "CAP_SYS_PTRACE", may_ptrace, NULL,
	  "stacks of other users' processes are [incomplete]; run asp with sudo, or grant it" },
	{ "CAP_DAC_READ_SEARCH", may_read_any_file, NULL,
	  "stacks through files that asp's user cannot read are [incomplete]; run asp with sudo, or grant it" },
	{ "perf events", may_open_events, NULL,
	  "no profiles or machine-wide counters, and short-lived processes lack names; grant CAP_PERFMON, or CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2" },
	{ "PMU", has_pmu, may_open_events,
	  "no hardware counters, so profiles sample on the CPU clock; in a virtual machine, enable the virtual PMU or use a bare-metal instance" },
	{},
};
