// SPDX-License-Identifier: MIT
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "analyze/compare/compare.h"
#include "cli/replay.h"
#include "fuzz.h"
#include "recording/load.h"
#include "sys/helper.h"

static char image[16 << 10];
static struct helper_job *running;

void fuzz_load_program(const char *data, size_t size)
{
	Elf64_Phdr segment;

	memset(image, 0, sizeof(image));
	for (size_t at = sizeof(Elf64_Ehdr); at + sizeof(segment) <= size && at < 512;
	     at += sizeof(segment)) {
		memcpy(&segment, data + at, sizeof(segment));
		if (segment.p_type == PT_LOAD && segment.p_offset <= size &&
		    segment.p_filesz <= size - segment.p_offset &&
		    segment.p_filesz <= sizeof(image) &&
		    segment.p_vaddr - FUZZ_BASE <= sizeof(image) - segment.p_filesz)
			memcpy(image + (segment.p_vaddr - FUZZ_BASE), data + segment.p_offset,
			       segment.p_filesz);
	}
}

/* A target asks for these with the linker's --wrap. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *to, unsigned long nr_to,
				const struct iovec *from, unsigned long nr_from,
				unsigned long flags)
{
	size_t done = 0;

	errno = EFAULT;
	for (; nr_from; nr_from--, from++) {
		uintptr_t at = (uintptr_t)from->iov_base - FUZZ_BASE;

		if (at > sizeof(image) || from->iov_len > sizeof(image) - at)
			return done ? (ssize_t)done : -1;
		memcpy((char *)to->iov_base + done, image + at, from->iov_len);
		done += from->iov_len;
	}
	return (ssize_t)done;
}

/* Made-up files and memory are in this process, so jobs run here too. */
int __wrap_helper_run(struct helper_job *job)
{
	int err;

	running = job;
	err = job->run(job->arg);
	if (err) {
		free(job->outputs[0].bytes);
		job->outputs[0] = (struct helper_output){};
	}
	return err;
}

void __wrap_helper_send(unsigned int number, const void *bytes, size_t size)
{
	struct helper_output *output = &running->outputs[number];

	if (!size)
		return;
	output->bytes = realloc(output->bytes, output->size + size);
	fuzz_require(output->bytes);
	memcpy((char *)output->bytes + output->size, bytes, size);
	output->size += size;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

int fuzz_file(const char *data, size_t size)
{
	int fd = memfd_create("input", MFD_CLOEXEC);

	fuzz_require(fd >= 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
	return fd;
}

static struct run *load(const char *data, size_t size)
{
	int fd = fuzz_file(data, size);
	struct problem problem;
	struct run *run;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (run_load(path, &(struct load_opts){}, &run, &problem))
		fuzz_require(!run && *problem.text);
	close(fd);
	return run;
}

static void show(const struct run *run, const struct format *format, bool overview,
		 uint64_t interval_ns)
{
	const struct output_opts opts = { .format = format->name, .path = "/dev/null" };
	struct report about = run_about(run);
	struct output output;

	if (format->needs_stacks && !replay_stack_source(run))
		return;
	if (output_open(&output, "fuzz", &opts, OUTPUT_STACKS))
		return;
	output.sink.width = overview ? 80 : 0;
	if (overview && run->host->nr_rows && !format->needs_stacks) {
		findings_write(&output, run, NULL);
		output_write(&output, &about);
	}
	replay(&output, run, interval_ns);
	fuzz_require(output_close(&output) != -ENOMEM);
}

static void compare(struct run *before, struct run *after, const struct format *format)
{
	struct run *change = compare_runs(before, after);

	fuzz_require(change);
	show(change, format, false, 0);
	run_free(change);
}

/* Whether it is the turn of the next of @nr jobs. */
static bool is_due(size_t *turn, size_t nr)
{
	return fuzz_thorough || (*turn)++ % nr == 0;
}

static int report(const char *data, size_t size, const char *feed)
{
	const char *end = data + size;
	struct run *before = load(data, (feed ?: end) - data), *after;
	size_t nr_jobs = 1;

	if (!before)
		return -1;
	after = feed ? load(feed + 1, end - feed - 1) : NULL;
	for (const struct format *const *format = formats; *format; format++)
		nr_jobs += 2;
	for (const struct format *const *format = formats; *format; format++) {
		if (is_due(&size, nr_jobs))
			show(before, *format, true, 0);
		if (is_due(&size, nr_jobs))
			compare(before, after ?: before, *format);
	}
	if (is_due(&size, nr_jobs))
		show(before, &text_format, false, NSEC_PER_SEC);
	run_free(after);
	run_free(before);
	return 0;
}

int fuzz_report(const char *data, size_t size)
{
	return report(data, size, memchr(data, '\f', size));
}

int fuzz_report_one(const char *data, size_t size)
{
	return report(data, size, NULL);
}
