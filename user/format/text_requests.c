// SPDX-License-Identifier: MIT
/*
 * The view of services and their requests. A row is a service. The report's table "causes" has the
 * chains that its requests' time went to, and "requests" the slowest of them.
 */
#include <sys/param.h>

#include "format/printable.h"
#include "format/text.h"
#include "util.h"

#define SCREEN_WIDTH 80
#define MIN_SHARE_SHOWN 0.01
#define MAX_CAUSES_SHOWN 6
#define MAX_TYPICAL_SHOWN 3
#define MAX_EXAMPLES_SHOWN 3

/* The slow or the typical requests, and the columns that are about them. */
struct class
{
	const char *name, *count, *service_ns, *cause_ns;
};

static const struct class slow = { "slow", "slow", "slow_ns", "time_ns" };
static const struct class typical = { "typical", "typical", "typical_ns", "typical_ns" };

struct service {
	const struct report *report;
	const struct table *table;
	size_t row;
	const char *name;
};

static double figure_of(const struct service *service, const char *column)
{
	return table_number(service->table, service->row, column);
}

static bool is_of(const struct service *service, const struct table *table, size_t row)
{
	return !strcmp(table_text(table, row, "service") ?: "", service->name);
}

static bool is_command(const struct service *service)
{
	return isnan(figure_of(service, "port")) &&
	       !table_text(service->table, service->row, "path");
}

static void put_heading(struct sink *sink, const struct service *service)
{
	const struct cell *duration =
		table_cell(service->table, service->row, "duration_ns", TYPE_HIST);
	double rate = figure_of(service, "requests_per_second");

	printable_put(sink->file, service->name, "");
	if (rate >= 0)
		fprintf(sink->file, "   %.*f requests/s", rate < 10, rate);
	if (duration && duration->hist->count && !is_command(service))
		fprintf(sink->file, ", median %s, p99 %s",
			text_of_stat(duration->hist, STAT_P50, UNIT_NS).text,
			text_of_stat(duration->hist, STAT_P99, UNIT_NS).text);
	if (figure_of(service, "errors") > 0)
		fprintf(sink->file, ", %s", COUNTED(figure_of(service, "errors"), "error"));
	fputc('\n', sink->file);
}

static void put_remarks(struct sink *sink, const struct service *service)
{
	double unanswered = figure_of(service, "unanswered"),
	       polls = figure_of(service, "long_polls");

	if (figure_of(service, "overlapping") > 0)
		fputs("Its requests share connections, as with HTTP/2, and cannot be told apart.\n",
		      sink->file);
	if (unanswered > 0)
		fprintf(sink->file, "%s had no answer at the end.\n",
			COUNTED(unanswered, "request"));
	if (polls > 0)
		fprintf(sink->file, "%s waited for an event or a timeout, as long polls do.\n",
			COUNTED(polls, "request"));
}

static void put_introduction(struct sink *sink, const struct service *service,
			     const struct class *class)
{
	double continued = class == &slow ? figure_of(service, "continued") : 0;
	double count = fmax(fmax(figure_of(service, class->count), continued), 1);
	struct quantity mean = quantity_of(figure_of(service, class->service_ns) / count, UNIT_NS);

	if (is_command(service))
		fprintf(sink->file, "The command took %s:\n", mean.text);
	else if (figure_of(service, "overlapping") > 0)
		fprintf(sink->file, "While it owed a reply, %s waits went to:\n", class->name);
	else if (count > 1)
		fprintf(sink->file, "The %.0f %s requests took %s on average:\n", count,
			class->name, mean.text);
	else
		fprintf(sink->file, "The one %s request took %s:\n", class->name, mean.text);
}

/* The row with the most time that is less than @below's, or the number of rows. */
static size_t next_cause(const struct service *service, const struct table *causes,
			 const char *column, size_t below)
{
	double limit = below < causes->nr_rows ? table_number(causes, below, column) : INFINITY;
	size_t best = causes->nr_rows;

	for (size_t row = 0; row < causes->nr_rows; row++) {
		double ns = table_number(causes, row, column);

		if (is_of(service, causes, row) && table_cell(causes, row, "chain", TYPE_STACK) &&
		    (ns < limit || (ns == limit && row > below)) &&
		    (best == causes->nr_rows || ns > table_number(causes, best, column)))
			best = row;
	}
	return best;
}

static void put_causes(struct sink *sink, const struct service *service, const struct class *class,
		       size_t max_shown)
{
	const struct table *causes = report_table(service->report, "causes");
	double total_ns = figure_of(service, class->service_ns), left = 1;

	if (!causes || !(total_ns > 0))
		return;
	put_introduction(sink, service, class);
	for (size_t row = next_cause(service, causes, class->cause_ns, causes->nr_rows);
	     row < causes->nr_rows && max_shown--;
	     row = next_cause(service, causes, class->cause_ns, row)) {
		double share = table_number(causes, row, class->cause_ns) / total_ns;

		if (share < MIN_SHARE_SHOWN)
			break;
		fprintf(sink->file, "%4.0f%%  ", share * 100);
		text_put_chain(sink, table_cell(causes, row, "chain", TYPE_STACK)->stack,
			       strlen("  94%  "));
		fputc('\n', sink->file);
		left -= share;
	}
	if (left >= MIN_SHARE_SHOWN)
		fprintf(sink->file, "%4.0f%%  in smaller parts\n", left * 100);
}

/* Without their paths they would add little. */
static void put_examples(struct sink *sink, const struct service *service)
{
	const struct table *requests = report_table(service->report, "requests");
	size_t nr = 0;

	for (size_t row = 0; requests && row < requests->nr_rows && nr < MAX_EXAMPLES_SHOWN;
	     row++) {
		const char *path = table_text(requests, row, "path");

		if (!is_of(service, requests, row) || (!path && !nr))
			continue;
		fprintf(sink->file, "%s%9s  ", nr++ ? "" : "The slowest:\n",
			quantity_of(table_number(requests, row, "duration_ns"), UNIT_NS).text);
		printable_put(sink->file, table_text(requests, row, "method") ?: "", "");
		fputc(' ', sink->file);
		printable_put(sink->file, path ?: "-", "");
		fputc('\n', sink->file);
	}
}

void text_put_requests(struct sink *sink, const struct report *report, const struct table *table)
{
	size_t width = sink->width;

	/* This is prose, so it is wrapped even in a file. */
	sink->width = width ?: SCREEN_WIDTH;
	for (size_t row = 0; row < text_rows_shown(table); row++) {
		struct service service = { report, table, row,
					   table_text(table, row, "service") ?: "" };
		bool any_slow = figure_of(&service, slow.service_ns) > 0;

		fputs(row ? "\n" : "", sink->file);
		put_heading(sink, &service);
		put_remarks(sink, &service);
		put_causes(sink, &service, &slow, MAX_CAUSES_SHOWN);
		put_causes(sink, &service, &typical,
			   any_slow ? MAX_TYPICAL_SHOWN : MAX_CAUSES_SHOWN);
		put_examples(sink, &service);
	}
	sink->width = width;
	text_put_rows_left(sink, table);
}
