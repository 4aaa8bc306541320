/* SPDX-License-Identifier: MIT */
/* What a column becomes, by what it says of itself: a label, or a metric of which type. */
#pragma once

#include "format/prom/store.h"
#include "model/table.h"

enum role {
	ROLE_NONE,
	ROLE_KEY,         /* a label that tells rows apart */
	ROLE_DESCRIPTION, /* a label that does not, such as a process's name beside its ID */
	ROLE_VALUE,
};

enum role prom_column_role(const struct table *table, size_t col);
/* Of a column with ROLE_VALUE. */
enum prom_type prom_column_type(const struct table *table, const struct column *column);
