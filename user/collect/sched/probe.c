// SPDX-License-Identifier: MIT
#include "collect/sched/probe.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>

#include "sys/doorbell.h"
#include "sys/kernel.h"

#define MAX_BLAME_KEYS 65536
#define MAX_LOCK_KEYS 65536
#define PREV_STATE_ARG 4

/* A thread that exits around the end of an epoch is reported by both its hook and the iterator. */
static int keep_summary(void *ctx, const void *record, size_t size)
{
	const struct thread_summary *summary = record;
	struct sched_probe *probe = ctx;
	struct summary_entry **set, *entry;

	if (summary->epoch <= probe->summaries_epoch)
		return 0;
	set = summary->epoch == probe->summaries_epoch + 1 ? &probe->next_summaries
							   : &probe->early_summaries;
	HASH_FIND(hh, *set, &summary->thread, sizeof(summary->thread), entry);
	if (entry)
		return 0;
	entry = malloc(sizeof(*entry));
	if (!entry)
		return -ENOMEM;
	entry->summary = *summary;
	HASH_ADD(hh, *set, summary.thread, sizeof(summary->thread), entry);
	return 0;
}

static int keep_live_summary(void *ctx, const void *record, size_t size)
{
	((struct sched_probe *)ctx)->nr_live++;
	return keep_summary(ctx, record, size);
}

static int dispatch(void *ctx, const void *record, size_t size)
{
	const struct sched_probe *probe = ctx;
	const struct record_reader *reader = &probe->readers[*(const __u32 *)record];

	return reader->fn(reader->ctx, record, size);
}

static int probe_open(void *state, struct session *session)
{
	struct sched_probe *probe = state;

	probe->session = session;
	probe->readers[RECORD_SUMMARY] = (struct record_reader){ keep_summary, probe };
	return tracer_get(session, &probe->tracer);
}

static int check_kernel(struct sched_probe *probe)
{
	const struct btf_index *btf = tracer_btf(probe->tracer);

	if (!kernel_has_field(btf, "sched_info", "run_delay"))
		return session_fail(
			probe->session, -EOPNOTSUPP,
			"this kernel keeps no scheduling delays; it needs CONFIG_SCHED_INFO=y");
	if (!kernel_has_field(btf, "sched_entity", "cfs_rq"))
		return session_fail(
			probe->session, -EOPNOTSUPP,
			"this kernel has no group scheduling; it needs CONFIG_FAIR_GROUP_SCHED=y");
	return 0;
}

/* Sets *@kprobe, if that is the rung to use. */
static void choose_capture_point(struct sched_probe *probe, int *kprobe)
{
	const struct btf_index *btf = tracer_btf(probe->tracer);

	if (doorbells_work(btf) && !doorbells_new(&probe->doorbells)) {
		bpf_program__set_autoload(probe->skel->progs.on_doorbell, true);
		probe->config.offcpu.doorbell = true;
		probe->capture_rung = "a self-interrupt";
	} else if (kernel_tracepoint_args(btf, "sched_exit_tp")) {
		bpf_program__set_autoload(probe->skel->progs.on_resume, true);
		probe->capture_rung = "sched_exit_tp";
	} else if ((*kprobe = kernel_open_kprobe("finish_task_switch")) >= 0) {
		bpf_program__set_autoload(probe->skel->progs.on_finish_switch, true);
		probe->capture_rung = "kprobe on finish_task_switch";
	} else {
		probe->config.offcpu.capture_point = CAPTURE_SWITCH_OUT;
		probe->capture_rung = "sched_switch alone, which samples less evenly";
	}
}

/*
 * Delayed dequeue came with the flaw that thread_discount_sleep() describes. The first kernels with
 * the feature are known to have it; on later ones, the probe finds out when it happens.
 */
static bool sleepers_gather_delay(const struct sched_probe *probe)
{
	const struct btf_index *btf = tracer_btf(probe->tracer);

	return kernel_has_field(btf, "sched_entity", "sched_delayed") &&
	       !kernel_tracepoint_args(btf, "sched_exit_tp") &&
	       kernel_feature_allowed("early_wakeups");
}

static void choose_programs(struct sched_probe *probe)
{
	const struct sched_config *config = &probe->config;
	bool times_queues = config->throttling || config->runq.enabled;
	struct sched_bpf *skel = probe->skel;

	skel->bss->needs_wakeups = times_queues && sleepers_gather_delay(probe);
	bpf_program__set_autoload(skel->progs.on_doorbell, false);
	bpf_program__set_autoload(skel->progs.on_resume, false);
	bpf_program__set_autoload(skel->progs.on_finish_switch, false);
	bpf_program__set_autoload(skel->progs.on_waking, config->offcpu.wakers);
	bpf_program__set_autoload(skel->progs.on_wakeup, times_queues);
	bpf_program__set_autoattach(skel->progs.on_wakeup, false);
	bpf_program__set_autoload(skel->progs.on_first_wakeup, config->throttling);
	bpf_program__set_autoload(skel->progs.on_migrate, times_queues);
	bpf_program__set_autoload(skel->progs.on_exec, session_child(probe->session));
	bpf_program__set_autoload(skel->progs.on_exit, config->summaries);
	bpf_program__set_autoload(skel->progs.summarize, config->summaries);
	bpf_program__set_autoload(skel->progs.list_processes, config->offcpu.enabled);
	bpf_program__set_autoload(skel->progs.describe_sleepers, config->offcpu.enabled);
	bpf_program__set_autoload(skel->progs.confirm_sleepers, config->offcpu.enabled);
	bpf_program__set_autoload(skel->progs.count_starved, config->runq.enabled);
	bpf_program__set_autoload(skel->progs.list_lock_waits, config->states.locks);
	bpf_program__set_autoload(skel->progs.settle_counters, config->states.counters);
}

static int size_maps(struct sched_probe *probe)
{
	__u32 by = task_fields_asked(probe->session);
	struct sched_bpf *skel = probe->skel;
	int err = 0;

	if (probe->config.runq.enabled)
		err = bpf_map__set_max_entries(skel->maps.runq_grouped,
					       task_tally_size(probe->session, by));
	if (!err && probe->config.runq.blame)
		err = bpf_map__set_max_entries(skel->maps.blame, MAX_BLAME_KEYS)
			      ?: bpf_map__set_max_entries(skel->maps.histories,
							  libbpf_num_possible_cpus());
	if (!err && probe->config.states.locks)
		err = bpf_map__set_max_entries(skel->maps.lock_waits, MAX_LOCK_KEYS);
	if (!err && probe->config.states.counters)
		err = bpf_map__set_max_entries(skel->maps.cpu_cycles, libbpf_num_possible_cpus())
			      ?: bpf_map__set_max_entries(skel->maps.cpu_instructions,
							  libbpf_num_possible_cpus());
	if (!err && probe->ring_size)
		err = bpf_map__set_max_entries(skel->maps.sched_ring, probe->ring_size);
	return err;
}

static int install_doorbells(const struct sched_probe *probe)
{
	return doorbells_install(probe->doorbells, bpf_map__fd(probe->skel->maps.doorbells));
}

/* A failure loses stacks, which is counted, and brings another try. */
static void renew_doorbells(struct sched_probe *probe)
{
	struct doorbells *old = probe->doorbells;

	probe->skel->bss->needs_doorbells = false;
	if (doorbells_new(&probe->doorbells))
		return;
	install_doorbells(probe);
	doorbells_free(old);
}

/* It costs as much as the switch hook, and has nothing to note until the probe says so. */
static int attach_wakeups_if_needed(struct sched_probe *probe)
{
	struct sched_bpf *skel = probe->skel;

	if (!skel->bss->needs_wakeups || skel->links.on_wakeup)
		return 0;
	skel->links.on_wakeup = bpf_program__attach(skel->progs.on_wakeup);
	return skel->links.on_wakeup ? 0
				     : tracer_fail(probe->tracer, -errno, "attach to sched_wakeup");
}

static int probe_poll(void *state)
{
	struct sched_probe *probe = state;

	if (probe->skel->bss->needs_doorbells)
		renew_doorbells(probe);
	return attach_wakeups_if_needed(probe);
}

static int probe_load(void *state)
{
	struct sched_probe *probe = state;
	struct sched_bpf *skel;
	int kprobe = -1, err;

	err = check_kernel(probe);
	if (err)
		return err;
	skel = probe->skel = sched_bpf__open_opts(tracer_open_opts(probe->tracer));
	if (!skel)
		return -errno;
	choose_programs(probe);
	if (probe->config.offcpu.enabled)
		choose_capture_point(probe, &kprobe);
	probe->config.has_prev_state =
		kernel_tracepoint_args(tracer_btf(probe->tracer), "sched_switch") >= PREV_STATE_ARG;
	skel->rodata->views = probe->config;
	skel->rodata->stack_config = probe->stack_config;

	err = size_maps(probe) ?: tracer_load(probe->tracer, skel->skeleton);
	skel->links.on_finish_switch = kernel_attach_kprobe(skel->progs.on_finish_switch, kprobe);
	if (!err && kprobe >= 0 && !skel->links.on_finish_switch)
		err = tracer_fail(probe->tracer, -errno, "attach to finish_task_switch");
	if (!err && probe->doorbells)
		err = install_doorbells(probe);
	if (err)
		return err;
	err = tracer_watch_ring(probe->tracer, skel->maps.sched_ring, dispatch, probe);
	err = err ?: iterator_run(skel->links.enroll_all, 0, NULL, NULL);
	return err ?: attach_wakeups_if_needed(probe);
}

int sched_probe_take_exited(struct sched_probe *probe,
			    int (*fn)(void *ctx, const struct thread_summary *summary), void *ctx)
{
	int err = 0;

	if (probe->config.states.enabled)
		return 0;
	hash_for_each_removed(entry, probe->next_summaries) {
		err = err ?: fn(ctx, &entry->summary);
		free(entry);
	}
	return err;
}

void sched_probe_settle_counters(const struct sched_probe *probe)
{
	LIBBPF_OPTS(bpf_test_run_opts, opts, .flags = BPF_F_TEST_RUN_ON_CPU);

	/* It fails on a CPU that is offline, where there is nothing to settle. */
	for (opts.cpu = 0; (int)opts.cpu < libbpf_num_possible_cpus(); opts.cpu++)
		bpf_prog_test_run_opts(bpf_program__fd(probe->skel->progs.settle_counters), &opts);
}

static int probe_read(void *state)
{
	struct sched_probe *probe = state;
	int err;

	if (!probe->config.summaries)
		return 0;
	if (probe->config.states.counters)
		sched_probe_settle_counters(probe);
	probe->nr_live = 0;
	/* Threads that the iterator did not find have exited, and are in the ring. */
	err = iterator_run(probe->skel->links.summarize, sizeof(struct thread_summary),
			   keep_live_summary, probe)
		      ?: tracer_consume(probe->tracer);
	hash_free_all(probe->summaries);
	probe->summaries = probe->next_summaries;
	probe->next_summaries = probe->early_summaries;
	probe->early_summaries = NULL;
	probe->summaries_epoch++;
	session_note_threads(probe->session, probe->nr_live);
	return err;
}

static void probe_close(void *state)
{
	struct sched_probe *probe = state;

	hash_free_all(probe->summaries);
	hash_free_all(probe->next_summaries);
	hash_free_all(probe->early_summaries);
	sched_bpf__destroy(probe->skel);
	doorbells_free(probe->doorbells);
}

static const struct collector sched_source = {
	.name = "scheduler",
	.state_size = sizeof(struct sched_probe),
	.open = probe_open,
	.load = probe_load,
	.poll = probe_poll,
	.read = probe_read,
	.close = probe_close,
};

int sched_probe_get(struct session *session, struct sched_probe **probe)
{
	return session_source(session, &sched_source, probe);
}
