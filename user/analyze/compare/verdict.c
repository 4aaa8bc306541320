// SPDX-License-Identifier: MIT
/* Decides what moved, and says so in the summary. */
#include "analyze/compare/comparison.h"
#include "analyze/quality.h"

#define say(comparison, ...) comparison_say(comparison, TABLE_SUMMARY, __VA_ARGS__)

static bool is_testable(const struct comparison *comparison)
{
	return count_intervals(comparison->runs[BEFORE]) >= SERIES_MIN_LENGTH &&
	       count_intervals(comparison->runs[AFTER]) >= SERIES_MIN_LENGTH;
}

static int judge(struct comparison *comparison)
{
	struct family *functions = &comparison->functions, *metrics = &comparison->metrics;
	struct family *percentiles = &comparison->percentiles;
	int err = family_judge(functions) ?: family_judge(metrics) ?: family_judge(percentiles);

	if (err)
		return err;
	err = say(comparison,
		  "Moved: %zu of %zu functions, %zu of %zu metrics, %zu of %zu percentiles.",
		  functions->nr_moved, functions->nr_tested, metrics->nr_moved, metrics->nr_tested,
		  percentiles->nr_moved, percentiles->nr_tested);
	if (err)
		return err;
	return say(comparison,
		   "Moved means by 10%% or more, and beyond the noise between intervals: "
		   "Welch's t-test, corrected for autocorrelation, at a 5%% false "
		   "discovery rate (Benjamini-Hochberg).");
}

/* With no intervals there is no noise to go by, so size alone decides. */
static int judge_by_size(struct comparison *comparison)
{
	family_for_each(measure, &comparison->functions)
		measure->moved = measure_is_large(measure);
	return say(comparison,
		   "Not tested against noise, which takes 3 intervals in each run. Functions "
		   "that changed by 10%% or more are listed by size alone.");
}

/* A difference may be no more than what one side failed to keep. */
static int mention_gaps(struct comparison *comparison, enum side side)
{
	const struct run *run = comparison->merged[side];
	const char *name = side == BEFORE ? "first" : "second";
	double lost = (double)run_lost(run);
	int err = 0;

	if (lost > 0)
		err = say(comparison, "The %s run lost %.0f events.", name, lost);
	if (!err && run_was_cut_short(run))
		err = say(comparison, "The %s run was cut short.", name);
	return err;
}

int give_verdict(struct comparison *comparison)
{
	int err = is_testable(comparison) ? judge(comparison) : judge_by_size(comparison);

	return err ?: mention_gaps(comparison, BEFORE) ?: mention_gaps(comparison, AFTER);
}
