/* SPDX-License-Identifier: MIT */
/* Finds the interpreter in a process. These run in the helper, and return as helper_run() does. */
#pragma once

#include "stack/proc/target.h"
#include "stack/runtime/heap/language.h"

int heap_find_exec_key(const struct target_ids *ids, struct exec_key *key);
/* Also fails as the language's read_layout() does. */
int heap_find_object(const struct heap_language *language, const struct target_ids *ids,
		     struct heap_object *object);
