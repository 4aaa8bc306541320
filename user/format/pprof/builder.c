// SPDX-License-Identifier: MIT
#include "format/pprof/builder.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <zlib.h>

#include "format/printable.h"
#include "hash.h"
#include "util.h"

/*
 * A file is somewhere else in each process, so it gets a made-up place with room for all of it.
 * An address less the start of its mapping is then an offset in the file, as pprof expects.
 */
#define MAPPING_SIZE (1ULL << 36)
#define MAX_VALUE 9e18
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

enum set {
	TEXTS,
	MAPPINGS,
	FUNCTIONS,
	LOCATIONS,
	LABELS,
	SAMPLES,
	NR_SETS
};

/* Only as much of the union as its kind needs is allocated, and its key follows. */
struct item {
	UT_hash_handle hh;
	uint64_t id; /* from 1 */
	union {
		char *text;
		Pprof__Mapping mapping;
		Pprof__Function function;
		Pprof__Label label;
		struct {
			Pprof__Location location;
			Pprof__Line line, *lines[1];
		};
		struct {
			Pprof__Sample sample;
			double sums[PPROF_MAX_VALUES];
			int64_t values[PPROF_MAX_VALUES];
		};
	};
};

#define SIZE_UP_TO(member) (offsetof(struct item, member) + sizeof((struct item){}.member))

static const size_t item_sizes[NR_SETS] = {
	[TEXTS] = SIZE_UP_TO(text),         [MAPPINGS] = SIZE_UP_TO(mapping),
	[FUNCTIONS] = SIZE_UP_TO(function), [LOCATIONS] = SIZE_UP_TO(lines),
	[LABELS] = SIZE_UP_TO(label),       [SAMPLES] = SIZE_UP_TO(values),
};

struct builder {
	struct item *sets[NR_SETS];
	struct item *program; /* the first mapping that is not a library */
	int err;
};

static void *checked(struct builder *builder, void *memory)
{
	if (!memory)
		builder->err = -ENOMEM;
	return memory;
}

static struct item *intern(struct builder *builder, enum set set, const void *key, size_t size)
{
	struct item *item;

	if (builder->err)
		return NULL;
	HASH_FIND(hh, builder->sets[set], key, size, item);
	if (item)
		return item;
	item = checked(builder, calloc(1, item_sizes[set] + size));
	if (!item)
		return NULL;
	key = memcpy((char *)item + item_sizes[set], key, size);
	item->id = HASH_COUNT(builder->sets[set]) + 1;
	HASH_ADD_KEYPTR(hh, builder->sets[set], key, size, item);
	return item;
}

struct builder *builder_new(void)
{
	struct builder *builder = calloc(1, sizeof(*builder));

	if (builder)
		builder_text(builder, ""); /* index 0 stands for no text */
	return builder;
}

void builder_free(struct builder *builder)
{
	for (enum set set = 0; builder && set < NR_SETS; set++) {
		hash_for_each_removed(item, builder->sets[set]) {
			if (set == TEXTS)
				free(item->text);
			free(item);
		}
	}
	free(builder);
}

int64_t builder_text(struct builder *builder, const char *text)
{
	struct item *item = intern(builder, TEXTS, text, strlen(text) + 1);

	if (!item)
		return 0;
	/* pprof sends names to the terminal as they are. */
	if (!item->text)
		item->text = checked(builder, printable_dup(text));
	return (int64_t)item->id - 1;
}

/* The kernel is named as perf names it, which the servers of profiles expect. */
static const char *file_name_of(const struct frame *frame)
{
	if (!strcmp(frame->module, "[kernel]"))
		return "[kernel.kallsyms]";
	return *frame->module ? frame->module : "[unknown]";
}

static const Pprof__Mapping *mapping_of(struct builder *builder, const struct frame *frame)
{
	const int64_t key[] = { builder_text(builder, file_name_of(frame)),
				builder_text(builder, frame->build_id) };
	struct item *item = intern(builder, MAPPINGS, key, sizeof(key));

	if (!item)
		return NULL;
	pprof__mapping__init(&item->mapping);
	item->mapping.id = item->id;
	item->mapping.memory_start = item->id * MAPPING_SIZE;
	item->mapping.memory_limit = item->mapping.memory_start + MAPPING_SIZE;
	item->mapping.filename = key[0];
	item->mapping.build_id = key[1];
	item->mapping.has_functions = true; /* or pprof would look for the file, to name them */
	if (!builder->program && *frame->module == '/' && !strstr(basename(frame->module), ".so"))
		builder->program = item;
	return &item->mapping;
}

/* With no system name beside it, pprof does not try to demangle a name again. */
static uint64_t function_of(struct builder *builder, const struct frame *frame)
{
	const int64_t key[] = { builder_text(builder, frame->name),
				builder_text(builder, frame->file ?: "") };
	struct item *item = intern(builder, FUNCTIONS, key, sizeof(key));

	if (!item)
		return 0;
	pprof__function__init(&item->function);
	item->function.id = item->id;
	item->function.name = key[0];
	item->function.filename = key[1];
	return item->id;
}

uint64_t builder_location(struct builder *builder, const struct frame *frame)
{
	const Pprof__Mapping *mapping = mapping_of(builder, frame);
	const uint64_t key[] = { mapping ? mapping->id : 0, function_of(builder, frame),
				 frame->line };
	struct item *item = intern(builder, LOCATIONS, key, sizeof(key));

	if (!item || !mapping)
		return 0;
	pprof__line__init(&item->line);
	item->line.function_id = key[1];
	item->line.line = frame->line;
	item->lines[0] = &item->line;
	pprof__location__init(&item->location);
	item->location.id = item->id;
	item->location.mapping_id = mapping->id;
	if (frame->offset && frame->offset < MAPPING_SIZE)
		item->location.address = mapping->memory_start + frame->offset;
	item->location.line = item->lines;
	item->location.n_line = 1;
	return item->id;
}

static Pprof__Label *label_of(struct builder *builder, const char *name, int64_t str, int64_t num)
{
	const int64_t key[] = { builder_text(builder, name), str, num };
	struct item *item = intern(builder, LABELS, key, sizeof(key));

	if (!item)
		return NULL;
	pprof__label__init(&item->label);
	item->label.key = key[0];
	item->label.str = str;
	item->label.num = num;
	/* pprof drops a 0 that has no unit. The key is the unit that it assumes for the rest. */
	item->label.num_unit = str || num ? 0 : key[0];
	return &item->label;
}

Pprof__Label *builder_text_label(struct builder *builder, const char *key, const char *text)
{
	return label_of(builder, key, builder_text(builder, text), 0);
}

Pprof__Label *builder_number_label(struct builder *builder, const char *key, int64_t number)
{
	return label_of(builder, key, 0, number);
}

/* The key is the locations, a 0 and the labels, and serves as the message's two arrays. */
void builder_add(struct builder *builder, const struct sample *sample)
{
	size_t labels_at = sample->depth + 1, length = labels_at + sample->nr_labels;
	uint64_t *key = checked(builder, calloc(length, sizeof(*key)));
	struct item *item;

	if (!key)
		return;
	memcpy(key, sample->locations, sample->depth * sizeof(*key));
	memcpy(key + labels_at, sample->labels, sample->nr_labels * sizeof(*sample->labels));
	item = intern(builder, SAMPLES, key, length * sizeof(*key));
	free(key);
	if (!item)
		return;
	pprof__sample__init(&item->sample);
	item->sample.location_id = (uint64_t *)item->hh.key;
	item->sample.n_location_id = sample->depth;
	item->sample.label = (void *)(item->sample.location_id + labels_at);
	item->sample.n_label = sample->nr_labels;
	for (size_t i = 0; i < PPROF_MAX_VALUES; i++)
		item->sums[i] += sample->values[i];
}

/* What rounding takes from one sample goes to the next, so that fractions keep their total. */
static void round_values(struct builder *builder, size_t nr_values)
{
	double carries[PPROF_MAX_VALUES] = {};

	for (struct item *item = builder->sets[SAMPLES]; item; item = item->hh.next) {
		for (size_t i = 0; i < nr_values; i++) {
			double exact = clamp(item->sums[i], 0, MAX_VALUE) + carries[i];

			item->values[i] = (int64_t)floor(exact + 0.5);
			carries[i] = exact - (double)item->values[i];
		}
		item->sample.value = item->values;
		item->sample.n_value = nr_values;
	}
}

/* Every message starts where a mapping does. pprof takes the first mapping for the program. */
static void *array_of(struct builder *builder, enum set set, size_t *nr)
{
	void **array = checked(builder, calloc(HASH_COUNT(builder->sets[set]) + 1, sizeof(void *)));

	if (array && set == MAPPINGS && builder->program)
		array[(*nr)++] = &builder->program->mapping;
	for (struct item *item = builder->sets[set]; array && item; item = item->hh.next) {
		if (item != builder->program)
			array[(*nr)++] = set == TEXTS ? item->text : (void *)&item->mapping;
	}
	return array;
}

static int put_gzipped(FILE *file, uint8_t *bytes, size_t size)
{
	z_stream gzip = { .next_in = bytes, .avail_in = size };
	Bytef chunk[16 << 10];

	if (deflateInit2(&gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	while (!gzip.avail_out && !ferror(file)) {
		gzip.next_out = chunk;
		gzip.avail_out = sizeof(chunk);
		deflate(&gzip, Z_FINISH);
		fwrite(chunk, 1, sizeof(chunk) - gzip.avail_out, file);
	}
	deflateEnd(&gzip);
	return 0;
}

static int put_profile(FILE *file, const Pprof__Profile *profile)
{
	size_t size = pprof__profile__get_packed_size(profile);
	uint8_t *bytes;
	int err;

	if (size > INT32_MAX)
		return -EFBIG; /* for any reader of protocol buffers */
	bytes = malloc(size);
	err = bytes ? put_gzipped(file, bytes, pprof__profile__pack(profile, bytes)) : -ENOMEM;
	free(bytes);
	return err;
}

int builder_write(struct builder *builder, const Pprof__Profile *heading, FILE *file)
{
	Pprof__Profile profile = *heading;
	int err;

	round_values(builder, profile.n_sample_type);
	profile.sample = array_of(builder, SAMPLES, &profile.n_sample);
	profile.mapping = array_of(builder, MAPPINGS, &profile.n_mapping);
	profile.location = array_of(builder, LOCATIONS, &profile.n_location);
	profile.function = array_of(builder, FUNCTIONS, &profile.n_function);
	profile.string_table = array_of(builder, TEXTS, &profile.n_string_table);
	err = builder->err ?: put_profile(file, &profile);
	free(profile.sample);
	free(profile.mapping);
	free(profile.location);
	free(profile.function);
	free(profile.string_table);
	return err;
}
