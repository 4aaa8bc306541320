// SPDX-License-Identifier: MIT
#include "cli/findings.h"

#include <errno.h>
#include <sys/param.h>

#include "analyze/triage/triage.h"

#define SCREEN_WIDTH 80

int findings_write(struct output *output, const struct run *run, char *const *command)
{
	size_t width = output->sink.width;
	struct run *result;
	int err;

	if (output->format == &recording_format)
		return 0;
	result = triage_run(run, command);
	if (!result)
		return output_fail(output, -ENOMEM);
	/* Metrics get summed, and the collectors that follow have their own losses. */
	if (output->format == &prom_format && output->sink.headings)
		counts_clear((struct counts *)result->reports->lost);
	/* This is prose, so it is wrapped even in a file. */
	output->sink.width = MIN(width ?: SCREEN_WIDTH, SCREEN_WIDTH);
	err = output_write(output, result->reports);
	output->sink.width = width;
	run_free(result);
	return err;
}
