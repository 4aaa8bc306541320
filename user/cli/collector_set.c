// SPDX-License-Identifier: MIT
#include "cli/collector_set.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cli/command.h"
#include "cli/options.h"
#include "cli/output.h"
#include "collect/containers.h"
#include "collect/run.h"
#include "sys/oom.h"
#include "sys/sysfs.h"

#define MAX_INTERVAL_NS (60 * NSEC_PER_SEC)
#define MIN_JUDGED_INTERVALS 3
/* With every collector, rows for this many new processes a second take half of 1% of a CPU. */
#define BIRTHS_PER_PERCENT 20

/* One that is not listed runs only when asked for. */
static const struct collector_set_member default_set[] = {
	{ .name = "use" },
	{ "pmu", .flags = "all-cpus", .by = "" },
	{ .name = "profile" },
	{ .name = "offcpu" },
	{ "tsa", .flags = "locks", .by = "pid,tid" },
	{ "runqlat", .flags = "blame" },
	{ "biolat", .by = "disk,op" },
	{ "tcpretrans", .flags = "count", .by = "pid,flow" },
	{ "accept", .flags = "no-wait" },
	{ .name = "why" },
	{ .name = "growth" },
};

static bool is_default(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(default_set); i++) {
		if (!strcmp(default_set[i].name, name))
			return true;
	}
	return false;
}

bool collector_set_wants(const struct collector_set *set, const struct collector_set_member *member)
{
	const char *name = member->name;

	if (list_has(set->skip.words, name))
		return false;
	if (*set->only.words)
		return list_has(set->only.words, name);
	return set->all || !member->on_request;
}

void word_list_add(struct word_list *list, const char *word)
{
	text_append(list->words, sizeof(list->words), "%s%s", *list->words ? "," : "", word);
}

static int add_member(struct collector_set *set, const struct collector_set_member *member)
{
	const struct collector *collector = collector_by_name(member->name);
	void *state;
	int err;

	if (!collector || !collector_set_wants(set, member))
		return 0;
	if (collector->runs_alone)
		return !*set->only.words
			       ? 0
			       : run_note(
					 set->run, NOTE_SKIPPED, member->name,
					 "it affects its target, so it runs only as a command of its own");
	err = session_add(set->session, collector, &state);
	if (err)
		return err;
	session_regroup_last(set->session, member->by);
	for (const struct option_def *def = collector->options; def && def->name; def++) {
		if (list_has(member->flags, def->name) &&
		    !(set->count_target && !strcmp(def->name, "all-cpus")))
			*(bool *)(state + def->offset) = true;
	}
	word_list_add(&set->running, member->name);
	return 0;
}

static int add_usual_members(struct collector_set *set)
{
	int err = 0;

	word_list_add(&set->opts.by, "pid");
	if (!set->opts.stacks.exact)
		set->opts.max_birth_rate = BIRTHS_PER_PERCENT * set->opts.stacks.budget_percent;
	for (size_t i = 0; !err && i < ARRAY_SIZE(default_set); i++)
		err = add_member(set, &default_set[i]);
	for (const struct collector *const *other = collectors; !err && *other; other++) {
		if (!is_default((*other)->name))
			err = add_member(set, &(struct collector_set_member){ (*other)->name,
									      .on_request = true });
	}
	return err;
}

static int add_containers(struct collector_set *set)
{
	if (list_has(set->skip.words, CONTAINERS_COMMAND) || !procfs_is_ours())
		return 0;
	set->containers = containers_new();
	return set->containers ? 0 : -ENOMEM;
}

static int add_members(struct collector_set *set)
{
	int err = 0;

	if (!set->members)
		return add_usual_members(set) ?: add_containers(set);
	for (const struct collector_set_member *member = set->members; !err && member->name;
	     member++)
		err = add_member(set, member);
	return err;
}

static int from_callback(struct collector_set *set, int err)
{
	set->callback_failed |= err;
	return err;
}

static int on_started(void *ctx)
{
	struct collector_set *set = ctx;
	bool chosen = set->members || set->all || *set->only.words || *set->skip.words;
	char subject[sizeof(set->running.words) + 8];

	snprintf(subject, sizeof(subject), "with %s",
		 chosen ? set->running.words : "the default set");
	trace_announce(subject, &set->opts);
	return set->started ? from_callback(set, set->started(set->ctx)) : 0;
}

static void on_interval_ending(void *ctx)
{
	struct collector_set *set = ctx;

	if (set->interval_ending)
		set->interval_ending(set->ctx);
}

static int pass_on(struct collector_set *set, const struct report *report)
{
	if (!set->report)
		return run_add(set->run, report);
	return from_callback(set, set->report(set->ctx, report));
}

static int on_report(void *ctx, const struct report *report)
{
	struct collector_set *set = ctx;
	int err = set->containers ? containers_note(set->containers, report) : 0;

	return err ?: pass_on(set, report);
}

static int on_interval_done(void *ctx)
{
	struct collector_set *set = ctx;
	struct report names = {};
	int err = set->containers ? containers_report(set->containers, &names) : 0;

	if (!err && names.nr_tables)
		err = pass_on(set, &names);
	if (err)
		return err;
	return set->interval_done ? from_callback(set, set->interval_done(set->ctx)) : 0;
}

static void on_hint(void *ctx, const char *text, bool about_stacks)
{
	run_note(((struct collector_set *)ctx)->run, NOTE_HINT,
		 about_stacks ? NOTE_ON_STACKS : NULL, text);
}

static void on_method(void *ctx, const char *collector, const char *job, const char *method)
{
	struct collector_set *set = ctx;

	run_describe(set->run, "hook", job, method);
	if (set->opts.verbose)
		message(set->program, "%s: %s", job, method);
}

static void on_dropped(void *ctx, const char *collector, const char *why)
{
	struct collector_set *set = ctx;
	struct word_list before = set->running;
	char *rest = before.words, *name;

	run_note(set->run, NOTE_SKIPPED, collector, why);
	set->running = (struct word_list){};
	while ((name = strsep(&rest, ","))) {
		if (strcmp(name, collector) != 0)
			word_list_add(&set->running, name);
	}
}

static int explain_failure(const struct collector_set *set, int err)
{
	if (!set->callback_failed)
		message(set->program, "%s", session_error(set->session, err));
	return session_was_misused(set->session) ? EXIT_USAGE : EXIT_FAILURE;
}

static int check_any_left(const struct collector_set *set)
{
	const struct table *notes = set->run->notes;

	if (*set->running.words)
		return EXIT_SUCCESS;
	if (session_ran_out_of_memory(set->session)) {
		message(set->program, OOM_MESSAGE);
		return EXIT_FAILURE;
	}
	for (size_t row = 0; row < notes->nr_rows; row++) {
		if (!strcmp(notes->rows[row][NOTE_KIND].text, NOTE_SKIPPED)) {
			message(set->program, "%s", notes->rows[row][NOTE_TEXT].text);
			return EXIT_FAILURE;
		}
	}
	message(set->program, "--only and --skip leave no collector; change either");
	return EXIT_USAGE;
}

int collector_set_open(struct collector_set *set)
{
	struct run_opts *opts = &set->opts;
	int err;

	if (!opts->interval_ns && !opts->stacks.exact)
		opts->max_interval_ns =
			MIN(set->judged_ns / MIN_JUDGED_INTERVALS ?: UINT64_MAX, MAX_INTERVAL_NS);
	opts->interval_ns = opts->interval_ns ?: NSEC_PER_SEC;
	opts->sparing = true;
	set->listener = (struct listener){
		.ctx = set,
		.started = on_started,
		.interval_ending = on_interval_ending,
		.report = on_report,
		.interval_done = on_interval_done,
		.hint = on_hint,
		.method = on_method,
		.dropped = on_dropped,
	};
	set->run = run_new();
	set->session = session_new(opts, &set->listener);
	if (!set->run || !set->session) {
		message(set->program, "%s", strerror(ENOMEM));
		return EXIT_FAILURE;
	}
	err = add_members(set) ?: host_describe(set->run, opts);
	err = err ?: session_open(set->session);
	return err ? explain_failure(set, err) : check_any_left(set);
}

int collector_set_run(struct collector_set *set)
{
	char closing_line[1024];
	int err;

	err = session_load(set->session);
	if (!err && !*set->running.words)
		return check_any_left(set);
	err = err ?: session_run(set->session);
	if (err)
		return explain_failure(set, err);
	session_closing_line(set->session, closing_line, sizeof(closing_line));
	if (*closing_line)
		run_note(set->run, NOTE_TRUST, NULL, closing_line);
	return EXIT_SUCCESS;
}

void collector_set_show_new_notes(struct collector_set *set)
{
	const struct table *notes = set->run->notes;

	for (; set->nr_notes_shown < notes->nr_rows; set->nr_notes_shown++) {
		const struct cell *note = notes->rows[set->nr_notes_shown];

		if (!strcmp(note[NOTE_KIND].text, NOTE_SKIPPED))
			message(set->program, "without %s: %s", note[NOTE_COLLECTOR].text,
				note[NOTE_TEXT].text);
		else
			message(set->program, "%s", note[NOTE_TEXT].text);
	}
}

int collector_set_exit_status(struct collector_set *set)
{
	int status = session_exit_status(set->session);

	if (!session_ran_out_of_memory(set->session))
		return status;
	message(set->program, "some collectors are missing: " OOM_MESSAGE);
	return EXIT_FAILURE;
}

void collector_set_close(struct collector_set *set)
{
	containers_free(set->containers);
	run_free(set->run);
	session_free(set->session);
	options_release(&set->opts);
}
