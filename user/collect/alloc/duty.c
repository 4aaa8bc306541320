// SPDX-License-Identifier: MIT
#include "collect/alloc/duty.h"

#include "util.h"

/* A hit costs more among a program's own work than in the loop that times it. */
#define HEADROOM 0.6
#define CYCLE_NS (500.0 * NSEC_PER_MSEC)
#define MAX_LEAD_NS (10.0 * NSEC_PER_MSEC)
#define NEW_PART 0.4 /* of an average */
/* With fewer frees in a lead, their rate says too little. */
#define MIN_FREES 100
#define MAX_DILATION 200
/* Past this share of the time, what is left for the program is lost in the error of the cost. */
#define MAX_KNOWN_LOSS 0.75
#define MAX_KNOWN_CONTENTION 1.5

void duty_init(struct duty *duty, double share)
{
	*duty = (struct duty){ .share = share * HEADROOM, .cpus = 1, .contention = 1 };
	duty->debt_ns = -duty->share * CYCLE_NS;
}

double duty_loss_ns(const struct duty *duty, const struct duty_tally *tally)
{
	return fmin(tally->cost_ns, tally->wall_ns) * duty->contention;
}

void duty_charge(struct duty *duty, const struct duty_tally *tally)
{
	duty->debt_ns += duty_loss_ns(duty, tally) - duty->share * tally->wall_ns;
	duty->debt_ns = fmax(duty->debt_ns, -duty->share * CYCLE_NS);
}

void duty_learn(struct duty_tally *average, const struct duty_tally *tally)
{
	double part = average->wall_ns ? NEW_PART : 1;

	if (tally->wall_ns <= 0)
		return;
	average->wall_ns = 1;
	average->cost_ns += part * (tally->cost_ns / tally->wall_ns - average->cost_ns);
	average->frees += part * (tally->frees / tally->wall_ns - average->frees);
}

bool duty_affords_all(const struct duty *duty, bool in_place)
{
	return duty->debt_ns <= 0 && (in_place || duty_loss_ns(duty, &duty->probed) <= duty->share);
}

struct duty_cycle duty_plan(const struct duty *duty, double min_ns, double chance)
{
	double loss = fmax(duty_loss_ns(duty, &duty->probed), duty->share);
	/* Where detaching is slow, windows are longer and fewer: half the cost is then of use. */
	double spent = fmax(duty->share * CYCLE_NS - duty->overhead_ns, duty->overhead_ns);
	double window = spent / loss, lead = fmin(window, MAX_LEAD_NS);
	double length = (spent + duty->overhead_ns + fmax(duty->debt_ns, 0)) / duty->share;

	length = fmax(length, fmax(min_ns, lead + window));
	return (struct duty_cycle){
		.length_ns = (uint64_t)length,
		.delay_ns = (uint64_t)(chance * (length - lead - window)),
		.lead_ns = (uint64_t)lead,
		.window_ns = (uint64_t)window,
	};
}

/* How many times slower the target runs at that cost. With time to spare, it only idles less. */
static double dilation_at(const struct duty *duty, double cost)
{
	double lost = cost * fmin(duty->cpus, 1) / fmax(duty->cpus, 1);

	return 1 / (1 - fmin(lost, MAX_KNOWN_LOSS));
}

/* Whether the rate of frees tells how much a window slows the target. */
static bool has_frees(const struct duty *duty, const struct duty_cycle *cycle)
{
	return duty->lead.frees * (double)cycle->lead_ns >= MIN_FREES && duty->probed.frees > 0;
}

bool duty_is_saturated(const struct duty *duty, const struct duty_cycle *cycle)
{
	const struct duty_tally *known = has_frees(duty, cycle) ? &duty->lead : &duty->probed;

	return known->cost_ns > MAX_KNOWN_LOSS * fmax(duty->cpus, 1);
}

bool duty_is_contended(const struct duty *duty)
{
	return duty->contention > MAX_KNOWN_CONTENTION;
}

void duty_weigh(const struct duty *duty, struct duty_cycle *cycle)
{
	double in_lead = dilation_at(duty, duty->lead.cost_ns);
	double in_window = dilation_at(duty, duty->probed.cost_ns);
	/* Frees may differ by chance, but probes that take little time cannot slow much. */
	double most = 1 / fmax(1 - 3 * duty->probed.cost_ns, 1.0 / MAX_DILATION);
	double lead_ns, window_ns;

	if (has_frees(duty, cycle))
		in_window = clamp(duty->lead.frees * in_lead / duty->probed.frees, 1, most);
	lead_ns = (double)cycle->lead_ns / in_lead;
	window_ns = (double)cycle->window_ns / in_window;
	cycle->weight = (double)cycle->length_ns / window_ns;
	cycle->free_weight = (double)cycle->length_ns / (lead_ns + window_ns);
}
