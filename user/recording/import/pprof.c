// SPDX-License-Identifier: MIT
/*
 * Reads one sample type of a profile.proto. A stack's root is its label "comm", which asp writes,
 * or else its outermost function. Everything in the file refers to something else by number, so a
 * small file could ask for any amount of work; that is limited in proportion to its size.
 */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "model/units.h"
#include "recording/import/stacks.h"
#include "recording/reader.h"

#include "profile.pb-c.h"

#define MAX_PROFILE_MIB 128
#define MAX_TYPES 64
#define MAX_TYPE_NAME 40
/* For each byte of the file: bytes of memory to decode it, and bytes of names in its stacks. */
#define MAX_GROWTH 40
#define MAX_WORK 1024
#define LEAST_SIZE (64 << 10)
#define FRAME_WORK 32

/* The tags of Profile's .sample_type, .sample, .string_table and .period_type, and ValueType's. */
#define TAG_SAMPLE_TYPE 0x0a
#define TAG_SAMPLE 0x12
#define TAG_STRING 0x32
#define TAG_PERIOD_TYPE 0x5a
#define TAG_TYPE 0x08
#define TAG_UNIT 0x10
#define TYPE_WITHIN 32

struct pprof {
	struct import import;
	Pprof__Profile *profile;
	uint64_t memory_left, work_left;
	bool is_short_of_memory;
	const struct frame ***frames; /* by location, leaf first and then NULL; made on first use */
	size_t type;                  /* of the values; a differential profile has 0 and 1 */
	double scale;
	char weight[MAX_TYPE_NAME + 8];
};

static const struct {
	const char *names;
	enum unit unit;
	double scale;
} units[] = {
	{ "nanoseconds,ns", UNIT_NS, 1 },     { "microseconds,us", UNIT_NS, 1e3 },
	{ "milliseconds,ms", UNIT_NS, 1e6 },  { "seconds,s", UNIT_NS, 1e9 },
	{ "bytes,byte,B", UNIT_BYTES, 1 },    { "kilobytes,kB", UNIT_BYTES, 1 << 10 },
	{ "megabytes", UNIT_BYTES, 1 << 20 },
};

/* It has no magic number, but most writers begin with a ValueType, perhaps after the time. */
bool pprof_begins(const char *head, size_t size)
{
	if (size > 2 &&
	    (*head == TAG_SAMPLE || (*head == TAG_STRING && !head[1] && head[2] == *head)))
		return true;
	for (size_t at = 0; at < TYPE_WITHIN && at + 2 < size; at++) {
		size_t length = (unsigned char)head[at + 1];

		/* Each of its two numbers takes from one byte to four. */
		if ((head[at] == TAG_SAMPLE_TYPE || head[at] == TAG_PERIOD_TYPE) && length >= 4 &&
		    length <= 10 && at + 2 + length <= size && head[at + 2] == TAG_TYPE &&
		    memchr(head + at + 4, TAG_UNIT, length - 3))
			return true;
	}
	return false;
}

static int reject(const struct pprof *pprof, const char *flaw)
{
	return problem_set(pprof->import.reader->lines.problem, -EBADMSG,
			   "a damaged pprof profile: %s; copy it again, in binary", flaw);
}

static int reject_growth(const struct pprof *pprof)
{
	return problem_set(
		pprof->import.reader->lines.problem, -EFBIG,
		"it expands past the limit for a pprof profile of its size; if you trust it, fold it first");
}

static int spend(struct pprof *pprof, size_t work)
{
	if (work > pprof->work_left)
		return reject_growth(pprof);
	pprof->work_left -= work;
	return 0;
}

static void *allocate(void *ctx, size_t size)
{
	struct pprof *pprof = ctx;
	void *memory;

	pprof->memory_left -= MIN(size, pprof->memory_left);
	memory = pprof->memory_left ? malloc(size) : NULL;
	pprof->is_short_of_memory |= !memory && pprof->memory_left;
	return memory;
}

static void release(void *ctx, void *memory)
{
	free(memory);
}

static int decode(struct pprof *pprof)
{
	ProtobufCAllocator allocator = { allocate, release, pprof };
	char *bytes;
	size_t size;
	int err = lines_read_all(&pprof->import.reader->lines, MAX_PROFILE_MIB, &bytes, &size);

	if (err)
		return err;
	pprof->memory_left =
		MIN(MAX_GROWTH * MAX(size, LEAST_SIZE), (uint64_t)MAX_MEMORY_GIB << 29);
	pprof->work_left = MAX_WORK * MAX(size, LEAST_SIZE);
	pprof->profile = pprof__profile__unpack(&allocator, size, (uint8_t *)bytes);
	free(bytes);
	if (pprof->profile)
		return pprof->profile->n_string_table ? 0 : reject(pprof, "it has no names");
	if (pprof->is_short_of_memory)
		return -ENOMEM;
	return pprof->memory_left ? reject(pprof, "it cannot be decoded") : reject_growth(pprof);
}

/* Sets *@err if there is no such text. */
static const char *text_at(struct pprof *pprof, int64_t index, int *err)
{
	const char *text = "";

	if ((uint64_t)index >= pprof->profile->n_string_table)
		*err = *err ?: reject(pprof, "a name is missing");
	else if (!*err)
		text = pprof->profile->string_table[index];
	*err = *err ?: spend(pprof, strlen(text));
	return text;
}

/* Mappings, locations and functions all begin like this. */
struct numbered {
	ProtobufCMessage base;
	uint64_t id;
};

static int by_id(const void *left, const void *right)
{
	uint64_t a, b;

	memcpy(&a, *(char *const *)left + offsetof(struct numbered, id), sizeof(a));
	memcpy(&b, *(char *const *)right + offsetof(struct numbered, id), sizeof(b));
	return (a > b) - (a < b);
}

static void sort_by_id(void *items, size_t nr)
{
	if (nr)
		qsort(items, nr, sizeof(void *), by_id);
}

/* The index of the item, or @nr. */
static size_t find_id(const void *items, size_t nr, uint64_t id)
{
	const struct numbered wanted = { .id = id }, *key = &wanted;
	void *const *found = nr ? bsearch(&key, items, nr, sizeof(void *), by_id) : NULL;

	return found ? (size_t)(found - (void *const *)items) : nr;
}

/* What all the frames of a location share. */
static int locate(struct pprof *pprof, const Pprof__Location *location, struct frame *frame)
{
	const Pprof__Profile *profile = pprof->profile;
	size_t at = find_id(profile->mapping, profile->n_mapping, location->mapping_id);
	const Pprof__Mapping *mapping = at < profile->n_mapping ? profile->mapping[at] : NULL;
	int err = 0;

	*frame = (struct frame){ .module = "", .offset = location->address };
	if (mapping) {
		frame->module = text_at(pprof, mapping->filename, &err);
		frame->build_id = text_at(pprof, mapping->build_id, &err);
		frame->offset += mapping->file_offset - mapping->memory_start;
	}
	if (!strcmp(frame->module, "[unknown]"))
		frame->module = "";
	if (!strncmp(frame->module, "[kernel.kallsyms]", strlen("[kernel.kallsyms]")))
		frame->module = "[kernel]";
	if (location->address >> 63 || !strcmp(frame->module, "[kernel]"))
		frame->kind = FRAME_KERNEL;
	return err;
}

static int name_frame(struct pprof *pprof, const Pprof__Line *line, struct frame *frame)
{
	const Pprof__Profile *profile = pprof->profile;
	size_t at = find_id(profile->function, profile->n_function, line->function_id);
	const Pprof__Function *function;
	int err = 0;

	if (at == profile->n_function)
		return reject(pprof, "a function is missing");
	function = profile->function[at];
	frame->name = text_at(pprof, function->name ?: function->system_name, &err);
	frame->file = function->filename ? text_at(pprof, function->filename, &err) : NULL;
	frame->line = frame->file ? (uint32_t)clamp((double)line->line, 0, INT32_MAX) : 0;
	if (!*frame->module && !frame->file && *frame->name && strchr("[-", *frame->name))
		frame->kind = FRAME_MARK;
	return err;
}

/* A location has a line for each inlined call, or none if it was never given a name. */
static int make_frames(struct pprof *pprof, const Pprof__Location *location,
		       const struct frame ***result)
{
	size_t nr = MAX(location->n_line, 1);
	const struct frame **frames = *result = calloc(nr + 1, sizeof(void *));
	char unnamed[NAME_MAX + 24];
	int err = frames ? 0 : -ENOMEM;

	for (size_t i = 0; !err && i < nr; i++) {
		struct frame frame;

		err = locate(pprof, location, &frame);
		if (!err && location->n_line)
			err = name_frame(pprof, location->line[i], &frame);
		if (err)
			break;
		if (!frame.name || !*frame.name) {
			snprintf(unnamed, sizeof(unnamed), "%.*s%s0x%" PRIx64, NAME_MAX,
				 basename(frame.module), *frame.module ? "+" : "", frame.offset);
			frame.name = unnamed;
		}
		/* That of the code that was running, not of the function's start. */
		frame.offset = 0;
		frames[i] = stack_pool_frame(pprof->import.reader->run->pool, &frame);
		err = frames[i] ? 0 : -ENOMEM;
	}
	return err;
}

static int push_location(struct pprof *pprof, uint64_t id)
{
	const Pprof__Profile *profile = pprof->profile;
	size_t at = find_id(profile->location, profile->n_location, id);
	int err = 0;

	if (at == profile->n_location)
		return reject(pprof, "a location is missing");
	if (!pprof->frames[at])
		err = make_frames(pprof, profile->location[at], &pprof->frames[at]);
	for (const struct frame **frame = pprof->frames[at]; !err && *frame; frame++)
		err = spend(pprof, FRAME_WORK + strlen((*frame)->name))
			      ?: import_push(&pprof->import, *frame);
	return err;
}

/* Takes the root out of the frames, if it is among them. With IDs, it is as in folded stacks. */
static int find_root(struct pprof *pprof, const Pprof__Sample *sample, char *owner, size_t size,
		     const char **root)
{
	struct import *import = &pprof->import;
	const char *comm = NULL, *outermost = NULL;
	int64_t pid = 0, tid = 0;
	int err = 0;

	for (size_t i = 0; !err && i < sample->n_label; i++) {
		const Pprof__Label *label = sample->label[i];
		const char *key = text_at(pprof, label->key, &err);

		comm = !strcmp(key, "comm") && label->str ? text_at(pprof, label->str, &err) : comm;
		pid = !strcmp(key, "pid") ? label->num : pid;
		tid = !strcmp(key, "tid") ? label->num : tid;
	}
	if (import->depth)
		outermost = import->frames[import->depth - 1]->name;
	if (outermost &&
	    (!comm || (!strcmp(comm, outermost) && !*import->frames[import->depth - 1]->module)))
		import->depth--;
	*root = comm ?: outermost ?: NO_STACK;
	if (!comm || (!pid && !tid))
		return err;
	snprintf(owner, size, "%.64s", comm);
	if (pid)
		text_append(owner, size, "-%" PRId64, pid);
	if (tid)
		text_append(owner, size, "/%" PRId64, tid);
	*root = owner;
	return err;
}

static int add_sample(struct pprof *pprof, const Pprof__Sample *sample)
{
	struct import_sample added = {};
	char owner[128];
	int err = 0;

	if (sample->n_value != pprof->profile->n_sample_type)
		return reject(pprof, "a sample lacks a value for each type");
	added.weight = pprof->scale * (double)sample->value[pprof->type];
	added.before = pprof->import.is_differential ? pprof->scale * (double)*sample->value : 0;
	if (added.weight < 0 || added.before < 0)
		return problem_set(
			pprof->import.reader->lines.problem, -EBADMSG,
			"it has negative values, as one profile less another has; give the two profiles");
	if (added.weight == 0 && added.before == 0)
		return 0;
	for (size_t i = 0; !err && i < sample->n_location_id; i++)
		err = push_location(pprof, sample->location_id[i]);
	err = err ?: find_root(pprof, sample, owner, sizeof(owner), &added.comm);
	import_reverse_frames(&pprof->import);
	return err ?: import_add(&pprof->import, &added);
}

/* The column is named after the type, and ends in its unit: "cpu_ns", "alloc_space_bytes". */
static void weigh_in(struct pprof *pprof, const char *type, const char *unit)
{
	struct import *import = &pprof->import;
	size_t length = 0;

	pprof->scale = 1;
	import->unit = UNIT_COUNT;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (list_has(units[i].names, unit)) {
			pprof->scale = units[i].scale;
			import->unit = units[i].unit;
		}
	}
	/* As asp writes fractions. */
	if (!strncmp(unit, "e-", 2))
		pprof->scale = pow(10, -clamp(strtod(unit + 2, NULL), 0, 300));
	for (; type[length] && length < MAX_TYPE_NAME; length++)
		pprof->weight[length] = isalnum((unsigned char)type[length])
						? (char)tolower((unsigned char)type[length])
						: '_';
	if (!length || list_has("pid,tid,comm,frames,before,after", pprof->weight))
		snprintf(pprof->weight, sizeof(pprof->weight), "weight");
	if (import->unit != UNIT_COUNT)
		text_append(pprof->weight, sizeof(pprof->weight), "_%s", unit_name(import->unit));
	import->weight = pprof->weight;
}

/* As pprof does, it takes the type that was asked for, or the file's default, or the last. */
static int choose_type(struct pprof *pprof)
{
	const Pprof__Profile *profile = pprof->profile;
	const char *asked = pprof->import.reader->opts->sample_type, *chosen = NULL, *wanted;
	struct counts names = {};
	int err = 0;

	if (!profile->n_sample_type || profile->n_sample_type > MAX_TYPES)
		return reject(pprof, "it does not have from 1 to 64 sample types");
	wanted = asked ?: text_at(pprof, profile->default_sample_type, &err);
	for (size_t i = 0; !err && i < profile->n_sample_type; i++) {
		const char *name = text_at(pprof, profile->sample_type[i]->type, &err);

		if (!strcmp(name, wanted) || (!asked && (!chosen || strcmp(chosen, wanted) != 0))) {
			chosen = name;
			pprof->type = i;
		}
		err = err ?: counts_add(&names, name, 1);
	}
	pprof->import.is_differential = !asked && names.nr == 2 && pprof->type == 1 &&
					!strcmp(names.items[0].name, "before") &&
					!strcmp(names.items[1].name, "after");
	if (!err && !pprof->import.is_differential)
		err = import_offer_types(pprof->import.reader, &names, chosen);
	counts_clear(&names);
	if (!err && chosen)
		weigh_in(pprof, chosen,
			 text_at(pprof, profile->sample_type[pprof->type]->unit, &err));
	return err;
}

/* asp's own profiles have a comment "lost: CAUSE=N" for each cause. */
static int read_losses(struct pprof *pprof)
{
	struct counts *lost = (struct counts *)pprof->import.reader->run->reports->lost;
	int err = 0;

	for (size_t i = 0; !err && i < MIN(pprof->profile->n_comment, MAX_TYPES); i++) {
		const char *comment = text_at(pprof, pprof->profile->comment[i], &err);
		char cause[64], count[16];

		if (sscanf(comment, "lost: %63[a-z_]=%15[0-9]", cause, count) == 2)
			err = counts_add(lost, cause, strtoull(count, NULL, 10));
	}
	return err;
}

static int read_samples(struct pprof *pprof)
{
	const Pprof__Profile *profile = pprof->profile;
	int err = import_begin(&pprof->import, MAX(profile->time_nanos, 0), 0);

	sort_by_id(profile->mapping, profile->n_mapping);
	sort_by_id(profile->location, profile->n_location);
	sort_by_id(profile->function, profile->n_function);
	pprof->frames = calloc(profile->n_location + 1, sizeof(void *));
	if (!pprof->frames)
		return -ENOMEM;
	for (size_t i = 0; !err && i < profile->n_sample; i++)
		err = add_sample(pprof, profile->sample[i]);
	for (size_t i = 0; i < profile->n_location; i++)
		free(pprof->frames[i]);
	free(pprof->frames);
	if (!err && !pprof->import.stacks->nr_rows)
		return problem_set(pprof->import.reader->lines.problem, -ENODATA,
				   "it has no samples of %s; profile again%s", pprof->weight,
				   profile->n_sample_type > 1 ? ", or give --sample-type" : "");
	return err ?: read_losses(pprof) ?: import_end(&pprof->import);
}

int pprof_read(struct reader *reader)
{
	struct pprof pprof = { .import = { .reader = reader, .command = PPROF_COMMAND } };
	int err = import_check_opts(reader, "a pprof profile", false);

	err = err ?: decode(&pprof) ?: choose_type(&pprof) ?: read_samples(&pprof);
	pprof__profile__free_unpacked(pprof.profile, NULL);
	import_release(&pprof.import);
	return err;
}
