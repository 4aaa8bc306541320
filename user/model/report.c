// SPDX-License-Identifier: MIT
#include "model/report.h"

#include <string.h>

const struct table *report_table(const struct report *report, const char *name)
{
	for (size_t i = 0; i < report->nr_tables; i++) {
		if (!strcmp(report->tables[i]->name, name))
			return report->tables[i];
	}
	return NULL;
}

int report_add_losses(struct report *report, const struct report *other)
{
	int err = other->lost ? counts_merge((struct counts *)report->lost, other->lost) : 0;

	if (!err && other->shared_lost)
		err = counts_merge((struct counts *)report->shared_lost, other->shared_lost);
	return err;
}

bool report_is_within(const struct report *report, uint64_t from_ns, uint64_t to_ns)
{
	uint64_t middle = report->start_ns + report->duration_ns / 2;

	return middle >= from_ns && middle < to_ns;
}
