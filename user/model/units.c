// SPDX-License-Identifier: MIT
#include "model/units.h"

#include <math.h>
#include <stdio.h>

#include "util.h"

static const struct scale {
	double step;
	const char *suffixes[6];
} scales[] = {
	[UNIT_NS] = { 1000, { " ns", " us", " ms", " s" } },
	[UNIT_BYTES] = { 1024, { " B", " KiB", " MiB", " GiB", " TiB" } },
	[UNIT_HZ] = { 1000, { " Hz", " kHz", " MHz", " GHz" } },
	[UNIT_PER_SECOND] = { 1000, { "/s", "k/s", "M/s", "G/s" } },
	[UNIT_BYTES_PER_SECOND] = { 1024, { " B/s", " KiB/s", " MiB/s", " GiB/s", " TiB/s" } },
	[UNIT_WATTS] = { 1000, { " W", " kW" } },
	[UNIT_CELSIUS] = { 1, { " C" } },
};

static const char *const names[] = {
	[UNIT_COUNT] = "count",
	[UNIT_NS] = "ns",
	[UNIT_BYTES] = "bytes",
	[UNIT_RATIO] = "ratio",
	[UNIT_HZ] = "hz",
	[UNIT_PER_SECOND] = "per_second",
	[UNIT_BYTES_PER_SECOND] = "bytes_per_second",
	[UNIT_WATTS] = "watts",
	[UNIT_CELSIUS] = "celsius",
};

const char *unit_name(enum unit unit)
{
	return names[unit];
}

enum unit unit_by_name(const char *name)
{
	for (size_t unit = UNIT_COUNT; name && unit < ARRAY_SIZE(names); unit++) {
		if (names[unit] && !strcmp(names[unit], name))
			return unit;
	}
	return UNIT_NONE;
}

struct quantity quantity_of(double value, enum unit unit)
{
	const struct scale *scale = &scales[unit];
	struct quantity out;
	int power = 0, decimals;

	if (unit == UNIT_RATIO) {
		snprintf(out.text, sizeof(out.text), "%.1f%%", value * 100);
		return out;
	}
	/* A folded file's weights can be this small. */
	if (unit == UNIT_COUNT && value > 0 && value < 0.1) {
		snprintf(out.text, sizeof(out.text), "%.3g", value);
		return out;
	}
	while (scale->suffixes[power + 1] && fabs(value) >= 999.5) {
		value /= scale->step;
		power++;
	}
	if ((!power && value == floor(value)) || fabs(value) >= 99.95)
		decimals = 0;
	else
		decimals = fabs(value) >= 9.995 ? 1 : 2;
	snprintf(out.text, sizeof(out.text), "%.*f%s", decimals, value,
		 scale->suffixes[power] ?: "");
	return out;
}

struct quantity quantity_counted(double count, const char *noun)
{
	struct quantity out;

	snprintf(out.text, sizeof(out.text), "%.0f %s%s", count, noun, rint(count) == 1 ? "" : "s");
	return out;
}

static struct quantity format_time(const struct tm *tm, const char *pattern, uint64_t time_ns,
				   int decimals, const char *zone)
{
	struct quantity out;
	size_t length = strftime(out.text, sizeof(out.text), pattern, tm);
	char fraction[16];

	snprintf(fraction, sizeof(fraction), ".%09llu", time_ns % NSEC_PER_SEC);
	snprintf(out.text + length, sizeof(out.text) - length, "%.*s%s",
		 decimals ? decimals + 1 : 0, fraction, zone);
	return out;
}

struct quantity quantity_utc(uint64_t time_ns, int decimals)
{
	time_t seconds = (time_t)(time_ns / NSEC_PER_SEC);
	struct tm tm;

	return format_time(gmtime_r(&seconds, &tm), "%FT%T", time_ns, decimals, "Z");
}

struct quantity quantity_clock(uint64_t time_ns, int decimals)
{
	time_t seconds = (time_t)(time_ns / NSEC_PER_SEC);
	struct tm tm;

	return format_time(localtime_r(&seconds, &tm), "%T", time_ns, decimals, "");
}

enum unit cell_unit(const struct column *column, const struct cell *cell)
{
	if (!column->unit_before)
		return column->unit;
	for (; column->unit_before; column--)
		cell--;
	return unit_by_name(cell->text);
}
