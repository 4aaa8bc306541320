/* SPDX-License-Identifier: MIT */
/* Names and labels that Prometheus accepts, whatever they are made from. */
#pragma once

#include "format/prom/store.h"

struct prom_word {
	char text[40];
};

/* @name in snake case, starting with a letter, and cut to fit. */
struct prom_word prom_word(const char *name);
/* The same, and none of the labels that histograms and overflow use. */
struct prom_word prom_label_name(const char *name);

/* Writes @before and name="value". @text must be UTF-8; a very long one is cut. */
void prom_label_put(FILE *file, const char *before, const char *name, const char *text);

/* Sets the name, asp_COMMAND_TABLE_COLUMN_UNIT, from these and @metric's type and unit. */
void prom_metric_name(struct prom_metric *metric, const char *command, const char *table,
		      const char *column);
