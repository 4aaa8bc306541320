/* SPDX-License-Identifier: MIT */
/* Names and labels that Prometheus accepts, whatever they are made from. */
#pragma once

#include <stdio.h>

#include "model/cell.h"

#define PROM_NAME_SIZE 160

enum prom_type {
	PROM_COUNTER,
	PROM_GAUGE,
	PROM_HISTOGRAM,
};

struct prom_metric {
	char name[PROM_NAME_SIZE];
	const char *help;
	enum prom_type type;
	enum unit unit;   /* of the values as given: nanoseconds are written as seconds */
	enum merge merge; /* of a gauge's values for one subject, within a round */
	char part[32];    /* for prom_add_counts(): the label that takes each count's name */
};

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
