/* SPDX-License-Identifier: MIT */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static inline int array_grow(void *array_ptr, size_t *capacity, size_t count, size_t item_size)
{
	size_t grown = count > 2 * *capacity ? count : 2 * *capacity;
	void *array;

	if (count <= *capacity)
		return 0;
	memcpy(&array, array_ptr, sizeof(array));
	array = reallocarray(array, grown, item_size);
	if (!array)
		return -ENOMEM;
	memcpy(array_ptr, &array, sizeof(array));
	*capacity = grown;
	return 0;
}

/* Makes room for @count items in a heap array. */
#define array_reserve(array, capacity, count) \
	array_grow(&(array), &(capacity), count, sizeof(*(array)))
