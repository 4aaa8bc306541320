// SPDX-License-Identifier: MIT
/* Writes a store in the text exposition format. */
#include "format/prom/names.h"
#include "format/prom/store_private.h"
#include "util.h"

/* Whole numbers stay exact up to 10^15, and decimal fractions get no tail of binary noise. */
#define NUMBER "%.15g"

static const char *const type_names[] = {
	[PROM_COUNTER] = "counter",
	[PROM_GAUGE] = "gauge",
	[PROM_HISTOGRAM] = "histogram",
};

static const struct prom_metric folded_rows = {
	"asp_overflow_rows_total",
	"Rows whose labels found no place, and that went into the series overflow=\"true\".",
	.type = PROM_COUNTER,
};

static double in_base_unit(const struct prom_metric *metric, double value)
{
	return metric->unit == UNIT_NS ? value / NSEC_PER_SEC : value;
}

static void put_heading(FILE *file, const struct prom_metric *metric)
{
	fprintf(file, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
		type_names[metric->type]);
}

/* Both lists of labels have a comma before each one. */
static void put_sample(FILE *file, const struct prom_metric *metric, const char *suffix,
		       const char *labels, const char *more, double value)
{
	fprintf(file, "%s%s", metric->name, suffix);
	if (*labels)
		fprintf(file, "{%s%s}", labels + 1, more);
	else if (*more)
		fprintf(file, "{%s}", more + 1);
	fprintf(file, " " NUMBER "\n", value);
}

/* "le" includes its bound and a slot does not. For times, that nanosecond is not worth showing. */
static double bound_of(const struct prom_metric *metric, int exponent)
{
	return in_base_unit(metric, (double)((1ULL << exponent) - (metric->unit != UNIT_NS)));
}

static void put_histogram(FILE *file, const struct prom_metric *metric,
			  const struct prom_series *series)
{
	const struct prom_bounds *bounds = prom_bounds_of(metric);
	const char *labels = series->subject->labels;
	uint64_t count = 0;
	char le[40];

	for (size_t i = 0; i < bounds->nr; i++) {
		count += series->buckets[i];
		snprintf(le, sizeof(le), ",le=\"" NUMBER "\"",
			 bound_of(metric, bounds->exponents[i]));
		put_sample(file, metric, "_bucket", labels, le, (double)count);
	}
	count += series->buckets[bounds->nr];
	put_sample(file, metric, "_bucket", labels, ",le=\"+Inf\"", (double)count);
	put_sample(file, metric, "_sum", labels, "", in_base_unit(metric, series->value));
	put_sample(file, metric, "_count", labels, "", (double)count);
}

static void put_parts(FILE *file, const struct prom_metric *metric,
		      const struct prom_series *series)
{
	const char *labels = series->subject->labels;

	for (size_t i = 0; i < series->parts.nr; i++) {
		const struct count *part = &series->parts.items[i];

		fprintf(file, "%s{%s", metric->name, labels + !!*labels);
		prom_label_put(file, *labels ? "," : "", metric->part, part->name);
		fprintf(file, "} " NUMBER "\n", in_base_unit(metric, (double)part->value));
	}
}

static bool is_present(const struct prom_family *family, const struct prom_series *series)
{
	if (*family->metric.part)
		return series->parts.nr;
	return family->metric.type != PROM_GAUGE || series->round == family->scope->round;
}

static void put_family(FILE *file, const struct prom_family *family)
{
	const struct prom_metric *metric = &family->metric;
	size_t nr_written = 0;

	for (const struct prom_series *series = family->series; series; series = series->hh.next) {
		if (!is_present(family, series))
			continue;
		if (!nr_written++)
			put_heading(file, metric);
		if (metric->type == PROM_HISTOGRAM)
			put_histogram(file, metric, series);
		else if (*metric->part)
			put_parts(file, metric, series);
		else
			put_sample(file, metric, "", series->subject->labels, "",
				   in_base_unit(metric, series->value));
	}
}

void prom_store_write(const struct prom_store *store, FILE *file)
{
	size_t nr_written = 0;

	for (const struct prom_family *family = store->families; family; family = family->hh.next)
		put_family(file, family);
	for (const struct prom_scope *scope = store->scopes; scope; scope = scope->hh.next) {
		if (!scope->bounded)
			continue;
		if (!nr_written++)
			put_heading(file, &folded_rows);
		put_sample(file, &folded_rows, "", scope->labels, "", (double)scope->nr_folded);
	}
}
