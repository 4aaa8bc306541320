// SPDX-License-Identifier: MIT
#include "collect/budget.h"

#include <math.h>

#include "util.h"

/* Aim below the cap: the rate follows the load one review late. */
#define HEADROOM 0.7
#define REPAYMENT_NS (2.0 * NSEC_PER_SEC)
/* Once for each poll, so that a review covers the same time as a user's count. */
#define MIN_REVIEW_NS (90 * NSEC_PER_MSEC)
#define FIRST_STACK_COST_NS (50.0 * NSEC_PER_USEC)
#define MAX_COST_GROWTH 1.5
/* Whatever else asp spends on, stacks keep this much of the budget. */
#define MIN_ALLOWANCE 0.2
#define FAIR_PART 0.5
#define MIN_SLOWDOWN 0.25
#define MAX_SLOWDOWN 64

void budget_init(struct budget *budget, double share, struct spending now)
{
	*budget = (struct budget){
		.share = share,
		.last = now,
		.stack_cost_ns = FIRST_STACK_COST_NS,
	};
}

void budget_review(struct budget *budget, struct spending now)
{
	double elapsed = (double)(now.time_ns - budget->last.time_ns);
	double spent = (double)(now.cpu_ns - budget->last.cpu_ns);
	double on_stacks = fmin((double)(now.stacks_ns - budget->last.stacks_ns), spent);
	double stacks = (double)(now.nr_stacks - budget->last.nr_stacks);
	double aim = budget->share * HEADROOM, allowance;

	if (elapsed < MIN_REVIEW_NS)
		return;
	budget->last = now;
	budget->debt_ns = clamp(budget->debt_ns + spent - aim * elapsed, 0, aim * REPAYMENT_NS);
	if (stacks > 0)
		budget->stack_cost_ns =
			fmin(on_stacks / stacks, budget->stack_cost_ns * MAX_COST_GROWTH);
	allowance = (aim - budget->debt_ns / REPAYMENT_NS) * elapsed - (spent - on_stacks);
	allowance = fmax(allowance, aim * MIN_ALLOWANCE * elapsed);
	budget->stacks_taken = stacks;
	budget->stacks_allowed = allowance / budget->stack_cost_ns;
	budget->reviews++;
}

double budget_slowdown(const struct budget *budget, struct budget_user *user)
{
	/* One that keeps within its part does not give way to another's flood. */
	double demand = fmin(budget->stacks_taken, (double)user->nr_stacks / FAIR_PART);

	if (user->reviews == budget->reviews)
		return 1;
	*user = (struct budget_user){ .reviews = budget->reviews };
	return clamp(demand / budget->stacks_allowed, MIN_SLOWDOWN, MAX_SLOWDOWN);
}
