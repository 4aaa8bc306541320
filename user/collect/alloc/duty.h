/* SPDX-License-Identifier: MIT */
/*
 * Decides when the probes are in place, so that the target loses no more than a share of its time.
 *
 * They stay for as long as that is affordable. Otherwise time is cut into cycles, each with one
 * window at a random place. A cycle is planned from the past alone, and a call in its window
 * stands for those of the whole cycle, so totals have no bias whatever the program does meanwhile.
 *
 * A probed program runs slower, and so makes fewer calls. To measure that, a window is preceded by
 * a stretch in which only frees are probed, which costs a fraction as much.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What was seen in a stretch of time. */
struct duty_tally {
	double wall_ns;
	double cost_ns; /* of all hits, in all threads */
	double frees;
};

struct duty {
	double share;
	double debt_ns;    /* lost beyond that share; negative for credit */
	double cpus;       /* that the target keeps busy, which the caller sets */
	double contention; /* likewise: see contention.h */
	/* Recent averages, per nanosecond: with all probes, and with those of frees alone. */
	struct duty_tally probed, lead;
	double overhead_ns; /* that a cycle costs outside its window */
};

struct duty_cycle {
	uint64_t length_ns;
	uint64_t delay_ns, lead_ns, window_ns; /* which follow each other in it */
	double weight, free_weight;
};

void duty_init(struct duty *duty, double share);

/* What @tally took from the slowest thread, at most. */
double duty_loss_ns(const struct duty *duty, const struct duty_tally *tally);
/* Every stretch of time is charged, probed or not. */
void duty_charge(struct duty *duty, const struct duty_tally *tally);
/* Takes a stretch into one of the averages. */
void duty_learn(struct duty_tally *average, const struct duty_tally *tally);

/* Whether the probes can be left in place, given whether they are. */
bool duty_affords_all(const struct duty *duty, bool in_place);
/* @chance is a random number from 0 to 1. The cycle is no shorter than @min_ns. */
struct duty_cycle duty_plan(const struct duty *duty, double min_ns, double chance);
/* Whether the probes slow the target too much to tell how fast it would have run. */
bool duty_is_saturated(const struct duty *duty, const struct duty_cycle *cycle);
/* Whether the target is off its CPU for so much of a lead and a window that they do not compare. */
bool duty_is_contended(const struct duty *duty);
/* Sets the weights, once the lead has been learnt from. */
void duty_weigh(const struct duty *duty, struct duty_cycle *cycle);
