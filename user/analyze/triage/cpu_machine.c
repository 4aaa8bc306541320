// SPDX-License-Identifier: MIT
/* CPU time that no process gets: the hypervisor, heat and interrupts take it. */
#include "analyze/triage/rules.h"

bool find_cpu_steal(struct triage *triage)
{
	const struct table *cpus = triage_table(triage, "use", "cpus");
	double steal = number_at(triage_table(triage, "use", "cpu"), 0, "steal");
	size_t worst = row_with_most(cpus, "steal");
	struct finding *finding;

	if (!(steal >= STEAL_SHARE))
		return steal >= 0;
	finding = finding_add(triage, &(struct finding){ CPU_STEAL, WAITING, steal, 0, "use", "cpu",
							 .tool = "asp-use --interval 1" });
	finding_name(finding, "the hypervisor");
	finding_say(finding, "It withheld %s of all CPU time, and %s of CPU %d.", PERCENT(steal),
		    PERCENT(amount_at(cpus, worst, "steal")), id_at(cpus, worst, "cpu"));
	return true;
}

bool find_thermal_throttled(struct triage *triage)
{
	const struct table *resources = triage_table(triage, "use", "resources");
	const struct table *cpu = triage_table(triage, "use", "cpu");
	size_t row = row_with_text(resources, "resource", "thermal");
	double throttled = number_at(resources, row, "peak_saturation");
	double celsius = number_at(cpu, 0, "temperature_celsius");
	double hertz = number_at(cpu, 0, "frequency_hz");
	struct finding *finding;

	if (!(throttled > 0))
		return throttled >= 0;
	finding = finding_add(triage, &(struct finding){ THERMAL_THROTTLED, WAITING,
							 amount_at(resources, row, "saturation") /
								 number_at(cpu, 0, "cpus"),
							 0, "use", "resources",
							 .tool = "asp-use --detail" });
	finding_name(finding, "the CPUs");
	finding_say(finding, "Heat slowed up to %.0f of %s.", throttled,
		    COUNTED(amount_at(cpu, 0, "cpus"), "CPU"));
	if (celsius > 0)
		finding_say(finding, " The hottest sensor read %s.",
			    quantity_of(celsius, UNIT_CELSIUS).text);
	if (hertz > 0)
		finding_say(finding, " The mean frequency was %s.",
			    quantity_of(hertz, UNIT_HZ).text);
	return true;
}

static double interrupt_share(const struct table *cpus, size_t row)
{
	return amount_at(cpus, row, "irq") + amount_at(cpus, row, "softirq");
}

static void name_source(const struct triage *triage, struct finding *finding, int cpu)
{
	const struct table *sources = triage_table(triage, "use", "interrupts");

	for_each_row(row, sources) {
		if (!(number_at(sources, row, "device") > 0) ||
		    number_at(sources, row, "busiest_cpu") != cpu)
			continue;
		finding_say(finding, " Its busiest device is IRQ %s, %s, at %.0f a second.",
			    text_at(sources, row, "irq"), text_at(sources, row, "name"),
			    amount_at(sources, row, "interrupts") / triage->seconds);
		return;
	}
}

bool find_irq_imbalance(struct triage *triage)
{
	const struct table *cpus = triage_table(triage, "use", "cpus");
	double total = column_total(cpus, "irq") + column_total(cpus, "softirq");

	for_each_row(row, cpus) {
		double share = interrupt_share(cpus, row);
		double others = fmax(total - share, 0) / (double)(cpus->nr_rows - 1);
		struct finding *finding;

		if (!(share >= IRQ_SHARE && share >= IRQ_SKEW * others))
			continue;
		finding = finding_add(triage,
				      &(struct finding){ IRQ_IMBALANCE, WAITING, share, 0, "use",
							 "cpus", .tool = "asp-use --detail" });
		finding_name(finding, "CPU %d", id_at(cpus, row, "cpu"));
		finding_say(finding,
			    "It spent %s of its time on interrupts; the others, %s on average.",
			    PERCENT(share), PERCENT(others));
		name_source(triage, finding, id_at(cpus, row, "cpu"));
	}
	return cpus->nr_rows;
}
