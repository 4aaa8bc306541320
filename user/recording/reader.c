// SPDX-License-Identifier: MIT
/* Reads the lines of a recording, and keeps the intervals that were finished. */
#include <errno.h>
#include <stdio.h>

#include "model/units.h"
#include "recording/numbers.h"
#include "recording/reader.h"
#include "recording/schema.h"

#define MAX_TABLES 256
#define MAX_NESTING 8
#define TABLE_OVERHEAD 1024
#define ROWS_PREFIX "{\"type\":\"rows\","

struct replay {
	struct reader *reader;
	struct run *shapes;    /* per command, a report of empty tables as last defined */
	struct run *about;     /* the RUN_COMMAND reports */
	struct report *report; /* that rows go to; NULL if it is left out */
	size_t nr_shapes;
	size_t nr_committed;
	uint64_t origin_ns;
	uint64_t length_ns; /* up to the last report, whether or not it is kept */
	bool ended;
};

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

static bool is_wanted(struct replay *replay, const struct report *heading)
{
	const struct load_opts *opts = replay->reader->opts;

	replay->origin_ns = replay->origin_ns ?: heading->start_ns;
	replay->length_ns = heading->start_ns + heading->duration_ns - replay->origin_ns;
	return !list_has(opts->skip, heading->command) &&
	       (!opts->only || !*opts->only || list_has(opts->only, heading->command)) &&
	       report_is_within(heading, replay->origin_ns + opts->from_ns,
				opts->to_ns ? replay->origin_ns + opts->to_ns : UINT64_MAX);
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
	for (size_t i = 0; !err && i < json_array_size(rows); i++)
		err = reader_add_row(replay->reader, (struct table *)table,
				     json_array_get(rows, i));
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
	line = numbers_parse_line(text);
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
	if (!run->nr_reports && (had_reports || !replay->length_ns))
		return problem_set(problem, -ENODATA,
				   "cut short before an interval was finished; record again");
	if (!run->nr_reports)
		return problem_set(
			problem, -ENODATA,
			"it covers %s, and has nothing of what was asked; change --from, --to, --only or --skip",
			quantity_of((double)replay->length_ns, UNIT_NS).text);
	for (size_t i = 0; !err && i < replay->about->nr_reports; i++)
		err = run_add(run, &replay->about->reports[i]);
	if (err || (replay->ended && !replay->reader->lines.truncated))
		return err;
	return run_note(run, NOTE_CUT_SHORT, NULL,
			"the recording was cut short; every finished interval is here");
}

int recording_read(struct reader *reader, char *line)
{
	struct replay replay = { .reader = reader, .shapes = run_new(), .about = run_new() };
	int err = replay.shapes && replay.about ? 0 : -ENOMEM;

	err = err ?: check_header(reader->lines.problem, line);
	while (!err && !(err = lines_next(&reader->lines, &line)) && line)
		err = take_line(&replay, line);
	err = err ?: conclude(&replay);
	run_free(replay.shapes);
	run_free(replay.about);
	return err;
}
