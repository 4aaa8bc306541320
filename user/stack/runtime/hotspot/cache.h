/* SPDX-License-Identifier: MIT */
/*
 * What asp has read from one JVM. HotSpot frees code and classes and uses their memory again, so an
 * entry serves a stack only if it was still there after that stack was taken. Reads go through the
 * helper, as many at once as can be. These functions fail only for lack of memory.
 */
#pragma once

#include "hash.h"
#include "stack/maps/process.h"
#include "stack/runtime/hotspot/blob.h"
#include "stack/runtime/hotspot/method.h"

#define BLOB_HINT_BITS 12

struct known_blob {
	uint64_t start, end; /* the blob's, so that a search need not visit it */
	uint64_t read_ns, checked_ns;
	uint64_t since_ns; /* if it was seen to replace other code; else 0 */
	uint64_t asked_ns; /* the time of the stack for which it was last asked about */
	struct blob *blob;
};

struct known_method {
	UT_hash_handle hh;
	uint64_t read_ns;
	uint64_t since_ns; /* if it was seen to replace another; else 0 */
	/* The frame that it was last named as, and the pool's count of sweeps then. */
	const struct frame *frame;
	uint64_t nr_sweeps;
	int32_t bci;
	bool is_hidden; /* from Java's own stack traces */
	struct java_method *method;
};

/* For all JVMs. */
struct jvm_caches {
	struct jvm_cache *first;
	size_t bytes;
};

struct jvm_cache {
	struct jvm_cache *next;
	struct jvm_caches *all;
	struct process *process;
	struct hotspot_layout layout;
	bool ended;               /* so nothing can be checked again */
	struct known_blob *blobs; /* by address */
	size_t nr_blobs, capacity;
	uint32_t *hints; /* by the hash of an address, the index at which it was last found */
	struct known_method *methods;
	size_t bytes;
};

/* @base is as for hotspot_read_layout(), whose errors this returns too. */
int jvm_cache_open(struct jvm_cache *cache, struct jvm_caches *all, struct process *process,
		   uint64_t base);
void jvm_cache_close(struct jvm_cache *cache);
/* Forgets the largest cache, if all together are over their limit. */
void jvm_caches_trim(struct jvm_caches *all);

/* The code that was at @address at @time_ns, or NULL. Valid until the next fetch. */
const struct known_blob *jvm_cache_blob(const struct jvm_cache *cache, uint64_t address,
					uint64_t time_ns);
/* Reads or checks the code at each of @words that points into the code cache. */
int jvm_cache_fetch_blobs(struct jvm_cache *cache, const uint64_t *words, size_t count,
			  uint64_t time_ns);

/* NULL unless it has been read since @time_ns. */
struct known_method *jvm_cache_method(const struct jvm_cache *cache, uint64_t address,
				      uint64_t time_ns);
int jvm_cache_fetch_methods(struct jvm_cache *cache, const uint64_t *addresses, size_t count);
