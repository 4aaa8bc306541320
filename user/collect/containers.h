/* SPDX-License-Identifier: MIT */
/*
 * The container and pod of each process that the reports of an interval name. It reads those
 * reports, so it comes after them, and is no collector. Each interval stands alone: any part of a
 * recording has the names that it needs.
 */
#pragma once

#include "model/report.h"

#define CONTAINERS_COMMAND "containers"

struct containers;

/* NULL when out of memory. */
struct containers *containers_new(void);
void containers_free(struct containers *containers);

int containers_note(struct containers *containers, const struct report *report);
/* Ends an interval. Sets @report, which has no tables if no process was in a container. */
int containers_report(struct containers *containers, struct report *report);
