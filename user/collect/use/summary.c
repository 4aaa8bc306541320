// SPDX-License-Identifier: MIT
/* The tables that all meters report to, and which of their rows make the one screen. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "collect/use/meter.h"

/* With the CPU line and the processes, these fill 24 lines. */
#define SCREEN_RESOURCES 10
#define MIN_SCREEN_RESOURCES 5
#define SCREEN_ERRORS 3
#define BUSY 0.7

static const struct column error_columns[] = {
	{ "errors", "ERRORS", TYPE_INT, UNIT_COUNT, MERGE_SUM, .sort = true },
	KEY_TEXT("kind", "KIND"),
	KEY_TEXT("resource", "RESOURCE"),
	KEY_TEXT("name", "NAME"),
};

static const struct column resource_columns[] = {
	[SUMMARY_RESOURCE] = KEY_TEXT("resource", "RESOURCE"),
	[SUMMARY_NAME] = KEY_TEXT("name", "NAME"),
	[SUMMARY_ERRORS] = SUM("errors", "ERRORS"),
	[SUMMARY_UTILIZATION] = SHARE("utilization", "USED"),
	[SUMMARY_PEAK_UTILIZATION] = PEAK("peak_utilization", "PEAK", UNIT_RATIO),
	[SUMMARY_SATURATION] = MEAN("saturation", "SATURATION", UNIT_NONE),
	[SUMMARY_SATURATION_UNIT] = LAST_TEXT("saturation_unit", ""),
	[SUMMARY_PEAK_SATURATION] = PEAK("peak_saturation", NULL, UNIT_NONE),
};

static const struct column absent_columns[] = {
	KEY_TEXT("name", "ABSENT"),
	LAST_TEXT("source", "SOURCE"),
	LAST_TEXT("reason", "REASON"),
};

static const struct table_def error_table = { "errors", TABLE_COLUMNS(error_columns) };
static const struct table_def resource_table = { "resources", TABLE_COLUMNS(resource_columns) };
static const struct table_def absent_table = { "absent", TABLE_COLUMNS(absent_columns) };

/* Claims to a place on the screen, strongest first. */
enum claim {
	HAS_ERRORS,
	ESSENTIAL, /* or the busiest of its kind, if that is busy */
	EXPECTED,
	IS_BUSY,
	LEADS_ITS_KIND,
	NO_CLAIM,
};

/* In the order they are shown, each with the claim of its busiest row. */
static const struct kind {
	const char *resource;
	enum claim claim;
} kinds[] = {
	{ "cgroup", ESSENTIAL },     { "cpu", ESSENTIAL },      { "core", LEADS_ITS_KIND },
	{ "thermal", NO_CLAIM },     { "memory", ESSENTIAL },   { "swap", NO_CLAIM },
	{ "numa", NO_CLAIM },        { "disk", EXPECTED },      { "filesystem", LEADS_ITS_KIND },
	{ "network", EXPECTED },     { "tcp", LEADS_ITS_KIND }, { "interrupts", LEADS_ITS_KIND },
	{ "limit", LEADS_ITS_KIND }, { "pressure", NO_CLAIM },
};

struct candidate {
	struct cell *row;
	const struct kind *kind;
	size_t rank; /* within its kind */
	enum claim claim;
};

int summary_open(struct panel *panel)
{
	panel->errors = session_table(panel->session, &error_table);
	panel->resources = session_table(panel->session, &resource_table);
	panel->absent = session_table(panel->session, &absent_table);
	if (!panel->errors || !panel->resources || !panel->absent)
		return -ENOMEM;
	panel->absent->view = panel->detail ? VIEW_GRID : VIEW_NONE;
	return 0;
}

static double figure(const struct candidate *candidate, enum summary_column column)
{
	return cell_magnitude(&resource_columns[column], &candidate->row[column]);
}

static int larger_first(const struct candidate *a, const struct candidate *b,
			enum summary_column column)
{
	return (figure(a, column) < figure(b, column)) - (figure(a, column) > figure(b, column));
}

static int by_kind(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return (int)(a->kind - b->kind)
		       ?: larger_first(a, b, SUMMARY_PEAK_UTILIZATION)
		       ?: larger_first(a, b, SUMMARY_PEAK_SATURATION)
		       ?: strverscmp(a->row[SUMMARY_NAME].text, b->row[SUMMARY_NAME].text);
}

/* Kinds take turns, so that twenty busy disks do not push out one full filesystem. */
static int by_claim(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return (int)a->claim - (int)b->claim ?: (int)a->rank - (int)b->rank ?: by_kind(a, b);
}

static int errors_first(const void *left, const void *right)
{
	return larger_first(left, right, SUMMARY_ERRORS) ?: by_kind(left, right);
}

static enum claim claim_of(const struct candidate *candidate)
{
	const char *resource = candidate->kind->resource;
	enum claim claim = candidate->kind->claim;

	if (candidate->rank && strcmp(resource, "cgroup") != 0)
		claim = NO_CLAIM;
	if (figure(candidate, SUMMARY_ERRORS) > 0)
		return candidate->rank < SCREEN_ERRORS ? HAS_ERRORS : IS_BUSY;
	/* Imbalance, the saturation of interrupts, is never zero. */
	if (figure(candidate, SUMMARY_PEAK_UTILIZATION) >= BUSY ||
	    (figure(candidate, SUMMARY_PEAK_SATURATION) >= 1 &&
	     strcmp(resource, "interrupts") != 0))
		return candidate->rank ? MIN(claim, IS_BUSY) : ESSENTIAL;
	return claim;
}

static struct candidate candidate_of(struct cell *row)
{
	const struct kind *kind = kinds;

	while (kind < &kinds[ARRAY_SIZE(kinds) - 1] &&
	       strcmp(kind->resource, row[SUMMARY_RESOURCE].text) != 0)
		kind++;
	/* The mean includes the interval's last sliver, which the peak does not. */
	row[SUMMARY_PEAK_UTILIZATION] = cell_real(
		fmax(real_of(&row[SUMMARY_PEAK_UTILIZATION]), real_of(&row[SUMMARY_UTILIZATION])));
	row[SUMMARY_PEAK_SATURATION] = cell_real(
		fmax(real_of(&row[SUMMARY_PEAK_SATURATION]), real_of(&row[SUMMARY_SATURATION])));
	return (struct candidate){ .row = row, .kind = kind };
}

static int order_resources(struct table *table)
{
	size_t nr = table->nr_rows, shown = MIN(table->max_rows ?: nr, nr);
	struct candidate *all = calloc(nr + 1, sizeof(*all));

	if (!all)
		return -ENOMEM;
	for (size_t i = 0; i < nr; i++)
		all[i] = candidate_of(table->rows[i]);
	qsort(all, nr, sizeof(*all), errors_first);
	for (size_t i = 0, seen[ARRAY_SIZE(kinds)] = {}; i < nr; i++) {
		all[i].rank = seen[all[i].kind - kinds]++;
		all[i].claim = claim_of(&all[i]);
	}
	qsort(all, nr, sizeof(*all), by_claim);
	qsort(all, shown, sizeof(*all), errors_first);
	qsort(all + shown, nr - shown, sizeof(*all), errors_first);
	for (size_t i = 0; i < nr; i++)
		table->rows[i] = all[i].row;
	free(all);
	return 0;
}

static void name_the_absent(const struct panel *panel)
{
	char names[400] = "";

	for (size_t i = 0; i < panel->absent->nr_rows; i++)
		text_append(names, sizeof(names), "%s%s", i ? ", " : "",
			    panel->absent->rows[i][0].text);
	if (*names)
		session_verdict(panel->session, "absent: %s", names);
}

void summary_report(struct panel *panel)
{
	size_t nr_errors = MIN(panel->errors->nr_rows, SCREEN_ERRORS + 1);
	size_t error_lines = nr_errors ? nr_errors + 2 : 0;

	if (!panel->detail) {
		panel->errors->max_rows = SCREEN_ERRORS;
		panel->resources->max_rows =
			MAX(SCREEN_RESOURCES - error_lines, MIN_SCREEN_RESOURCES);
	}
	panel->err = panel->err ?: order_resources(panel->resources);
	name_the_absent(panel);
}
