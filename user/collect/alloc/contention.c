// SPDX-License-Identifier: MIT
#include "collect/alloc/contention.h"

#include "collect/pmu/threads.h"
#include "sys/pseudofs.h"
#include "sys/sysfs.h"

/* Looking takes no more than one part in so many of the time. */
#define REST_FACTOR 200
#define OLD_PART 0.9
/* Or one starved background thread would shrink the windows to nothing. */
#define MAX_FACTOR 10

/* A thread that mostly sleeps waits for a CPU once for each wake-up, however long it then runs. */
static int add_thread(void *ctx, pid_t pid, pid_t tid, const char *comm)
{
	double ran_and_queued_ns[2], preemptions, sleeps;
	struct cpu_times *sum = ctx;
	struct sysfs_line file;

	sysfs_read(&file, "/proc/%d/task/%d/schedstat", pid, tid);
	pseudofs_parse(file.text, ran_and_queued_ns, ARRAY_SIZE(ran_and_queued_ns));
	sysfs_read(&file, "/proc/%d/task/%d/status", pid, tid);
	preemptions = pseudofs_field(file.text, "nonvoluntary_ctxt_switches");
	sleeps = pseudofs_field(file.text, "voluntary_ctxt_switches");
	sum->ran_ns += fmax(ran_and_queued_ns[0], 0);
	sum->denied_ns += fmax(ran_and_queued_ns[1] * preemptions / (preemptions + sleeps), 0);
	return 0;
}

int contention_measure(struct contention *contention, const struct id_list *pids)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct cpu_times sum = {}, *seen = &contention->seen, *recent = &contention->recent;
	const struct target_opts target = { .pids = *pids };
	struct thread_search search = { &target, .found = add_thread, .ctx = &sum };
	int err;

	if (!pids->nr || now_ns < contention->next_ns)
		return 0;
	err = threads_scan(&search);
	/* A thread that ends takes its times with it. */
	if (contention->next_ns && sum.ran_ns >= seen->ran_ns) {
		recent->ran_ns = OLD_PART * recent->ran_ns + sum.ran_ns - seen->ran_ns;
		recent->denied_ns =
			OLD_PART * recent->denied_ns + fmax(sum.denied_ns - seen->denied_ns, 0);
	}
	*seen = sum;
	contention->next_ns = now_ns + REST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
	return err;
}

double contention_factor(const struct contention *contention)
{
	const struct cpu_times *recent = &contention->recent;

	return recent->ran_ns > 0 ? fmin(1 + recent->denied_ns / recent->ran_ns, MAX_FACTOR) : 1;
}
