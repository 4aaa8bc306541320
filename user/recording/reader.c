// SPDX-License-Identifier: MIT
/* Reads the lines of a recording, and keeps the intervals that were finished. */
#include "recording/reader.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "recording/schema.h"
#include "recording/values.h"

#define MAX_TABLES 256
#define MAX_NESTING 8
#define HOUR_NS (3600 * NSEC_PER_SEC)
#define DAY_NS (24 * HOUR_NS)
#define ROWS_PREFIX "{\"type\":\"rows\","

struct replay {
	struct reader *reader;
	struct run *shapes;    /* per command, a report of empty tables as last defined */
	struct run *about;     /* the RUN_COMMAND reports */
	struct report *report; /* that rows go to; NULL if it is left out */
	size_t nr_shapes;
	size_t nr_committed;
	uint64_t first_ns, last_ns; /* the span of all reports, whether or not they are kept */
	uint64_t origin_ns;         /* the first of those, unless the host has FACT_ORIGIN */
	bool ended;
};

/* Returns the integer that @value stands for, or else NULL after mending what is within it. */
static json_t *mend(json_t *value) /* NOLINT(misc-no-recursion): the reader limits nesting */
{
	double real = json_real_value(value);
	json_t *item, *integer;
	const char *name;
	size_t i;

	if (json_is_real(value) && real == trunc(real) && fabs(real) <= 0x1p63)
		return json_integer(real < 0x1p63 ? (json_int_t)real : INT64_MAX);
	json_array_foreach(value, i, item) {
		if ((integer = mend(item)))
			json_array_set_new(value, i, integer);
	}
	json_object_foreach(value, name, item) {
		if ((integer = mend(item)))
			json_object_set_new(value, name, integer);
	}
	return NULL;
}

/*
 * Parses a line that may have been through a tool whose numbers are all doubles, such as jq. That
 * rounds the largest integer up, out of range, and writes others as 1e+18. NULL if it is not JSON.
 */
static json_t *parse_line(const char *text)
{
	json_error_t error;
	json_t *line = json_loads(text, 0, &error);
	int overflowed = !line && json_error_code(&error) == json_error_numeric_overflow;

	if (overflowed)
		line = json_loads(text, JSON_DECODE_INT_AS_REAL, NULL);
	if (overflowed || strstr(text, "e+1"))
		mend(line);
	return line;
}

static int define_table(struct replay *replay, const json_t *line)
{
	const struct report heading = { .command = json_text(line, "command") };
	struct schema schema;
	const char *flaw = schema_decode(line, &schema);
	struct report *shapes;
	struct table **tables;

	if (flaw)
		return reader_reject(replay->reader, flaw);
	shapes = (struct report *)run_next(replay->shapes, heading.command, NULL)
			 ?: run_append(replay->shapes, &heading);
	if (!shapes || !run_append_table(replay->shapes, shapes, &schema.def))
		return -ENOMEM;
	tables = (struct table **)shapes->tables;
	for (size_t i = 0; i + 1 < shapes->nr_tables; i++) {
		if (!strcmp(tables[i]->name, schema.def.name)) {
			table_free(tables[i]);
			tables[i] = tables[--shapes->nr_tables];
			return 0;
		}
	}
	if (++replay->nr_shapes > MAX_TABLES)
		return reader_reject(replay->reader, "more than 256 tables are defined");
	return 0;
}

/* A time of day is looked for from an hour before the file begins, in case it is a rough one. */
static uint64_t time_of(const struct replay *replay, struct moment moment)
{
	uint64_t earliest_ns = replay->first_ns - MIN(replay->first_ns, HOUR_NS);

	if (moment.base == SINCE_MIDNIGHT)
		return earliest_ns + (moment.ns + DAY_NS - earliest_ns % DAY_NS) % DAY_NS;
	return moment.ns + (moment.base == SINCE_ORIGIN ? replay->origin_ns : 0);
}

static bool is_wanted(struct replay *replay, const struct report *heading)
{
	const struct load_opts *opts = replay->reader->opts;

	replay->first_ns = MIN(replay->first_ns, heading->start_ns);
	replay->last_ns = MAX(replay->last_ns, heading->start_ns + heading->duration_ns);
	replay->origin_ns = MIN(replay->origin_ns, replay->first_ns);
	return !list_has(opts->skip, heading->command) &&
	       (!opts->only || !*opts->only || list_has(opts->only, heading->command)) &&
	       report_is_within(heading, time_of(replay, opts->from),
				moment_is_given(opts->to) ? time_of(replay, opts->to) : UINT64_MAX);
}

/* The host comes before the reports that are to be chosen by it. */
static void note_origin(struct replay *replay, const struct table *host)
{
	size_t row = host->nr_rows - 1;
	const char *value = table_text(host, row, "value");

	if (value && !strcmp(table_text(host, row, "name") ?: "", FACT_ORIGIN))
		replay->origin_ns = MIN(replay->origin_ns, strtoull(value, NULL, 10));
}

static int add_table(struct replay *replay, struct run *run, const char *name)
{
	struct report *report = replay->report;
	const struct table *shape = name ? run_table(replay->shapes, report->command, name) : NULL;
	struct table_def def;

	if (!shape || report_table(report, name))
		return reader_reject(replay->reader, "a report has an undefined or repeated table");
	def = table_def_of(shape);
	if (!run_append_table(run, report, &def))
		return -ENOMEM;
	return reader_charge(replay->reader,
			     TABLE_OVERHEAD + def.nr_columns * sizeof(*def.columns));
}

static int begin_report(struct replay *replay, const json_t *line)
{
	struct report heading = { .events_only = !strcmp(json_text(line, "type"), "events") };
	struct reader *reader = replay->reader;
	json_int_t start = -1, duration = -1;
	json_t *lost, *names;
	struct run *run;
	int err;

	if (json_unpack((json_t *)line, "{ss sI sI so so}", "command", &heading.command, "start_ns",
			&start, "duration_ns", &duration, "lost", &lost, "tables", &names) ||
	    start < 0 || duration < 0 || !json_array_size(names))
		return reader_reject(reader, "a report lacks its command, time, losses or tables");
	heading.start_ns = start;
	heading.duration_ns = duration;
	run = strcmp(heading.command, RUN_COMMAND) != 0 ? reader->run : replay->about;
	replay->report = NULL;
	if (run == reader->run && !is_wanted(replay, &heading))
		return 0;
	replay->report = run_append(run, &heading);
	if (!replay->report)
		return -ENOMEM;
	err = reader_add_counts(reader, (struct counts *)replay->report->lost, lost);
	lost = json_object_get(line, "shared_lost");
	if (!err && lost)
		err = reader_add_counts(reader, (struct counts *)replay->report->shared_lost, lost);
	for (size_t i = 0; !err && i < json_array_size(names); i++)
		err = add_table(replay, run, json_string_value(json_array_get(names, i)));
	return err;
}

static int add_rows(struct replay *replay, const json_t *line)
{
	const json_t *rows = json_object_get(line, "rows");
	const struct table *table;
	int err = 0;

	if (!replay->report)
		return 0;
	table = report_table(replay->report, json_text(line, "table") ?: "");
	if (!table || !json_is_array(rows) ||
	    strcmp(json_text(line, "command") ?: "", replay->report->command) != 0)
		return reader_reject(replay->reader, "rows belong to no table of their report");
	for (size_t i = 0; !err && i < json_array_size(rows); i++) {
		err = reader_add_row(replay->reader, (struct table *)table,
				     json_array_get(rows, i));
		if (!err && !strcmp(replay->report->command, RUN_COMMAND))
			note_origin(replay, table);
	}
	return err;
}

/* A line of unknown type is passed over: later writers may add some. */
static int take(struct replay *replay, const json_t *line)
{
	const char *type = json_text(line, "type");
	struct reader *reader = replay->reader;

	if (!type)
		return reader_reject(reader, "it has no type");
	if (replay->ended || !strcmp(type, RECORDING_MAGIC))
		return reader_reject(reader, "something else is appended to the recording");
	if (!strcmp(type, "rows"))
		return add_rows(replay, line);
	if (!strcmp(type, "stack"))
		return reader_define_stack(reader, line);
	if (!strcmp(type, "frame"))
		return reader_define_frame(reader, line);
	if (!strcmp(type, "text"))
		return reader_define_text(reader, line);
	if (!strcmp(type, "table"))
		return define_table(replay, line);
	if (list_has("report,events", type))
		return begin_report(replay, line);
	if (!strcmp(type, "restart"))
		reader->texts.nr = reader->frames.nr = reader->stacks.nr = 0;
	if (list_has("commit,end", type))
		replay->nr_committed = reader->run->nr_reports;
	replay->ended = !strcmp(type, "end");
	return 0;
}

static bool is_too_deep(const char *text)
{
	bool quoted = false;

	for (int depth = 0; *text; text++) {
		if (quoted && *text == '\\' && text[1])
			text++;
		else if (*text == '"')
			quoted = !quoted;
		else if (!quoted && (*text == ']' || *text == '}'))
			depth--;
		else if (!quoted && (*text == '[' || *text == '{') && ++depth > MAX_NESTING)
			return true;
	}
	return false;
}

static int take_line(struct replay *replay, const char *text)
{
	json_t *line;
	int err;

	/* Most of a long recording, when only a part is wanted. */
	if (!replay->report && !strncmp(text, ROWS_PREFIX, strlen(ROWS_PREFIX)))
		return 0;
	if (is_too_deep(text))
		return reader_reject(replay->reader, "it nests deeper than the limit of 8");
	line = parse_line(text);
	if (!line && replay->reader->lines.unterminated && !replay->ended)
		return 0;
	err = line ? take(replay, line) : reader_reject(replay->reader, "it is not JSON");
	json_decref(line);
	return err;
}

static int check_header(struct problem *problem, const char *text)
{
	json_t *line = json_loads(text, 0, NULL);
	json_int_t version = json_integer_value(json_object_get(line, "version"));
	int err = 0;

	if (strcmp(json_text(line, "type") ?: "", RECORDING_MAGIC) != 0 || version < 1)
		err = problem_set(problem, -EBADMSG,
				  "%s; make one with asp-record, or with -o FILE.asp",
				  json_object_get(line, "schema")
					  ? "this is asp's JSON output, not a recording"
					  : "its first line is not that of a recording");
	else if (version > RECORDING_VERSION)
		err = problem_set(
			problem, -ENOTSUP,
			"its format is version %lld, and this asp reads up to %d; use asp %.20s or later",
			version, RECORDING_VERSION,
			json_text(line, "asp") ?: "as new as its writer");
	json_decref(line);
	return err;
}

static int conclude(struct replay *replay)
{
	struct problem *problem = replay->reader->lines.problem;
	struct run *run = replay->reader->run;
	bool had_reports = run->nr_reports;
	int err = 0;

	run_truncate(run, replay->nr_committed);
	if (!run->nr_reports && (had_reports || !replay->last_ns))
		return problem_set(problem, -ENODATA,
				   "cut short before an interval was finished; record again");
	if (!run->nr_reports)
		return reader_reject_range(replay->reader, replay->first_ns - replay->origin_ns,
					   replay->last_ns - replay->origin_ns);
	for (size_t i = 0; !err && i < replay->about->nr_reports; i++)
		err = run_add(run, &replay->about->reports[i]);
	err = err ?: run_set_origin(run, replay->origin_ns);
	if (err || (replay->ended && !replay->reader->lines.truncated))
		return err;
	return run_note(run, NOTE_CUT_SHORT, NULL,
			"the recording was cut short; every finished interval is here");
}

int recording_read(struct reader *reader, char *line)
{
	struct replay replay = { .reader = reader,
				 .shapes = run_new(),
				 .about = run_new(),
				 .first_ns = UINT64_MAX,
				 .origin_ns = UINT64_MAX };
	int err = replay.shapes && replay.about ? 0 : -ENOMEM;

	if (reader->opts->sample_type)
		err = problem_set(
			reader->lines.problem, -EINVAL,
			"a recording has no sample types; choose a collector with --only");
	err = err ?: check_header(reader->lines.problem, line);
	while (!err && !(err = lines_next(&reader->lines, &line)) && line)
		err = take_line(&replay, line);
	err = err ?: conclude(&replay) ?: recording_migrate(reader->run);
	run_free(replay.shapes);
	run_free(replay.about);
	return err;
}
