// SPDX-License-Identifier: MIT
#include "collect/why/causes.h"

#include <sys/param.h>

#include "util.h"

#define MAX_NODES 2048
#define MAX_NODE_STACKS 32
#define MAX_QUIET_INTERVALS 30
#define DECAY 0.5 /* of what is known of a node's code and processes, in each interval */
#define MAX_CHAIN 64
#define SAMPLE_NS 10e6 /* that one sample on a CPU stands for, about */

/* One that holds a queue up for this long is slow itself, whatever the others do. */
#define LONG_TURN_NS (80 * NSEC_PER_MSEC)
/* So is one wait this long for a disk or a name server. */
#define SLOW_DEVICE_NS (10 * NSEC_PER_MSEC)
#define MANY_CALLS 25
/* That are named below one node in an interval. Files with a long wait have more room. */
#define MAX_FILES 8
#define MAX_SLOW_FILES 16

static const struct link unexplained = { .kind = LINK_UNEXPLAINED };

static bool has_time(const struct node *node)
{
	return node->total_ns[CLASS_SLOW] + node->total_ns[CLASS_TYPICAL] > 0;
}

struct node *node_next(const struct node *node, bool descend)
{
	if (descend && node->children)
		return node->children;
	while (node && !node->next)
		node = node->parent;
	return node ? node->next : NULL;
}

uint32_t node_pid(const struct node *node)
{
	size_t best = 0;

	for (size_t i = 1; i < NR_NODE_PIDS; i++)
		best = node->pids[i].weight > node->pids[best].weight ? i : best;
	return node->pids[best].pid;
}

static const struct link *parent_of(const struct walk *walk, const struct link *link)
{
	return link->parent == NO_LINK ? NULL : &walk->links[link->parent];
}

static bool is_queue(const struct link *link)
{
	return link->kind == LINK_WORKER || link->kind == LINK_LOCK || link->kind == LINK_THREAD;
}

/* It waited for several others, none of which took long. */
static bool is_crowded(const struct link *link)
{
	return is_queue(link) && link->longest_turn_ns < LONG_TURN_NS &&
	       link->longest_turn_ns < link->length_ns * 2 / 3;
}

/* The callee is quick, but is asked again and again for one request. */
static bool is_one_of_many_calls(const struct walk *walk, const struct link *link)
{
	const struct link *parent = parent_of(walk, link);

	return link->kind == LINK_CALL && link->length_ns < QUICK_CALL_NS &&
	       (parent ? !is_crowded(parent) && parent->nr_calls >= MANY_CALLS
		       : walk->nr_calls >= MANY_CALLS);
}

/* No request is meant to spend its time on these. */
static bool is_never_ordinary(const struct walk *walk, const struct link *leaf)
{
	const struct link *parent = parent_of(walk, leaf);

	if (leaf->kind == LINK_DISK || leaf->kind == LINK_DNS || leaf->kind == LINK_PAGE_FAULT)
		return leaf->length_ns >= SLOW_DEVICE_NS;
	return leaf->kind == LINK_QUOTA || leaf->kind == LINK_GC || leaf->kind == LINK_STOPPED ||
	       leaf->kind == LINK_RETRANSMIT || leaf->kind == LINK_DELAYED_ACK ||
	       (parent && parent->kind == LINK_RUN_QUEUE);
}

/* A holder that is idle explains nothing, but the request did wait for it. */
static bool blames_idle_holder(const struct link *link, const struct link *leaf)
{
	return leaf->kind == LINK_IDLE && (link->kind == LINK_WORKER || link->kind == LINK_LOCK);
}

/*
 * The link that is out of the ordinary, if the leaf's own work is not: the innermost queue that is
 * too narrow or call that is made too often, or else the outermost that left its work to a child.
 */
static const struct link *find_blame(const struct cause_tree *tree, const struct walk *walk,
				     const struct link *leaf)
{
	const struct link *parent = NULL;

	if (is_never_ordinary(walk, leaf))
		return NULL;
	for (const struct link *link = leaf; link; link = parent_of(walk, link)) {
		if (blames_idle_holder(link, leaf))
			return link;
		if (tree->of_command)
			continue;
		if ((link != leaf && is_crowded(link)) || is_one_of_many_calls(walk, link))
			return link;
		parent = link->kind == LINK_CHILD && link != leaf ? link : parent;
	}
	return parent;
}

bool walk_is_long_poll(const struct walk *walk)
{
	uint64_t meant_ns = 0, all_ns = 0;

	for (const struct link *leaf = walk->links; leaf < walk->links + walk->nr_links; leaf++) {
		const struct link *link = leaf->kind == LINK_IDLE ? leaf : NULL;

		while (link && !blames_idle_holder(link, leaf))
			link = parent_of(walk, link);
		meant_ns += leaf->kind == LINK_IDLE && !link ? leaf->ns : 0;
		all_ns += leaf->ns;
	}
	return meant_ns > all_ns / 2;
}

static const char *comm_of(const struct link *link)
{
	return link->thread ? link->thread->process_comm : "";
}

static bool is_like(const struct node *node, const struct link *link, bool is_blamed)
{
	return node->kind == link->kind && node->is_blamed == is_blamed &&
	       !strcmp(node->comm, comm_of(link)) && !strcmp(node->object, link->object ?: "");
}

/* Waits for many different files are one cause, which has no file. Apart, each would be small. */
static uint64_t file_to_name(const struct node *parent, const struct link *link, bool is_blamed)
{
	size_t nr_named = 0;

	for (const struct node *node = parent->children; link->file && node; node = node->next) {
		if (!is_like(node, link, is_blamed) || !has_time(node))
			continue;
		if (node->file == link->file)
			return link->file;
		nr_named++;
	}
	return nr_named < (link->length_ns < SLOW_DEVICE_NS ? MAX_FILES : MAX_SLOW_FILES)
		       ? link->file
		       : 0;
}

/* In a full tree, a link that has no node yet is unexplained. */
static struct node *child_for(struct cause_tree *tree, struct node *parent, const struct link *link,
			      bool is_blamed)
{
	uint64_t file = file_to_name(parent, link, is_blamed);
	struct node *node;

	for (node = parent->children; node; node = node->next) {
		if (node->file == file && is_like(node, link, is_blamed))
			return node;
	}
	if (tree->nr_nodes >= MAX_NODES && link != &unexplained)
		return child_for(tree, parent, &unexplained, false);
	node = calloc(1, sizeof(*node));
	if (!node)
		return NULL;
	*node = (struct node){
		parent, NULL, parent->children, link->kind, is_blamed, .file = file
	};
	snprintf(node->comm, sizeof(node->comm), "%s", comm_of(link));
	parent->children = node;
	tree->nr_nodes++;
	node->object = strdup(link->object ?: "");
	return node->object ? node : NULL;
}

/* A newcomer takes the place of the lightest, and its weight too, as in the Space-Saving sketch. */
static void add_pid(struct node *node, uint32_t pid, double weight)
{
	size_t at = 0;

	for (size_t i = 0; i < NR_NODE_PIDS && node->pids[at].pid != pid; i++) {
		if (node->pids[i].pid == pid || node->pids[i].weight < node->pids[at].weight)
			at = i;
	}
	node->pids[at].pid = pid;
	node->pids[at].weight += weight;
}

static double weight_of(const struct weighted_stack *entry)
{
	return entry->weight[CLASS_SLOW] + entry->weight[CLASS_TYPICAL] / MAX_NODE_STACKS;
}

static int add_stack(struct node *node, const struct stack *stack, enum request_class class,
		     double weight)
{
	struct weighted_stack *entry = NULL;

	if (!node->stacks)
		node->stacks = calloc(MAX_NODE_STACKS, sizeof(*node->stacks));
	if (!node->stacks)
		return -ENOMEM;
	for (size_t i = 0; i < node->nr_stacks && !(entry && entry->stack == stack); i++) {
		if (!entry || node->stacks[i].stack == stack ||
		    weight_of(&node->stacks[i]) < weight_of(entry))
			entry = &node->stacks[i];
	}
	if (!entry || (entry->stack != stack && node->nr_stacks < MAX_NODE_STACKS))
		entry = &node->stacks[node->nr_stacks++];
	if (entry->stack != stack)
		*entry = (struct weighted_stack){ .stack = stack };
	entry->weight[class] += weight;
	return 0;
}

static int add_link(struct node *node, const struct link *link, const struct link *leaf,
		    enum request_class class, double weight)
{
	double ns = (double)leaf->ns * weight;

	node->total_ns[class] += ns;
	node->is_inferred = link->is_inferred;
	if (link->thread)
		add_pid(node, link->thread->pid, class == CLASS_SLOW ? ns : ns / NR_NODE_PIDS);
	if (!link->stack || !link->stack->depth)
		return 0;
	return add_stack(node, link->stack, class,
			 link->nr_samples ? link->nr_samples * SAMPLE_NS * weight : ns);
}

/* Sets *@node to the leaf's. */
static int add_chain(struct cause_tree *tree, const struct walk *walk, const struct link *leaf,
		     enum request_class class, double weight, struct node **node)
{
	const struct link *blamed = find_blame(tree, walk, leaf), *chain[MAX_CHAIN];
	size_t length = 0;
	int err = 0;

	for (const struct link *link = leaf; link && length < MAX_CHAIN;
	     link = parent_of(walk, link))
		chain[length++] = link;
	*node = &tree->root;
	(*node)->total_ns[class] += (double)leaf->ns * weight;
	while (!err && length--) {
		const struct link *link = chain[length];

		*node = child_for(tree, *node, link, link == blamed);
		if (!*node)
			return -ENOMEM;
		if ((*node)->kind != link->kind) {
			link = &unexplained;
			length = 0;
		}
		err = add_link(*node, link, leaf, class, weight);
	}
	if (!err)
		(*node)->own_ns[class] += (double)leaf->ns * weight;
	return err;
}

int cause_tree_add(struct cause_tree *tree, const struct walk *walk, enum request_class class,
		   double weight, const struct node **heaviest)
{
	int err = 0;

	*heaviest = NULL;
	for (struct node *node = tree->root.children; node; node = node_next(node, true))
		node->request_ns = 0;
	for (size_t i = 0; !err && i < walk->nr_links; i++) {
		const struct link *leaf = &walk->links[i];
		struct node *node;

		if (!leaf->ns)
			continue;
		err = add_chain(tree, walk, leaf, class, weight, &node);
		if (err)
			break;
		node->request_ns += (double)leaf->ns;
		if (!*heaviest || node->request_ns > (*heaviest)->request_ns)
			*heaviest = node;
	}
	return err;
}

static void merge_classes(double by_class[NR_REQUEST_CLASSES])
{
	by_class[CLASS_SLOW] += by_class[CLASS_TYPICAL];
	by_class[CLASS_TYPICAL] = 0;
}

void cause_tree_merge_classes(struct cause_tree *tree)
{
	for (struct node *node = &tree->root; node; node = node_next(node, true)) {
		merge_classes(node->own_ns);
		merge_classes(node->total_ns);
		for (size_t i = 0; i < node->nr_stacks; i++)
			merge_classes(node->stacks[i].weight);
	}
}

static void free_children(struct cause_tree *tree, struct node *parent, bool all)
{
	for (struct node **link = &parent->children, *node; (node = *link);) {
		bool is_unused = all || node->quiet_intervals > MAX_QUIET_INTERVALS ||
				 (node->quiet_intervals && tree->nr_nodes > MAX_NODES / 2);

		free_children(tree, node, is_unused);
		if (!is_unused) {
			link = &node->next;
			continue;
		}
		*link = node->next;
		free(node->object);
		free(node->stacks);
		free(node);
		tree->nr_nodes--;
	}
}

void cause_tree_advance(struct cause_tree *tree)
{
	for (struct node *node = &tree->root; node; node = node_next(node, true)) {
		node->quiet_intervals = has_time(node) ? 0 : node->quiet_intervals + 1;
		memset(node->own_ns, 0, sizeof(node->own_ns));
		memset(node->total_ns, 0, sizeof(node->total_ns));
		for (size_t i = 0; i < NR_NODE_PIDS; i++)
			node->pids[i].weight *= DECAY;
		for (size_t i = 0; i < node->nr_stacks; i++) {
			node->stacks[i].weight[CLASS_SLOW] *= DECAY;
			node->stacks[i].weight[CLASS_TYPICAL] *= DECAY;
			stack_keep(node->stacks[i].stack);
		}
	}
	free_children(tree, &tree->root, false);
}

void cause_tree_clear(struct cause_tree *tree)
{
	free_children(tree, &tree->root, true);
}
