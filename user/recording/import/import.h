/* SPDX-License-Identifier: MIT */
/*
 * Readers of the profiles that other tools write. Each makes reports with the table "stacks" and
 * the table "functions". Those of a file that has no times are one report, of no length.
 */
#pragma once

#include "model/layout.h"
#include "recording/values.h"

/* What their reports are called. */
#define FOLDED_COMMAND "folded"
#define PERF_COMMAND "perf"
#define PPROF_COMMAND "pprof"

/* The first two take over at the file's first line, and the last before any is read. */
int folded_read(struct reader *reader, char *line);
int perf_script_read(struct reader *reader, char *line);
int pprof_read(struct reader *reader);

bool folded_is_line(const char *line);
bool folded_is_comment(const char *line);
/* For the line that @lines has just given. */
bool perf_script_begins(const struct lines *lines, const char *line);
bool pprof_begins(const char *head, size_t size);

/* How the page draws one of the commands above; NULL for any other. */
const struct layout *import_layout(const char *command);
