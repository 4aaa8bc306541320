// SPDX-License-Identifier: MIT
#include "sys/uprobe.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sys/kernel.h"
#include "util.h"

#define UPROBE_PMU "/sys/bus/event_source/devices/uprobe"
/* BPF_TRACE_UPROBE_MULTI, of Linux 6.6. libbpf has it from 1.3. */
#define ATTACH_UPROBE_MULTI 48
#define TIMED_HITS 100
#define NR_BATCHES 9
#define DETACHER_STACK_BYTES (256 << 10)

/* The link_create member of union bpf_attr. */
struct multi_attr {
	__u32 prog_fd, target_fd, attach_type, link_flags;
	__u64 path, offsets, ref_ctr_offsets, cookies;
	__u32 count, flags, pid, padding;
};

static int create_multi_link(int program, pid_t pid, const char *path, const __u64 *offsets,
			     const __u64 *cookies, size_t nr)
{
	const struct multi_attr attr = {
		.prog_fd = program,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)offsets,
		.cookies = (uintptr_t)cookies,
		.count = nr,
		.pid = pid,
	};
	int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));

	return fd < 0 ? -errno : fd;
}

/*
 * At first such a link saw only one thread of its process. The change that mended that also made
 * a negative PID invalid, where it used to fail on the path, which here is no regular file.
 */
static bool has_multi_links(const struct btf *btf)
{
	static const struct bpf_insn return_zero[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, opts, .expected_attach_type = ATTACH_UPROBE_MULTI);
	int program;
	bool works;

	if (!kernel_feature_allowed("uprobe_multi") ||
	    !kernel_has_field(btf, "bpf_uprobe_multi_link", "uprobes"))
		return false;
	program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, "asp_probe", "Dual MIT/GPL", return_zero,
				ARRAY_SIZE(return_zero), &opts);
	if (program < 0)
		return false;
	works = create_multi_link(program, -1, "/", &(__u64){ 0 }, NULL, 1) == -EINVAL;
	close(program);
	return works;
}

int uprobe_method_choose(struct uprobe_method *method, struct bpf_program *program,
			 const struct btf *btf)
{
	/* libbpf would fall back to tracefs, where a probe outlives its maker. */
	if (!kernel_feature_allowed("uprobe") || access(UPROBE_PMU, F_OK))
		return -EOPNOTSUPP;
	*method = (struct uprobe_method){ program, has_multi_links(btf) };
	return method->multi ? bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI)
			     : 0;
}

int uprobe_attach(const struct uprobe_method *method, pid_t pid, const char *path,
		  const __u64 *offsets, const __u64 *cookies, size_t nr, struct uprobe_link *link)
{
	LIBBPF_OPTS(bpf_uprobe_opts, opts, .bpf_cookie = *cookies);
	int fd;

	/* To the kernel, these mean every process. */
	if (pid <= 0)
		return -EINVAL;
	if (!method->multi) {
		link->perf = bpf_program__attach_uprobe_opts(method->program, pid, path, *offsets,
							     &opts);
		return link->perf ? 0 : -errno;
	}
	fd = create_multi_link(bpf_program__fd(method->program), pid, path, offsets, cookies, nr);
	link->multi_fd = fd < 0 ? 0 : fd;
	return fd < 0 ? fd : 0;
}

void uprobe_detach(struct uprobe_link *link)
{
	if (link->multi_fd)
		close(link->multi_fd);
	bpf_link__destroy(link->perf);
	*link = (struct uprobe_link){};
}

static void *detach_on_thread(void *link)
{
	uprobe_detach(link);
	return NULL;
}

void uprobe_detach_all(struct uprobe_link *const *links, size_t nr)
{
	pthread_t *threads = calloc(nr, sizeof(*threads));
	size_t nr_threads = 0;
	pthread_attr_t attr;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, DETACHER_STACK_BYTES);
	for (size_t i = 0; i < nr; i++) {
		if (threads &&
		    !pthread_create(&threads[nr_threads], &attr, detach_on_thread, links[i]))
			nr_threads++;
		else
			uprobe_detach(links[i]);
	}
	while (nr_threads)
		pthread_join(threads[--nr_threads], NULL);
	pthread_attr_destroy(&attr);
	free(threads);
}

/* Each begins with an instruction of its sort. */
void uprobe_emulated_stub(void), uprobe_stepped_stub(void);

#ifdef __x86_64__
#define EMULATED_INSTRUCTION "jmp 1f\n1:"
#define STEPPED_INSTRUCTION "xor %eax, %eax"
#else
#define EMULATED_INSTRUCTION "b 1f\n1:"
#define STEPPED_INSTRUCTION "mov x0, #0"
#endif

asm(".pushsection .text\n"
    ".balign 16\n"
    "uprobe_emulated_stub: " EMULATED_INSTRUCTION "\nret\n"
    "uprobe_stepped_stub: " STEPPED_INSTRUCTION "\nret\n"
    ".popsection");

/* Turns the address at @data into an offset in the program, which is the first object. */
static int to_file_offset(struct dl_phdr_info *program, size_t size, void *data)
{
	__u64 *place = data, addr = *place - program->dlpi_addr;

	for (size_t i = 0; i < program->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &program->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && addr - segment->p_vaddr < segment->p_filesz)
			*place = addr - segment->p_vaddr + segment->p_offset;
	}
	return 1;
}

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static int time_hits(const struct uprobe_method *method, void (*stub)(void),
		     struct uprobe_link *link, double *ns)
{
	__u64 offset = (uintptr_t)stub;
	double times[NR_BATCHES];
	int err;

	dl_iterate_phdr(to_file_offset, &offset);
	err = uprobe_attach(method, getpid(), "/proc/self/exe", &offset, &(__u64){ 0 }, 1, link);
	if (err)
		return err;
	stub(); /* the first hit sets the thread up */
	/* An interrupt would otherwise raise every rate of the run. */
	for (size_t batch = 0; batch < NR_BATCHES; batch++) {
		__u64 start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

		for (int i = 0; i < TIMED_HITS; i++)
			stub();
		times[batch] = (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / TIMED_HITS;
	}
	qsort(times, NR_BATCHES, sizeof(*times), compare_doubles);
	*ns = times[NR_BATCHES / 2];
	return 0;
}

int uprobe_measure(const struct uprobe_method *method, struct uprobe_costs *costs)
{
	return time_hits(method, uprobe_emulated_stub, &costs->links[0], &costs->emulated_ns)
		       ?: time_hits(method, uprobe_stepped_stub, &costs->links[1],
				    &costs->stepped_ns);
}
