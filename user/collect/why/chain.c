// SPDX-License-Identifier: MIT
#include "collect/why/chain.h"

#include "collect/why/wait_code.h"
#include "model/stack_code.h"
#include "util.h"

#define MAX_CHAIN 64
#define MAX_STACKS 64
#define SENTENCE_SIZE 1024
/* Of a part's samples, for a function to stand for it. */
#define COMMON_SHARE 0.6
/* Of a node's time, for a function to get a part of its own. */
#define MIN_PART_SHARE 0.1

static const struct {
	const char *kind;
	const char *alone;    /* where the chain ends in it */
	const char *leads_on; /* goes on with the next link's process */
	const char *before_code;
} words[NR_LINK_KINDS] = {
	[LINK_CALL] = { "remote-peer", "waiting for", "waiting for", ", called from" },
	[LINK_LOCK] = { "lock", "waiting for a lock", "waiting for a lock", ", in" },
	[LINK_THREAD] = { "pool", "waiting for another thread", "waiting for", ", in" },
	[LINK_CHILD] = { "pool", "waiting for a child", "waiting for its child", ", in" },
	[LINK_WORKER] = { "pool", "waiting for its turn", "waiting for its turn in", NULL },
	[LINK_CLIENT] = { "remote-peer", "idle, waiting for its client",
			  "idle, waiting for its client", NULL },
	[LINK_RUN_QUEUE] = { "run-queue", "waiting for a CPU", "waiting for a CPU taken by", NULL },
	[LINK_RUNNING] = { "slow-code", "running", NULL, " in" },
	[LINK_GC] = { "gc", "collecting garbage", NULL, ", in" },
	[LINK_QUOTA] = { "cpu-quota", "held back by a CPU quota", NULL, ", in" },
	[LINK_DISK] = { "disk", "waiting for a disk", NULL, ", in" },
	[LINK_PAGE_FAULT] = { "page-fault", "waiting for a page of memory", NULL, ", in" },
	[LINK_SLEEP] = { "sleep", "sleeping", NULL, " in" },
	[LINK_STOPPED] = { "stopped", "stopped", NULL, " in" },
	[LINK_DNS] = { "dns", "waiting for a DNS lookup", NULL, ", called from" },
	[LINK_CONNECT] = { "remote-peer", "waiting to connect to", NULL, ", called from" },
	[LINK_NETWORK] = { "network", "waiting for data to cross the network", NULL, NULL },
	[LINK_RETRANSMIT] = { "retransmit", "waiting for TCP to resend", NULL, NULL },
	[LINK_DELAYED_ACK] = { "retransmit", "waiting for a delayed ACK, for want of TCP_NODELAY",
			       NULL, NULL },
	[LINK_IDLE] = { "idle", "waiting for something to happen", NULL, NULL },
	[LINK_UNEXPLAINED] = { "unexplained", "doing what asp could not see", NULL, ", in" },
};

static enum request_class class_to_show(const struct node *node)
{
	for (size_t i = 0; i < node->nr_stacks; i++) {
		if (node->stacks[i].weight[CLASS_SLOW] > 0)
			return CLASS_SLOW;
	}
	return CLASS_TYPICAL;
}

/* Stacks of a node that are still in the running. */
struct candidates {
	const struct weighted_stack *items[MAX_STACKS];
	size_t nr;
	enum request_class class;
};

static double weight_with(const struct candidates *all, size_t depth, const struct frame *frame)
{
	double weight = 0;

	for (size_t i = 0; i < all->nr; i++) {
		const struct stack *stack = all->items[i]->stack;

		if (!frame ||
		    (depth < stack->depth && frame_same_function(stack->frames[depth], frame)))
			weight += all->items[i]->weight[all->class];
	}
	return weight;
}

/* Goes down the call tree, always into the heaviest callee, to the stack that is left. */
static void follow_heavy_path(struct candidates *all, struct code_part *part)
{
	double total = weight_with(all, 0, NULL);
	size_t common = 0;

	for (size_t depth = 0; all->nr; depth++) {
		const struct weighted_stack *best = NULL;
		double most = -1;
		size_t nr = 0;

		for (size_t i = 0; i < all->nr; i++) {
			const struct weighted_stack *each = all->items[i];
			double weight =
				depth < each->stack->depth
					? weight_with(all, depth, each->stack->frames[depth])
					: -1;

			if (weight > most || (weight == most && best &&
					      each->weight[all->class] > best->weight[all->class]))
				best = each, most = weight;
		}
		if (!best)
			break;
		part->stack = best->stack;
		common = most >= COMMON_SHARE * total ? depth + 1 : common;
		for (size_t i = 0; i < all->nr; i++) {
			const struct stack *stack = all->items[i]->stack;

			if (depth < stack->depth &&
			    frame_same_function(stack->frames[depth], best->stack->frames[depth]))
				all->items[nr++] = all->items[i];
		}
		all->nr = nr;
	}
	if (part->stack) {
		struct stack shared = { common, .frames = part->stack->frames };

		part->frame = stack_telling_frame(stack_has_code(&shared) ? &shared : part->stack);
	}
}

/* Native code on a CPU is spread over too many small functions to split it by them. */
static bool go_together(const struct node *node, const struct stack *a, const struct stack *b)
{
	const struct frame *first = stack_caller(a), *second = stack_caller(b);

	if (!words[node->kind].before_code)
		return true;
	if (node->kind == LINK_RUNNING || node->kind == LINK_GC || node->kind == LINK_QUOTA) {
		if (!stack_has_own_source(a) && !stack_has_own_source(b))
			return true;
	}
	return frame_same_function(first, second);
}

/* Takes the stacks that go with @model out of @left, and makes a part of them. */
static struct code_part take_part(const struct node *node, struct candidates *left,
				  const struct stack *model)
{
	struct candidates taken = { .class = left->class };
	struct code_part part = {};
	size_t nr = 0;

	for (size_t i = 0; i < left->nr; i++) {
		const struct weighted_stack *each = left->items[i];

		if (!go_together(node, model, each->stack)) {
			left->items[nr++] = each;
			continue;
		}
		taken.items[taken.nr++] = each;
		part.share[CLASS_SLOW] += each->weight[CLASS_SLOW];
		part.share[CLASS_TYPICAL] += each->weight[CLASS_TYPICAL];
	}
	left->nr = nr;
	follow_heavy_path(&taken, &part);
	return part;
}

static int larger_first(const void *a, const void *b, void *class)
{
	double left = ((const struct code_part *)a)->share[*(enum request_class *)class];
	double right = ((const struct code_part *)b)->share[*(enum request_class *)class];

	return (left < right) - (left > right);
}

/* The parts that are kept share out the time of those that are not, and of what had no stack. */
static void make_shares(struct code_part *parts, size_t nr, enum request_class class)
{
	double total = 0;

	for (size_t i = 0; i < nr; i++)
		total += parts[i].share[class];
	for (size_t i = 0; i < nr; i++)
		parts[i].share[class] = total > 0 ? parts[i].share[class] / total : !i;
}

size_t node_code_parts(const struct node *node, struct code_part parts[MAX_CODE_PARTS])
{
	struct candidates left = { .class = class_to_show(node) };
	struct code_part all[MAX_STACKS] = {};
	size_t nr_all = 0, nr = 1;
	double total;

	for (size_t i = 0; i < node->nr_stacks && left.nr < MAX_STACKS; i++) {
		if (stack_has_code(node->stacks[i].stack))
			left.items[left.nr++] = &node->stacks[i];
	}
	total = weight_with(&left, 0, NULL);
	while (left.nr)
		all[nr_all++] = take_part(node, &left, left.items[0]->stack);
	qsort_r(all, nr_all, sizeof(*all), larger_first, &left.class);
	while (nr < MAX_CODE_PARTS && nr < nr_all &&
	       all[nr].share[left.class] >= MIN_PART_SHARE * total)
		nr++;
	memcpy(parts, all, nr * sizeof(*parts));
	make_shares(parts, nr, CLASS_SLOW);
	make_shares(parts, nr, CLASS_TYPICAL);
	return nr;
}

static double time_to_show(const double ns[NR_REQUEST_CLASSES], const struct node *top)
{
	return ns[top->total_ns[CLASS_SLOW] > 0 ? CLASS_SLOW : CLASS_TYPICAL];
}

const struct node *node_heaviest_leaf(const struct node *top)
{
	const struct node *node = top, *end = node_next(top, false), *best = top;

	for (; node != end; node = node_next(node, true)) {
		if (time_to_show(node->own_ns, top) > time_to_show(best->own_ns, top))
			best = node;
	}
	return best;
}

static void put_object(char *text, size_t size, const struct chain_context *context,
		       const struct node *node)
{
	if (node->file)
		context->file_path(context->ctx, node->file, text, size);
	else
		snprintf(text, size, "%s", node->object);
}

static void add_process(char *text, const struct node *node, const struct node *next)
{
	uint32_t pid = node_pid(next);

	if (!pid)
		text_append(text, SENTENCE_SIZE, " a process");
	else if (pid == node_pid(node) && (node->kind == LINK_LOCK || node->kind == LINK_THREAD))
		text_append(text, SENTENCE_SIZE, " another thread");
	else
		text_append(text, SENTENCE_SIZE, " %s (%u)", next->comm, pid);
}

static void make_sentence(char *text, const struct chain_context *context, const struct node *node,
			  const struct node *next, const struct frame *frame)
{
	const char *before_object = node->kind == LINK_CALL && next ? " at"
				    : node->kind == LINK_DNS        ? ","
				    : node->kind == LINK_CALL       ? ""
				    : node->kind == LINK_CONNECT    ? ""
								    : " on";
	char object[sizeof(((struct cause *)NULL)->object)];

	put_object(object, sizeof(object), context, node);
	snprintf(text, SENTENCE_SIZE, "%s",
		 next ? words[node->kind].leads_on : words[node->kind].alone);
	if (node->is_blamed && next && node->kind != LINK_CHILD && next->kind != LINK_IDLE)
		snprintf(text, SENTENCE_SIZE, "queueing%s",
			 words[node->kind].leads_on + strlen("waiting"));
	if (node->kind == LINK_CALL && node->is_blamed)
		snprintf(text, SENTENCE_SIZE, "making many quick calls to");
	if (next && node->kind == LINK_CALL)
		add_process(text, node, next);
	if (*object)
		text_append(text, SENTENCE_SIZE, "%s %s", before_object, object);
	if (next && node->kind == LINK_LOCK)
		text_append(text, SENTENCE_SIZE,
			    node->is_inferred ? " probably held by" : " held by");
	if (next && node->kind != LINK_CALL)
		add_process(text, node, next);
	if (!frame || !words[node->kind].before_code)
		return;
	text_append(text, SENTENCE_SIZE, "%s ", words[node->kind].before_code);
	frame_describe(text + strlen(text), SENTENCE_SIZE - strlen(text), frame);
}

static const char *kind_of(const struct node *blamed, const struct node *leaf)
{
	if (blamed->kind == LINK_CALL && blamed->is_blamed)
		return "many-calls";
	if (blamed->kind == LINK_CHILD || blamed == leaf)
		return words[leaf->parent && leaf->parent->kind == LINK_RUN_QUEUE ? LINK_RUN_QUEUE
										  : leaf->kind]
			.kind;
	return words[blamed->kind].kind;
}

int cause_describe(struct cause *cause, const struct chain_context *context,
		   const struct node *leaf, const struct code_part *part)
{
	const struct frame *sentences[MAX_CHAIN];
	const struct node *blamed = leaf, *next = NULL;
	size_t first = MAX_CHAIN;

	*cause = (struct cause){ .frames = part->stack };
	for (const struct node *node = leaf; node->parent && first;
	     next = node, node = node->parent) {
		struct code_part parts[MAX_CODE_PARTS] = { *part };
		char text[SENTENCE_SIZE];

		if (node != leaf)
			node_code_parts(node, parts);
		make_sentence(text, context, node, next, parts->frame);
		sentences[--first] = stack_pool_frame(
			context->pool, &(struct frame){ text, .module = node->comm });
		if (!sentences[first])
			return -ENOMEM;
		/* A pool has no code of its own: what matters is what keeps its workers. */
		if (blamed == leaf && parts->stack &&
		    (node->is_blamed ||
		     (node->parent->is_blamed && node->parent->kind == LINK_WORKER)))
			cause->frames = parts->stack;
		blamed = node->is_blamed ? node : blamed;
		cause->is_queued |= node->kind == LINK_WORKER || node->kind == LINK_LOCK ||
				    node->kind == LINK_RUN_QUEUE;
	}
	cause->kind = kind_of(blamed, leaf);
	cause->pid = node_pid(blamed);
	cause->comm = cause->pid ? blamed->comm : NULL;
	put_object(cause->object, sizeof(cause->object), context, blamed);
	cause->chain = stack_pool_stack(context->pool, sentences + first, MAX_CHAIN - first);
	return cause->chain ? 0 : -ENOMEM;
}
