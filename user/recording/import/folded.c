// SPDX-License-Identifier: MIT
/*
 * Reads "root;...;leaf WEIGHT" lines, or "root;...;leaf BEFORE AFTER". The root, which is mostly a
 * process, becomes the comm. A name may end in a number, so only the whole file can tell which
 * kind it is, and it is read as both for as long as every line has two weights.
 */
#include <errno.h>
#include <stdlib.h>

#include "recording/import/stacks.h"
#include "recording/reader.h"

#define MAX_WEIGHT 1e15

struct folded {
	struct import plain, differential;
	size_t nr_lines;
	size_t nr_doubled; /* of the first lines, in a row */
	bool is_nested, is_named;
};

/* The number that ends @line after a blank, or is all of it; or NULL. */
static const char *find_weight(const char *line)
{
	const char *weight = line + strlen(line);
	char *end;

	while (weight > line && strchr("0123456789.eE+-", weight[-1]))
		weight--;
	if (!*weight || *weight == '-' || (weight > line && !strchr(" \t", weight[-1])))
		return NULL;
	return strtod(weight, &end) <= MAX_WEIGHT && !*end ? weight : NULL;
}

/* Takes that number off @line. */
static bool cut_weight(char *line, double *weight)
{
	char *end = (char *)find_weight(line);

	if (!end)
		return false;
	*weight = strtod(end, NULL);
	while (end > line && strchr(" \t", end[-1]))
		end--;
	*end = '\0';
	return true;
}

bool folded_is_line(const char *line)
{
	return find_weight(line);
}

/* A process may be called "#1". */
bool folded_is_comment(const char *line)
{
	return *line == '#' && (line[1] == ' ' || !strchr(line, ';') || !find_weight(line));
}

static const struct frame *frame_of(struct stack_pool *pool, const char *name)
{
	size_t length = strlen(name);
	struct frame frame = { .name = name };

	if (length > 4 && !strcmp(name + length - 4, "_[k]"))
		frame.kind = FRAME_KERNEL;
	return stack_pool_frame(pool, &frame);
}

static int add_stack(struct import *import, const char *line, struct import_sample sample)
{
	/* Profilers write a bare weight for the samples whose stacks they could not take. */
	char *copy = strdup(*line ? line : NO_STACK), *names = copy;
	int err = copy ? 0 : -ENOMEM;

	sample.comm = strsep(&names, ";");
	while (!err && names)
		err = import_push(import, frame_of(import->reader->run->pool, strsep(&names, ";")));
	err = err ?: import_add(import, &sample);
	free(copy);
	return err;
}

static int add_line(struct folded *folded, char *line)
{
	const struct lines *lines = &folded->plain.reader->lines;
	bool all_doubled = folded->nr_doubled == folded->nr_lines++;
	struct import_sample sample = {};
	int err;

	if (!cut_weight(line, &sample.weight))
		return problem_set(
			lines->problem, -EBADMSG,
			"line %zu does not end in a weight, as 'main;work 12' does; mend or remove it",
			lines->number);
	folded->is_named |= !!*line;
	err = add_stack(&folded->plain, line, sample);
	if (err || !all_doubled)
		return err;
	if (cut_weight(line, &sample.before)) {
		folded->nr_doubled++;
		folded->is_nested |= !!strchr(line, ';');
		return add_stack(&folded->differential, line, sample);
	}
	if (lines->unterminated && folded->is_nested && folded->nr_doubled > 1)
		return problem_set(
			lines->problem, -EBADMSG,
			"its last line has one weight and the others two, as if it were cut short; copy it again");
	return 0;
}

/* Keeps the one reading that was right. */
static int conclude(struct folded *folded)
{
	struct reader *reader = folded->plain.reader;
	struct report *reports = reader->run->reports, plain = reports[0];
	/* With roots alone, "worker 1 20" is more likely a name and a weight. */
	bool is_differential = folded->nr_doubled == folded->nr_lines && folded->is_nested;

	if (!folded->is_named)
		return problem_set(
			reader->lines.problem, -EBADMSG,
			"it has weights but no stacks; a line of folded stacks is like 'main;work 12'");
	if (is_differential) {
		reports[0] = reports[1];
		reports[1] = plain;
	}
	run_truncate(reader->run, 1);
	return import_end(is_differential ? &folded->differential : &folded->plain);
}

int folded_read(struct reader *reader, char *line)
{
	/* The file names no unit: a weight may be samples, microseconds, seconds or bytes. */
	const struct import plain = { reader, FOLDED_COMMAND, "weight", .unit = UNIT_COUNT };
	struct folded folded = { .plain = plain, .differential = plain };
	int err = import_check_opts(reader, "a folded file", false);

	folded.differential.is_differential = true;
	if (!err && reader->opts->sample_type)
		err = import_offer_types(reader, &(struct counts){}, NULL);
	err = err ?: import_begin(&folded.plain, 0, 0) ?: import_begin(&folded.differential, 0, 0);
	while (!err && line) {
		if (!folded_is_comment(line))
			err = add_line(&folded, line);
		err = err ?: lines_next(&reader->lines, &line);
	}
	err = err ?: lines_check_whole(&reader->lines) ?: conclude(&folded);
	import_release(&folded.plain);
	import_release(&folded.differential);
	return err;
}
