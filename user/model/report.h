/* SPDX-License-Identifier: MIT */
#pragma once

#include "model/table.h"

/* What one collector saw in one interval: that interval's own values, never running totals. */
struct report {
	const char *command;
	uint64_t start_ns; /* since 1970 */
	uint64_t duration_ns;
	const struct counts *lost; /* by cause: all that its tables lack */
	/* The part of that which other collectors lack too, by "source.cause". May be NULL. */
	const struct counts *shared_lost;
	struct table *const *tables;
	size_t nr_tables;
	size_t nr_paired; /* how many of the last tables --pmu added */
	bool events_only; /* a batch of events from within an interval, whose report is to come */
};

/* NULL if it has none of that name. */
const struct table *report_table(const struct report *report, const char *name);
/* Adds the losses of @other to those of a report that a run holds. */
int report_add_losses(struct report *report, const struct report *other);
/* An interval belongs to the range of time that holds its middle. */
bool report_is_within(const struct report *report, uint64_t from_ns, uint64_t to_ns);
