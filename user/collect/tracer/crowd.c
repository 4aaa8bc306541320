// SPDX-License-Identifier: MIT
/*
 * A process's rows cost 100 us or so to read, sort and write, however briefly it lived. So once an
 * interval has had too many births, new processes are a crowd, until an interval has had few.
 */
#include <errno.h>
#include <math.h>

#include "collect/tracer/private.h"
#include "collect/tracer/task_columns.h"

#include "crowd.skel.h"

/* However long the interval: this bounds its memory too. */
#define MAX_BIRTHS_APART 2000
/* All leave the crowd when an interval ends, and this often in a longer one than usual. */
#define MAX_STAY_NS (1200 * NSEC_PER_MSEC)

__u32 crowd_births_apart(const struct session *session)
{
	const struct run_opts *opts = session_opts(session);
	double seconds = opts->interval_ns ? (double)opts->interval_ns / NSEC_PER_SEC : INFINITY;

	/* The children of a process that is named by its PID are not traced. */
	if (!opts->crowd_rate || opts->target.pids.nr || opts->target.tids.nr)
		return 0;
	return (__u32)fmin(ceil(opts->crowd_rate * seconds), MAX_BIRTHS_APART);
}

int crowd_load(struct tracer *tracer)
{
	if (!tracer->target.births_apart)
		return 0;
	tracer->crowd_skel = crowd_bpf__open_opts(&tracer->open_opts);
	return tracer->crowd_skel ? tracer_load(tracer, tracer->crowd_skel->skeleton) : -errno;
}

static void renew(struct tracer *tracer, uint64_t now_ns)
{
	bool stormy = tracer->window->births > tracer->target.births_apart;

	if (stormy)
		session_hint(
			tracer->session,
			"so many processes start that brief ones share a row per name; %s keeps them apart",
			session_opts(tracer->session)->sparing ? "--exact" : "--by pid");
	tracer->window->crowd_since_ns = stormy ? tracer_to_kernel_time(tracer, now_ns) : 0;
	tracer->crowd_renewed_ns = now_ns;
}

void crowd_begin_interval(struct tracer *tracer, uint64_t now_ns)
{
	renew(tracer, now_ns);
	tracer->window->births = 0;
}

void crowd_poll(struct tracer *tracer)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns - tracer->crowd_renewed_ns >= MAX_STAY_NS)
		renew(tracer, now_ns);
}

void crowd_free(struct tracer *tracer)
{
	crowd_bpf__destroy(tracer->crowd_skel);
}
