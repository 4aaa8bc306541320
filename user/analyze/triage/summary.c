// SPDX-License-Identifier: MIT
/* What stands under the findings: the bound, what is healthy, and how far to trust it all. */
#include <errno.h>
#include <stdio.h>

#include "analyze/quality.h"
#include "analyze/triage/rules.h"

#define SCREEN_HEIGHT 23 /* the prompt takes the last line */
#define TEXT_WIDTH 72    /* about, once it is broken at spaces */

#define SENTENCE(name)                             \
	{                                          \
		name, "", TYPE_TEXT, .whole = true \
	}

struct summary {
	const struct triage *triage;
	const struct finding *const *ranked;
	size_t nr;
	size_t nr_shown;
	uint64_t lost;
	const char *bound;
};

static const struct state {
	const char *column;
	const char *resource;
	const char *label;
} states[] = {
	{ "executing_ns", "cpu", "running" },   { "queued_ns", "cpu", "queued" },
	{ "throttled_ns", "cpu", "throttled" }, { "swapping_ns", "memory", "swapping" },
	{ "storage_ns", "disk", "disk" },       { "lock_ns", "locks", "locks" },
	{ "network_ns", "network", "network" },
};

static double state_time(const struct triage *triage, const struct state *state)
{
	/* Most of a machine's waiting on sockets is that of idle servers. */
	if (!triage->targeted && !strcmp(state->resource, "network"))
		return 0;
	return column_total(triage->processes, state->column) / triage->window_ns;
}

static const char *find_bound(const struct summary *summary)
{
	const struct triage *triage = summary->triage;
	const struct state *largest = states;

	if (triage->target_unseen)
		return NULL;
	for (size_t i = 0; i < summary->nr; i++) {
		const struct finding *finding = summary->ranked[i];

		if (kinds[finding->kind].resource &&
		    (finding_has_culprit(finding) || finding->gravity != NOTABLE))
			return kinds[finding->kind].resource;
	}
	if (!triage->measured[CPU_CONTENTION])
		return NULL;
	for (size_t i = 1; i < ARRAY_SIZE(states); i++) {
		if (state_time(triage, &states[i]) > state_time(triage, largest))
			largest = &states[i];
	}
	return triage->targeted && state_time(triage, largest) >= BOUNDING_TIME ? largest->resource
										: "nothing";
}

static void put_others(FILE *file, const struct summary *summary)
{
	unsigned int said = 0;

	for (size_t i = summary->nr_shown; i < summary->nr; i++) {
		enum kind kind = summary->ranked[i]->kind;

		if (!(said & OF(kind)))
			fprintf(file, "%s%s", said ? ", " : "Also found: ", kinds[kind].name);
		said |= OF(kind);
	}
	fputs(said ? "." : "", file);
}

static void put_load(FILE *file, const struct summary *summary)
{
	const char *before = " Mean threads: ";

	if (summary->triage->target_unseen) {
		fputs("No thread of the target was seen; check its name with ps.", file);
		return;
	}
	fputs(summary->nr ? "" : "No findings. ", file);
	if (!summary->bound)
		fputs("What bounds the load is unknown.", file);
	else
		fprintf(file, "Bound by %s.",
			strcmp(summary->bound, "cpu") ? summary->bound : "CPU");
	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		double threads = state_time(summary->triage, &states[i]);

		if (!(threads >= 0.005))
			continue;
		fprintf(file, "%s%.2f %s", before, threads, states[i].label);
		before = ", ";
	}
	fputs(*before == ',' ? "." : "", file);
}

/* A check that gave way to its cause has not found health. */
static bool is_overshadowed(const struct triage *triage, int kind)
{
	return (kind == LOCK_CONTENTION && triage->nr_found[DEADLOCK]) ||
	       ((kind == CPU_CONTENTION || kind == CPU_BOUND_THREAD) &&
		triage->nr_found[CPU_SATURATED]);
}

static const char *status_of(const struct triage *triage, int kind)
{
	if (triage->nr_found[kind])
		return "found";
	if (!triage->measured[kind])
		return "unmeasured";
	return is_overshadowed(triage, kind) ? "covered" : "healthy";
}

static void put_checks(FILE *file, const struct triage *triage, const char *status,
		       const char *before)
{
	for (int kind = 0; kind < NR_KINDS; kind++) {
		if (strcmp(status_of(triage, kind), status) != 0)
			continue;
		fprintf(file, "%s%s", before, kinds[kind].label);
		before = ", ";
	}
	fputs(*before == ',' ? "." : "", file);
}

static void put_healthy(FILE *file, const struct summary *summary)
{
	put_checks(file, summary->triage, "healthy", "Healthy: ");
}

static void put_unmeasured(FILE *file, const struct summary *summary)
{
	put_checks(file, summary->triage, "unmeasured", "Not measured here: ");
}

static void put_trust(FILE *file, const struct summary *summary)
{
	double on_cpu = run_whole_stacks(summary->triage->whole, "profile");
	double off_cpu = run_whole_stacks(summary->triage->whole, "offcpu");
	double unsampled = run_unsampled(summary->triage->whole, "profile");

	fprintf(file, "Trust: %s lost", COUNTED(summary->lost, "event"));
	if (on_cpu >= 0)
		fprintf(file, "; whole stacks for %s on CPU", PERCENT(on_cpu));
	if (off_cpu >= 0)
		fprintf(file, "%s %s off CPU", on_cpu >= 0 ? "," : "; whole stacks for",
			PERCENT(off_cpu));
	fputc('.', file);
	if (summary->triage->seconds < BRIEF_SECONDS)
		fprintf(file, " The window was only %s.", DURATION(summary->triage->window_ns));
	/* A low share would otherwise look like a failure to unwind, which has other remedies. */
	if (unsampled >= UNSAMPLED_SHARE)
		fprintf(file, " The budget left %s of samples without a stack; --exact takes all.",
			PERCENT(unsampled));
}

static void (*const sentences[])(FILE *, const struct summary *) = {
	put_others, put_load, put_healthy, put_unmeasured, put_trust,
};

static const struct column summary_columns[] = {
	SENTENCE("others"),     SENTENCE("load"),  SENTENCE("healthy"),
	SENTENCE("unmeasured"), SENTENCE("trust"), { .name = "bound_by", .type = TYPE_TEXT },
};

static const struct column check_columns[] = {
	{ .name = "kind", .type = TYPE_TEXT },
	{ .name = "status", .type = TYPE_TEXT },
};

struct wording {
	char texts[ARRAY_SIZE(sentences)][512];
};

static int put_sentences(struct wording *wording, const struct summary *summary)
{
	*wording = (struct wording){};
	for (size_t i = 0; i < ARRAY_SIZE(sentences); i++) {
		FILE *file = fmemopen(wording->texts[i], sizeof(wording->texts[i]) - 1, "w");

		if (!file)
			return -ENOMEM;
		sentences[i](file, summary);
		fclose(file);
	}
	return 0;
}

static size_t lines_of(const char *text)
{
	return (strlen(text) + TEXT_WIDTH - 1) / TEXT_WIDTH;
}

static size_t screen_height(const struct table *findings, const struct wording *wording)
{
	/* Blank lines part the findings from each other and from the summary. */
	size_t lines = findings->max_rows + (findings->max_rows < findings->nr_rows);

	for (size_t row = 0; row < findings->max_rows; row++)
		lines += 2 + lines_of(table_text(findings, row, "evidence")) +
			 !!table_text(findings, row, "path");
	for (size_t i = 0; i < ARRAY_SIZE(sentences); i++)
		lines += lines_of(wording->texts[i]);
	return lines;
}

/* Shows as many findings as leave room for the sentences, one of which names the others. */
static int add_sentences(struct table *table, struct table *findings, struct summary *summary)
{
	struct cell cells[ARRAY_SIZE(summary_columns)];
	struct wording wording;

	for (summary->nr_shown = summary->nr;; summary->nr_shown--) {
		findings->max_rows = summary->nr_shown;
		if (put_sentences(&wording, summary))
			return -ENOMEM;
		if (summary->nr_shown <= 1 || screen_height(findings, &wording) <= SCREEN_HEIGHT)
			break;
	}
	for (size_t i = 0; i < ARRAY_SIZE(sentences); i++)
		cells[i] = cell_text(*wording.texts[i] ? wording.texts[i] : NULL);
	cells[ARRAY_SIZE(sentences)] = cell_text(summary->bound);
	return table_add(table, cells);
}

int summary_add(const struct triage *triage, const struct finding *const *ranked, size_t nr,
		struct run *result)
{
	struct summary summary = { triage, ranked, nr,
				   .lost = counts_total(result->reports->lost) };
	struct table *findings = (struct table *)report_table(result->reports, "findings");
	struct table *lines = run_append_table(
		result, result->reports,
		&(struct table_def){ "summary", NULL, VIEW_LINES, TABLE_COLUMNS(summary_columns) });
	struct table *checks = run_append_table(
		result, result->reports,
		&(struct table_def){ "checks", NULL, VIEW_NONE, TABLE_COLUMNS(check_columns) });
	int err;

	summary.bound = find_bound(&summary);
	err = lines && checks ? add_sentences(lines, findings, &summary) : -ENOMEM;
	for (int kind = 0; !err && kind < NR_KINDS; kind++)
		err = table_add(checks, (struct cell[]){ cell_text(kinds[kind].name),
							 cell_text(status_of(triage, kind)) });
	return err;
}
