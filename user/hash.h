/* SPDX-License-Identifier: MIT */
/* uthash, and the ways to empty one of its tables. */
#pragma once

#include <stdlib.h>
#include <uthash.h>

#include "sys/oom.h"

/* Left alone, uthash exits with 255 and no word. */
#undef uthash_fatal
#define uthash_fatal(why) oom_exit()

/*
 * Empties the table @head, then declares @entry and visits what the table held, in order. The body
 * owns each entry: it frees it, or adds it again. Unlike HASH_DEL(), the analyzer can follow this.
 */
#define hash_for_each_removed(entry, head)                             \
	for (typeof(head) entry = hash_remove_all(head), entry##_next; \
	     (entry) && (entry##_next = (entry)->hh.next, 1); (entry) = entry##_next)

/* Returns the first entry, which still leads to the others. */
#define hash_remove_all(head)                 \
	({                                    \
		typeof(head) _first = (head); \
                                              \
		HASH_CLEAR(hh, head);         \
		_first;                       \
	})

/* For entries that own nothing. */
#define hash_free_all(head)                         \
	do {                                        \
		hash_for_each_removed(_entry, head) \
			free(_entry);               \
	} while (0)
