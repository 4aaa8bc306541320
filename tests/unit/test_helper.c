// SPDX-License-Identifier: MIT
#include <errno.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "stack/ratelimit.h"
#include "sys/helper.h"
#include "util.h"

#define LONG_NS (60 * NSEC_PER_SEC)
#define LARGE_BYTES ((size_t)5 << 20)

/* Mapped before the helper is forked. */
static struct {
	sem_t release, undone;
} * events;

static int wait_for_release(void *arg)
{
	sem_wait(&events->release);
	*(int *)arg += 1;
	helper_send(0, "late", 4);
	return 7;
}

static void note_undo(void *arg)
{
	sem_post(&events->undone);
}

static void finished_work_returns_its_result(void **state)
{
	int number = 1;
	struct helper_job job = HELPER_JOB(wait_for_release, &number, LONG_NS);

	job.undo = note_undo;
	sem_post(&events->release);
	assert_int_equal(helper_run(&job), 7);
	assert_int_equal(number, 2);
	assert_null(job.outputs[0].bytes);
	assert_int_equal(sem_trywait(&events->undone), -1);
}

static int outlast_the_stuck_job(void *arg)
{
	helper_send(0, "mine", 4);
	sem_post(&events->release);
	return sem_wait(&events->undone);
}

static void blocked_work_is_undone_when_it_ends_and_disturbs_no_other(void **state)
{
	int number = 1, other = 5;
	struct helper_job stuck = HELPER_JOB(wait_for_release, &number, NSEC_PER_MSEC);
	struct helper_job next = HELPER_JOB(outlast_the_stuck_job, &other, LONG_NS);

	stuck.undo = note_undo;
	assert_int_equal(helper_run(&stuck), -ETIME);
	assert_int_equal(sem_trywait(&events->undone), -1);
	assert_int_equal(helper_run(&next), 0);
	assert_true(number == 1 && other == 5);
	assert_int_equal(next.outputs[0].size, 4);
	assert_memory_equal(next.outputs[0].bytes, "mine", 4);
	free(next.outputs[0].bytes);
}

static int scribble(void *arg)
{
	**(int **)arg = 2;
	return 0;
}

static void the_helper_has_memory_of_its_own(void **state)
{
	static int number = 1;
	int *pointer = &number;
	struct helper_job job = HELPER_JOB(scribble, &pointer, LONG_NS);

	assert_int_equal(helper_run(&job), 0);
	assert_int_equal(number, 1);
}

/* Tells how many of the bytes it still has. */
static int move_pattern(void *arg)
{
	uint8_t *bytes = malloc(LARGE_BYTES);
	size_t *kept = arg;

	for (size_t i = 0; i < LARGE_BYTES; i++)
		bytes[i] = 1 + i % 251;
	helper_send(0, "a", 1);
	helper_move(2, bytes, LARGE_BYTES);
	helper_send(3, "z", 1);
	for (size_t i = 0; i < LARGE_BYTES; i++)
		*kept += !!bytes[i];
	free(bytes);
	return 0;
}

static void a_large_output_arrives_whole_and_is_not_held_twice(void **state)
{
	size_t kept = 0, wrong = 0;
	struct helper_job job = HELPER_JOB(move_pattern, &kept, LONG_NS);

	assert_int_equal(helper_run(&job), 0);
	assert_int_equal(job.outputs[2].size, LARGE_BYTES);
	for (size_t i = 0; i < LARGE_BYTES; i++)
		wrong += ((uint8_t *)job.outputs[2].bytes)[i] != 1 + i % 251;
	assert_int_equal(wrong, 0);
	assert_true(job.outputs[0].size == 1 && !job.outputs[1].size && job.outputs[3].size == 1);
	assert_memory_equal(job.outputs[3].bytes, "z", 1);
	assert_in_range(kept, 0, 1 << 20);
	for (size_t i = 0; i < HELPER_OUTPUTS; i++)
		free(job.outputs[i].bytes);
}

static int count_bytes(const struct helper_job *job)
{
	return (int)job->outputs[0].size;
}

static int trickle(void *arg)
{
	do {
		usleep(5000);
		helper_send(0, "abc", 3);
	} while (helper_call_back(count_bytes) == 3);
	return 0;
}

static void work_that_keeps_moving_is_given_up_in_the_end(void **state)
{
	int unused = 0;
	struct helper_job job = HELPER_JOB(trickle, &unused, 100 * NSEC_PER_MSEC);

	job.undo = note_undo;
	assert_int_equal(helper_run(&job), -ETIME);
	assert_int_equal(sem_wait(&events->undone), 0);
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
		cmocka_unit_test(blocked_work_is_undone_when_it_ends_and_disturbs_no_other),
		cmocka_unit_test(the_helper_has_memory_of_its_own),
		cmocka_unit_test(a_large_output_arrives_whole_and_is_not_held_twice),
		cmocka_unit_test(work_that_keeps_moving_is_given_up_in_the_end),
		cmocka_unit_test(each_pause_is_longer),
	};

	events = mmap(NULL, sizeof(*events), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	sem_init(&events->release, 1, 0);
	sem_init(&events->undone, 1, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
