/* SPDX-License-Identifier: MIT */
#pragma once

#include "recording/values.h"

/* Adds the table "functions" to @report, from its table of @stacks. */
int import_functions(struct reader *reader, struct report *report, const struct table *stacks);
