// SPDX-License-Identifier: MIT
#include "collect/sched/probe.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

#include "sys/self_ipi.h"
#include "sys/kernel.h"

#define SMALL_RING_SIZE (1 << 20)
#define MAX_BLAME_KEYS 65536
#define MIN_OTHERS_KEYS 1024
#define MAX_LOCK_KEYS 65536
#define MAX_WAIT_FILES 2048

struct subscriber {
	const struct instance *owner;
	bpf_record_fn fn;
	void *ctx;
	struct subscriber *next;
};

int sched_probe_subscribe(struct sched_probe *probe, enum sched_record kind, bpf_record_fn fn,
			  void *ctx)
{
	struct subscriber *subscriber = malloc(sizeof(*subscriber));

	if (!subscriber)
		return -ENOMEM;
	*subscriber = (struct subscriber){ session_caller(probe->session), .fn = fn, .ctx = ctx };
	LL_APPEND(probe->subscribers[kind], subscriber);
	return 0;
}

static int publish(void *ctx, const void *record, size_t size)
{
	const struct sched_probe *probe = ctx;
	const struct subscriber *each = probe->subscribers[*(const __u32 *)record];
	int err = 0;

	for (; each && !err; each = each->next) {
		if (!session_has_dropped(each->owner))
			err = each->fn(each->ctx, record, size);
	}
	return err;
}

/* A thread that exits around the end of an epoch is reported by both its hook and the iterator. */
static int keep_summary(struct sched_probe *probe, const struct thread_summary *summary, bool live)
{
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
	entry->live = live;
	entry->summary = *summary;
	HASH_ADD(hh, *set, summary.thread, sizeof(summary->thread), entry);
	return 0;
}

static int keep_live_summary(void *ctx, const void *record, size_t size)
{
	((struct sched_probe *)ctx)->nr_live++;
	return keep_summary(ctx, record, true);
}

static int keep_last_summary(void *ctx, const void *record, size_t size)
{
	return keep_summary(ctx, record, false);
}

static int probe_open(void *state, struct session *session)
{
	struct sched_probe *probe = state;

	probe->session = session;
	return sched_probe_subscribe(probe, RECORD_SUMMARY, keep_last_summary, probe)
		       ?: tracer_get(session, &probe->tracer);
}

static int check_kernel(struct sched_probe *probe)
{
	const struct btf *btf = tracer_btf(probe->tracer);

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

/* Sets *@kprobe, if that is the method to use. */
static void choose_capture_point(struct sched_probe *probe, int *kprobe)
{
	const struct btf *btf = tracer_btf(probe->tracer);

	if (self_ipi_works(btf) && !self_ipi_new(&probe->self_ipi)) {
		bpf_program__set_autoload(probe->skel->progs.on_self_ipi, true);
		probe->config.offcpu.self_ipi = true;
		probe->capture_method = "a self-interrupt";
	} else if (kernel_tracepoint_args(btf, "sched_exit_tp")) {
		bpf_program__set_autoload(probe->skel->progs.on_resume, true);
		probe->capture_method = "sched_exit_tp";
	} else if ((*kprobe = kernel_open_kprobe("finish_task_switch")) >= 0) {
		bpf_program__set_autoload(probe->skel->progs.on_finish_switch, true);
		probe->capture_method = "kprobe on finish_task_switch";
	} else {
		probe->config.offcpu.capture_point = CAPTURE_SWITCH_OUT;
		probe->capture_method = "sched_switch alone, which samples less evenly";
	}
}

/*
 * Delayed dequeue came with the flaw that thread_discount_sleep() describes. The first kernels with
 * the feature are known to have it; on later ones, the probe finds out when it happens.
 */
static bool sleepers_gather_delay(const struct sched_probe *probe)
{
	const struct btf *btf = tracer_btf(probe->tracer);

	return kernel_has_field(btf, "sched_entity", "sched_delayed") &&
	       !kernel_tracepoint_args(btf, "sched_exit_tp") &&
	       kernel_feature_allowed("early_wakeups");
}

static void choose_while_following(struct bpf_program *program, bool needed)
{
	bpf_program__set_autoload(program, needed);
	bpf_program__set_autoattach(program, false);
}

static void choose_programs(struct sched_probe *probe)
{
	const struct sched_config *config = &probe->config;
	bool times_queues = config->throttling || config->runq.enabled;
	struct sched_bpf *skel = probe->skel;

	skel->bss->needs_wakeups = times_queues && sleepers_gather_delay(probe);
	bpf_program__set_autoload(skel->progs.on_self_ipi, false);
	bpf_program__set_autoload(skel->progs.on_resume, false);
	bpf_program__set_autoload(skel->progs.on_finish_switch, false);
	bpf_program__set_autoload(skel->progs.on_waking, config->offcpu.wakers);
	bpf_program__set_autoload(skel->progs.on_wakeup, times_queues);
	bpf_program__set_autoattach(skel->progs.on_wakeup, false);
	bpf_program__set_autoload(skel->progs.on_first_wakeup, config->throttling);
	bpf_program__set_autoload(skel->progs.on_migrate, times_queues);
	bpf_program__set_autoload(skel->progs.on_exec, session_child(probe->session));
	bpf_program__set_autoload(skel->progs.on_rename, config->summaries);
	bpf_program__set_autoload(skel->progs.on_exit, config->summaries);
	bpf_program__set_autoload(skel->progs.summarize, config->summaries);
	bpf_program__set_autoload(skel->progs.list_processes, config->offcpu.enabled);
	bpf_program__set_autoload(skel->progs.describe_sleepers, config->offcpu.enabled);
	bpf_program__set_autoload(skel->progs.confirm_sleepers, config->offcpu.enabled);
	bpf_program__set_autoload(skel->progs.count_starved, config->runq.enabled);
	bpf_program__set_autoload(skel->progs.list_lock_waits, config->states.locks);
	bpf_program__set_autoload(skel->progs.settle_counters, config->states.counters);
	bpf_program__set_autoload(skel->progs.list_open_waits, config->history);
	choose_while_following(skel->progs.note_waker, config->history);
	choose_while_following(skel->progs.on_timer_entry, config->history);
	choose_while_following(skel->progs.on_timer_exit, config->history);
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
			      ?: bpf_map__set_max_entries(skel->maps.blame_others,
							  MAX(task_tally_size(probe->session, by), MIN_OTHERS_KEYS))
			      ?: bpf_map__set_max_entries(skel->maps.histories,
							  libbpf_num_possible_cpus());
	if (!err && probe->config.states.locks)
		err = bpf_map__set_max_entries(skel->maps.lock_waits, MAX_LOCK_KEYS);
	if (!err &&
	    (probe->config.states.locks || probe->config.history || probe->config.offcpu.enabled))
		err = bpf_map__set_max_entries(skel->maps.wait_files, MAX_WAIT_FILES);
	if (!err && probe->config.states.counters)
		err = bpf_map__set_max_entries(skel->maps.cpu_cycles, libbpf_num_possible_cpus())
			      ?: bpf_map__set_max_entries(skel->maps.cpu_instructions,
							  libbpf_num_possible_cpus());
	return err
		       ?: tracer_add_ring(probe->tracer, skel->maps.sched_ring,
					  probe->ring_size ?: SMALL_RING_SIZE, publish, probe);
}

static int install_self_ipi(const struct sched_probe *probe)
{
	return self_ipi_install(probe->self_ipi, bpf_map__fd(probe->skel->maps.self_ipi_events));
}

/* A failure loses stacks, which is counted, and brings another try. */
static void renew_self_ipi(struct sched_probe *probe)
{
	struct self_ipi *old = probe->self_ipi;

	probe->skel->bss->needs_self_ipi = false;
	if (self_ipi_new(&probe->self_ipi))
		return;
	install_self_ipi(probe);
	self_ipi_free(old);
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

static int hand_over_exited(struct sched_probe *probe)
{
	int err = 0;

	hash_for_each_removed(entry, probe->next_summaries) {
		entry->summary.kind = RECORD_EXITED;
		err = err ?: publish(probe, &entry->summary, sizeof(entry->summary));
		free(entry);
	}
	return err;
}

static int probe_poll(void *state)
{
	struct sched_probe *probe = state;

	if (probe->skel->bss->needs_self_ipi)
		renew_self_ipi(probe);
	return hand_over_exited(probe) ?: attach_wakeups_if_needed(probe);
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
	skel->rodata->views = probe->config;
	reason_rules_fill(&skel->rodata->rules);
	file_calls_fill(&skel->rodata->file_calls);
	skel->rodata->stack_config = probe->stack_config;

	err = size_maps(probe) ?: tracer_load(probe->tracer, skel->skeleton);
	skel->links.on_finish_switch = kernel_attach_kprobe(skel->progs.on_finish_switch, kprobe);
	if (!err && kprobe >= 0 && !skel->links.on_finish_switch)
		err = tracer_fail(probe->tracer, -errno, "attach to finish_task_switch");
	if (!err && probe->self_ipi)
		err = install_self_ipi(probe);
	err = err ?: iterator_run(skel->links.init_threads, 0, NULL, NULL);
	return err ?: attach_wakeups_if_needed(probe);
}

void sched_probe_settle_counters(const struct sched_probe *probe)
{
	LIBBPF_OPTS(bpf_test_run_opts, opts, .flags = BPF_F_TEST_RUN_ON_CPU);

	/* It fails on a CPU that is offline, where there is nothing to settle. */
	for (opts.cpu = 0; (int)opts.cpu < libbpf_num_possible_cpus(); opts.cpu++)
		bpf_prog_test_run_opts(bpf_program__fd(probe->skel->progs.settle_counters), &opts);
}

bool sched_probe_file(const struct sched_probe *probe, __u64 key, wait_file *file)
{
	return !bpf_map_lookup_elem(bpf_map__fd(probe->skel->maps.wait_files), &key, file) &&
	       file->head.size;
}

void sched_probe_path(const struct sched_probe *probe, __u64 key, char *text, size_t size)
{
	wait_file file;

	if (sched_probe_file(probe, key, &file))
		file_name_path(&file.head, text, size);
	else
		snprintf(text, size, "[file]");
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
	for (int kind = 0; kind < NR_SCHED_RECORDS; kind++) {
		struct subscriber *each, *next;

		LL_FOREACH_SAFE(probe->subscribers[kind], each, next)
		free(each);
	}
	sched_bpf__destroy(probe->skel);
	self_ipi_free(probe->self_ipi);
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
