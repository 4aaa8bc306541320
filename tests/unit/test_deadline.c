// SPDX-License-Identifier: MIT
#include <errno.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "stack/target.h"
#include "sys/backoff.h"
#include "sys/deadline.h"
#include "util.h"

struct job {
	sem_t release, discarded;
	int pipe[2];
	FILE *stream;
};

static int wait_for_release(void *arg)
{
	struct job *job = arg;

	sem_wait(&job->release);
	return 7;
}

static void note_discard(void *arg)
{
	struct job *job = arg;

	sem_post(&job->discarded);
}

static void finished_work_returns_its_result(void **state)
{
	struct job job;

	sem_init(&job.release, 0, 1);
	sem_init(&job.discarded, 0, 0);
	assert_int_equal(deadline_run(wait_for_release, note_discard, &job, 10 * NSEC_PER_SEC), 7);
	assert_int_equal(sem_trywait(&job.discarded), -1);
}

static void blocked_work_is_discarded_when_it_ends(void **state)
{
	static struct job job;

	sem_init(&job.release, 0, 0);
	sem_init(&job.discarded, 0, 0);
	assert_int_equal(deadline_run(wait_for_release, note_discard, &job, NSEC_PER_MSEC), -ETIME);
	assert_int_equal(sem_trywait(&job.discarded), -1);
	sem_post(&job.release);
	assert_int_equal(sem_wait(&job.discarded), 0);
}

static int open_stream(void *arg)
{
	struct job *job = arg;
	char name[32];

	if (pipe(job->pipe))
		return -errno;
	snprintf(name, sizeof(name), "fd/%d", job->pipe[0]);
	job->stream = target_read_proc(getpid(), name);
	return job->stream ? close(job->pipe[0]) : -errno;
}

static int read_stream(void *arg)
{
	struct job *job = arg;

	fgetc(job->stream);
	return fclose(job->stream);
}

static int end_stream(void *arg)
{
	struct job *job = arg;

	return close(job->pipe[1]);
}

/* fflush() takes the locks that a newer C library's exit() does. The alarm ends a hang. */
static void stuck_read_holds_no_lock(void **state)
{
	static struct job job;

	sem_init(&job.discarded, 0, 0);
	assert_int_equal(deadline_run(open_stream, note_discard, &job, 10 * NSEC_PER_SEC), 0);
	assert_int_equal(deadline_run(read_stream, note_discard, &job, 20 * NSEC_PER_MSEC), -ETIME);
	alarm(30);
	assert_int_equal(fflush(NULL), 0);
	alarm(0);
	assert_int_equal(deadline_run(end_stream, note_discard, &job, 10 * NSEC_PER_SEC), 0);
	assert_int_equal(sem_wait(&job.discarded), 0);
}

static void each_pause_is_longer(void **state)
{
	struct backoff backoff = {};
	uint64_t first_ns;

	assert_false(backoff_active(&backoff));
	backoff_start(&backoff);
	assert_true(backoff_active(&backoff));
	first_ns = backoff.until_ns;
	backoff_start(&backoff);
	assert_true(backoff.until_ns >= first_ns + 10 * NSEC_PER_SEC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finished_work_returns_its_result),
		cmocka_unit_test(blocked_work_is_discarded_when_it_ends),
		cmocka_unit_test(stuck_read_holds_no_lock),
		cmocka_unit_test(each_pause_is_longer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
