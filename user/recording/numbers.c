// SPDX-License-Identifier: MIT
#include "recording/numbers.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Returns the integer that @value stands for, or else NULL after mending what is within it. */
static json_t *mend(json_t *value) /* NOLINT(misc-no-recursion): the reader limits nesting */
{
	double real = json_real_value(value);
	json_t *item, *integer;
	const char *name;
	size_t i;

	if (json_is_real(value) && real == trunc(real) && fabs(real) <= 0x1p63)
		return json_integer(real < 0x1p63 ? (json_int_t)real : INT64_MAX);
	json_array_foreach(value, i, item) {
		if ((integer = mend(item)))
			json_array_set_new(value, i, integer);
	}
	json_object_foreach(value, name, item) {
		if ((integer = mend(item)))
			json_object_set_new(value, name, integer);
	}
	return NULL;
}

json_t *numbers_parse_line(const char *text)
{
	json_error_t error;
	json_t *line = json_loads(text, 0, &error);
	int overflowed = !line && json_error_code(&error) == json_error_numeric_overflow;

	if (overflowed)
		line = json_loads(text, JSON_DECODE_INT_AS_REAL, NULL);
	if (overflowed || strstr(text, "e+1"))
		mend(line);
	return line;
}
