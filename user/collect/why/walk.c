// SPDX-License-Identifier: MIT
/* Starts a walk, bounds it, and keeps its links. */
#include "collect/why/walk_private.h"

#define MAX_DEPTH 24
#define MAX_HOLDERS 500
#define MAX_REQUEST_STEPS 20000
#define MAX_THREAD_STEPS 1000000
/* A new leaf is merged with one like it among the last few. */
#define LEAVES_COMPARED 6

bool trail_step(struct trail trail)
{
	return trail.depth < MAX_DEPTH && trail.nr_holders < MAX_HOLDERS &&
	       ++trail.walk->nr_steps < trail.walk->last_step && !trail.walk->err;
}

const struct thread_history *trail_thread(struct trail trail, uint32_t tid)
{
	return history_thread(trail.walk->history, tid);
}

static void add_visit(struct trail trail, int link, struct stretch stretch)
{
	struct walk *walk = trail.walk;

	walk->err =
		walk->err ?: array_reserve(walk->visits, walk->visit_capacity, walk->nr_visits + 1);
	if (!walk->err && stretch_length(stretch))
		walk->visits[walk->nr_visits++] =
			(struct visit){ stretch.from_ns, stretch.to_ns, link, trail.depth };
}

static int add_link(struct trail trail, struct link link, struct stretch stretch)
{
	struct walk *walk = trail.walk;

	walk->err = walk->err ?: array_reserve(walk->links, walk->capacity, walk->nr_links + 1);
	if (walk->err)
		return NO_LINK;
	link.parent = trail.link;
	link.length_ns = link.length_ns ?: stretch_length(stretch);
	walk->links[walk->nr_links] = link;
	add_visit(trail, (int)walk->nr_links, stretch);
	return (int)walk->nr_links++;
}

static void count_call(struct trail trail, const struct link *link)
{
	struct walk *walk = trail.walk;

	if (link->kind == LINK_CALL)
		++*(trail.link == NO_LINK ? &walk->nr_calls : &walk->links[trail.link].nr_calls);
}

struct trail trail_extend(struct trail trail, struct link link, struct stretch stretch)
{
	count_call(trail, &link);
	return (struct trail){ trail.walk, add_link(trail, link, stretch), trail.depth + 1,
			       .nr_holders = trail.nr_holders };
}

static bool is_like(const struct link *a, const struct link *b)
{
	return a->ns && a->kind == b->kind && a->thread == b->thread && a->stack == b->stack &&
	       a->object == b->object && a->file == b->file;
}

void trail_end(struct trail trail, struct link link, struct stretch stretch)
{
	struct walk *walk = trail.walk;

	link.ns = stretch_length(stretch);
	if (!link.ns)
		return;
	count_call(trail, &link);
	for (size_t i = walk->nr_links; i && walk->nr_links - i < LEAVES_COMPARED; i--) {
		struct link *other = &walk->links[i - 1];

		if (other->parent != trail.link || !is_like(other, &link))
			continue;
		other->ns += link.ns;
		other->nr_samples += link.nr_samples;
		other->length_ns = MAX(other->length_ns, link.length_ns ?: link.ns);
		add_visit(trail, (int)i - 1, stretch);
		return;
	}
	add_link(trail, link, stretch);
}

void trail_note_turn(struct trail trail, uint64_t ns)
{
	struct link *link = trail.link == NO_LINK ? NULL : &trail.walk->links[trail.link];

	if (link)
		link->longest_turn_ns = MAX(link->longest_turn_ns, ns);
}

bool trail_has_passed(struct trail trail, const struct thread_history *thread)
{
	for (int at = trail.link; at != NO_LINK; at = trail.walk->links[at].parent) {
		const struct link *link = &trail.walk->links[at];

		if (link->thread == thread && link->kind != LINK_WORKER && link->kind != LINK_CHILD)
			return true;
	}
	return false;
}

static struct trail begin(struct walk *walk, uint64_t max_steps)
{
	walk->nr_links = walk->nr_visits = walk->nr_calls = 0;
	walk->last_step = walk->nr_steps + max_steps;
	return (struct trail){ walk, .link = NO_LINK };
}

int walk_request(struct walk *walk, const struct request *request, uint64_t from_ns)
{
	const struct connection *connection = request->connection;

	walk->may_block =
		connection->pushes || !(request->method || request->status || request->is_opaque);
	explain_request(begin(walk, MAX_REQUEST_STEPS), request,
			(struct stretch){ MIN(from_ns, request->end_ns), request->end_ns });
	return walk->err;
}

int walk_whole_thread(struct walk *walk, uint32_t tid, uint64_t from_ns, uint64_t to_ns)
{
	walk->may_block = false;
	explain_thread(begin(walk, MAX_THREAD_STEPS), history_thread(walk->history, tid),
		       (struct stretch){ from_ns, to_ns });
	return walk->err;
}
