// SPDX-License-Identifier: MIT
/*
 * Reads the output of `perf script`: the samples of one event, in a report for each second. Its
 * times are since boot, so they count from the first sample. No tracepoint's text is kept.
 */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "recording/import/perf_line.h"
#include "recording/import/stacks.h"
#include "recording/reader.h"

#define INTERVAL_NS NSEC_PER_SEC
/* Or a last sample, alone in its second, would make a huge rate. */
#define MIN_INTERVAL_NS (INTERVAL_NS / 10)
#define MAX_EVENTS 64
#define MAX_NAME 256
#define RECORD_PREFIX "PERF_RECORD_"
#define LOST_RECORD RECORD_PREFIX "LOST lost "

struct script {
	struct import import;
	struct counts events;
	char event[MAX_NAME]; /* the one that is kept */
	bool has_samples;     /* of that event; the first sets the fields below */
	bool has_times, weighs_periods;
	uint64_t clock_period; /* 0 for other events */

	bool has_headings;
	bool has_bare_headings; /* with nothing but a comm */
	uint64_t origin_ns, latest_ns;
	uint64_t nr_lost;
	/* Whether a module ends the last line, and how many samples have ended with and without
	 * one. */
	bool ends_in_module;
	size_t nr_endings[2];

	/* The sample whose frames are being read. */
	bool is_open, is_kept;
	bool has_own_frame; /* that of its heading, which a call graph replaces */
	struct import_sample sample;
	char comm[MAX_NAME];
};

static const struct column sampling_columns[] = {
	{ "event", .type = TYPE_TEXT },
	{ "period", .unit = UNIT_COUNT, .merge = MERGE_LAST },
};

static const struct table_def sampling_table = {
	"sampling",
	NULL,
	VIEW_NONE,
	TABLE_COLUMNS(sampling_columns),
};

bool perf_script_begins(const struct lines *lines, const char *line)
{
	const char *next = lines_ahead(lines);
	struct perf_heading heading;

	if (strcspn(line, ";") < strcspn(line, ":"))
		return false;
	if (perf_parse_heading(line, &heading) &&
	    (heading.has_time || heading.event.length || (heading.frame && !folded_is_line(line))))
		return true;
	return (lines->has_tab && perf_is_frame(line) && !folded_is_line(line)) ||
	       (next[0] == '\t' && next[1] && strchr(" f", next[1]) && perf_is_frame(next) &&
		!strchr(line, ';'));
}

static struct report *last_report(const struct script *script)
{
	const struct run *run = script->import.reader->run;

	return &run->reports[run->nr_reports - 1];
}

static int end_report(struct script *script)
{
	struct run *run = script->import.reader->run;
	struct table *sampling;
	int err;

	if (!run->nr_reports)
		return 0;
	err = import_end(&script->import);
	if (!err && script->nr_lost)
		err = counts_add((struct counts *)last_report(script)->lost, "perf",
				 script->nr_lost);
	script->nr_lost = 0;
	if (err || !*script->event)
		return err;
	sampling = run_append_table(run, last_report(script), &sampling_table);
	if (!sampling)
		return -ENOMEM;
	return table_add(sampling, (struct cell[]){ cell_text(script->event),
						    cell_int_if(script->clock_period,
								(int64_t)script->clock_period) });
}

/* Makes the last report that of @time_ns. A pause, however long, takes one that is empty. */
static int reach(struct script *script, uint64_t time_ns)
{
	const struct run *run = script->import.reader->run;
	uint64_t start_ns = time_ns - time_ns % INTERVAL_NS, end_ns = run->end_ns;
	int err = 0;

	if (!script->has_times)
		return run->nr_reports ? 0 : import_begin(&script->import, 0, 0);
	if (time_ns < end_ns)
		return 0;
	if (run->nr_reports && end_ns < start_ns)
		err = end_report(script)
			      ?: import_begin(&script->import, end_ns, start_ns - end_ns);
	return err ?: end_report(script) ?: import_begin(&script->import, start_ns, INTERVAL_NS);
}

static int end_sample(struct script *script)
{
	struct import *import = &script->import;
	int err = 0;

	if (!script->is_kept)
		return 0;
	script->is_kept = false;
	if (!import->depth)
		err = import_push(import, stack_pool_mark(import->reader->run->pool, NO_STACK));
	import_reverse_frames(import);
	return err ?: import_add(import, &script->sample);
}

static int add_frame(struct script *script, char *line)
{
	struct frame frame;
	char name[NAME_MAX + 3];

	if (!script->is_kept)
		return 0;
	perf_parse_frame(line, &frame);
	if (!*frame.name) {
		snprintf(name, sizeof(name), *frame.module == '[' ? "%s" : "[%s]",
			 *frame.module ? basename(frame.module) : "unknown");
		frame.name = name;
	}
	if (script->has_own_frame)
		script->import.depth = 0;
	script->has_own_frame = false;
	return import_push(&script->import,
			   stack_pool_frame(script->import.reader->run->pool, &frame));
}

/* "cycles" will do for "cycles:P", and for "cycles/period=1000/". */
static bool event_is(const char *event, const char *name)
{
	size_t length = strlen(name);

	return !strncmp(event, name, length) && strchr(":/", event[length]);
}

/* Like asp-profile, it counts the ticks of a clock, and adds up the periods of other events. */
static void choose_event(struct script *script, const char *event,
			 const struct perf_heading *heading)
{
	bool is_clock = event_is(event, "cpu-clock") || event_is(event, "task-clock");

	snprintf(script->event, sizeof(script->event), "%s", event);
	script->has_samples = true;
	script->has_times = heading->has_time;
	script->weighs_periods = heading->has_period && !is_clock;
	script->clock_period = is_clock ? MIN(heading->period, INT64_MAX) : 0;
	script->import.weight = script->weighs_periods ? "events" : "samples";
	script->import.has_ids = heading->has_ids;
}

/* Sets *@is_chosen if it is the event to keep. */
static int note_event(struct script *script, const struct perf_heading *heading, bool *is_chosen)
{
	const char *asked = script->import.reader->opts->sample_type;
	char event[MAX_NAME];

	snprintf(event, sizeof(event), "%.*s", (int)heading->event.length,
		 heading->event.start ?: "");
	if (!script->has_samples && (!asked || event_is(event, asked)))
		choose_event(script, event, heading);
	*is_chosen = script->has_samples && !strcmp(event, script->event);
	return *event && script->events.nr < MAX_EVENTS ? counts_add(&script->events, event, 1) : 0;
}

static int note_time(struct script *script, const struct perf_heading *heading)
{
	const struct lines *lines = &script->import.reader->lines;

	if (!script->latest_ns)
		script->origin_ns = heading->time_ns;
	/* A sample that is a little out of order counts with the latest. */
	if (heading->time_ns + INTERVAL_NS < script->latest_ns)
		return problem_set(
			lines->problem, -EBADMSG,
			"line %zu goes back in time; give the output of one perf script, unsorted",
			lines->number);
	script->latest_ns = MAX(script->latest_ns, heading->time_ns);
	return 0;
}

/* Whether the second that holds @time_ns has any part in the range. */
static bool is_near_range(const struct script *script, uint64_t time_ns)
{
	const struct load_opts *opts = script->import.reader->opts;
	uint64_t start_ns = time_ns - time_ns % INTERVAL_NS;

	return start_ns + INTERVAL_NS > opts->from.ns && (!opts->to.ns || start_ns < opts->to.ns);
}

static int begin_sample(struct script *script, const struct perf_heading *heading)
{
	bool is_chosen = false;
	uint64_t time_ns;
	int err = end_sample(script);

	script->nr_endings[script->ends_in_module] += script->is_open;
	script->is_open = true;
	if (!strncmp(heading->rest, LOST_RECORD, strlen(LOST_RECORD)))
		script->nr_lost += (uint32_t)strtoul(heading->rest + strlen(LOST_RECORD), NULL, 10);
	if (err || !strncmp(heading->rest, RECORD_PREFIX, strlen(RECORD_PREFIX)))
		return err;
	if (heading->has_time)
		err = note_time(script, heading);
	err = err ?: note_event(script, heading, &is_chosen);
	time_ns = script->latest_ns - script->origin_ns;
	if (err || !is_chosen || !is_near_range(script, time_ns))
		return err;
	snprintf(script->comm, sizeof(script->comm), "%.*s", (int)heading->comm.length,
		 heading->comm.start ?: "");
	script->sample = (struct import_sample){
		script->comm,
		heading->pid,
		heading->tid,
		.weight = script->weighs_periods ? (double)heading->period : 1,
	};
	script->is_kept = true;
	err = reach(script, time_ns);
	if (!err && heading->frame)
		err = add_frame(script, (char *)heading->frame);
	script->has_own_frame = true;
	return err;
}

/* Returns 1 if it is no line of source. */
static int add_source(struct script *script, char *line)
{
	struct import *import = &script->import;
	struct frame frame = import->depth ? *import->frames[import->depth - 1] : (struct frame){};

	if (!script->is_open || !perf_parse_source(line, &frame))
		return 1;
	if (!import->depth)
		return 0;
	import->depth--;
	return import_push(import, stack_pool_frame(import->reader->run->pool, &frame));
}

static int take_line(struct script *script, char *line)
{
	const struct lines *lines = &script->import.reader->lines;
	/* A comm such as "dd" or "cafe" passes for an address, but never has a tab before it. */
	bool is_frame = lines->has_tab && perf_is_frame(line);
	struct perf_heading heading = { .rest = "" };
	int err = 0;

	if ((*line == '#' && strchr(" ", line[1])) ||
	    !strncmp(line, RECORD_PREFIX, strlen(RECORD_PREFIX)))
		return 0;
	if (!is_frame && perf_parse_heading(line, &heading)) {
		script->has_headings = true;
		return begin_sample(script, &heading);
	}
	script->has_bare_headings |= !is_frame && !script->is_open;
	if (!is_frame && script->has_bare_headings && (!lines->indent || !script->is_open))
		return begin_sample(script, &heading);
	if (perf_is_frame(line)) {
		/* With -F ip,sym, only a blank line parts one sample from the next. */
		if (!script->has_headings && !script->has_bare_headings &&
		    (lines->follows_blank || !script->is_open))
			err = begin_sample(script, &(struct perf_heading){ .rest = "" });
		return err ?: add_frame(script, line);
	}
	err = add_source(script, line);
	if (err <= 0)
		return err;
	return problem_set(
		lines->problem, -EBADMSG,
		"line %zu is neither a sample nor a frame of perf script; run that with its default fields, and without 2>&1",
		lines->number);
}

/* An editor may drop the last newline, but not the module that every other sample ends with. */
static int take_whole_line(struct script *script, char *line)
{
	const struct lines *lines = &script->import.reader->lines;
	bool ends_in_module = line[strlen(line) - 1] == ')';
	int err;

	if (lines->unterminated && !ends_in_module && script->nr_endings[true] &&
	    !script->nr_endings[false])
		return problem_set(
			lines->problem, -EBADMSG,
			"it is cut short in line %zu; copy it again, or delete its last sample",
			lines->number);
	err = take_line(script, line);
	script->ends_in_module = ends_in_module;
	return err;
}

/* The last second ends with the last sample. Only now is its middle known. */
static int cut_to_range(struct script *script)
{
	const struct reader *reader = script->import.reader;
	uint64_t length_ns = script->latest_ns - script->origin_ns + NSEC_PER_USEC;
	struct run *run = reader->run;
	size_t nr = run->nr_reports;

	if (nr && script->has_times) {
		last_report(script)->duration_ns =
			MIN(INTERVAL_NS,
			    MAX(length_ns - last_report(script)->start_ns, MIN_INTERVAL_NS));
		while (nr && !report_is_within(&run->reports[nr - 1], 0,
					       reader->opts->to.ns ?: UINT64_MAX))
			nr--;
		run_truncate(run, nr);
		run_forget_before(run, reader->opts->from.ns);
	}
	return run->nr_reports ? run_set_origin(run, 0) : reader_reject_range(reader, 0, length_ns);
}

static int conclude(struct script *script)
{
	struct reader *reader = script->import.reader;
	const struct load_opts *opts = reader->opts;

	if (!script->has_samples && !opts->sample_type)
		return problem_set(reader->lines.problem, -ENODATA,
				   "it has no samples; record again, for longer");
	if (script->has_times && (opts->from.base || opts->to.base))
		return problem_set(
			reader->lines.problem, -EINVAL,
			"perf's output has no time of day; give --from and --to in seconds from its start");
	return import_offer_types(reader, &script->events,
				  script->has_samples ? script->event : NULL)
		       ?: import_check_opts(reader, "this output of perf", script->has_times)
		       ?: end_sample(script) ?: end_report(script) ?: cut_to_range(script);
}

int perf_script_read(struct reader *reader, char *line)
{
	struct script script = { .import = { reader, PERF_COMMAND, .unit = UNIT_COUNT } };
	int err = 0;

	while (!err && line)
		err = take_whole_line(&script, line) ?: lines_next(&reader->lines, &line);
	err = err ?: lines_check_whole(&reader->lines) ?: conclude(&script);
	counts_clear(&script.events);
	import_release(&script.import);
	return err;
}
