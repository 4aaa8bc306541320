/* SPDX-License-Identifier: MIT */
/* Reads a file line by line, gzipped or not, within limits that a hostile file cannot pass. */
#pragma once

#include "sys/problem.h"

struct lines {
	struct problem *problem;
	size_t number;     /* of the last line returned, from 1 */
	bool unterminated; /* it had no newline */
	size_t indent;     /* the blanks that it began with */
	bool has_tab;      /* among those */
	bool follows_blank;
	bool truncated; /* the gzip stream stops early, or zeros stand for the end */
	uint64_t file_size;

	struct unpack *file;
	char *buffer;
	size_t start, end;
	bool drained;
};

/* "-" is standard input. Failures, here and later, are explained in @problem. */
int lines_open(struct lines *lines, const char *path, struct problem *problem);
void lines_close(struct lines *lines);

/* The first bytes of the file, which stay unread. Call it before lines_next(). */
int lines_peek(struct lines *lines, const char **head, size_t *size);

/* The next line that is not blank, trimmed and valid until the next call; NULL at the end. */
int lines_next(struct lines *lines, char **line);
/* As much of the text after that line as is at hand. */
const char *lines_ahead(const struct lines *lines);
/* At the end: fails if the gzip data stopped early, for files whose parts are of no use. */
int lines_check_whole(const struct lines *lines);

/* In place of lines_next(): all of the file, for the caller to free. */
int lines_read_all(struct lines *lines, size_t max_mib, char **bytes, size_t *size);
