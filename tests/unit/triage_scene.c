// SPDX-License-Identifier: MIT
#include "triage_scene.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "recording/reader.h"
#include "util.h"

#define MAX_FIELDS 24
#define KEYS "pid,tid,cpu,node,port,dport,cycle,holder_pid,holder_tid"

#define ZERO_TIMES                                                                                   \
	"executing_ns,system_ns,runnable_ns,queued_ns,throttled_ns,swapping_ns,sleeping_ns,disk_ns," \
	"network_ns,page_in_ns,lock_ns"

static const char *module_of(const char *name)
{
	return *name == '@' ? "/lib/libc.so.6" : *name == '/' ? "/bin/app" : "";
}

/* "!" marks a frame of the kernel, "@" one of the C library, and "/" one of a native program. */
static const struct stack *parse_stack(struct run *run, char *text)
{
	const struct frame *frames[MAX_FIELDS];
	size_t depth = 0;

	for (char *name; (name = strsep(&text, ";"));)
		frames[depth++] = stack_pool_frame(
			run->pool,
			&(struct frame){ .name = name + strspn(name, "!@/"),
					 .module = module_of(name),
					 .kind = *name == '!' ? FRAME_KERNEL : FRAME_USER });
	return stack_pool_stack(run->pool, frames, depth);
}

static struct cell parse_field(struct run *run, char *text, struct column *column,
			       struct counts *counts)
{
	char *end;
	double number;

	*column = (struct column){ .name = strsep(&text, "="), .type = TYPE_TEXT };
	number = strtod(text, &end);
	if (!strcmp(column->name, "frames")) {
		column->type = TYPE_STACK;
		return cell_stack(parse_stack(run, text));
	}
	if (strchr(text, ':')) {
		const char *name = strsep(&text, ":");

		assert_int_equal(counts_add(counts, name, strtoul(text, NULL, 10)), 0);
		*column = (struct column){ column->name, .type = TYPE_COUNTS, .merge = MERGE_SUM };
		return cell_counts(counts);
	}
	if (!strcmp(column->name, "latency_ns")) {
		static struct hist hist;

		hist_of_one(&hist, (uint64_t)number);
		*column = (struct column){ column->name, .type = TYPE_HIST, .merge = MERGE_SUM };
		return cell_hist(&hist);
	}
	if (list_has("null,-", text)) {
		*column = (struct column){ column->name, .type = TYPE_REAL, .merge = MERGE_SUM,
					   .hidden = *text == '-' };
		return (struct cell){};
	}
	if (*end)
		return cell_text(text);
	column->type = list_has(KEYS ",rss_growth_bytes", column->name) ? TYPE_INT : TYPE_REAL;
	column->merge = list_has(KEYS, column->name) ? MERGE_KEY : MERGE_SUM;
	return column->type == TYPE_INT ? cell_int((int64_t)number) : cell_real(number);
}

static struct report *report_for(struct run *run, const struct report *header)
{
	for (size_t i = 0; i < run->nr_reports; i++) {
		if (run->reports[i].start_ns == header->start_ns &&
		    !strcmp(run->reports[i].command, header->command))
			return &run->reports[i];
	}
	return run_append(run, header);
}

static size_t add_zero_times(struct column *columns, struct cell *cells, size_t nr, char *names)
{
	for (char *name; (name = strsep(&names, ","));) {
		size_t col = 0;

		while (col < nr && strcmp(columns[col].name, name) != 0)
			col++;
		if (col < nr)
			continue;
		columns[nr] = (struct column){ name, .type = TYPE_REAL, .merge = MERGE_SUM };
		cells[nr++] = cell_real(0);
	}
	return nr;
}

/* The first row of a table decides its columns. */
static void add_line(struct run *run, struct report header, char *line)
{
	struct cell parsed[MAX_FIELDS], cells[MAX_FIELDS] = {};
	struct column columns[MAX_FIELDS];
	struct table_def def = { .columns = columns };
	char zero_times[] = ZERO_TIMES;
	struct counts counts = {};
	struct report *report;
	struct table *table;

	header.command = strsep(&line, ".");
	def.name = strsep(&line, " ");
	for (char *field; (field = strsep(&line, " ")) && *field; def.nr_columns++)
		parsed[def.nr_columns] = parse_field(run, field, &columns[def.nr_columns], &counts);
	/* A line with no fields is an empty table. */
	if (!def.nr_columns) {
		def = (struct table_def){ def.name, .columns = &(struct column){ .name = "pid" },
					  .nr_columns = 1 };
		run_append_table(run, report_for(run, &header), &def);
		return;
	}
	if (!strcmp(def.name, "threads"))
		def.nr_columns = add_zero_times(columns, parsed, def.nr_columns, zero_times);
	report = report_for(run, &header);
	table = (struct table *)report_table(report, def.name)
			?: run_append_table(run, report, &def);
	for (size_t i = 0; i < def.nr_columns; i++) {
		if (columns[i].hidden)
			continue;
		assert_true(table_column(table, columns[i].name) >= 0);
		cells[table_column(table, columns[i].name)] = parsed[i];
	}
	assert_int_equal(table_add(table, cells), 0);
	counts_clear(&counts);
}

struct run *parse_scene(const char *scene)
{
	char *copy = strdup(scene), *rest = copy;
	struct report header = {};
	struct run *run = run_new();
	size_t intervals = 1;

	for (; *scene; scene++)
		intervals += *scene == '|';
	header.duration_ns = 10 * NSEC_PER_SEC / intervals;
	for (char *part; (part = strsep(&rest, "|")); header.start_ns += header.duration_ns) {
		for (char *line; (line = strsep(&part, "\n"));) {
			if (!strncmp(line, "target ", 7))
				run_describe(run, "run", "target", line + 7);
			else if (!strncmp(line, "asp_pid ", 8))
				run_describe(run, "run", FACT_ASP_PID, line + 8);
			else if (!strncmp(line, "asp_helper ", 11))
				run_describe(run, "run", FACT_ASP_HELPER, line + 11);
			else if (*line)
				add_line(run, header, line);
		}
	}
	if (run->nr_reports)
		assert_int_equal(recording_migrate(run), 0);
	free(copy);
	return run;
}

void expect_text(const char *scene, const char *table, const char *column, const char *expected)
{
	struct run *run = parse_scene(scene), *result = triage_run(run, NULL);

	assert_string_equal(table_text(run_table(result, TRIAGE_COMMAND, table), 0, column)
				    ?: "null",
			    expected);
	run_free(result);
	run_free(run);
}
