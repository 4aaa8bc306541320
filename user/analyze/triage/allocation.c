// SPDX-License-Identifier: MIT
/* A busy process whose CPU time goes on allocating and freeing memory. */
#include "analyze/triage/rule.h"

#define BUSY_TIME 0.5       /* of the window, running */
#define ALLOCATOR_SHARE 0.3 /* of the samples */
#define MIN_SAMPLES 20

static struct figure allocator_samples(const struct window *w, struct who who, struct figure *all)
{
	struct figure inside = *all = figure(0);

	list_for_each(sample, w->on_cpu) {
		if (!who_owns(w, who, sample->pid, sample->comm) || !stack_has_code(sample->frames))
			continue;
		*all = plus(*all, sample->weight);
		if (stack_is_in_allocator(sample->frames))
			inside = plus(inside, sample->weight);
	}
	return at_least(*all, MIN_SAMPLES).yes ? inside : (struct figure){};
}

static void find_heavy_allocation(struct check *check, const struct window *w)
{
	check_for_each(check, p, w->processes) {
		struct figure cpus = window_share(w, p->ns[RUNNING]), all, inside;
		struct finding *f;
		struct code_weight top;

		if (!detects(check, at_least(cpus, BUSY_TIME)))
			continue;
		inside = allocator_samples(w, p->who, &all);
		if (!detects(check, at_least(ratio(inside, all), ALLOCATOR_SHARE)))
			continue;
		f = finding_add(check, &(struct finding){
					       NOTABLE, cpus, p->who, .collector = "profile",
					       .table = "stacks",
					       .code = { stack_is_in_allocator, .by_caller = true },
					       .tool = "asp-alloc" });
		top = finding_weigh_code(w, f);
		finding_say(f, "It used %s CPUs, %s of that to allocate and free memory.",
			    DECIMAL(cpus), PERCENT(ratio(inside, all)));
		finding_say(f, "Calls from %s took %s of its CPU time.",
			    stack_caller(top.stack)->name, PERCENT(ratio(figure(top.weight), all)));
	}
}

const struct rule allocation_heavy_rule = {
	.kind = "allocation-heavy",
	.problem = "heavy allocation",
	.resource = "cpu",
	.run = find_heavy_allocation,
	.causes = RULES(&cpu_bound_thread_rule),
};
