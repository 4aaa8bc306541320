/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

/*
 * Parses a line that may have been through a tool whose numbers are all doubles, such as jq. That
 * rounds the largest integer up, out of range, and writes others as 1e+18. NULL if it is not JSON.
 */
json_t *numbers_parse_line(const char *text);
