// SPDX-License-Identifier: MIT
#include "collect/alloc/trend.h"

#include <sys/param.h>

#include "util.h"

#define FIRST_BIN_NS (8 * NSEC_PER_MSEC)
#define QUARTERS 4
/* Of the mean rise, in each quarter. */
#define MIN_RISE 0.3

static uint64_t bin_ns(const struct trend *trend)
{
	return FIRST_BIN_NS << trend->doublings;
}

static void widen(struct trend *trend)
{
	for (size_t i = 0; i < TREND_BINS; i++)
		trend->change[i] =
			i < TREND_BINS / 2 ? trend->change[2 * i] + trend->change[2 * i + 1] : 0;
	trend->doublings++;
}

void trend_add(struct trend *trend, uint64_t time_ns, double change)
{
	while (time_ns / bin_ns(trend) >= TREND_BINS)
		widen(trend);
	trend->change[time_ns / bin_ns(trend)] += change;
}

void trend_merge(struct trend *trend, const struct trend *other)
{
	while (trend->doublings < other->doublings)
		widen(trend);
	for (size_t i = 0; i < TREND_BINS; i++)
		trend->change[i >> (trend->doublings - other->doublings)] += other->change[i];
}

/* By least squares, which steps and noise sway less than they do the two ends. */
static double slope(const double *levels, size_t nr)
{
	double middle = (double)(nr - 1) / 2, rise = 0, run = 0;

	for (size_t i = 0; i < nr; i++) {
		rise += ((double)i - middle) * (levels[i] - levels[0]);
		run += ((double)i - middle) * ((double)i - middle);
	}
	return run > 0 ? rise / run : 0;
}

struct trend_shape trend_shape(const struct trend *trend, uint64_t end_ns)
{
	double levels[TREND_BINS + 1] = {}, floors[QUARTERS + 1], mean_rise;
	struct trend whole = *trend;
	struct trend_shape shape = {};
	size_t nr;

	trend_add(&whole, end_ns, 0);
	nr = end_ns / bin_ns(&whole) + 1;
	for (size_t i = 0; i < TREND_BINS; i++)
		levels[i + 1] = levels[i] + whole.change[i];
	shape.total = floors[QUARTERS] = levels[TREND_BINS];
	/* What is only in passing raises a level, but not the lowest that it falls back to. */
	for (size_t quarter = 0; quarter < QUARTERS; quarter++) {
		floors[quarter] = INFINITY;
		for (size_t i = quarter * nr / QUARTERS; i <= (quarter + 1) * nr / QUARTERS; i++)
			floors[quarter] = fmin(floors[quarter], levels[i]);
	}
	shape.per_second = slope(levels + nr / QUARTERS, nr - nr / QUARTERS) * NSEC_PER_SEC /
			   (double)bin_ns(&whole);
	mean_rise = (floors[QUARTERS] - floors[1]) / (QUARTERS - 1);
	shape.keeps_rising = mean_rise > 0 && shape.per_second > 0;
	for (size_t quarter = 1; quarter < QUARTERS; quarter++)
		shape.keeps_rising &= floors[quarter + 1] - floors[quarter] >= MIN_RISE * mean_rise;
	shape.half_rise = shape.per_second > 0 ? fmin(floors[2], shape.total - floors[2]) : 0;
	return shape;
}
