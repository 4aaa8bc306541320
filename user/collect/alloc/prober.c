// SPDX-License-Identifier: MIT
#include "collect/alloc/prober.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "collect/alloc/duty.h"
#include "collect/alloc/links.h"

#include "alloc.skel.h"

#define TICK_NS (10 * NSEC_PER_MSEC)
#define SHEDDING_PERIOD_NS (200 * NSEC_PER_MSEC)
/* A probe that is hardly ever hit stays between windows, since detaching is slow. */
#define COLD_PART 0.01
#define FOREVER UINT64_MAX

struct prober {
	struct prober_opts opts;
	struct links links;
	pthread_t thread;
	bool has_thread, catches_suspend;

	pthread_mutex_t lock; /* of the members down to the next gap */
	pthread_cond_t wake;
	bool stopping;
	double cpus, contention;
	struct prober_totals totals;

	struct duty duty;
	struct prober_totals own_totals;
	uint64_t ticked_ns, shed_ns;
	__u64 capture_ns, frees, nr_forks; /* BPF's counts, as last seen */
	double uncounted_ns;
	double min_cycle_ns;
	unsigned short seed[3];
};

/* Ctrl-Z waits until the probes are out, since nothing would hold them to the budget. */
static atomic_bool asked_to_suspend;

static void on_suspend(int number)
{
	asked_to_suspend = true;
}

static uint64_t now(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

static __u32 fixed_point(double weight)
{
	return (__u32)fmin(weight * WEIGHT_ONE, UINT32_MAX);
}

static void open_stretch(struct prober *prober, struct probing next, uint64_t length_ns)
{
	volatile struct probing *probing = &prober->opts.skel->bss->probing;
	uint64_t start_ns = now() + prober->opts.clock_offset_ns;

	probing->until_ns = 0;
	__sync_synchronize();
	probing->serial = next.serial;
	probing->weight = next.weight;
	probing->free_weight = next.free_weight;
	/* The first half stands for the second, so each block has half a window to be freed in. */
	probing->follow_weight = length_ns == FOREVER ? next.weight : 2 * next.weight;
	probing->follow_until_ns = length_ns == FOREVER ? FOREVER : start_ns + length_ns / 2;
	__sync_synchronize();
	probing->until_ns = length_ns == FOREVER ? FOREVER : start_ns + length_ns;
}

static __u32 next_serial(const struct prober *prober)
{
	return prober->opts.skel->bss->probing.serial + 1;
}

static __u64 gain(__u64 *seen, __u64 count)
{
	__u64 before = *seen;

	*seen = count;
	return count - before;
}

/* Charges the time since the last tick, and adds it to @sum, which may be NULL. */
static void tick(struct prober *prober, struct duty_tally *sum)
{
	const volatile struct alloc_bpf__bss *bss = prober->opts.skel->bss;
	uint64_t before_ns = prober->ticked_ns;
	struct duty_tally tally = {};
	__u64 frees = 0;

	prober->ticked_ns = now();
	for (size_t slot = 0; slot < ALLOC_MAX_PROCESSES; slot++)
		frees += bss->counts[slot].frees;
	tally.wall_ns = (double)(prober->ticked_ns - before_ns);
	tally.frees = (double)gain(&prober->frees, frees);
	tally.cost_ns = links_take_cost_ns(&prober->links, tally.wall_ns) + prober->uncounted_ns +
			(double)gain(&prober->capture_ns, bss->capture_ns);
	prober->uncounted_ns = 0;
	duty_charge(&prober->duty, &tally);
	prober->own_totals.wall_ns += tally.wall_ns;
	prober->own_totals.lost_ns += duty_loss_ns(&prober->duty, &tally);
	prober->own_totals.err = prober->links.err;
	if (!sum)
		return;
	sum->wall_ns += tally.wall_ns;
	sum->cost_ns += tally.cost_ns;
	sum->frees += tally.frees;
}

/* False if it is time to stop, or to suspend. */
static bool sleep_until(struct prober *prober, uint64_t end_ns)
{
	const struct timespec end = { end_ns / NSEC_PER_SEC, end_ns % NSEC_PER_SEC };
	bool stopping;

	pthread_mutex_lock(&prober->lock);
	prober->totals = prober->own_totals;
	prober->duty.cpus = prober->cpus;
	prober->duty.contention = prober->contention;
	if (!prober->stopping)
		pthread_cond_clockwait(&prober->wake, &prober->lock, CLOCK_MONOTONIC, &end);
	stopping = prober->stopping;
	pthread_mutex_unlock(&prober->lock);
	return !stopping && !asked_to_suspend;
}

static void tidy_up(struct prober *prober, double min_cost)
{
	prober->uncounted_ns += links_detach(&prober->links, min_cost);
	if (now() - prober->shed_ns < SHEDDING_PERIOD_NS ||
	    !gain(&prober->nr_forks, prober->opts.skel->bss->nr_forks))
		return;
	links_shed_forks(&prober->links);
	prober->shed_ns = now();
}

static void remove_hot_probes(struct prober *prober)
{
	tidy_up(prober, prober->duty.share * COLD_PART);
}

static void begin_probing_all(struct prober *prober)
{
	links_attach(&prober->links, false);
	open_stretch(prober,
		     (struct probing){ .serial = next_serial(prober),
				       .weight = WEIGHT_ONE,
				       .free_weight = WEIGHT_ONE },
		     FOREVER);
}

/* Until that is no longer affordable. False if it is time to stop. */
static bool probe_all(struct prober *prober)
{
	struct prober_totals *totals = &prober->own_totals;

	do {
		struct duty_tally tally = {};

		if (!sleep_until(prober, prober->ticked_ns + TICK_NS))
			return false;
		tidy_up(prober, INFINITY);
		links_attach(&prober->links, false);
		tick(prober, &tally);
		duty_learn(&prober->duty.probed, &tally);
		totals->probed_ns += tally.wall_ns;
		totals->represented_ns += tally.wall_ns;
		totals->frees_seen_ns += tally.wall_ns;
	} while (!prober->opts.share || duty_affords_all(&prober->duty, true));
	prober->opts.skel->bss->probing.until_ns = 0;
	totals->interrupted = true;
	return true;
}

static bool pause_until(struct prober *prober, uint64_t end_ns)
{
	while (now() < end_ns) {
		remove_hot_probes(prober);
		if (!sleep_until(prober, MIN(end_ns, now() + 2 * TICK_NS)))
			return false;
		tick(prober, NULL);
	}
	return true;
}

/* With its probes in place. */
static bool run_stretch(struct prober *prober, struct probing probing, uint64_t length_ns,
			struct duty_tally *tally)
{
	uint64_t end_ns;

	tick(prober, NULL);
	open_stretch(prober, probing, length_ns);
	end_ns = now() + length_ns;
	for (uint64_t left = howmany(length_ns, TICK_NS); left--;) {
		if (!sleep_until(prober, end_ns - left * TICK_NS))
			return false;
		tick(prober, tally);
	}
	return true;
}

static bool run_window(struct prober *prober, struct duty_cycle *cycle, struct duty_tally *window)
{
	struct probing probing = { .serial = next_serial(prober) };
	struct prober_totals *totals = &prober->own_totals;
	struct duty_tally lead = {};

	duty_weigh(&prober->duty, cycle);
	probing.free_weight = fixed_point(cycle->free_weight);
	links_attach(&prober->links, true);
	if (!run_stretch(prober, probing, cycle->lead_ns, &lead))
		return false;
	duty_learn(&prober->duty.lead, &lead);
	duty_weigh(&prober->duty, cycle);
	probing.weight = fixed_point(cycle->weight);
	links_attach(&prober->links, false);
	totals->nr_windows++;
	totals->nr_saturated += duty_is_saturated(&prober->duty, cycle);
	totals->nr_contended += duty_is_contended(&prober->duty);
	totals->probed_ns += (double)cycle->window_ns;
	totals->represented_ns += (double)cycle->length_ns;
	totals->frees_seen_ns += (double)cycle->length_ns / cycle->free_weight;
	if (!run_stretch(prober, probing, cycle->window_ns, window))
		return false;
	duty_learn(&prober->duty.probed, window);
	remove_hot_probes(prober);
	tick(prober, NULL);
	return true;
}

/* Cycles follow each other from *@start_ns, even if one overruns. */
static bool run_cycle(struct prober *prober, uint64_t *start_ns)
{
	struct duty *duty = &prober->duty;
	struct duty_cycle cycle = duty_plan(duty, prober->min_cycle_ns, erand48(prober->seed));
	struct duty_tally window = {};
	uint64_t began_ns, cpu_ns;
	double lost_ns;

	if (!pause_until(prober, *start_ns + cycle.delay_ns))
		return false;
	began_ns = now();
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	lost_ns = prober->own_totals.lost_ns;
	if (!run_window(prober, &cycle, &window))
		return false;
	lost_ns = prober->own_totals.lost_ns - lost_ns - duty_loss_ns(duty, &window);
	duty->overhead_ns = (duty->overhead_ns + fmax(lost_ns, 0)) / 2;
	/* The kernel visits every process that maps a probed file, which takes asp's own time. */
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	prober->min_cycle_ns =
		fmax((double)cpu_ns / duty->share, (double)(now() - began_ns) - window.wall_ns);
	/* If asp was held up for long, the cycles that it missed must not come in a rush. */
	*start_ns = MAX(*start_ns + cycle.length_ns, now() - MIN(now(), cycle.length_ns));
	return pause_until(prober, *start_ns);
}

static void probe_within_budget(struct prober *prober)
{
	while (probe_all(prober)) {
		uint64_t start_ns = now();

		remove_hot_probes(prober);
		do {
			if (!run_cycle(prober, &start_ns))
				return;
		} while (!duty_affords_all(&prober->duty, false));
		begin_probing_all(prober);
	}
}

/* Returns when asp is continued. */
static void suspend(struct prober *prober)
{
	prober->opts.skel->bss->probing.until_ns = 0;
	prober->own_totals.interrupted = true;
	pthread_mutex_lock(&prober->lock);
	prober->totals = prober->own_totals;
	pthread_mutex_unlock(&prober->lock);
	prober->uncounted_ns += links_detach(&prober->links, 0);
	signal(SIGTSTP, SIG_DFL);
	raise(SIGTSTP);
	signal(SIGTSTP, on_suspend);
	tick(prober, NULL);
}

static void *run(void *arg)
{
	struct prober *prober = arg;

	probe_within_budget(prober);
	while (atomic_exchange(&asked_to_suspend, false)) {
		suspend(prober);
		begin_probing_all(prober);
		probe_within_budget(prober);
	}
	return NULL;
}

int prober_new(const struct prober_opts *opts, struct prober **result)
{
	struct prober *prober = calloc(1, sizeof(*prober));
	uint64_t seed = now();

	*result = prober;
	if (!prober)
		return -ENOMEM;
	prober->opts = *opts;
	prober->links.method = opts->method;
	prober->links.hits = opts->skel->bss->hits;
	prober->cpus = prober->contention = 1;
	memcpy(prober->seed, &seed, sizeof(prober->seed));
	pthread_mutex_init(&prober->lock, NULL);
	pthread_cond_init(&prober->wake, NULL);
	duty_init(&prober->duty, opts->share);
	return uprobe_measure(&opts->method, &prober->links.costs);
}

int prober_start(struct prober *prober)
{
	int err;

	/* Here and not in the thread, which may first run long after the probes are in. */
	prober->catches_suspend = signal(SIGTSTP, on_suspend) != SIG_IGN;
	if (!prober->catches_suspend)
		signal(SIGTSTP, SIG_IGN);
	prober->ticked_ns = now();
	begin_probing_all(prober);
	if (prober->links.err)
		return prober->links.err;
	err = -pthread_create(&prober->thread, NULL, run, prober);
	prober->has_thread = !err;
	return err;
}

void prober_stop(struct prober *prober)
{
	pthread_mutex_lock(&prober->lock);
	prober->stopping = true;
	pthread_cond_signal(&prober->wake);
	pthread_mutex_unlock(&prober->lock);
	if (prober->has_thread)
		pthread_join(prober->thread, NULL);
	prober->has_thread = false;
	links_clear(&prober->links);
	if (prober->catches_suspend)
		signal(SIGTSTP, SIG_DFL);
	prober->catches_suspend = false;
}

void prober_free(struct prober *prober)
{
	if (prober)
		prober_stop(prober);
	free(prober);
}

int prober_add(struct prober *prober, pid_t pid, unsigned int slot,
	       const struct allocator *allocator)
{
	return links_add(&prober->links, pid, slot, allocator);
}

void prober_remove(struct prober *prober, pid_t pid)
{
	links_remove(&prober->links, pid);
}

void prober_set_load(struct prober *prober, double cpus, double contention)
{
	pthread_mutex_lock(&prober->lock);
	prober->cpus = cpus;
	prober->contention = contention;
	pthread_mutex_unlock(&prober->lock);
}

struct prober_totals prober_totals(struct prober *prober)
{
	struct prober_totals totals;

	pthread_mutex_lock(&prober->lock);
	totals = prober->totals;
	pthread_mutex_unlock(&prober->lock);
	return totals;
}
