// SPDX-License-Identifier: MIT
/*
 * Nothing is quoted, and a name such as "pool 1 worker 7" looks like several fields. So a heading
 * is read outwards from its time or its event, and numbers are told apart by perf's padding.
 */
#include "recording/import/perf_line.h"

#include <stdlib.h>

#include "util.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define BLANKS " \t"
#define MAX_WORDS 32 /* up to the event */
#define MAX_SECONDS 4e9

/* The least that each takes, with the space before it. */
#define ID_WIDTH 6
#define PERIOD_WIDTH 11
#define ADDRESS_WIDTH 17

struct word {
	const char *start;
	size_t length;
	size_t width; /* with the blanks before it */
};

static struct word word_at(const char *text)
{
	size_t blanks = strspn(text, BLANKS), length = strcspn(text + blanks, BLANKS);

	return (struct word){ text + blanks, length, blanks + length };
}

static const char *end_of(struct word word)
{
	return word.start + word.length;
}

static bool is_made_of(struct word word, const char *characters)
{
	return word.length && strspn(word.start, characters) >= word.length;
}

static bool ends_in(struct word word, char last)
{
	return word.length > 1 && end_of(word)[-1] == last;
}

static bool is_time(struct word word)
{
	size_t whole = strspn(word.start, DIGITS);

	return whole && word.start[whole] == '.' && ends_in(word, ':') &&
	       whole + strspn(word.start + whole + 1, DIGITS) + 2 == word.length &&
	       strtod(word.start, NULL) < MAX_SECONDS;
}

static bool is_cpu(struct word word)
{
	return *word.start == '[' && is_made_of(word, DIGITS "[-]") && ends_in(word, ']');
}

static bool is_id_pair(struct word word)
{
	return is_made_of(word, DIGITS "-/") && memchr(word.start, '/', word.length);
}

static bool is_id(struct word word)
{
	return is_id_pair(word) || (is_made_of(word, DIGITS "-") && word.width >= ID_WIDTH);
}

static bool is_address(struct word word)
{
	return is_made_of(word, HEX_DIGITS) && word.width >= ADDRESS_WIDTH;
}

static uint64_t time_of(struct word word)
{
	char *fraction;
	uint64_t seconds = strtoull(word.start, &fraction, 10);

	return seconds * NSEC_PER_SEC + llround(strtod(fraction, NULL) * NSEC_PER_SEC);
}

/* The first @nr of @words are the comm, and any IDs, CPU and letters of -F +misc. */
static void read_task(const struct word *words, size_t nr, struct perf_heading *heading)
{
	bool has_cpu;
	char *slash;

	if (nr > 2 && is_made_of(words[nr - 1], "KUHGgMESp") &&
	    (is_cpu(words[nr - 2]) || is_id(words[nr - 2])))
		nr--;
	has_cpu = nr && is_cpu(words[nr - 1]);
	nr -= has_cpu;
	if (nr && is_id_pair(words[nr - 1])) {
		heading->has_ids = true;
		heading->pid = strtoll(words[--nr].start, &slash, 10);
		heading->tid = strtoll(slash + 1, NULL, 10);
	} else if (nr && (is_id(words[nr - 1]) || (nr == 1 && is_made_of(*words, DIGITS)))) {
		nr--;
	}
	heading->comm = (struct excerpt){ words->start, 0 };
	if (nr)
		heading->comm.length = end_of(words[nr - 1]) - words->start;
}

/* @text is what follows the task and its time. */
static void read_event(const char *text, struct perf_heading *heading)
{
	struct word word = word_at(text);

	if (is_made_of(word, DIGITS) &&
	    (word.width < ADDRESS_WIDTH || ends_in(word_at(end_of(word)), ':'))) {
		heading->has_period = true;
		heading->period = strtoull(word.start, NULL, 10);
		word = word_at(end_of(word));
	}
	if (ends_in(word, ':') && strncmp(word.start, "PERF_RECORD_", 12) != 0) {
		heading->event = (struct excerpt){ word.start, word.length - 1 };
		word = word_at(end_of(word));
	}
	heading->rest = word.start;
	/* The address of the data, if there is one, comes before that of the code. */
	for (; word.length; word = word_at(end_of(word)))
		heading->frame = is_address(word) ? word.start : heading->frame;
	if (!heading->frame && perf_is_frame(heading->rest) && word.start[-1] == ')')
		heading->frame = heading->rest;
}

/* Where there is no time: how many of @words are the task's. 0 if nothing shows where it ends. */
static size_t count_task_words(const struct word *words, size_t nr)
{
	for (size_t i = 1; i < nr; i++) {
		if (is_address(words[i]) ||
		    (is_made_of(words[i], DIGITS) && words[i].width >= PERIOD_WIDTH))
			return i;
		if (is_id(words[i]) || is_cpu(words[i]))
			return i + 1 + (i + 1 < nr && is_cpu(words[i + 1]));
	}
	return 0;
}

bool perf_parse_heading(const char *line, struct perf_heading *heading)
{
	struct word words[MAX_WORDS];
	size_t nr = 0;

	*heading = (struct perf_heading){ .comm = { line, strlen(line) }, .rest = "" };
	for (struct word word = word_at(line); word.length && nr < MAX_WORDS;
	     word = word_at(end_of(word))) {
		words[nr] = word;
		if (is_time(word)) {
			heading->has_time = true;
			heading->time_ns = time_of(word);
			read_task(words, nr, heading);
			read_event(end_of(word), heading);
			return true;
		}
		nr++;
	}
	nr = count_task_words(words, nr);
	if (!nr)
		return false;
	read_task(words, nr, heading);
	read_event(end_of(words[nr - 1]), heading);
	return true;
}

bool perf_is_frame(const char *line)
{
	struct word word = word_at(line);

	return is_made_of(word, HEX_DIGITS) && word.length < ADDRESS_WIDTH;
}

/* Takes " (FILE)" off the end of @text. Both a symbol and a path can have brackets of their own. */
static char *cut_file(char *text)
{
	char *end = text + strlen(text), *open = end;
	int depth = 0;

	if (open == text || open[-1] != ')')
		return NULL;
	do {
		open--;
		depth += (*open == ')') - (*open == '(');
	} while (depth && open > text);
	if (depth || open == text || open[-1] != ' ')
		return NULL;
	open[-1] = end[-1] = '\0';
	return open + 1;
}

static void cut_offset(char *text)
{
	char *plus = strrchr(text, '+');

	if (plus && !strncmp(plus, "+0x", 3) && !plus[3 + strspn(plus + 3, HEX_DIGITS)])
		*plus = '\0';
}

void perf_parse_frame(char *line, struct frame *frame)
{
	char *symbol;
	uint64_t address = strtoull(line, &symbol, 16);
	char *file = cut_file(symbol);

	symbol += strspn(symbol, BLANKS);
	cut_offset(symbol);
	if (file)
		cut_offset(file);
	*frame = (struct frame){ .name = strcmp(symbol, "[unknown]") != 0 ? symbol : "" };
	frame->module = !file || list_has("[unknown],inlined", file) ? "" : file;
	if (!strcmp(frame->module, "[kernel.kallsyms]"))
		frame->module = "[kernel]";
	/* On both x86-64 and arm64, the upper half is the kernel's. */
	if (address >> 63 || !strcmp(frame->module, "[kernel]"))
		frame->kind = FRAME_KERNEL;
}

bool perf_parse_source(char *line, struct frame *frame)
{
	char *colon;

	cut_file(line); /* "(inlined)" */
	colon = strrchr(line, ':');
	/* Without debug information there is only "libc.so.6[891f5]". */
	if (*line && line[strlen(line) - 1] == ']')
		return true;
	if (!colon || !colon[1] || colon[1 + strspn(colon + 1, DIGITS "?")])
		return false;
	*colon = '\0';
	if (*line && *line != '?') {
		frame->file = line;
		frame->line = strtoul(colon + 1, NULL, 10);
	}
	return true;
}
