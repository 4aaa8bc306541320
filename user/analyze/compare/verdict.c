// SPDX-License-Identifier: MIT
/* Decides what moved, and says so in the summary. */
#include <string.h>

#include "analyze/compare/comparison.h"
#include "analyze/quality.h"
#include "model/units.h"

#define say(comparison, ...) comparison_say(comparison, TABLE_SUMMARY, __VA_ARGS__)

static bool is_testable(const struct comparison *comparison)
{
	return count_usable_intervals(comparison->runs[BEFORE]) >= SERIES_MIN_LENGTH &&
	       count_usable_intervals(comparison->runs[AFTER]) >= SERIES_MIN_LENGTH;
}

static double growth_of(const struct measure *measure)
{
	return measure->value[AFTER] - measure->value[BEFORE];
}

/* The function whose samples grew most in threads called @comm; NULL if one is known to have. */
static const struct measure *find_suspect(const struct family *functions, const char *comm)
{
	const struct measure *suspect = NULL;

	family_for_each(measure, functions) {
		if (measure->unit != UNIT_PER_SECOND || strcmp(measure->key.subject, comm) != 0 ||
		    !(growth_of(measure) > 0) || !measure_is_large(measure))
			continue;
		if (measure->moved)
			return NULL;
		if (!suspect || growth_of(measure) > growth_of(suspect))
			suspect = measure;
	}
	return suspect;
}

/* CPU time is exact and samples are few, so a short run may show the one move and not the other. */
static int mention_suspect(struct comparison *comparison)
{
	const struct measure *busier = NULL, *suspect;

	family_for_each(measure, &comparison->metrics) {
		if (measure->moved && !strcmp(measure->key.name, "executing_ns") &&
		    growth_of(measure) > (busier ? growth_of(busier) : 0))
			busier = measure;
	}
	suspect = busier ? find_suspect(&comparison->functions, busier->key.subject) : NULL;
	if (!suspect)
		return 0;
	return say(comparison,
		   "%s used more CPU, and %s grew most, from %.1f to %.1f samples a second. "
		   "That is within its noise; record for longer to be sure.",
		   busier->key.subject, suspect->key.name, suspect->value[BEFORE],
		   suspect->value[AFTER]);
}

static int judge(struct comparison *comparison)
{
	struct family *functions = &comparison->functions, *metrics = &comparison->metrics;
	struct family *percentiles = &comparison->percentiles;
	int err = family_judge(functions) ?: family_judge(metrics) ?: family_judge(percentiles);

	if (err)
		return err;
	err = say(comparison, "Moved: %zu of %s, %zu of %s, %zu of %s.", functions->nr_moved,
		  COUNTED(functions->nr_tested, "function"), metrics->nr_moved,
		  COUNTED(metrics->nr_tested, "metric"), percentiles->nr_moved,
		  COUNTED(percentiles->nr_tested, "percentile"));
	err = err ?: mention_suspect(comparison);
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
	size_t nr = 0, nr_moved = 0;
	int err;

	family_for_each(measure, &comparison->functions) {
		measure->moved = measure_is_large(measure);
		nr_moved += measure->moved;
		nr++;
	}
	err = say(comparison, "Changed: %zu of %s.", nr_moved, COUNTED(nr, "function"));
	if (err)
		return err;
	return say(comparison,
		   "Not tested against noise, which takes 3 intervals in each run. Functions "
		   "that changed by 10%% or more are listed by size alone.");
}

/* A difference may be no more than what one side failed to keep. */
static int mention_gaps(struct comparison *comparison, enum side side)
{
	const struct run *run = comparison->merged[side];
	const char *name = side == BEFORE ? "first" : "second";
	uint64_t lost = run_lost(run);
	int err = 0;

	if (lost)
		err = say(comparison, "The %s run lost %s.", name, COUNTED(lost, "event"));
	if (!err && run_was_cut_short(run))
		err = say(comparison, "The %s run was cut short.", name);
	return err;
}

int give_verdict(struct comparison *comparison)
{
	int err = is_testable(comparison) ? judge(comparison) : judge_by_size(comparison);

	return err ?: mention_gaps(comparison, BEFORE) ?: mention_gaps(comparison, AFTER);
}
