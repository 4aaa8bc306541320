// SPDX-License-Identifier: MIT
#include "collect/profile/sampler.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "sys/perf.h"

/* Reading an event interrupts its CPU, so it is not done at every poll. */
#define CHECK_PERIOD_NS NSEC_PER_SEC

struct sampled_cpu {
	struct bpf_link *links[NR_STREAMS];
	int fds[NR_STREAMS]; /* the links own them */
};

struct sampler {
	struct session *session;
	struct plan *plan;
	const struct cpu_mask *wanted;
	const struct bpf_program *program;
	struct cpu_mask online;
	uint64_t checked_ns;
	bool running;
	unsigned long nr_late; /* streams opened while running */
	int nr_cpus;
	struct sampled_cpu cpus[];
};

static void close_cpu(struct sampled_cpu *cpu)
{
	for (int stream = 0; stream < NR_STREAMS; stream++)
		bpf_link__destroy(cpu->links[stream]);
	*cpu = (struct sampled_cpu){};
}

static int open_stream(struct sampler *sampler, int cpu, enum stream stream,
		       const struct event_part *part)
{
	LIBBPF_OPTS(bpf_perf_event_opts, opts, .bpf_cookie = stream);
	const struct stream_plan *plan = &sampler->plan->streams[stream];
	struct perf_event_attr attr = part->attr;
	struct bpf_link *link;
	int fd, err;

	attr.disabled = true;
	/* Sharing a counter in turns would leave holes in the profile. */
	attr.pinned = part->kind == PMU_CORE;
	attr.freq = !plan->period;
	attr.sample_period = plan->period ?: plan->frequency;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	/* The kernel insists on it: by the time of a precise sample, the stack has moved on. */
	if (attr.precise_ip)
		attr.sample_type = PERF_SAMPLE_CALLCHAIN;
	fd = perf_open(&attr, -1, cpu, -1, 0);
	if (fd == -ENODEV && sampler->running)
		return 0; /* offline again */
	if (fd < 0)
		return session_fail(sampler->session, fd, "cannot sample %s: %s", plan->event,
				    perf_explain(&attr, fd));
	link = bpf_program__attach_perf_event_opts(sampler->program, fd, &opts);
	if (!link) {
		err = -errno;
		close(fd);
		return session_fail(sampler->session, err,
				    "cannot attach to %s: %s; -v shows libbpf's log", plan->event,
				    strerror(-err));
	}
	sampler->cpus[cpu].links[stream] = link;
	sampler->cpus[cpu].fds[stream] = fd;
	if (sampler->running && !sampler->nr_late++)
		session_hint(sampler->session,
			     "CPU %d came online; it and any that follow are sampled too", cpu);
	return 0;
}

/* The name is looked up afresh, since a CPU that is new to us may be of another type. */
static int open_everywhere(struct sampler *sampler, enum stream stream)
{
	const char *name = sampler->plan->streams[stream].event;
	struct problem problem;
	struct event event;
	int err;

	if (!name)
		return 0;
	err = event_parse(name, &event, &problem);
	if (err)
		return session_fail(sampler->session, err, "cannot sample %s: %s", name,
				    problem.text);
	for (int cpu = 0; !err && cpu < sampler->nr_cpus; cpu++) {
		const struct event_part *part = event_part_on(&event, cpu);

		if (part && !sampler->cpus[cpu].links[stream] &&
		    (!sampler->wanted || cpu_mask_has(sampler->wanted, cpu)))
			err = open_stream(sampler, cpu, stream, part);
	}
	event_release(&event);
	return err;
}

static int open_missing(struct sampler *sampler)
{
	int err = 0;

	for (int stream = 0; !err && stream < NR_STREAMS; stream++)
		err = open_everywhere(sampler, stream);
	return err;
}

static bool lacks_counter_for_ipc(const struct sampled_cpu *cpu)
{
	for (int stream = STREAM_MAIN + 1; stream < NR_STREAMS; stream++) {
		if (cpu->links[stream] && perf_check_alive(cpu->fds[stream]) == -EBUSY)
			return true;
	}
	return false;
}

/* With the cycles of a CPU and not its instructions, or the reverse, every IPC would be wrong. */
static void give_up_ipc(struct sampler *sampler)
{
	session_hint(sampler->session,
		     "no IPC for functions: other programs hold too many of the PMU's counters");
	for (int stream = STREAM_MAIN + 1; stream < NR_STREAMS; stream++) {
		sampler->plan->streams[stream].event = NULL;
		for (int cpu = 0; cpu < sampler->nr_cpus; cpu++) {
			bpf_link__destroy(sampler->cpus[cpu].links[stream]);
			sampler->cpus[cpu].links[stream] = NULL;
		}
	}
}

/* Returns how many CPUs it has closed. */
static int close_dead(struct sampler *sampler, bool thorough)
{
	int closed = 0;

	for (int cpu = 0; cpu < sampler->nr_cpus; cpu++) {
		struct sampled_cpu *sampled = &sampler->cpus[cpu];
		int err = cpu_mask_has(&sampler->online, cpu) ? 0 : -ENODEV;

		if (!sampled->links[STREAM_MAIN])
			continue;
		if (!err && thorough)
			err = perf_check_alive(sampled->fds[STREAM_MAIN]);
		if (err == -EBUSY)
			return session_fail(
				sampler->session, err,
				"cannot sample %s: other programs hold all of the PMU's counters; try -e cpu-clock",
				sampler->plan->streams[STREAM_MAIN].event);
		if (err) {
			close_cpu(sampled);
			closed++;
		} else if (thorough && lacks_counter_for_ipc(sampled)) {
			give_up_ipc(sampler);
		}
	}
	return closed;
}

int sampler_poll(struct sampler *sampler)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct cpu_mask before = sampler->online;
	bool due = now - sampler->checked_ns >= CHECK_PERIOD_NS;
	int closed = cpu_mask_online(&sampler->online);

	if (due)
		sampler->checked_ns = now;
	closed = closed ?: close_dead(sampler, due);
	if (closed < 0)
		return closed;
	if (!closed && !memcmp(&before, &sampler->online, sizeof(before)))
		return 0;
	return open_missing(sampler);
}

static int check_wanted(const struct sampler *sampler)
{
	if (!sampler->wanted)
		return 0;
	cpu_mask_for_each(cpu, sampler->wanted) {
		if (cpu >= sampler->nr_cpus)
			return session_fail(sampler->session, -ENODEV,
					    "there is no CPU %d; -C takes numbers from 0 to %d",
					    cpu, sampler->nr_cpus - 1);
		if (!cpu_mask_has(&sampler->online, cpu))
			session_hint(sampler->session,
				     "CPU %d is offline; it will be sampled if it comes online",
				     cpu);
	}
	return 0;
}

int sampler_new(struct session *session, struct plan *plan, const struct cpu_mask *cpus,
		const struct bpf_program *program, struct sampler **result)
{
	int nr_cpus = libbpf_num_possible_cpus(), err;
	struct sampler *sampler;

	if (nr_cpus < 0)
		return nr_cpus;
	sampler = calloc(1, sizeof(*sampler) + nr_cpus * sizeof(sampler->cpus[0]));
	if (!sampler)
		return -ENOMEM;
	sampler->session = session;
	sampler->plan = plan;
	sampler->wanted = cpus;
	sampler->program = program;
	sampler->nr_cpus = nr_cpus;
	err = cpu_mask_online(&sampler->online) ?: check_wanted(sampler);
	err = err ?: open_missing(sampler) ?: sampler_poll(sampler);
	if (err) {
		sampler_free(sampler);
		return err;
	}
	sampler->running = true;
	*result = sampler;
	return 0;
}

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	for (int cpu = 0; cpu < sampler->nr_cpus; cpu++)
		close_cpu(&sampler->cpus[cpu]);
	free(sampler);
}
