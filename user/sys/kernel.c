// SPDX-License-Identifier: MIT
#include "sys/kernel.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "sys/perf.h"
#include "sys/sysfs.h"

#define KPROBE_PMU_TYPE "/sys/bus/event_source/devices/kprobe/type"

bool kernel_feature_allowed(const char *name)
{
	return !list_has(getenv("ASP_DISABLE"), name);
}

/* 0 if there is none. */
static __u32 find_type(const struct btf *btf, const char *name, __u32 kind)
{
	__s32 id = btf__find_by_name_kind(btf, name, kind);

	return id > 0 ? id : 0;
}

static bool has_member(const struct btf *btf, const struct btf_type *type, const char *field)
{
	for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];

		if (member->name_off ? !strcmp(btf__name_by_offset(btf, member->name_off), field)
				     : has_member(btf, btf__type_by_id(btf, member->type), field))
			return true;
	}
	return false;
}

bool kernel_has_field(const struct btf *btf, const char *structure, const char *field)
{
	__u32 id = find_type(btf, structure, BTF_KIND_STRUCT);

	return id && kernel_feature_allowed(field) &&
	       has_member(btf, btf__type_by_id(btf, id), field);
}

bool kernel_has_bpf_allocator(const struct btf *btf)
{
	return kernel_feature_allowed("bpf_mem_alloc") &&
	       find_type(btf, "bpf_mem_alloc", BTF_KIND_STRUCT);
}

int kernel_tracepoint_args(const struct btf *btf, const char *tracepoint)
{
	const struct btf_type *pointer;
	char name[128];
	__u32 id;

	snprintf(name, sizeof(name), "btf_trace_%s", tracepoint);
	id = find_type(btf, name, BTF_KIND_TYPEDEF);
	if (!id || !kernel_feature_allowed(tracepoint))
		return 0;
	pointer = btf__type_by_id(btf, btf__type_by_id(btf, id)->type);
	/* The first parameter is the probe's private data. */
	return btf_vlen(btf__type_by_id(btf, pointer->type)) - 1;
}

int kernel_enumerator(const struct btf *btf, const char *name, int otherwise)
{
	for (__u32 id = 1, count = btf__type_cnt(btf); id < count; id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);

		for (int i = 0; btf_is_enum(type) && i < btf_vlen(type); i++) {
			if (!strcmp(btf__name_by_offset(btf, btf_enum(type)[i].name_off), name))
				return btf_enum(type)[i].val;
		}
	}
	return otherwise;
}

bool kernel_loads_fentry(const struct btf *btf, const char *function)
{
	static const struct bpf_insn return_zero[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, opts, .expected_attach_type = BPF_TRACE_FENTRY);
	__u32 id = find_type(btf, function, BTF_KIND_FUNC);
	int program;

	if (!id || !kernel_feature_allowed("fentry"))
		return false;
	opts.attach_btf_id = id;
	program = bpf_prog_load(BPF_PROG_TYPE_TRACING, "asp_probe", "Dual MIT/GPL", return_zero,
				ARRAY_SIZE(return_zero), &opts);
	return program >= 0 && !close(program);
}

/* Finds a copy of @function that the compiler has given a suffix. */
static bool find_variant(const char *function, char *symbol, size_t size)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	char line[1024], wanted[128], *name = NULL;

	if (!file)
		return false;
	snprintf(wanted, sizeof(wanted), " %s.", function);
	while (!name && fgets(line, sizeof(line), file)) {
		name = strstr(line, wanted);
		if (name && strstr(name, ".cold"))
			name = NULL;
	}
	fclose(file);
	return name && snprintf(symbol, size, "%s", strtok_r(name, " \t\n", &name)) < (int)size;
}

static int open_kprobe(__u32 type, const char *symbol)
{
	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = type,
		.kprobe_func = (uintptr_t)symbol,
	};

	return perf_open(&attr, -1, 0, -1, 0);
}

int kernel_open_kprobe(const char *function)
{
	struct sysfs_line line;
	char variant[128];
	__u32 type;
	int fd;

	if (!kernel_feature_allowed("kprobe") || sysfs_read(&line, KPROBE_PMU_TYPE))
		return -EOPNOTSUPP;
	type = strtoul(line.text, NULL, 10);
	fd = open_kprobe(type, function);
	if (fd < 0 && find_variant(function, variant, sizeof(variant)))
		fd = open_kprobe(type, variant);
	return fd;
}

struct bpf_link *kernel_attach_kprobe(const struct bpf_program *program, int kprobe)
{
	struct bpf_link *link = kprobe < 0 ? NULL : bpf_program__attach_perf_event(program, kprobe);

	if (!link && kprobe >= 0)
		close(kprobe);
	return link;
}
