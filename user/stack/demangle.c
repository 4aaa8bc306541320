// SPDX-License-Identifier: MIT
#include "stack/demangle.h"

#include <errno.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#undef ARRAY_SIZE /* libiberty has one too */

#include "sys/deadline.h"
#include "util.h"

#define PATIENCE_NS (100 * NSEC_PER_MSEC)

struct demangling {
	jmp_buf full;
	uint64_t cost_ns;
	size_t len;
	char text[DEMANGLED_SIZE];
	char name[];
};

/* Back references let a short name expand without end; jumping out is the only way to stop. */
static void append(const char *text, size_t len, void *arg)
{
	struct demangling *job = arg;
	size_t taken = MIN(len, sizeof(job->text) - 1 - job->len);

	memcpy(job->text + job->len, text, taken);
	job->len += taken;
	if (taken < len)
		longjmp(job->full, 1);
}

static int try_languages(struct demangling *job)
{
	if (setjmp(job->full))
		return 0;
	/* Rust goes first, since its legacy names are valid C++ ones too. */
	if (rust_demangle_callback(job->name, DMGL_NO_OPTS, append, job))
		return 0;
	job->len = 0;
	return cplus_demangle_v3_callback(job->name, DMGL_NO_OPTS, append, job) ? 0 : -EINVAL;
}

static int demangling_run(void *arg)
{
	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct demangling *job = arg;
	int err = try_languages(job);

	job->cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	return err;
}

const char *demangle(const char *name, char buffer[DEMANGLED_SIZE], uint64_t *cost_ns)
{
	size_t len = strcspn(name, "@"); /* PLT_SUFFIX is no part of the mangling */
	struct demangling *job;
	int err;

	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
		return name;
	job = calloc(1, sizeof(*job) + len + 1);
	if (!job)
		return name;
	memcpy(job->name, name, len);
	/* libiberty has loops that print nothing, and that a name can make all but endless. */
	err = deadline_run(demangling_run, free, job, PATIENCE_NS);
	if (err == -ETIME)
		return NULL;
	*cost_ns += job->cost_ns;
	if (!err && job->len) {
		snprintf(buffer, DEMANGLED_SIZE, "%.*s%s", (int)job->len, job->text, name + len);
		name = buffer;
	}
	free(job);
	return name;
}
