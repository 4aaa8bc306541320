// SPDX-License-Identifier: MIT
#include "cli/flight/watch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "analyze/triage/rules.h"
#include "analyze/triage/triage.h"
#include "cli/flight/kinds.h"
#include "cli/message.h"

#define JUDGEMENTS_PER_WINDOW 4
#define RETRY_NS (30 * NSEC_PER_SEC)
#define WHY_SIZE 480

struct flight_watch {
	struct flight_watch_opts opts;
	const struct run *about;
	struct run *window;
	uint64_t judged_ns;
	uint64_t absent_ns[NR_KINDS]; /* since when; 0 while it is found */
	bool known[NR_KINDS];         /* its incident has called for a save already */
	uint64_t quiet_until_ns;
	char pending[WHY_SIZE], taken[WHY_SIZE];
};

struct flight_watch *flight_watch_new(const struct flight_watch_opts *opts, const struct run *about)
{
	struct flight_watch *watch = calloc(1, sizeof(*watch));

	if (!watch)
		return NULL;
	watch->opts = *opts;
	watch->about = about;
	watch->window = run_new();
	if (watch->window)
		return watch;
	free(watch);
	return NULL;
}

void flight_watch_free(struct flight_watch *watch)
{
	if (!watch)
		return;
	run_free(watch->window);
	free(watch);
}

int flight_watch_add(struct flight_watch *watch, const struct report *report)
{
	return run_add(watch->window, report);
}

/* NR_KINDS unless the row's kind is one that was chosen. */
static int chosen_kind(const struct flight_watch *watch, const struct table *table, size_t row)
{
	const char *name = table_text(table, row, "kind");
	int kind = flight_kind_by_name(name, strlen(name));

	return watch->opts.kinds >> kind & 1 ? kind : NR_KINDS;
}

static void warn_of_unmeasured(const struct flight_watch *watch, const struct table *checks)
{
	for (size_t row = 0; watch->opts.kinds != ANY_KIND && row < checks->nr_rows; row++) {
		if (chosen_kind(watch, checks, row) < NR_KINDS &&
		    !strcmp(table_text(checks, row, "status"), "unmeasured"))
			message(watch->opts.program,
				"%s is not being measured, so it may never cause a save; check --only, --skip and asp-doctor",
				table_text(checks, row, "kind"));
	}
}

static void add_reason(struct flight_watch *watch, const struct table *findings, size_t row)
{
	if (*watch->pending)
		text_append(watch->pending, WHY_SIZE, " Also %s.",
			    table_text(findings, row, "kind"));
	else
		snprintf(watch->pending, WHY_SIZE, "%s in %s: %s",
			 table_text(findings, row, "kind"), table_text(findings, row, "subject"),
			 table_text(findings, row, "evidence"));
}

/* An incident lasts until its kind has been absent for the hold-off. */
static void take_findings(struct flight_watch *watch, const struct table *findings)
{
	bool found[NR_KINDS] = {};

	for (size_t row = 0; row < findings->nr_rows; row++) {
		int kind = chosen_kind(watch, findings, row);

		if (kind == NR_KINDS)
			continue;
		if (!watch->known[kind])
			add_reason(watch, findings, row);
		found[kind] = watch->known[kind] = true;
	}
	for (int kind = 0; kind < NR_KINDS; kind++) {
		watch->absent_ns[kind] =
			found[kind] ? 0 : watch->absent_ns[kind] ?: watch->judged_ns;
		if (!found[kind] &&
		    watch->judged_ns - watch->absent_ns[kind] >= watch->opts.hold_off_ns)
			watch->known[kind] = false;
	}
}

static int judge(struct flight_watch *watch)
{
	struct report about = run_about(watch->about);
	struct run *result =
		run_add(watch->window, &about) ? NULL : triage_run(watch->window, NULL);

	if (!result)
		return -ENOMEM;
	if (!watch->judged_ns)
		warn_of_unmeasured(watch, report_table(result->reports, "checks"));
	watch->judged_ns = watch->window->end_ns;
	take_findings(watch, report_table(result->reports, "findings"));
	run_free(result);
	return 0;
}

/* The window outlasts the interval, after which the session may free a stack. */
static void keep_stacks(const struct table *table)
{
	for (size_t col = 0; col < table->nr_columns; col++) {
		if (table->columns[col].type != TYPE_STACK)
			continue;
		for_each_row(row, table)
			stack_keep(table->rows[row][col].stack);
	}
}

int flight_watch_commit(struct flight_watch *watch)
{
	struct run *window = watch->window;
	uint64_t latest_ns =
		window->nr_reports ? window->reports[window->nr_reports - 1].duration_ns : 0;
	uint64_t window_ns = MAX(watch->opts.window_ns, STEADY_INTERVALS * latest_ns);

	for (size_t i = 0; i < window->nr_reports; i++) {
		for (size_t t = 0; t < window->reports[i].nr_tables; t++)
			keep_stacks(window->reports[i].tables[t]);
	}
	if (!watch->judged_ns && window->end_ns - window->start_ns < window_ns)
		return 0;
	run_forget_before(window, window->end_ns - window_ns);
	if (window->end_ns - watch->judged_ns < window_ns / JUDGEMENTS_PER_WINDOW)
		return 0;
	return judge(watch);
}

const char *flight_watch_take(struct flight_watch *watch, bool last_chance)
{
	if (!*watch->pending || (!last_chance && watch->window->end_ns < watch->quiet_until_ns))
		return NULL;
	memcpy(watch->taken, watch->pending, WHY_SIZE);
	*watch->pending = '\0';
	watch->quiet_until_ns = watch->window->end_ns + watch->opts.hold_off_ns;
	return watch->taken;
}

void flight_watch_saved(struct flight_watch *watch, int err)
{
	if (!err)
		return;
	memcpy(watch->pending, watch->taken, WHY_SIZE);
	watch->quiet_until_ns = MIN(watch->quiet_until_ns, watch->window->end_ns + RETRY_NS);
}
