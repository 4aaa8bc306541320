/* SPDX-License-Identifier: MIT */
/* Writes one gzip member of a recording. Write errors are left in the stream. */
#pragma once

#include <stdio.h>

#include "model/report.h"

enum writer_opening {
	WRITER_HEAD, /* the first member, and often the only one */
	WRITER_PART, /* a later one, which needs nothing that those before it define */
};

struct writer;

/* NULL when out of memory. */
struct writer *writer_new(FILE *file, enum writer_opening opening);
void writer_free(struct writer *writer);

int writer_add(struct writer *writer, const struct report *report);
/* Ends an interval: all of it is then in the stream. */
int writer_commit(struct writer *writer);
/* Ends the member, and if it is the @last, the recording. */
int writer_finish(struct writer *writer, bool last);
