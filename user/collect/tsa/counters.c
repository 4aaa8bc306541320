// SPDX-License-Identifier: MIT
#include "collect/tsa/counters.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "sys/perf.h"

struct counter_pair {
	int cpu;
	int cycles;
	int instructions;
};

struct cpu_counters {
	size_t nr;
	struct counter_pair pairs[];
};

void cpu_counters_free(struct cpu_counters *counters)
{
	for (size_t i = 0; counters && i < counters->nr; i++) {
		close(counters->pairs[i].instructions);
		close(counters->pairs[i].cycles);
	}
	free(counters);
}

static int open_on(const struct event *event, int cpu, int group_fd, struct problem *problem)
{
	const struct event_part *part = event_part_on(event, cpu);
	struct perf_event_attr attr;
	int fd;

	if (!part)
		return problem_set(problem, -ENODEV, "no PMU covers CPU %d", cpu);
	attr = part->attr;
	attr.pinned = group_fd < 0;
	fd = perf_open(&attr, -1, cpu, group_fd, 0);
	return fd < 0 ? problem_set(problem, fd, "%s", perf_explain(&attr, fd)) : fd;
}

static int open_pair(struct counter_pair *pair, const struct event *cycles,
		     const struct event *instructions, struct problem *problem)
{
	pair->cycles = open_on(cycles, pair->cpu, -1, problem);
	if (pair->cycles < 0)
		return pair->cycles;
	pair->instructions = open_on(instructions, pair->cpu, pair->cycles, problem);
	if (pair->instructions >= 0)
		return 0;
	close(pair->cycles);
	return pair->instructions;
}

static int open_pairs(struct cpu_counters *counters, const struct cpu_mask *cpus,
		      struct problem *problem)
{
	struct event cycles = {}, instructions = {};
	int err = event_parse("cycles", &cycles, problem)
			  ?: event_parse("instructions", &instructions, problem);

	cpu_mask_for_each(cpu, cpus) {
		counters->pairs[counters->nr].cpu = cpu;
		if (!err)
			err = open_pair(&counters->pairs[counters->nr], &cycles, &instructions,
					problem);
		counters->nr += !err;
	}
	event_release(&cycles);
	event_release(&instructions);
	return err;
}

int cpu_counters_new(struct session *session, struct cpu_counters **out)
{
	struct cpu_counters *counters;
	struct problem problem = {};
	struct cpu_mask cpus;
	int err = cpu_mask_online(&cpus);

	if (err)
		return err;
	counters = calloc(1, sizeof(*counters) + cpu_mask_count(&cpus) * sizeof(*counters->pairs));
	if (!counters)
		return -ENOMEM;
	err = open_pairs(counters, &cpus, &problem);
	/* The counters that --pmu adds to every command already say what the machine lacks. */
	if (err && err != -ENODEV && !perf_is_unsupported(err))
		session_hint(session, "no IPC per thread: %s", problem.text);
	if (err) {
		cpu_counters_free(counters);
		counters = NULL;
	}
	*out = counters;
	return 0;
}

int cpu_counters_attach(const struct cpu_counters *counters, const struct sched_probe *probe)
{
	int cycles = bpf_map__fd(probe->skel->maps.cpu_cycles);
	int instructions = bpf_map__fd(probe->skel->maps.cpu_instructions);

	for (size_t i = 0; i < counters->nr; i++) {
		const struct counter_pair *pair = &counters->pairs[i];
		int err = bpf_map_update_elem(cycles, &pair->cpu, &pair->cycles, BPF_ANY)
				  ?: bpf_map_update_elem(instructions, &pair->cpu,
							 &pair->instructions, BPF_ANY);

		if (err)
			return tracer_fail(probe->tracer, err, "read the PMU from BPF");
	}
	sched_probe_settle_counters(probe);
	return 0;
}
