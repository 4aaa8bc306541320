/* SPDX-License-Identifier: MIT */
/* What asp-export takes from each collector. The names that come of it are promises. */
#pragma once

#include "format/prom/tables.h"

extern const struct prom_choice export_choices[];
