/* SPDX-License-Identifier: MIT */
/* The files behind mappings, shared by all processes, and the images loaded from them. */
#pragma once

#include <uthash.h>

#include "stack/file_lookup.h"
#include "stack/sideband.h"
#include "stack/space.h"
#include "stack/stalled_devices.h"

#define MAX_IMAGE_BYTES (1024 << 20)

struct mapped_file {
	UT_hash_handle hh;
	unsigned int refs;
	unsigned int idle_sweeps;
	int held_fd; /* O_PATH; keeps the file within reach once its name or its process is gone */
	uint64_t hold_tried_ns;
	struct backoff backoff;
	/* The contents last seen, which stood unchanged until checked_ns at least. */
	struct file_stamp stamp;
	uint64_t checked_ns;
	struct image *image;
	/* The key, from here to the end of the path. */
	struct file_id id;
	char path[];
};

/* All zeros is an empty set. */
struct mapped_files {
	struct mapped_file *by_key;
	uint64_t nr_images; /* ever loaded */
	size_t image_bytes;
	/* Of files since rewritten. They count for as long as a mapping has them. */
	struct image **retired;
	size_t nr_retired, retired_capacity;
	struct stalled_devices stalled;
};

/* Sets @file to NULL for anonymous memory. With no reference taken, it lasts until a sweep. */
int mapped_files_find(struct mapped_files *files, const struct region *region,
		      struct mapped_file **file);
/* Takes hold of a mapping's file while that is easy, without reading it. */
int mapped_files_hold(struct mapped_files *files, const struct target_ids *ids,
		      const struct mapping *mapping);
/* Gives a mapping its image, if the very contents that were mapped can still be had. */
int mapped_files_bind(struct mapped_files *files, const struct target_ids *ids,
		      struct mapping *mapping);
/* Lets go of files that nobody maps, keeping some images for programs that will run again. */
void mapped_files_sweep(struct mapped_files *files);
void mapped_files_clear(struct mapped_files *files);

/* Runtimes that map their code twice, to write it and to run it, have a nameless file behind it. */
static inline bool mapping_is_generated(const struct mapping *mapping)
{
	return !mapping->file || !strncmp(mapping->file->path, "/memfd:", 7) ||
	       !strcmp(mapping->file->path, "/dev/zero");
}

static inline void mapped_file_get(struct mapped_file *file)
{
	if (file)
		file->refs++;
}

static inline void mapped_file_put(struct mapped_file *file)
{
	if (file)
		file->refs--;
}
