/* SPDX-License-Identifier: MIT */
/* A piece of HotSpot's code cache, reduced to what unwinding and naming need. */
#pragma once

#include "stack/runtime/hotspot/layout.h"
#include "stack/runtime/hotspot/prologue.h"

#define NO_SCOPE UINT32_MAX
#define NO_BCI (-1)
#define MAX_BLOB_QUERIES 256

enum blob_kind {
	BLOB_STUB,
	BLOB_ADAPTER, /* passes a call on, and never has a frame */
	BLOB_INTERPRETER,
	BLOB_COMPILED,
	BLOB_NATIVE_WRAPPER,
};

/* A method and a place in its bytecode. If it was inlined, its caller is an earlier scope. */
struct scope {
	uint64_t method;
	uint32_t caller;
	int32_t bci;
};

/* A safepoint, or the return from a call. */
struct site {
	uint32_t offset, scope;
};

/* Followed by its scopes, sites and rows. */
struct blob {
	size_t size;
	uint64_t header;   /* its address in the JVM */
	uint64_t identity; /* differs once the code has been freed or replaced */
	uint64_t start, end;
	uint64_t stubs_start;       /* from here on, a method only passes calls on */
	uint64_t deopt_handlers[2]; /* return addresses that stand in for the true one */
	uint64_t method;
	uint32_t frame_size;     /* in bytes, with the return address; 0 if it has none fixed */
	uint32_t orig_pc_offset; /* where a deoptimised frame has that true address */
	uint32_t nr_scopes, nr_sites, nr_rows;
	enum blob_kind kind;
	char name[64]; /* HotSpot's own, of a stub */
};

struct blob_query {
	uint64_t address;
	uint64_t header, identity; /* of the blob that was there, or 0 */
};

/* These two run in the helper. The blob that holds @pc is to be freed; NULL if there is none. */
struct blob *blob_read(struct memory *memory, const struct hotspot_layout *layout, uint64_t pc);
/* Clears the identity of each that has changed. Takes one system call, however many there are. */
void blob_check_all(struct memory *memory, const struct hotspot_layout *layout,
		    struct blob_query *queries, size_t count);

static inline const struct scope *blob_scopes(const struct blob *blob)
{
	return (const struct scope *)(blob + 1);
}

/* The first site past @address, which describes the code that leads up to it; or NULL. */
const struct site *blob_site_after(const struct blob *blob, uint64_t address);
struct frame_row blob_row_at(const struct blob *blob, uint64_t pc);
