/* SPDX-License-Identifier: MIT */
/*
 * Builds one pprof profile, in which equal things are stored once. It copies what it is given.
 * After running out of memory it returns 0 and NULL, which it also accepts; builder_write() fails.
 */
#pragma once

#include <stdio.h>

#include "model/stack.h"
#include "profile.pb-c.h"

#define PPROF_MAX_VALUES 4

struct sample {
	Pprof__Label **labels;
	size_t nr_labels;
	uint64_t *locations; /* leaf first */
	size_t depth;
	double values[PPROF_MAX_VALUES];
};

struct builder;

struct builder *builder_new(void);
void builder_free(struct builder *builder);

/* An index into the table of strings. */
int64_t builder_text(struct builder *builder, const char *text);
uint64_t builder_location(struct builder *builder, const struct frame *frame);
Pprof__Label *builder_text_label(struct builder *builder, const char *key, const char *text);
Pprof__Label *builder_number_label(struct builder *builder, const char *key, int64_t number);
/* Samples with the same labels and locations add up. */
void builder_add(struct builder *builder, const struct sample *sample);

/* Writes it all, gzipped. @heading has the types, times and comments. */
int builder_write(struct builder *builder, const Pprof__Profile *heading, FILE *file);
