/* SPDX-License-Identifier: MIT */
#pragma once

#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(fmt, args) __attribute__((format(printf, fmt, args)))

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define NSEC_PER_USEC 1000ULL
#define NSEC_PER_MSEC 1000000ULL
#define NSEC_PER_SEC 1000000000ULL

static inline uint64_t timespec_ns(const struct timespec *time)
{
	return time->tv_sec * NSEC_PER_SEC + time->tv_nsec;
}

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return timespec_ns(&now);
}

/* The time @delay_ns from now, as timed waits take it. */
static inline struct timespec clock_after(clockid_t clock, uint64_t delay_ns)
{
	uint64_t end_ns = clock_ns(clock) + delay_ns;

	return (struct timespec){ end_ns / NSEC_PER_SEC, end_ns % NSEC_PER_SEC };
}

/* Not MIN() and MAX(), so that NaN gives @low. */
static inline double clamp(double value, double low, double high)
{
	return fmin(fmax(value, low), high);
}

/* In a function whose parameters end with @format and "...", prints those into @text. */
#define text_format_args(text, size, format)          \
	do {                                          \
		va_list _args;                        \
                                                      \
		va_start(_args, format);              \
		vsnprintf(text, size, format, _args); \
		va_end(_args);                        \
	} while (0)

/* Adds to the string in @text as much as fits in @size. */
PRINTF_LIKE(3, 4) static inline void text_append(char *text, size_t size, const char *format, ...)
{
	size_t used = strlen(text);

	text_format_args(text + used, size - used, format);
}

/* Whether @word is one of the comma-separated words in @list, which may be NULL. */
static inline bool list_has(const char *list, const char *word)
{
	while (list && *list) {
		size_t length = strcspn(list, ",");

		if (length == strlen(word) && !strncmp(list, word, length))
			return true;
		list += length + !!list[length];
	}
	return false;
}

/* Whether @path is @dir, or lies below it. */
static inline bool path_is_within(const char *path, const char *dir)
{
	size_t length = strlen(dir);

	return !strncmp(path, dir, length) && (!path[length] || path[length] == '/');
}

/* Spreads keys that differ little, such as addresses, over the slots of a table of 2^@bits. */
static inline uint64_t hash_bits(uint64_t key, int bits)
{
	return key * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}
