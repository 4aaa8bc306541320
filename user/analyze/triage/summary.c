// SPDX-License-Identifier: MIT
/* What stands under the findings: the bottleneck, what was checked, and how good the data is. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "analyze/quality.h"
#include "analyze/triage/rule.h"

#define SCREEN_HEIGHT 23 /* the prompt takes the last line */
#define TEXT_WIDTH 72    /* about, once it is broken at spaces */

#define BOTTLENECK_TIME 0.5  /* of the window, in one state, for a target that has no finding */
#define MENTIONED_TIME 0.005 /* of the window */
#define UNSAMPLED_SHARE 0.1  /* of the samples, for the screen to mention the budget */
#define FOLLOWED_SHARE 0.9   /* of the window, likewise */
#define MAX_SERVICES_SHOWN 4
#define MIN_WINDOW_NS 500e6 /* in less, the kernel's counters have had too few ticks */

#define SENTENCE(name)                             \
	{                                          \
		name, "", TYPE_TEXT, .whole = true \
	}

static const struct activity {
	enum state state;
	const char *resource;
	const char *doing;
} activities[] = {
	{ RUNNING, "cpu", "running" },
	{ QUEUED, "cpu", "waiting for a CPU" },
	{ THROTTLED, "cpu", "held back by a CPU quota" },
	{ SWAPPING, "memory", "waiting for swap" },
	{ PAGING_IN, "disk", "paging in files" },
	{ ON_DISK, "disk", "waiting for disks" },
	{ ON_LOCK, "locks", "waiting for locks" },
	{ ON_NETWORK, "network", "waiting for the network" },
};

static struct figure activity_time(const struct window *w, const struct activity *activity)
{
	/* Most of a machine's waiting on sockets is that of idle servers. */
	if (!w->target && activity->state == ON_NETWORK)
		return figure(0);
	return window_share(w, w->all_ns[activity->state]);
}

/* NULL if it is unknown. */
static const char *bottleneck(const struct triage *triage)
{
	const struct window *w = &triage->window;
	const struct activity *largest = activities;

	if (w->target_unseen)
		return NULL;
	for (size_t i = 0; i < triage->nr_ranked; i++) {
		const struct finding *finding = triage->ranked[i];
		const char *resource = finding->resource ?: finding->check->rule->resource;

		if (resource && !finding->is_spike &&
		    (finding->who.comm || finding->gravity != NOTABLE))
			return resource;
	}
	for (size_t i = 0; i < ARRAY_SIZE(activities); i++) {
		if (!activity_time(w, &activities[i]).known)
			return NULL;
		if (exceeds(activity_time(w, &activities[i]), activity_time(w, largest)))
			largest = &activities[i];
	}
	if (w->target && at_least(activity_time(w, largest), BOTTLENECK_TIME).yes)
		return largest->resource;
	return "nothing";
}

static const char *status_of(const struct check *check)
{
	for_each_finding(finding, check) {
		if (!finding->part_of)
			return "found";
	}
	if (check->covered_by)
		return "covered";
	return check->answered && !check->unanswered ? "healthy" : "unmeasured";
}

/* Only "healthy" is an all-clear, and it takes a look at the threads. */
static const char *verdict(const struct triage *triage)
{
	bool any_healthy = false;

	if (triage->window.target_unseen)
		return "no-target";
	if (triage->nr_ranked)
		return "found";
	for (size_t kind = 0; kind < TRIAGE_NR_KINDS; kind++)
		any_healthy |= !strcmp(status_of(&triage->checks[kind]), "healthy");
	return !any_healthy ? "unmeasured" : bottleneck(triage) ? "healthy" : "partial";
}

static void put_others(FILE *file, const struct triage *triage, size_t nr_shown)
{
	for (size_t i = nr_shown; i < triage->nr_ranked; i++) {
		const char *kind = finding_kind(triage->ranked[i]);
		bool said = false;

		for (size_t j = nr_shown; j < i; j++)
			said |= !strcmp(kind, finding_kind(triage->ranked[j]));
		if (!said)
			fprintf(file, "%s%s", i > nr_shown ? ", " : "Also found: ", kind);
	}
	if (nr_shown < triage->nr_ranked)
		fputs(". To see all, add -o report.html.", file);
}

static void put_activities(FILE *file, const struct window *w)
{
	const struct activity *mentioned[ARRAY_SIZE(activities)];
	size_t nr = 0;

	for (size_t i = 0; i < ARRAY_SIZE(activities); i++) {
		if (at_least(activity_time(w, &activities[i]), MENTIONED_TIME).yes)
			mentioned[nr++] = &activities[i];
	}
	for (size_t i = 0; i < nr; i++)
		fprintf(file, "%s%s %s%s",
			!i           ? " All threads together spent "
			: i + 1 < nr ? ", "
				     : " and ",
			DURATION(w->all_ns[mentioned[i]->state]), mentioned[i]->doing,
			i + 1 < nr ? "" : ".");
}

static void put_load(FILE *file, const struct triage *triage, size_t nr_shown)
{
	const char *resource = bottleneck(triage);

	if (triage->window.target_unseen) {
		fprintf(file,
			"No thread of the target (%s) was seen, so nothing is known about it. Check it with ps.",
			triage->window.target);
		return;
	}
	if (!strcmp(verdict(triage), "unmeasured")) {
		fputs("Nothing could be checked: this run lacks the measurements.", file);
		return;
	}
	if (!triage->nr_ranked)
		fputs(resource ? "No findings. " : "No findings in the little that was checked. ",
		      file);
	if (!resource)
		fputs("Too little was measured to name a bottleneck.", file);
	else if (!strcmp(resource, "nothing"))
		fputs("No bottleneck stands out.", file);
	else if (!strcmp(resource, "server") && triage->nr_ranked && triage->ranked[0]->resource)
		fputs("The slow requests wait for no resource of the machine.", file);
	else if (!strcmp(resource, "server"))
		fputs("The bottleneck is a server that is slow to accept connections.", file);
	else
		fprintf(file, "The bottleneck is %s%s.",
			list_has("cpu,disk,network", resource) ? "the " : "",
			strcmp(resource, "cpu") ? resource : "CPU");
	put_activities(file, &triage->window);
}

static void put_checks(FILE *file, const struct triage *triage, const char *status,
		       const char *before)
{
	for (size_t kind = 0; kind < TRIAGE_NR_KINDS; kind++) {
		if (strcmp(status_of(&triage->checks[kind]), status) != 0)
			continue;
		fprintf(file, "%s%s", before, triage->checks[kind].rule->problem);
		before = ", ";
	}
	fputs(*before == ',' ? "." : "", file);
}

static void put_healthy(FILE *file, const struct triage *triage, size_t nr_shown)
{
	put_checks(file, triage, "healthy",
		   triage->window.target_unseen ? "The machine shows no sign of: "
						: "No sign of: ");
}

static void put_unmeasured(FILE *file, const struct triage *triage, size_t nr_shown)
{
	put_checks(file, triage, "unmeasured", "Could not check for: ");
}

static void put_trust(FILE *file, const struct triage *triage, size_t nr_shown)
{
	const struct window *w = &triage->window;
	struct figure on_cpu = figure(run_whole_stacks(w->run, "profile"));
	struct figure off_cpu = figure(run_whole_stacks(w->run, "offcpu"));
	struct figure unsampled = figure(run_unsampled(w->run, "profile"));
	struct figure estimated = figure(run_estimated_waits(w->run));
	uint64_t lost = run_lost(w->run);

	fprintf(file, "asp missed %s.", lost ? COUNTED(lost, "event") : "no events");
	if (on_cpu.known)
		fprintf(file, " It has full stacks for %s of CPU time", PERCENT(on_cpu));
	if (off_cpu.known)
		fprintf(file, "%s %s of waiting time",
			on_cpu.known ? " and" : " It has full stacks for", PERCENT(off_cpu));
	fputs(on_cpu.known || off_cpu.known ? "." : "", file);
	if (at_least(estimated, UNSAMPLED_SHARE).yes)
		fprintf(file, " For %s of waiting time they are estimated from other threads.",
			PERCENT(estimated));
	if (at_least(window_share(w, w->followed_ns), FOLLOWED_SHARE).no)
		fprintf(file, " To stay cheap it followed requests for %s of the time.",
			PERCENT(window_share(w, w->followed_ns)));
	if (at_least(w->length_ns, MIN_WINDOW_NS).no)
		fprintf(file, " It watched for only %s, which proves little.",
			DURATION(w->length_ns));
	/* A low share would otherwise look like a failure to unwind, which has other remedies. */
	if (at_least(unsampled, UNSAMPLED_SHARE).yes)
		fprintf(file,
			" To stay cheap it took no stack for %s of CPU samples; --exact takes all.",
			PERCENT(unsampled));
}

static void (*const sentences[])(FILE *, const struct triage *, size_t nr_shown) = {
	put_others, put_load, put_healthy, put_unmeasured, put_trust,
};

static const struct column summary_columns[] = {
	SENTENCE("others"),
	SENTENCE("load"),
	SENTENCE("healthy"),
	SENTENCE("unmeasured"),
	SENTENCE("trust"),
	{ .name = "bound_by", .type = TYPE_TEXT },
	{ .name = "verdict", .type = TYPE_TEXT },
};

static const struct column check_columns[] = {
	{ .name = "kind", .type = TYPE_TEXT },
	{ .name = "status", .type = TYPE_TEXT },
	{ .name = "covered_by", .type = TYPE_TEXT },
};

/* Makes the one row of @table. */
static int set_summary(struct table *table, const struct triage *triage, size_t nr_shown)
{
	struct cell cells[ARRAY_SIZE(summary_columns)] = {
		[ARRAY_SIZE(sentences)] = cell_text(bottleneck(triage)),
		cell_text(verdict(triage)),
	};
	char *texts[ARRAY_SIZE(sentences)] = {};
	int err = 0;

	for (size_t i = 0; !err && i < ARRAY_SIZE(sentences); i++) {
		size_t length = 0;
		FILE *file = open_memstream(&texts[i], &length);

		if (file)
			sentences[i](file, triage, nr_shown);
		err = !file || fclose(file) ? -ENOMEM : 0;
		cells[i] = cell_text(length ? texts[i] : NULL);
	}
	table_clear(table);
	err = err ?: table_add(table, cells);
	for (size_t i = 0; i < ARRAY_SIZE(sentences); i++)
		free(texts[i]);
	return err;
}

static size_t lines_of(const char *text)
{
	return text ? (strlen(text) + TEXT_WIDTH - 1) / TEXT_WIDTH : 0;
}

static size_t chain_height(const struct stack *chain)
{
	size_t lines = 0;

	for (size_t i = 0; chain && i < chain->depth; i++)
		lines += lines_of(chain->frames[i]->name);
	return lines;
}

static size_t screen_height(const struct triage *triage, size_t nr_shown,
			    const struct table *summary)
{
	/* Blank lines part the findings from each other and from the summary. */
	size_t lines = nr_shown + (nr_shown < triage->nr_ranked);

	for (size_t i = 0; i < nr_shown; i++)
		lines += 2 + lines_of(triage->ranked[i]->evidence) + !!triage->ranked[i]->stack +
			 !!triage->ranked[i]->time_ns +
			 !!who_container(&triage->window, triage->ranked[i]->who) +
			 chain_height(triage->ranked[i]->chain);
	if (triage->window.services.nr)
		lines += 2 + MIN(triage->window.services.nr, MAX_SERVICES_SHOWN + 1);
	for (size_t i = 0; i < ARRAY_SIZE(sentences); i++)
		lines += lines_of(table_text(summary, 0, summary_columns[i].name));
	return lines;
}

static struct cell whole_cell(struct figure figure)
{
	return cell_int_if(figure.known, (int64_t)clamp(value_or(figure, 0), 0, 0x1p62));
}

/* Those with slow requests come first. */
static int add_services(const struct window *w, struct run *result)
{
	static const struct column columns[] = {
		{ "service", "SERVICE", .type = TYPE_TEXT },
		{ .name = "pid" },
		{ "requests_per_second", "REQUESTS", TYPE_REAL, UNIT_PER_SECOND,
		  .merge = MERGE_LAST },
		{ "median_ns", "MEDIAN", .unit = UNIT_NS, .merge = MERGE_LAST },
		{ "p99_ns", "P99", .unit = UNIT_NS, .merge = MERGE_LAST },
		{ "slow", .unit = UNIT_COUNT, .merge = MERGE_LAST },
		{ "long_polls", "LONG POLLS", .unit = UNIT_COUNT, .merge = MERGE_LAST },
	};
	struct table *table =
		run_append_table(result, result->reports,
				 &(struct table_def){ "services", TABLE_COLUMNS(columns),
						      .max_rows = MAX_SERVICES_SHOWN });
	bool any_polls = false;
	int err = table ? 0 : -ENOMEM;

	list_for_each(service, w->services) {
		any_polls |= above(service->long_polls, 0).yes;
		err = err
			      ?: table_add(table,
					   (struct cell[]){
						   cell_text(service->service),
						   cell_int_if(service->pid, service->pid),
						   cell_real(value_or(service->requests_per_second,
								      NAN)),
						   whole_cell(service->median_ns),
						   whole_cell(service->p99_ns),
						   whole_cell(service->slow),
						   whole_cell(service->long_polls) });
	}
	if (!err && !any_polls)
		table->columns[ARRAY_SIZE(columns) - 1].title = NULL;
	return err;
}

int summary_add(const struct triage *triage, struct run *result)
{
	struct table *findings = (struct table *)report_table(result->reports, "findings");
	int err = add_services(&triage->window, result);
	struct table *summary = run_append_table(
		result, result->reports,
		&(struct table_def){ "summary", NULL, VIEW_LINES, TABLE_COLUMNS(summary_columns) });
	struct table *checks = run_append_table(
		result, result->reports,
		&(struct table_def){ "checks", NULL, VIEW_NONE, TABLE_COLUMNS(check_columns) });
	size_t nr_shown = triage->nr_ranked;

	err = err ?: summary && checks ? set_summary(summary, triage, nr_shown) : -ENOMEM;
	/* As many findings as leave room for the summary, which names the others. */
	while (!err && nr_shown > 1 && screen_height(triage, nr_shown, summary) > SCREEN_HEIGHT)
		err = set_summary(summary, triage, --nr_shown);
	findings->max_rows = nr_shown;
	for (size_t kind = 0; !err && kind < TRIAGE_NR_KINDS; kind++) {
		const struct check *check = &triage->checks[kind];
		bool covered = !strcmp(status_of(check), "covered");
		const struct cell cells[] = {
			cell_text(check->rule->kind),
			cell_text(status_of(check)),
			cell_text(covered ? check->covered_by->kind : NULL),
		};

		err = table_add(checks, cells);
	}
	return err;
}
