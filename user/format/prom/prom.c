// SPDX-License-Identifier: MIT
/* --format prom. A metric may appear only once, so intervals add up and are written at the end. */
#include <errno.h>

#include "format/format.h"
#include "format/prom/tables.h"

#define MAX_SUBJECTS 1000

static int prom_write(struct sink *sink, const struct report *report)
{
	sink->state = sink->state ?: prom_store_new(MAX_SUBJECTS);
	return sink->state ? prom_add_report(sink->state, report, NULL) : -ENOMEM;
}

static int prom_finish(struct sink *sink)
{
	if (sink->state)
		prom_store_write(sink->state, sink->file);
	prom_store_free(sink->state);
	sink->state = NULL;
	return 0;
}

const struct format prom_format = {
	.name = "prom",
	.endings = ".prom",
	.write = prom_write,
	.finish = prom_finish,
};
