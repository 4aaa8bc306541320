/* SPDX-License-Identifier: MIT */
/* Values as people read them. Returned by value, so they can be printf() arguments. */
#pragma once

#include "model/cell.h"

struct quantity {
	char text[40];
};

/* "ns", "ratio", "per_second": as the names of fields end. UNIT_NONE for any other. */
enum unit unit_by_name(const char *name);
/* For a cell in its row. With .unit_before, the nearest column without that names the unit. */
enum unit cell_unit(const struct column *column, const struct cell *cell);
/* NULL for UNIT_NONE. */
const char *unit_name(enum unit unit);

/* Three digits and a unit: "1.25 ms", "12.0 MiB/s", "37.5%". Counts stay exact. */
struct quantity quantity_of(double value, enum unit unit);
/* "1 packet", "3 packets": for a @noun whose plural ends in "s". */
struct quantity quantity_counted(double count, const char *noun);
#define COUNTED(count, noun) quantity_counted((double)(count), noun).text
/* "2026-01-05T10:00:00.000Z", with @decimals digits of the second. */
struct quantity quantity_utc(uint64_t time_ns, int decimals);
/* "10:00:00" in the local zone, likewise. */
struct quantity quantity_clock(uint64_t time_ns, int decimals);
