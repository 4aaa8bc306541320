// SPDX-License-Identifier: MIT
#include "stack/names/demangle.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#undef ARRAY_SIZE /* libiberty has one too */

#include "stack/elf/symtab.h"
#include "util.h"

/* Of CPU time, so that a saturated machine makes no name look hostile. */
#define TICK_NS (100 * NSEC_PER_MSEC)
#define TICK_SIGNAL SIGVTALRM

struct demangling {
	jmp_buf out;
	timer_t timer;
	volatile sig_atomic_t ticks;
	size_t len;
	char text[DEMANGLED_SIZE];
	char name[SYMBOL_MAX_NAME + 1];
};

/* Back references let a short name expand without end; jumping out is the only way to stop. */
static void append(const char *text, size_t len, void *arg)
{
	struct demangling *job = arg;
	size_t taken = MIN(len, sizeof(job->text) - 1 - job->len);

	memcpy(job->text + job->len, text, taken);
	job->len += taken;
	if (taken < len || job->ticks)
		longjmp(job->out, 1);
}

/*
 * libiberty has loops that print nothing, and that a name can make all but endless. It allocates
 * only to print, so the first tick leaves the jump to append(), and the second finds such a loop.
 */
static void on_tick(int number, siginfo_t *info, void *context)
{
	struct demangling *job = info->si_value.sival_ptr;

	if (info->si_code == SI_TIMER && job->ticks++)
		longjmp(job->out, 1);
}

static bool make_timer(struct demangling *job)
{
	const struct sigaction action = { .sa_sigaction = on_tick,
					  .sa_flags = SA_SIGINFO | SA_NODEFER };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID,
				  .sigev_signo = TICK_SIGNAL,
				  .sigev_value.sival_ptr = job };
	sigset_t tick;

	event._sigev_un._tid = gettid();
	sigemptyset(&tick);
	sigaddset(&tick, TICK_SIGNAL);
	return !sigaction(TICK_SIGNAL, &action, NULL) &&
	       !pthread_sigmask(SIG_UNBLOCK, &tick, NULL) &&
	       !timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &job->timer);
}

static void try_languages(struct demangling *job)
{
	/* Rust goes first, since its legacy names are valid C++ ones too. */
	if (rust_demangle_callback(job->name, DMGL_NO_OPTS, append, job))
		return;
	job->len = 0;
	if (!cplus_demangle_v3_callback(job->name, DMGL_NO_OPTS, append, job))
		job->len = 0;
}

static void try_in_time(struct demangling *job)
{
	static const struct itimerspec ticking = { { 0, TICK_NS }, { 0, TICK_NS } };

	if (!make_timer(job))
		return;
	if (!setjmp(job->out)) {
		timer_settime(job->timer, 0, &ticking, NULL);
		try_languages(job);
	}
	timer_delete(job->timer);
}

const char *demangle(const char *name, char buffer[DEMANGLED_SIZE], uint64_t *cost_ns)
{
	size_t len = strcspn(name, "@"); /* PLT_SUFFIX is no part of the mangling */
	struct demangling job = {};
	uint64_t start_ns;

	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R') || len >= sizeof(job.name))
		return name;
	memcpy(job.name, name, len);
	start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	try_in_time(&job);
	*cost_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	if (job.ticks)
		return NULL;
	if (!job.len)
		return name;
	snprintf(buffer, DEMANGLED_SIZE, "%.*s%s", (int)job.len, job.text, name + len);
	return buffer;
}
