/* SPDX-License-Identifier: MIT */
/*
 * Numbers that may not have been measured, and answers that may not be known. Both are structs, so
 * that C's operators refuse them, and both are unknown when zeroed. Arithmetic on an unknown figure
 * gives an unknown figure, and comparing one gives an unknown answer.
 */
#pragma once

#include <math.h>
#include <stdio.h>

#include "model/units.h"

struct figure {
	bool known;
	double value;
};

struct answer {
	bool yes, no;
};

/* Unknown for NaN and the infinities, and so for a division by zero. */
static inline struct figure figure(double value)
{
	return (struct figure){ isfinite(value), value };
}

static inline double value_or(struct figure a, double fallback)
{
	return a.known ? a.value : fallback;
}

static inline struct figure plus(struct figure a, struct figure b)
{
	return figure(value_or(a, NAN) + value_or(b, NAN));
}

static inline struct figure minus(struct figure a, struct figure b)
{
	return figure(value_or(a, NAN) - value_or(b, NAN));
}

static inline struct figure times(struct figure a, struct figure b)
{
	return figure(value_or(a, NAN) * value_or(b, NAN));
}

static inline struct figure ratio(struct figure a, struct figure b)
{
	return figure(value_or(a, NAN) / value_or(b, NAN));
}

/* The larger of those that are known. */
static inline struct figure larger(struct figure a, struct figure b)
{
	return figure(fmax(value_or(a, NAN), value_or(b, NAN)));
}

/* For picking the largest: any figure exceeds an unknown one. */
static inline bool exceeds(struct figure a, struct figure b)
{
	return value_or(a, NAN) > value_or(b, -INFINITY);
}

static inline struct answer at_least(struct figure a, double limit)
{
	return (struct answer){ a.known && a.value >= limit, a.known && a.value < limit };
}

static inline struct answer at_most(struct figure a, double limit)
{
	return (struct answer){ a.known && a.value <= limit, a.known && a.value > limit };
}

static inline struct answer above(struct figure a, double limit)
{
	return (struct answer){ a.known && a.value > limit, a.known && a.value <= limit };
}

static inline struct answer both(struct answer a, struct answer b)
{
	return (struct answer){ a.yes && b.yes, a.no || b.no };
}

static inline struct answer either(struct answer a, struct answer b)
{
	return (struct answer){ a.yes || b.yes, a.no && b.no };
}

static inline struct quantity figure_text(struct figure a, enum unit unit)
{
	return a.known ? quantity_of(a.value, unit) : (struct quantity){ "?" };
}

static inline struct quantity figure_decimals(struct figure a, int decimals)
{
	struct quantity quantity = { "?" };

	if (a.known)
		snprintf(quantity.text, sizeof(quantity.text), "%.*f", decimals, a.value);
	return quantity;
}

static inline struct quantity figure_counted(struct figure a, const char *noun)
{
	return a.known ? quantity_counted(a.value, noun) : (struct quantity){ "?" };
}

/* As arguments of printf(). */
#define PERCENT(a) figure_text(a, UNIT_RATIO).text
#define DURATION(a) figure_text(a, UNIT_NS).text
#define BYTES(a) figure_text(a, UNIT_BYTES).text
#define NUMBER(a) figure_decimals(a, 0).text
#define DECIMAL(a) figure_decimals(a, 2).text
#define NUMBER_OF(a, noun) figure_counted(a, noun).text
