/* SPDX-License-Identifier: MIT */
/* Turns the rows and events of bpf/files.bpf.c into asp-files' tables. */
#pragma once

#include "collect/tracer/task_columns.h"

#include "files.h"

struct file_rows {
	uint64_t top;
	bool by_bytes;

	struct session *session;
	struct tracer *tracer;
	struct table *files;
	struct table *failures;
	struct table *unfinished;
	struct row_name *names; /* of the files that have rows in the kernel */
	size_t fold_files_at, fold_failures_at;
};

const char *file_op_name(enum file_op op);

#define FILES_PATH_SIZE (sizeof(struct files_event))
/* "[unknown]" if the event has no name. */
void files_event_path(const struct files_event *event, char path[FILES_PATH_SIZE]);

/* The first two fields are options; @by is of enum task_field. */
int file_rows_open(struct file_rows *rows, struct session *session, __u32 by);
void file_rows_close(struct file_rows *rows);

int file_rows_add_event(struct file_rows *rows, const struct files_event *event);
/* Callbacks for the rows of a tally and for the iterator's events; @ctx is the file_rows. */
int file_rows_add_row(void *ctx, const void *key, const void *value);
int file_rows_add_unfinished(void *ctx, const void *record, size_t size);
/* Once the kernel's rows for the interval have been added. */
void file_rows_end_interval(struct file_rows *rows);
