// SPDX-License-Identifier: MIT
#include "collect/profile/plan.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "sys/kernel.h"
#include "sys/perf.h"
#include "sys/sysfs.h"

#define TRIAL_NS (2 * NSEC_PER_MSEC)
#define TRIAL_PERIOD (1U << 30)
/* The kernel's timer goes no faster, whatever period it is given. */
#define MIN_CLOCK_PERIOD_NS 10000

enum event_class {
	CLASS_CLOCK,
	CLASS_CYCLES,
	CLASS_SOFTWARE,
	CLASS_HARDWARE,
};

/* What came of sampling an event on asp's own thread, as it spins. */
struct trial {
	double rate;                 /* events a second; 0 if they cannot be sampled */
	bool absent;                 /* they cannot even be counted */
	struct perf_event_attr attr; /* on the first type of core */
	struct problem problem;
};

static void try_part(const struct event_part *part, struct trial *trial)
{
	struct perf_event_attr attr = part->attr;
	struct {
		uint64_t count, running_ns;
	} value;
	uint64_t until_ns;
	int fd;

	/* Or it may not get a turn, where others are counting. */
	attr.pinned = true;
	attr.sample_period = TRIAL_PERIOD;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
	fd = perf_open(&attr, 0, -1, -1, 0);
	if (fd < 0) {
		trial->absent = fd == -ENOENT;
		problem_set(&trial->problem, fd, "%s", perf_explain(&attr, fd));
		return;
	}
	until_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + TRIAL_NS;
	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns)
		;
	if (read(fd, &value, sizeof(value)) == sizeof(value) && value.count && value.running_ns)
		trial->rate = (double)value.count * NSEC_PER_SEC / (double)value.running_ns;
	else
		problem_set(&trial->problem, 0,
			    "the PMU counted nothing; is another program using it?");
	close(fd);
}

static struct trial try_event(const char *name)
{
	struct trial trial = { .absent = true };
	struct event event;

	if (!kernel_feature_allowed("pmu") || event_parse(name, &event, &trial.problem))
		return trial;
	trial.absent = false;
	trial.attr = event.parts->attr;
	/* With several types of core, only the one that we are on counts. */
	for (size_t i = 0; trial.rate == 0 && i < event.nr_parts; i++)
		try_part(&event.parts[i], &trial);
	event_release(&event);
	return trial;
}

static enum event_class class_of(const struct perf_event_attr *attr, const struct trial *cycles)
{
	if (attr->type == PERF_TYPE_SOFTWARE)
		return attr->config <= PERF_COUNT_SW_TASK_CLOCK ? CLASS_CLOCK : CLASS_SOFTWARE;
	/* A CPU's model may give cycles a raw code. */
	if (cycles->rate > 0 && attr->type == cycles->attr.type &&
	    attr->config == cycles->attr.config)
		return CLASS_CYCLES;
	return CLASS_HARDWARE;
}

/* Sets *@partial if the event leaves out user or kernel mode. */
static int classify(const char *name, const struct trial *cycles, struct session *session,
		    enum event_class *class, bool *partial)
{
	struct problem problem;
	struct event event;
	int err = event_parse(name, &event, &problem);

	if (err == -EINVAL || err == -ENOENT)
		return session_misuse(session, "bad --event '%s': %s", name, problem.text);
	if (err)
		return session_fail(session, err, "cannot sample %s: %s", name, problem.text);
	*class = class_of(&event.parts->attr, cycles);
	*partial = event.parts->attr.exclude_user || event.parts->attr.exclude_kernel;
	if (event.parts->kind == PMU_UNCORE)
		err = session_fail(
			session, -EOPNOTSUPP,
			"cannot sample %s: it belongs to no one CPU; count it with asp-pmu -e instead",
			name);
	event_release(&event);
	return err;
}

static int check_request(const struct plan_request *request, struct session *session)
{
	struct sysfs_line limit;

	if (request->frequency && request->period)
		return session_misuse(session, "-F and -c both set the rate; give one or neither");
	if (request->wall && request->event)
		return session_misuse(session,
				      "--wall measures time, not events; leave out it or -e");
	if (!sysfs_read(&limit, "/proc/sys/kernel/perf_event_max_sample_rate") &&
	    request->frequency > strtoull(limit.text, NULL, 10))
		return session_fail(
			session, -ERANGE,
			"-F %" PRIu64
			" is above kernel.perf_event_max_sample_rate; ask for %s at most",
			request->frequency, limit.text);
	return 0;
}

static uint64_t period_for(double rate, uint64_t frequency)
{
	return MAX((uint64_t)rate / frequency, 1);
}

/*
 * Time and cycles get a fixed period. Left to reach a frequency, the kernel would shorten the
 * period on a CPU that mostly idles, and its samples would count for as much as a busy one's.
 */
static void set_rate(struct stream_plan *stream, enum event_class class,
		     const struct plan_request *request, double cycle_rate)
{
	uint64_t frequency = request->frequency ?: DEFAULT_FREQUENCY;

	if (request->period)
		stream->period = request->period;
	else if (class == CLASS_CLOCK)
		stream->period = period_for(NSEC_PER_SEC, frequency);
	else if (class == CLASS_CYCLES)
		stream->period = period_for(cycle_rate, frequency);
	else if (class == CLASS_SOFTWARE && !request->frequency)
		stream->period = 1;
	else
		stream->frequency = frequency;
}

/*
 * A function's IPC is the ratio of two profiles. Reading the instruction counter at each sample
 * of cycles would instead give it the IPC of whatever ran in the 10 ms before.
 */
static void add_ipc(struct plan *plan, const struct plan_request *request,
		    const struct trial *cycles, struct session *session)
{
	struct trial trial = cycles->rate > 0 ? try_event("instructions") : *cycles;
	uint64_t period = plan->streams[STREAM_MAIN].period;

	if (trial.rate == 0) {
		/* The counters of --pmu have their own hint for an event that is absent. */
		if (!trial.absent)
			session_hint(session, "no IPC for functions: %s", trial.problem.text);
		return;
	}
	if (!plan->main_is_cycles) {
		period = period_for(cycles->rate, request->frequency ?: DEFAULT_FREQUENCY);
		plan->streams[STREAM_CYCLES] =
			(struct stream_plan){ "cycles", period, .regular = true };
	}
	/* A period of its own keeps the two from falling into step. */
	plan->streams[STREAM_INSTRUCTIONS] =
		(struct stream_plan){ "instructions", period * 9 / 7 + 1, .regular = true };
}

/* An idle CPU makes no cycles, and a wait has none to be compared with. */
static const char *default_event(const struct plan_request *request, const struct trial *cycles)
{
	return cycles->rate > 0 && !request->wall && !request->idle ? "cycles" : "cpu-clock";
}

int plan_make(struct plan *plan, const struct plan_request *request, struct session *session)
{
	struct stream_plan *stream = &plan->streams[STREAM_MAIN];
	const struct trial cycles = try_event("cycles");
	enum event_class class = CLASS_CLOCK;
	bool partial = false;
	int err;

	*plan = (struct plan){};
	stream->event = request->event ?: default_event(request, &cycles);
	err = check_request(request, session)
		      ?: classify(stream->event, &cycles, session, &class, &partial);
	if (err)
		return err;
	set_rate(stream, class, request, cycles.rate);
	if (class == CLASS_CLOCK && stream->period < MIN_CLOCK_PERIOD_NS)
		return session_misuse(session,
				      "-c counts nanoseconds of %s, and must be %d at least",
				      stream->event, MIN_CLOCK_PERIOD_NS);
	/* A clock runs on through the mode that it leaves out. */
	stream->regular =
		class == CLASS_CLOCK ? !partial : class != CLASS_SOFTWARE && stream->period;
	plan->main_is_cycles = class == CLASS_CYCLES && !partial;
	if (request->wall)
		plan->measure = MEASURE_TIME;
	else if (class == CLASS_SOFTWARE || class == CLASS_HARDWARE)
		plan->measure = MEASURE_EVENTS;
	if (request->ipc)
		add_ipc(plan, request, &cycles, session);
	return 0;
}
