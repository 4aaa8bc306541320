// SPDX-License-Identifier: MIT
#include "cli/flight/watch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "analyze/triage/triage.h"
#include "array.h"
#include "cli/output.h"
#include "util.h"

#define JUDGEMENTS_PER_WINDOW 4
#define RETRY_NS (10 * NSEC_PER_SEC)
#define WHY_SIZE 480
#define SERVICE_SIZE 160

/* TRIAGE_NR_KINDS if the first @length bytes of @name are no kind. */
static int kind_by_name(const char *name, size_t length)
{
	for (int kind = 0; kind < TRIAGE_NR_KINDS; kind++) {
		if (strlen(triage_kind_name(kind)) == length &&
		    !strncmp(triage_kind_name(kind), name, length))
			return kind;
	}
	return TRIAGE_NR_KINDS;
}

static const char *list_kinds(void)
{
	static char list[32 * TRIAGE_NR_KINDS];

	snprintf(list, sizeof(list), "'any', or any of");
	for (int kind = 0; kind < TRIAGE_NR_KINDS; kind++)
		text_append(list, sizeof(list), "%s %s", kind ? "," : "", triage_kind_name(kind));
	return list;
}

const char *flight_parse_kinds(const char *arg, void *field)
{
	struct flight_kinds *kinds = field;

	kinds->given = true;
	do {
		size_t length = strcspn(arg += strspn(arg, ", "), ", ");
		int kind = kind_by_name(arg, length);

		if (kind < TRIAGE_NR_KINDS)
			kinds->named[kind] = true;
		else if (length == strlen("any") && !strncmp(arg, "any", length))
			kinds->any = true;
		else
			return list_kinds();
		arg += length;
	} while (arg[strspn(arg, ", ")]);
	return NULL;
}

bool flight_names_kind(const struct flight_kinds *kinds, const char *name)
{
	return kinds->named[kind_by_name(name, strlen(name))];
}

const char *flight_kind_word(size_t index)
{
	if (index < TRIAGE_NR_KINDS)
		return triage_kind_name(index);
	return index == TRIAGE_NR_KINDS ? "any" : NULL;
}

/*
 * What has called for a save already. Each service has its own, or one that is always slow would
 * hide the troubles of all the others.
 */
struct incident {
	size_t kind;
	char service[SERVICE_SIZE]; /* empty unless it is about requests */
	bool is_failing;
	uint64_t found_ns, seen_ns;
};

/* The findings that call for one save. */
struct reason {
	char text[WHY_SIZE];          /* empty if there are none */
	uint64_t found_ns, latest_ns; /* the first and the last of them */
};

struct flight_watch {
	struct flight_watch_opts opts;
	const struct run *about;
	struct run *window;
	struct spikes *spikes; /* since the window was last judged */
	uint64_t judged_ns;
	struct incident *incidents;
	size_t nr_incidents, capacity;
	uint64_t quiet_until_ns;
	struct reason pending, taken;
};

struct flight_watch *flight_watch_new(const struct flight_watch_opts *opts, const struct run *about)
{
	struct flight_watch *watch = calloc(1, sizeof(*watch));

	if (!watch)
		return NULL;
	watch->opts = *opts;
	watch->about = about;
	watch->window = run_new();
	watch->spikes = spikes_new();
	if (watch->window && watch->spikes)
		return watch;
	flight_watch_free(watch);
	return NULL;
}

void flight_watch_free(struct flight_watch *watch)
{
	if (!watch)
		return;
	spikes_free(watch->spikes);
	run_free(watch->window);
	free(watch->incidents);
	free(watch);
}

int flight_watch_add(struct flight_watch *watch, const struct report *report)
{
	return run_add(watch->window, report);
}

/* The checks have a row for each kind, in order. */
static void warn_of_unmeasured(const struct flight_watch *watch, const struct table *checks)
{
	for (size_t row = 0; !watch->opts.kinds.any && row < checks->nr_rows; row++) {
		if (watch->opts.kinds.named[row] &&
		    !strcmp(table_text(checks, row, "status"), "unmeasured"))
			message(watch->opts.program,
				"%s is not being measured, so it may never cause a save; check --only, --skip and asp-doctor",
				table_text(checks, row, "kind"));
	}
}

/* Only the first sentence of the evidence: the rest counts time from the start of the window. */
static void add_reason(struct flight_watch *watch, const struct table *findings, size_t row)
{
	const char *kind = table_text(findings, row, "kind");
	const char *evidence = table_text(findings, row, "evidence") ?: "";
	const char *place = table_text(findings, row, "place"), *stop = strstr(evidence, ". ");
	struct reason *reason = &watch->pending;

	reason->latest_ns = watch->judged_ns;
	if (*reason->text) {
		text_append(reason->text, WHY_SIZE, " Also %s.", kind);
		return;
	}
	reason->found_ns = watch->judged_ns;
	snprintf(reason->text, WHY_SIZE, "%s in %s%s%s: %.*s", kind,
		 table_text(findings, row, "subject"), place ? ", " : "", place ?: "",
		 stop ? (int)(stop + 1 - evidence) : WHY_SIZE, evidence);
}

/* Whether a finding calls for a save on account of @kind, which it may only be the cause of. */
static bool counts_as(const struct flight_watch *watch, const char *finding, size_t kind,
		      const struct table *checks)
{
	const struct flight_kinds *chosen = &watch->opts.kinds;

	if (triage_is_of_kind(finding, kind))
		return chosen->any || chosen->named[kind];
	return chosen->named[kind] &&
	       !strcmp(finding, table_text(checks, kind, "covered_by") ?: "");
}

/* Returns 1 if @seen is a new incident, or one that has turned from waiting to failing. */
static int note_incident(struct flight_watch *watch, const struct incident *seen)
{
	for (size_t i = 0; i < watch->nr_incidents; i++) {
		struct incident *known = &watch->incidents[i];

		if (known->kind != seen->kind || strcmp(known->service, seen->service) != 0)
			continue;
		known->seen_ns = seen->seen_ns;
		if (known->is_failing || !seen->is_failing)
			return 0;
		*known = *seen;
		return 1;
	}
	if (array_reserve(watch->incidents, watch->capacity, watch->nr_incidents + 1))
		return -ENOMEM;
	watch->incidents[watch->nr_incidents++] = *seen;
	return 1;
}

static int take_finding(struct flight_watch *watch, const struct table *findings, size_t row,
			const struct table *checks)
{
	const char *service = table_text(findings, row, "service");
	const char *gravity = table_text(findings, row, "gravity");
	struct incident seen = { .is_failing = !strcmp(gravity, "failing"),
				 .found_ns = watch->judged_ns,
				 .seen_ns = watch->judged_ns };
	bool is_new = false;

	/* A healthy service has such delays daily. Their saves would displace important ones. */
	if (service && !strcmp(gravity, "notable"))
		return 0;
	snprintf(seen.service, sizeof(seen.service), "%s", service ?: "");
	for (; seen.kind < TRIAGE_NR_KINDS; seen.kind++) {
		int noted = counts_as(watch, table_text(findings, row, "kind"), seen.kind, checks)
				    ? note_incident(watch, &seen)
				    : 0;

		if (noted < 0)
			return noted;
		is_new |= noted;
	}
	if (is_new)
		add_reason(watch, findings, row);
	return 0;
}

static void forget_incidents(struct flight_watch *watch,
			     bool (*unwanted)(const struct flight_watch *, const struct incident *))
{
	size_t kept = 0;

	for (size_t i = 0; i < watch->nr_incidents; i++) {
		if (!unwanted(watch, &watch->incidents[i]))
			watch->incidents[kept++] = watch->incidents[i];
	}
	watch->nr_incidents = kept;
}

static bool is_over(const struct flight_watch *watch, const struct incident *incident)
{
	return watch->judged_ns - incident->seen_ns > watch->opts.hold_off_ns;
}

static bool is_unsaved(const struct flight_watch *watch, const struct incident *incident)
{
	return incident->found_ns >= watch->pending.found_ns;
}

static int judge(struct flight_watch *watch)
{
	struct run *result =
		triage_run(watch->window, &(struct triage_opts){ .spikes = watch->spikes });
	const struct table *findings, *checks;
	int err = 0;

	if (!result)
		return -ENOMEM;
	findings = report_table(result->reports, "findings");
	checks = report_table(result->reports, "checks");
	if (!watch->judged_ns)
		warn_of_unmeasured(watch, checks);
	watch->judged_ns = watch->window->end_ns;
	for (size_t row = 0; !err && row < findings->nr_rows; row++)
		err = take_finding(watch, findings, row, checks);
	forget_incidents(watch, is_over);
	run_free(result);
	spikes_forget(watch->spikes);
	return err;
}

int flight_watch_commit(struct flight_watch *watch, bool is_last)
{
	struct report about = run_about(watch->about);
	struct run *window = watch->window;
	uint64_t latest_ns =
		window->nr_reports ? window->reports[window->nr_reports - 1].duration_ns : 0;
	uint64_t window_ns = MAX(watch->opts.window_ns, TRIAGE_MIN_INTERVALS * latest_ns);
	int err = run_add(window, &about) ?: spikes_judge(watch->spikes, window);

	/* The window outlasts the interval, after which the session may free a stack. */
	run_keep_stacks(window);
	if (err || (!watch->judged_ns && window->end_ns - window->start_ns < window_ns))
		return err;
	run_forget_before(window, window->end_ns - window_ns);
	if (!is_last && window->end_ns - watch->judged_ns < window_ns / JUDGEMENTS_PER_WINDOW)
		return 0;
	return judge(watch);
}

/* A save would no longer show it. If it goes on, it will be found again. */
static void give_up(struct flight_watch *watch)
{
	message(watch->opts.program,
		"not saved, as it left the span during --hold-off or failed saves: %s",
		watch->pending.text);
	forget_incidents(watch, is_unsaved);
	watch->pending = (struct reason){};
}

const char *flight_watch_take(struct flight_watch *watch, uint64_t reach_ns, bool last_chance)
{
	uint64_t now_ns = watch->window->end_ns, age_ns = now_ns - watch->pending.found_ns;

	if (!*watch->pending.text)
		return NULL;
	if (!last_chance && now_ns < watch->quiet_until_ns) {
		if (now_ns - watch->pending.latest_ns >= reach_ns)
			give_up(watch);
		return NULL;
	}
	/* At least half of a save is to be from before the finding. */
	if (!last_chance && age_ns < MIN(watch->opts.after_ns, reach_ns / 2))
		return NULL;
	watch->taken = watch->pending;
	watch->pending = (struct reason){};
	watch->quiet_until_ns = now_ns + watch->opts.hold_off_ns;
	return watch->taken.text;
}

void flight_watch_saved(struct flight_watch *watch, int err)
{
	if (!err)
		return;
	watch->taken.latest_ns = MAX(watch->taken.latest_ns, watch->pending.latest_ns);
	if (*watch->pending.text)
		text_append(watch->taken.text, WHY_SIZE, " Also %s", watch->pending.text);
	watch->pending = watch->taken;
	watch->quiet_until_ns = MIN(watch->quiet_until_ns, watch->window->end_ns + RETRY_NS);
}
