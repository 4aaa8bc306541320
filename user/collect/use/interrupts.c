// SPDX-License-Identifier: MIT
/* Interrupts by source and by CPU, and how unevenly those of devices are spread. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "collect/use/meter.h"

#define PROC_INTERRUPTS "/proc/interrupts"
/* arm64 numbers these like devices, though every CPU has its own. */
#define PER_CPU_SOURCES "arch_timer,arm-pmu,vgic,vtimer,ptimer,IPI"

static const struct column columns[] = {
	KEY_TEXT("irq", "IRQ"),
	LAST_TEXT("name", "SOURCE"),
	{ "device", NULL, TYPE_BOOL, UNIT_NONE, .merge = MERGE_LAST },
	{ "interrupts", "COUNT", TYPE_INT, UNIT_COUNT, MERGE_SUM, .sort = true },
	LAST_INT("busiest_cpu", "BUSIEST CPU", UNIT_NONE),
	SHARE("busiest_share", "SHARE"),
};

/* Arrays with an item for each column of the file, which is to say each online CPU. */
struct tally {
	size_t nr;
	double *cpus, *line, *all, *devices;
	double spurious;
	bool comparable; /* the columns are those of the previous sample */
};

static size_t index_of_max(const double *values, size_t nr, double *sum)
{
	size_t max = 0;

	*sum = 0;
	for (size_t i = 0; i < nr; i++) {
		*sum += values[i];
		max = values[i] > values[max] ? i : max;
	}
	return max;
}

static void sample_source(struct meter *meter, struct tally *tally, const char *irq,
			  const char *text)
{
	const char *name = pseudofs_parse(text, tally->line, tally->nr);
	bool is_device = isdigit(*irq);
	size_t busiest;
	double sum;

	name += strspn(name, " ");
	if (is_device && strrchr(name, ' '))
		name = strrchr(name, ' ') + 1;
	is_device &= !list_has(PER_CPU_SOURCES, name);
	meter_deltas(meter, irq, tally->line, tally->nr);
	for (size_t i = 0; i < tally->nr; i++) {
		if (!(tally->line[i] >= 0) || !tally->comparable)
			tally->line[i] = 0;
		tally->all[i] += tally->line[i];
		tally->devices[i] += is_device ? tally->line[i] : 0;
	}
	busiest = index_of_max(tally->line, tally->nr, &sum);
	if (sum > 0)
		meter_add(meter, meter->tables[0],
			  (struct cell[]){ cell_text(irq), cell_text(name), cell_int(is_device),
					   cell_whole(sum), cell_whole(tally->cpus[busiest]),
					   cell_weighted(tally->line[busiest] / sum, sum) });
}

static int tally_init(struct meter *meter, struct tally *tally, const char *heading)
{
	*tally = (struct tally){ .spurious = NAN, .comparable = true };
	for (const char *at = heading; (at = strstr(at, "CPU")); at++)
		tally->nr++;
	if (!tally->nr)
		return -EBADMSG;
	tally->cpus = calloc(4 * tally->nr, sizeof(double));
	if (!tally->cpus)
		return -ENOMEM;
	tally->line = tally->cpus + tally->nr;
	tally->all = tally->line + tally->nr;
	tally->devices = tally->all + tally->nr;
	for (size_t i = 0; i < tally->nr; i++) {
		heading =
			pseudofs_parse(strstr(heading, "CPU") + strlen("CPU"), &tally->cpus[i], 1);
		tally->line[i] = tally->cpus[i] = fmin(fabs(tally->cpus[i]), INT32_MAX);
	}
	meter_deltas(meter, "heading", tally->line, tally->nr);
	for (size_t i = 0; i < tally->nr; i++)
		tally->comparable &= tally->line[i] == 0;
	return 0;
}

static void interrupts_sample(struct meter *meter)
{
	char *text = meter_read(meter, "interrupts", PROC_INTERRUPTS);
	struct tally tally;
	int err;

	if (!text)
		return;
	err = tally_init(meter, &tally, strsep(&text, "\n"));
	if (err) {
		meter_absent(meter, "interrupts", PROC_INTERRUPTS, -err);
		return;
	}
	while (text) {
		char *line = strsep(&text, "\n"), *irq = strsep(&line, ":");

		irq += strspn(irq, " ");
		if (line && list_has("ERR,Err", irq))
			pseudofs_parse(line, &tally.spurious, 1);
		else if (line && strcmp(irq, "MIS") != 0)
			sample_source(meter, &tally, irq, line);
	}
	for (size_t i = 0; tally.comparable && i < tally.nr; i++) {
		int cpu = (int)tally.cpus[i];

		meter_set_cpu(meter, cpu, "interrupts_per_second", meter_rate(meter, tally.all[i]));
		meter_set_cpu(meter, cpu, "device_interrupts_per_second",
			      meter_rate(meter, tally.devices[i]));
	}
	meter_deltas(meter, "spurious", &tally.spurious, 1);
	meter_errors(meter, "interrupts", "all", "spurious", tally.spurious);
	free(tally.cpus);
}

/* Over the whole interval: interrupts that move from CPU to CPU are balanced. */
static void interrupts_report(struct meter *meter)
{
	const struct table *cpus = meter->panel->cpus;
	int irq = table_column(cpus, "irq"), softirq = table_column(cpus, "softirq");
	int rate = table_column(cpus, "device_interrupts_per_second");
	double time = NAN, most = NAN, sum = NAN;

	for (size_t i = 0; i < cpus->nr_rows; i++) {
		const struct cell *row = cpus->rows[i];

		time = fmax(time, real_of(&row[irq]) + real_of(&row[softirq]));
		most = fmax(most, real_of(&row[rate]));
		sum = sum_known(sum, real_of(&row[rate]));
	}
	meter_usage(meter, "interrupts", "all", time, most / sum * (double)cpus->nr_rows,
		    "x an even share");
}

const struct resource interrupts_resource = {
	.name = "interrupts",
	.tables = { { "interrupts", TABLE_COLUMNS(columns) } },
	.max_cpu_percent = 0.1,
	.sample = interrupts_sample,
	.report = interrupts_report,
};
