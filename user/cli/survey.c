// SPDX-License-Identifier: MIT
#include "cli/survey.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cli/message.h"
#include "cli/options.h"
#include "cli/trace.h"
#include "collect/host.h"

#define MAX_INTERVAL_NS (60 * NSEC_PER_SEC)
#define MIN_JUDGED_INTERVALS 3
/* With every collector, rows for this many new processes a second take half of 1% of a CPU. */
#define BIRTHS_PER_PERCENT 20

/* One that is not listed runs only when asked for. */
static const struct survey_member default_set[] = {
	{ .name = "use" },
	{ "pmu", .flags = "all-cpus", .by = "" },
	{ .name = "profile" },
	{ .name = "offcpu" },
	{ "tsa", .flags = "locks", .by = "pid,tid" },
	{ "runqlat", .flags = "blame" },
	{ "biolat", .by = "disk,op" },
	{ "tcpretrans", .flags = "count", .by = "pid,flow" },
	{ "accept", .flags = "no-wait" },
};

static bool is_default(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(default_set); i++) {
		if (!strcmp(default_set[i].name, name))
			return true;
	}
	return false;
}

bool survey_wants(const struct survey *survey, const struct survey_member *member)
{
	const char *name = member->name;

	if (list_has(survey->skip.words, name))
		return false;
	if (*survey->only.words)
		return list_has(survey->only.words, name);
	return survey->all || !member->on_request;
}

void word_list_add(struct word_list *list, const char *word)
{
	text_append(list->words, sizeof(list->words), "%s%s", *list->words ? "," : "", word);
}

static int add_member(struct survey *survey, const struct survey_member *member)
{
	const struct collector *collector = collector_by_name(member->name);
	void *state;
	int err;

	if (!collector || !survey_wants(survey, member))
		return 0;
	err = session_add(survey->session, collector, &state);
	if (err)
		return err;
	session_regroup_last(survey->session, member->by);
	for (const struct option_def *def = collector->options; def && def->name; def++) {
		if (list_has(member->flags, def->name) &&
		    !(survey->count_target && !strcmp(def->name, "all-cpus")))
			*(bool *)(state + def->offset) = true;
	}
	word_list_add(&survey->running, member->name);
	return 0;
}

static int add_usual_members(struct survey *survey)
{
	int err = 0;

	word_list_add(&survey->opts.by, "pid");
	if (!survey->opts.stacks.exact)
		survey->opts.crowd_rate = BIRTHS_PER_PERCENT * survey->opts.stacks.budget_percent;
	for (size_t i = 0; !err && i < ARRAY_SIZE(default_set); i++)
		err = add_member(survey, &default_set[i]);
	for (const struct collector *const *other = collectors; !err && *other; other++) {
		if (!is_default((*other)->name))
			err = add_member(survey, &(struct survey_member){ (*other)->name,
									  .on_request = true });
	}
	return err;
}

static int add_members(struct survey *survey)
{
	int err = 0;

	if (!survey->members)
		return add_usual_members(survey);
	for (const struct survey_member *member = survey->members; !err && member->name; member++)
		err = add_member(survey, member);
	return err;
}

static int from_callback(struct survey *survey, int err)
{
	survey->callback_failed |= err;
	return err;
}

static int on_started(void *ctx)
{
	struct survey *survey = ctx;
	bool chosen = survey->members || survey->all || *survey->only.words || *survey->skip.words;
	char subject[sizeof(survey->running.words) + 8];

	snprintf(subject, sizeof(subject), "with %s",
		 chosen ? survey->running.words : "the default set");
	trace_announce(subject, &survey->opts);
	return survey->started ? from_callback(survey, survey->started(survey->ctx)) : 0;
}

static int on_report(void *ctx, const struct report *report)
{
	struct survey *survey = ctx;

	if (!survey->report)
		return run_add(survey->run, report);
	return from_callback(survey, survey->report(survey->ctx, report));
}

static int on_interval_done(void *ctx)
{
	struct survey *survey = ctx;

	return survey->interval_done ? from_callback(survey, survey->interval_done(survey->ctx))
				     : 0;
}

static void on_hint(void *ctx, const char *text)
{
	run_note(((struct survey *)ctx)->run, NOTE_HINT, NULL, text);
}

static void on_rung(void *ctx, const char *collector, const char *job, const char *rung)
{
	struct survey *survey = ctx;

	run_describe(survey->run, "hook", job, rung);
	if (survey->opts.verbose)
		message(survey->program, "%s: %s", job, rung);
}

static void on_dropped(void *ctx, const char *collector, const char *why)
{
	struct survey *survey = ctx;
	struct word_list before = survey->running;
	char *rest = before.words, *name;

	run_note(survey->run, NOTE_SKIPPED, collector, why);
	survey->running = (struct word_list){};
	while ((name = strsep(&rest, ","))) {
		if (strcmp(name, collector) != 0)
			word_list_add(&survey->running, name);
	}
}

static int explain_failure(const struct survey *survey, int err)
{
	if (!survey->callback_failed)
		message(survey->program, "%s", session_error(survey->session, err));
	return session_was_misused(survey->session) ? EXIT_USAGE : EXIT_FAILURE;
}

static int check_any_left(const struct survey *survey)
{
	const struct table *notes = survey->run->notes;

	if (*survey->running.words)
		return EXIT_SUCCESS;
	for (size_t row = 0; row < notes->nr_rows; row++) {
		if (!strcmp(notes->rows[row][NOTE_KIND].text, NOTE_SKIPPED)) {
			message(survey->program, "%s", notes->rows[row][NOTE_TEXT].text);
			return EXIT_FAILURE;
		}
	}
	message(survey->program, "--only and --skip leave no collector; change either");
	return EXIT_USAGE;
}

int survey_open(struct survey *survey)
{
	struct run_opts *opts = &survey->opts;
	int err;

	if (!opts->interval_ns && !opts->stacks.exact)
		opts->max_interval_ns = MIN(survey->judged_ns / MIN_JUDGED_INTERVALS ?: UINT64_MAX,
					    MAX_INTERVAL_NS);
	opts->interval_ns = opts->interval_ns ?: NSEC_PER_SEC;
	opts->sparing = true;
	survey->listener = (struct listener){
		.ctx = survey,
		.started = on_started,
		.report = on_report,
		.interval_done = on_interval_done,
		.hint = on_hint,
		.rung = on_rung,
		.dropped = on_dropped,
	};
	survey->run = run_new();
	survey->session = session_new(opts, &survey->listener);
	if (!survey->run || !survey->session) {
		message(survey->program, "%s", strerror(ENOMEM));
		return EXIT_FAILURE;
	}
	err = add_members(survey) ?: host_describe(survey->run, opts);
	err = err ?: session_open(survey->session);
	return err ? explain_failure(survey, err) : check_any_left(survey);
}

int survey_run(struct survey *survey)
{
	char closing_line[1024];
	int err;

	err = session_load(survey->session);
	if (!err && !*survey->running.words)
		return check_any_left(survey);
	err = err ?: session_run(survey->session);
	if (err)
		return explain_failure(survey, err);
	session_closing_line(survey->session, closing_line, sizeof(closing_line));
	if (*closing_line)
		run_note(survey->run, NOTE_TRUST, NULL, closing_line);
	return EXIT_SUCCESS;
}

void survey_show_new_notes(struct survey *survey)
{
	const struct table *notes = survey->run->notes;

	for (; survey->nr_notes_shown < notes->nr_rows; survey->nr_notes_shown++) {
		const struct cell *note = notes->rows[survey->nr_notes_shown];

		if (!strcmp(note[NOTE_KIND].text, NOTE_SKIPPED))
			message(survey->program, "without %s: %s", note[NOTE_COLLECTOR].text,
				note[NOTE_TEXT].text);
		else
			message(survey->program, "%s", note[NOTE_TEXT].text);
	}
}

int survey_exit_status(struct survey *survey)
{
	return session_exit_status(survey->session);
}

void survey_close(struct survey *survey)
{
	run_free(survey->run);
	session_free(survey->session);
	options_release(&survey->opts);
}
