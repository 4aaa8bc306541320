// SPDX-License-Identifier: MIT
#include "cli/replay.h"

#include <errno.h>
#include <sys/param.h>

#include "cli/output.h"

#define SCREEN_WIDTH 80

/* When text shows several collectors, each gets a few rows. */
static const size_t brief_rows[VIEW_NONE + 1] = {
	[VIEW_GRID] = 10, [VIEW_BARS] = 10, [VIEW_HIST] = 2, [VIEW_STACKS] = 1, [VIEW_EVENTS] = 10,
};

static bool has_stacks(const struct report *report)
{
	for (size_t i = 0; i < report->nr_tables; i++) {
		if (report->tables[i]->view == VIEW_STACKS)
			return true;
	}
	return false;
}

const char *replay_stack_source(const struct run *run)
{
	for (size_t i = 0; i < run->nr_reports; i++) {
		if (has_stacks(&run->reports[i]))
			return run->reports[i].command;
	}
	return NULL;
}

static void mention_other_stacks(const struct output *output, const struct run *run,
				 const char *source)
{
	for (size_t i = 0; i < run->nr_reports; i++) {
		const char *other = run->reports[i].command;

		if (has_stacks(&run->reports[i]) && other != source) {
			message(output->program, "these are the stacks of %s; --only %s has others",
				source, other);
			return;
		}
	}
}

static void make_brief(const struct report *report)
{
	for (size_t i = 0; i < report->nr_tables; i++) {
		struct table *table = report->tables[i];
		size_t rows = brief_rows[table->view];

		if (rows)
			table->max_rows = MIN(table->max_rows ?: rows, rows);
	}
}

static int write_range(struct output *output, const struct run *run, uint64_t from_ns,
		       uint64_t to_ns)
{
	const char *source = output->format->needs_stacks ? replay_stack_source(run) : NULL;
	struct run *merged = run_merge(run, from_ns, to_ns);
	int err = 0;

	if (!merged)
		return output_fail(output, -ENOMEM);
	for (size_t i = 0; !err && i < merged->nr_reports; i++) {
		const struct report *report = &merged->reports[i];

		if (source && strcmp(report->command, source) != 0)
			continue;
		output->sink.headings = merged->nr_reports > 1;
		if (output->sink.headings && !output->format->whole_run)
			make_brief(report);
		err = output_write(output, report);
	}
	run_free(merged);
	return err ?: output_commit(output);
}

static int write_intervals(struct output *output, const struct run *run)
{
	int err = 0;

	for (size_t i = 0; !err && i < run->nr_reports; i++) {
		const struct report *report = &run->reports[i];

		err = output_write(output, report);
		if (!err && !report->events_only &&
		    (i + 1 == run->nr_reports || report[1].start_ns != report->start_ns))
			err = output_commit(output);
	}
	return err;
}

/* Goes by the reports, not by the clock, which a damaged file could send anywhere. */
static int write_steps(struct output *output, const struct run *run, uint64_t step_ns)
{
	uint64_t done_ns = 0;
	int err = 0;

	output->sink.timestamps = true;
	for (size_t i = 0; !err && i < run->nr_reports; i++) {
		uint64_t middle = run->reports[i].start_ns + run->reports[i].duration_ns / 2;
		uint64_t from_ns = middle - (middle - run->start_ns) % step_ns;

		if (middle < done_ns)
			continue;
		done_ns = from_ns + step_ns;
		err = write_range(output, run, from_ns, done_ns);
	}
	return err;
}

int replay(struct output *output, const struct run *run, uint64_t interval_ns)
{
	output->at_once = true;
	if (output->format->needs_stacks)
		mention_other_stacks(output, run, replay_stack_source(run));
	if (interval_ns)
		return write_steps(output, run, interval_ns);
	/* Merging a single report would only copy it. */
	if (output->format->whole_run || run_is_timeless(run))
		return write_intervals(output, run);
	return write_range(output, run, 0, UINT64_MAX);
}

static int write_triage(struct output *output, const struct run *run,
			const struct triage_opts *opts)
{
	size_t width = output->sink.width;
	struct run *result;
	int err;

	result = output->format == &text_format ? triage_screen(run, opts) : triage_run(run, opts);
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

int findings_write(struct output *output, const struct run *run, const struct triage_opts *opts)
{
	struct triage_opts all = opts ? *opts : (struct triage_opts){};
	struct spikes *spikes;
	int err;

	if (output->format == &recording_format)
		return 0;
	if (all.spikes)
		return write_triage(output, run, &all);
	all.spikes = spikes = spikes_new();
	err = spikes ? spikes_judge(spikes, run) : -ENOMEM;
	err = err ? output_fail(output, err) : write_triage(output, run, &all);
	spikes_free(spikes);
	return err;
}
