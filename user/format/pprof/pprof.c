// SPDX-License-Identifier: MIT
/* Gzipped profile.proto. A file holds one profile, so intervals add up, and it comes at the end. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "format/format.h"
#include "format/pprof/samples.h"
#include "util.h"

struct pprof {
	struct builder *builder;
	struct metrics metrics; /* none until a table of stacks has come */
	uint64_t start_ns, duration_ns;
	struct counts lost, coverage;
	int64_t *comments;
	size_t nr_comments;
	int err; /* the first; a profile that lacks a part is not written */
};

static int PRINTF_LIKE(2, 3) add_comment(struct pprof *pprof, const char *fmt, ...)
{
	int64_t *comments = reallocarray(pprof->comments, pprof->nr_comments + 1, sizeof(int64_t));
	va_list args;
	char *text;
	int length;

	if (!comments)
		return -ENOMEM;
	pprof->comments = comments;
	va_start(args, fmt);
	length = vasprintf(&text, fmt, args);
	va_end(args);
	if (length < 0)
		return -ENOMEM;
	comments[pprof->nr_comments++] = builder_text(pprof->builder, text);
	free(text);
	return 0;
}

static int comment_on(struct pprof *pprof, const char *what, const struct counts *counts)
{
	int err = 0;

	for (size_t i = 0; !err && i < counts->nr; i++) {
		if (counts->items[i].value)
			err = add_comment(pprof, "%s: %s=%" PRIu64, what, counts->items[i].name,
					  counts->items[i].value);
	}
	return err;
}

static int add_coverage(struct counts *sums, const struct table *table)
{
	int err = 0;

	for (size_t col = 0; table && table->nr_rows && !err && col < table->nr_columns; col++) {
		const struct column *column = &table->columns[col];

		if (column->type == TYPE_INT)
			err = counts_add(sums, column->name, table->rows[0][col].integer);
	}
	return err;
}

static int add_estimated(struct counts *sums, const struct table *sampling)
{
	int column = sampling ? table_column(sampling, "estimated_ns") : -1;
	double estimated_ns = column < 0 ? 0 : table_total(sampling, column);

	return estimated_ns > 0 ? counts_add(sums, "estimated_ns", (uint64_t)estimated_ns) : 0;
}

static int add_table(struct pprof *pprof, const struct report *report, const struct table *table)
{
	struct metrics metrics = metrics_of(report, table);
	int err = 0;

	if (!pprof->metrics.nr) {
		pprof->metrics = metrics;
		pprof->start_ns = report->start_ns;
		err = add_comment(pprof, "asp %s: %s", ASP_VERSION, report->command);
	}
	if (!metrics_agree(&metrics, &pprof->metrics))
		return -EBADMSG;
	return err ?: pprof_add_samples(pprof->builder, report, table, &metrics);
}

static int add_report(struct pprof *pprof, const struct report *report)
{
	int err = 0;

	if (report->events_only)
		return 0;
	for (size_t i = 0; !err && i < report->nr_tables; i++) {
		if (report->tables[i]->view == VIEW_STACKS)
			err = add_table(pprof, report, report->tables[i]);
	}
	pprof->duration_ns += report->duration_ns;
	err = err ?: counts_merge(&pprof->lost, report->lost);
	err = err ?: add_coverage(&pprof->coverage, report_table(report, "coverage"));
	return err ?: add_estimated(&pprof->coverage, report_table(report, "sampling"));
}

static int pprof_write(struct sink *sink, const struct report *report)
{
	struct pprof *pprof = sink->state ?: calloc(1, sizeof(*pprof));

	if (!pprof)
		return -ENOMEM;
	sink->state = pprof;
	pprof->builder = pprof->builder ?: builder_new();
	if (!pprof->err)
		pprof->err = pprof->builder ? add_report(pprof, report) : -ENOMEM;
	return pprof->err;
}

static int put_profile(struct pprof *pprof, FILE *file)
{
	Pprof__ValueType types[PPROF_MAX_VALUES], *sample_types[PPROF_MAX_VALUES];
	Pprof__Profile heading = PPROF__PROFILE__INIT;
	const struct metrics *metrics = &pprof->metrics;

	for (size_t i = 0; i < metrics->nr; i++) {
		pprof__value_type__init(&types[i]);
		types[i].type = builder_text(pprof->builder, metrics->values[i].type);
		types[i].unit = builder_text(pprof->builder, metrics->values[i].unit);
		sample_types[i] = &types[i];
		if (i + metrics->after_default >= metrics->nr)
			continue;
		heading.period_type = &types[i];
		heading.default_sample_type = types[i].type;
	}
	heading.sample_type = sample_types;
	heading.n_sample_type = metrics->nr;
	heading.period = metrics->period;
	heading.time_nanos = (int64_t)pprof->start_ns;
	heading.duration_nanos = (int64_t)pprof->duration_ns;
	heading.comment = pprof->comments;
	heading.n_comment = pprof->nr_comments;
	return builder_write(pprof->builder, &heading, file);
}

static int pprof_finish(struct sink *sink)
{
	struct pprof *pprof = sink->state;
	int err;

	if (!pprof)
		return -ENOMEM;
	err = pprof->err ?: comment_on(pprof, "coverage", &pprof->coverage);
	err = err ?: comment_on(pprof, "lost", &pprof->lost) ?: put_profile(pprof, sink->file);
	builder_free(pprof->builder);
	counts_clear(&pprof->lost);
	counts_clear(&pprof->coverage);
	free(pprof->comments);
	free(pprof);
	sink->state = NULL;
	return err;
}

const struct format pprof_format = {
	.name = "pprof",
	.endings = ".pb.gz,.pprof,.pprof.gz",
	.binary = "a pprof profile",
	.needs_stacks = true,
	.write = pprof_write,
	.finish = pprof_finish,
};
