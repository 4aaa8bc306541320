/* SPDX-License-Identifier: MIT */
/* Steers the rate at which stacks are taken, so that asp stays within a share of one CPU. */
#pragma once

#include <stdint.h>

/* Running totals. */
struct spending {
	uint64_t time_ns;
	uint64_t cpu_ns;
	uint64_t stacks_ns; /* the part that taking fewer stacks would save */
	uint64_t nr_stacks;
};

struct budget {
	double share;
	struct spending last;
	double debt_ns;       /* spent beyond the share, to be saved in the seconds to come */
	double stack_cost_ns; /* the usual one, apart from one-off work such as reading symbols */

	/* The outcome of the latest review. */
	uint64_t reviews;
	double stacks_taken;
	double stacks_allowed;
};

/* One of the collectors that take stacks. Start with a zeroed one. */
struct budget_user {
	uint64_t reviews;   /* that it has acted on */
	uint64_t nr_stacks; /* since then, which it counts */
};

void budget_init(struct budget *budget, double share, struct spending now);
void budget_review(struct budget *budget, struct spending now);
/* The factor by which @user's gap between stacks should grow, or shrink. 1 between reviews. */
double budget_slowdown(const struct budget *budget, struct budget_user *user);
