// SPDX-License-Identifier: MIT
/*
 * Reads the kernel's BTF once for all objects. Left alone, libbpf would read it again for each,
 * and search all of it for each type that CO-RE needs: nearly half of the time to start.
 */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collect/tracer/private.h"
#include "sys/btf_subset.h"
#include "sys/kernel.h"

/* The sections whose programs are loaded with the BTF ID of their hook. */
static const struct hook_section {
	const char *name;
	enum bpf_attach_type attach_type;
	const char *prefix; /* of the hook's name in BTF */
	int kind;
} hook_sections[NR_HOOK_SECTIONS] = {
	{ "tp_btf/", BPF_TRACE_RAW_TP, "btf_trace_", BTF_KIND_TYPEDEF },
	{ "iter/", BPF_TRACE_ITER, "bpf_iter_", BTF_KIND_FUNC },
	{ "fentry/", BPF_TRACE_FENTRY, "", BTF_KIND_FUNC },
};

/* libbpf leaves the kernel's BTF unread if a program has a target; find_hook() takes it away. */
static int set_placeholder_target(struct bpf_program *program, long cookie)
{
	return bpf_program__set_attach_target(program, INT32_MAX, NULL);
}

static int find_hook(struct bpf_program *program, struct bpf_prog_load_opts *opts, long cookie)
{
	const struct btf_index *index =
		(const void *)cookie; /* NOLINT(performance-no-int-to-ptr) */
	const struct hook_section *section = hook_sections;
	char name[128];

	while (section->attach_type != bpf_program__expected_attach_type(program))
		section++;
	snprintf(name, sizeof(name), "%s%s", section->prefix,
		 bpf_program__section_name(program) + strlen(section->name));
	opts->attach_prog_fd = 0;
	opts->attach_btf_id = btf_index_find(index, name, section->kind);
	return opts->attach_btf_id ? 0 : -ESRCH;
}

static int attach_to_hook(const struct bpf_program *program, long cookie, struct bpf_link **link)
{
	*link = bpf_program__expected_attach_type(program) == BPF_TRACE_ITER
			? bpf_program__attach_iter(program, NULL)
			: bpf_program__attach_trace(program);
	return *link ? 0 : -errno;
}

static int handle_hook_sections(struct kernel_types *types)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, opts, .cookie = (long)types->running_index,
		    .prog_setup_fn = set_placeholder_target, .prog_prepare_load_fn = find_hook,
		    .prog_attach_fn = attach_to_hook);

	for (size_t i = 0; i < NR_HOOK_SECTIONS; i++) {
		types->handlers[i] =
			libbpf_register_prog_handler(hook_sections[i].name, BPF_PROG_TYPE_TRACING,
						     hook_sections[i].attach_type, &opts);
		if (types->handlers[i] < 0)
			return types->handlers[i];
	}
	return 0;
}

static int read_custom(struct tracer *tracer, const char *path)
{
	int err;

	tracer->types.custom = btf__parse(path, NULL);
	if (tracer->types.custom)
		return 0;
	err = -errno;
	return session_fail(tracer->session, err,
			    "cannot read BTF from %s: %s; --btf takes raw BTF or a vmlinux file",
			    path,
			    err == -ENOENT || err == -EACCES ? strerror(-err) : "it holds none");
}

/* Reading it takes a system call for each page. Not every kernel lets it be mapped. */
static struct btf *map_running(void)
{
	int fd = open("/sys/kernel/btf/vmlinux", O_RDONLY | O_CLOEXEC);
	void *data = MAP_FAILED;
	struct stat status;
	struct btf *btf;

	if (fd < 0)
		return NULL;
	if (!fstat(fd, &status))
		data = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	if (data == MAP_FAILED)
		return NULL;
	btf = btf__new(data, status.st_size);
	munmap(data, status.st_size);
	return btf;
}

static int start_subset(struct kernel_types *types)
{
	const struct btf_index *layouts = types->running_index;

	if (types->custom)
		layouts = types->custom_index = btf_index_new(types->custom);
	types->subset = layouts ? btf_subset_new(layouts) : NULL;
	if (!types->subset)
		return -ENOMEM;
	types->subset_fd = memfd_create("asp_btf", MFD_CLOEXEC);
	if (types->subset_fd < 0)
		return -errno;
	snprintf(types->subset_path, sizeof(types->subset_path), "/proc/self/fd/%d",
		 types->subset_fd);
	return 0;
}

int types_load(struct tracer *tracer)
{
	const char *custom_path = session_opts(tracer->session)->btf_path;
	struct kernel_types *types = &tracer->types;
	int err = custom_path ? read_custom(tracer, custom_path) : 0;

	if (err)
		return err;
	types->running = (kernel_feature_allowed("btf_mmap") ? map_running() : NULL)
				 ?: btf__load_vmlinux_btf();
	if (!types->running)
		return tracer_fail(tracer, -errno, "read the kernel's BTF");
	types->running_index = btf_index_new(types->running);
	if (!types->running_index)
		return -ENOMEM;
	tracer->open_opts.btf_custom_path = types->subset_path;
	return start_subset(types) ?: handle_hook_sections(types);
}

/* Other objects may be loading. The file is swapped whole, and only ever gains types. */
static int publish_subset(const struct kernel_types *types)
{
	__u32 size;
	const void *data = btf__raw_data(btf_subset_btf(types->subset), &size);
	int fd = data ? memfd_create("asp_btf", MFD_CLOEXEC) : -1, err = 0;

	if (fd < 0)
		return -errno;
	if (write(fd, data, size) < 0 || dup3(fd, types->subset_fd, O_CLOEXEC) < 0)
		err = -errno;
	close(fd);
	return err;
}

int types_offer(struct kernel_types *types, const struct bpf_object *object)
{
	return btf_subset_add(types->subset, bpf_object__btf(object)) ?: publish_subset(types);
}

void types_free(struct kernel_types *types)
{
	for (size_t i = 0; i < NR_HOOK_SECTIONS && types->handlers[i] > 0; i++)
		libbpf_unregister_prog_handler(types->handlers[i]);
	if (types->subset_fd >= 0)
		close(types->subset_fd);
	btf_subset_free(types->subset);
	btf_index_free(types->custom_index);
	btf__free(types->custom);
	btf_index_free(types->running_index);
	btf__free(types->running);
}
