// SPDX-License-Identifier: MIT
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analyze/compare/compare.h"
#include "cli/findings.h"
#include "cli/replay.h"
#include "fuzz.h"
#include "recording/load.h"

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
	if (output_open(&output, "fuzz", &opts, true))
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

int fuzz_report(const char *data, size_t size)
{
	const char *end = data + size, *feed = memchr(data, '\f', size);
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
