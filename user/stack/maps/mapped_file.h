/* SPDX-License-Identifier: MIT */
/*
 * Mappings, and the files behind them. A file is known by device and inode, and is shared by all
 * processes. It is held open from when it is mapped, and its image is loaded when a stack needs it.
 */
#pragma once

#include "hash.h"
#include "stack/maps/file_lookup.h"
#include "stack/maps/sideband.h"
#include "stack/ratelimit.h"

#define STALLED_DEVICE_BITS 6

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
	char **aliases;
	size_t nr_aliases, aliases_capacity;
	struct alias_search {
		const char *alias;
		uint64_t time_ns;
		uid_t uid;
		gid_t gid;
		char comm[TARGET_COMM_SIZE];
	} last_search; /* for a process that had ended */
	/* The key, from here to the end of the path. */
	struct file_id id;
	char path[];
};

/* A range of executable memory in one process, for the time that it was mapped. */
struct mapping {
	uint64_t start, end, offset;
	uint64_t since_ns, until_ns;
	uint64_t seen_ns;            /* a moment at which the file held what was mapped */
	struct mapped_file *file;    /* counted; NULL for anonymous memory */
	struct image *image;         /* counted; NULL until loaded, or if the file cannot be used */
	const char *alias;           /* the file's, if the program was started by another name */
	char comm[TARGET_COMM_SIZE]; /* of a program that may have an alias, else "" */
	/* Counted. The file whose code belongs here, until it is known whether this is a copy. */
	struct mapped_file *origin;
	uint64_t origin_base; /* the start less the offset of one of its mappings */
	bool load_tried, alias_sought;
};

/* All zeros is an empty set. */
struct mapped_files {
	struct mapped_file *by_key;
	bool lines;         /* images get their DWARF */
	uint64_t nr_images; /* ever loaded */
	size_t name_bytes;  /* of their images, and of the perf maps, which share the limit */
	/* Of files since rewritten. They count for as long as a mapping has them. */
	struct image **retired;
	size_t nr_retired, retired_capacity;
	/* A mount that hangs does so for all its files. A device replaces the one in its slot. */
	struct stalled_device {
		uint64_t dev;
		unsigned int timeouts; /* in a row */
		struct backoff backoff;
	} stalled[1 << STALLED_DEVICE_BITS];
};

/* Sets @file to NULL for anonymous memory. With no reference taken, it lasts until a sweep. */
int mapped_files_find(struct mapped_files *files, const struct region *region,
		      struct mapped_file **file);
/* Takes hold of a mapping's file while that is easy, without reading it. */
int mapped_files_hold(struct mapped_files *files, const struct target_ids *ids,
		      const struct mapping *mapping);
/* Gives a mapping its image, if the very contents that were mapped can still be had. */
int mapped_files_load(struct mapped_files *files, const struct target_ids *ids,
		      struct mapping *mapping);
/* Finds the part of a mapping that is a copy of its origin's code, or returns -ENOENT. */
int mapping_find_copy(const struct mapping *mapping, const struct target_ids *ids,
		      struct code_range *copy);
/* Lets go of files that nobody maps, keeping some images for programs that will run again. */
void mapped_files_sweep(struct mapped_files *files);
void mapped_files_clear(struct mapped_files *files);

/* Where in the mapping's file @addr is. */
static inline uint64_t mapping_offset(const struct mapping *mapping, uint64_t addr)
{
	return addr - mapping->start + mapping->offset;
}

static inline bool mapping_is_generated(const struct mapping *mapping)
{
	return !mapping->file || path_is_nameless(mapping->file->path);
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

/*
 * The name by which a program was started, where that is a link to its file: redis-server for
 * redis-check-rdb, sleep for busybox. A process can call itself anything, so its name and its first
 * argument only say where to look. A name counts if a link of that name leads to the file.
 *
 * Gives a program's mapping that alias, if it has one. It is tried once.
 */
int mapping_find_alias(struct mapping *mapping, const struct target_ids *ids);
