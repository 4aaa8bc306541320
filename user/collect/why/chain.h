/* SPDX-License-Identifier: MIT */
/* Puts a path through a tree of causes into words, and picks the code and the process to name. */
#pragma once

#include "collect/why/causes.h"

/* A part of a node's time that has the same code. */
struct code_part {
	const struct stack *stack; /* the most usual; NULL if no stack was taken */
	const struct frame *frame; /* the innermost function that most of it was in */
	double share[NR_REQUEST_CLASSES];
};

#define MAX_CODE_PARTS 4

/* Returns how many there are: at least one, and the largest first. */
size_t node_code_parts(const struct node *node, struct code_part parts[MAX_CODE_PARTS]);

struct chain_context {
	struct stack_pool *pool;
	void (*file_path)(void *ctx, uint64_t key, char *text, size_t size);
	void *ctx;
};

struct cause {
	const char *kind;
	uint32_t pid; /* 0 if it is not known */
	const char *comm;
	char object[512];
	bool is_queued; /* the request was behind other work */
	const struct stack *frames;
	const struct stack *chain; /* a frame for each link, whose name is its sentence */
};

/* The cause that ends in @leaf, in the code @part. Returns 0 or -ENOMEM. */
int cause_describe(struct cause *cause, const struct chain_context *context,
		   const struct node *leaf, const struct code_part *part);
/* Where most of the time below @node ends. */
const struct node *node_heaviest_leaf(const struct node *node);
