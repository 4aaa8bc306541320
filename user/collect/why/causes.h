/* SPDX-License-Identifier: MIT */
/*
 * Adds up the walks of a service's requests. Links that differ only in which worker of a pool took
 * part are one node of a tree, and a cause is a node that is to blame for the time below it.
 */
#pragma once

#include "collect/why/walk.h"

enum request_class {
	CLASS_SLOW,
	CLASS_TYPICAL,
	NR_REQUEST_CLASSES,
};

#define NR_NODE_PIDS 4

struct weighted_stack {
	const struct stack *stack;
	double weight[NR_REQUEST_CLASSES];
};

struct node {
	struct node *parent, *children, *next;
	enum link_kind kind;
	bool is_blamed; /* the links below it only show what it waited for */
	bool is_inferred;
	char comm[COMM_SIZE];
	char *object; /* "" if it has none */
	uint64_t file;

	double own_ns[NR_REQUEST_CLASSES], total_ns[NR_REQUEST_CLASSES]; /* in this interval */
	double request_ns; /* of the request being added */
	unsigned int quiet_intervals;
	/* Only some waits have a stack, so these are kept from one interval to the next. */
	struct {
		uint32_t pid;
		double weight;
	} pids[NR_NODE_PIDS];
	struct weighted_stack *stacks;
	size_t nr_stacks;
};

/* Start with a zeroed one. */
struct cause_tree {
	struct node root;
	size_t nr_nodes;
	bool of_command; /* whose children are no mere helpers, and which has no long polls */
};

/* Whether most of the time in @walk was a wait that is meant, as a long poll's is. */
bool walk_is_long_poll(const struct walk *walk);

/* Adds @walk @weight times. Sets *@heaviest to the leaf with most of its time. */
int cause_tree_add(struct cause_tree *tree, const struct walk *walk, enum request_class class,
		   double weight, const struct node **heaviest);
/* Counts the typical requests among the slow. */
void cause_tree_merge_classes(struct cause_tree *tree);
/* Starts the next interval, and lets the stacks outlive a sweep of their pool. */
void cause_tree_advance(struct cause_tree *tree);
void cause_tree_clear(struct cause_tree *tree);

/* The next node in pre-order, skipping those below @node unless @descend. NULL after the last. */
struct node *node_next(const struct node *node, bool descend);
uint32_t node_pid(const struct node *node);
