/* SPDX-License-Identifier: MIT */
/* Numbers the long texts, frames and stacks of a recording, and writes each one once. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "model/table.h"

struct dictionary;

/* Definitions go to @file. NULL when out of memory. */
struct dictionary *dictionary_new(FILE *file);
void dictionary_free(struct dictionary *dictionary);

/* These return a number, or a negative errno. */
long dictionary_text(struct dictionary *dictionary, const char *text);
long dictionary_stack(struct dictionary *dictionary, const struct stack *stack);
/* Defines @table, unless its last definition still holds. */
int dictionary_table(struct dictionary *dictionary, const char *command, const struct table *table);

/* Now and then forgets what has gone out of use. Should that come back, it gets a new number. */
void dictionary_trim(struct dictionary *dictionary);

/* Writes @value and drops it. NULL stands for running out of memory. */
int json_put(FILE *file, json_t *value, const char *after);
