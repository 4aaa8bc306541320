// SPDX-License-Identifier: MIT
/* CPU time that no process gets: the hypervisor, heat and interrupts take it. */
#include "analyze/triage/rule.h"

#define STEAL_SHARE 0.1
#define IRQ_SHARE 0.5 /* of one CPU */
#define IRQ_SKEW 4.0  /* times the mean of the others */

static void find_steal(struct check *check, const struct window *w)
{
	const struct cpu *worst = list_largest(w->cpus, steal);
	struct finding *f;

	if (!detects(check, at_least(w->cpu.steal, STEAL_SHARE)))
		return;
	f = finding_add(check, &(struct finding){ WAITING, w->cpu.steal, .collector = "use",
						  .table = "cpu", .tool = "asp-use --interval 1" });
	finding_name(f, "the hypervisor");
	finding_say(f, "It withheld %s of all CPU time from this virtual machine",
		    PERCENT(w->cpu.steal));
	if (worst)
		finding_say(f, ", and %s of CPU %d", PERCENT(worst->steal), worst->cpu);
	finding_say(f, ".");
}

const struct rule cpu_steal_rule = {
	.kind = "cpu-steal",
	.problem = "CPU steal",
	.resource = "cpu",
	.run = find_steal,
	.causes = RULES(&cpu_contention_rule, &cpu_saturated_rule),
};

static void find_overheating(struct check *check, const struct window *w)
{
	struct finding *f;

	if (!detects(check, above(w->thermal.peak_saturation, 0)))
		return;
	f = finding_add(check,
			&(struct finding){ WAITING, ratio(w->thermal.saturation, w->cpu.cpus),
					   .collector = "use", .table = "resources",
					   .tool = "asp-use --detail" });
	finding_name(f, "the CPUs");
	finding_say(f, "Heat slowed up to %s.", NUMBER_OF(w->thermal.peak_saturation, "CPU"));
	if (w->cpu.temperature_celsius.known)
		finding_say(f, "The hottest sensor read %s.",
			    figure_text(w->cpu.temperature_celsius, UNIT_CELSIUS).text);
	if (w->cpu.frequency_hz.known)
		finding_say(f, "The mean frequency was %s.",
			    figure_text(w->cpu.frequency_hz, UNIT_HZ).text);
}

const struct rule thermal_throttled_rule = {
	.kind = "thermal-throttled",
	.problem = "overheating",
	.resource = "cpu",
	.run = find_overheating,
	.causes = RULES(&cpu_contention_rule, &cpu_saturated_rule),
	.spike.never = true,
};

static void say_busiest_device(struct finding *f, const struct window *w, int cpu)
{
	list_for_each(source, w->interrupts) {
		if (!source->device || source->busiest_cpu != cpu)
			continue;
		finding_say(f, "Its busiest device is IRQ %s, %s, at %s a second.", source->irq,
			    source->name, NUMBER(per_second(w, source->interrupts)));
		return;
	}
}

static void find_irq_imbalance(struct check *check, const struct window *w)
{
	struct figure total = figure(0);

	list_for_each(cpu, w->cpus)
		total = plus(total, plus(cpu->irq, cpu->softirq));
	check_for_each(check, cpu, w->cpus) {
		struct figure share = plus(cpu->irq, cpu->softirq);
		struct figure others = ratio(minus(total, share), figure((double)w->cpus.nr - 1));
		struct figure excess = minus(share, times(others, figure(IRQ_SKEW)));
		struct finding *f;

		if (!detects(check, both(at_least(share, IRQ_SHARE), at_least(excess, 0))))
			continue;
		f = finding_add(check,
				&(struct finding){ WAITING, share, .collector = "use",
						   .table = "cpus", .tool = "asp-use --detail" });
		finding_name(f, "CPU %d", cpu->cpu);
		finding_say(f, "It spent %s of its time on interrupts; the others, %s on average.",
			    PERCENT(share), PERCENT(larger(others, figure(0))));
		say_busiest_device(f, w, cpu->cpu);
	}
}

const struct rule irq_imbalance_rule = {
	.kind = "irq-imbalance",
	.problem = "interrupt overload",
	.resource = "cpu",
	.run = find_irq_imbalance,
	.spike.never = true,
};
