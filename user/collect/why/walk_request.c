// SPDX-License-Identifier: MIT
/*
 * Explains a request by its sockets. A thread that serves one request at a time does nothing else
 * meanwhile, so its whole history counts. One that serves many is followed from message to message.
 */
#include "collect/why/parks.h"
#include "collect/why/walk_private.h"
#include "model/stack_code.h"

/* A request that is read this soon has not waited for anyone else. */
#define PROMPT_NS (100 * NSEC_PER_USEC)
/* A scheduler sleeps for less than this before it takes a task from another thread. */
#define BACK_OFF_NS (200 * NSEC_PER_USEC)

static bool is_reply(const struct transfer *transfer)
{
	return transfer->event == MESSAGE_WRITTEN && transfer->connection->is_server &&
	       !(transfer->flags & MESSAGE_IS_END);
}

static bool serves_another(const struct transfer *transfer, const struct request *request)
{
	return transfer->connection->is_server && transfer->connection != request->connection &&
	       !(transfer->flags & MESSAGE_IS_END);
}

/* The request waited for @thread to be done with others, each of which ends in a reply. */
static void explain_queueing(struct trail trail, const struct thread_history *thread,
			     struct stretch stretch)
{
	const struct connection *served = NULL;
	uint64_t turn_end_ns = stretch.to_ns;
	size_t i = thread ? timeline_before(thread->transfers, stretch.to_ns) : 0;
	const struct past_wait *wait;

	if (!thread || stretch_length(stretch) < PROMPT_NS) {
		explain_thread(trail, thread, stretch);
		return;
	}
	/* One that was asleep when the request came was free. */
	wait = thread->waits.items + timeline_before(thread->waits, stretch.from_ns);
	if (wait > thread->waits.items && wait[-1].woken_ns >= stretch.from_ns &&
	    wait[-1].woken_ns < stretch.from_ns + PROMPT_NS &&
	    (!i || thread->transfers.items[i - 1].time_ns < stretch.from_ns)) {
		explain_thread(trail, thread, stretch);
		return;
	}
	trail = trail_extend(trail, (struct link){ .kind = LINK_WORKER, .thread = thread },
			     stretch);
	for (; i && thread->transfers.items[i - 1].time_ns > stretch.from_ns && trail_step(trail);
	     i--) {
		const struct transfer *each = &thread->transfers.items[i - 1];

		if (!is_reply(each) ||
		    (each->connection == served && turn_end_ns - each->time_ns < PROMPT_NS))
			continue;
		trail_note_turn(trail, turn_end_ns - each->time_ns);
		turn_end_ns = each->time_ns;
		served = each->connection;
	}
	/* The first turn began before the request came. */
	trail_note_turn(trail, turn_end_ns - stretch.from_ns);
	explain_thread(trail, thread, stretch);
}

static bool is_dedicated(struct trail trail, const struct thread_history *thread,
			 const struct request *request)
{
	size_t end = timeline_before(thread->transfers, request->replied_ns);

	if (thread->schedules_tasks || (request->reader && request->reader != thread->tid))
		return false;
	for (size_t i = timeline_before(thread->transfers, request->read_ns); i < end; i++) {
		if (serves_another(&thread->transfers.items[i], request) || !trail_step(trail))
			return false;
	}
	return true;
}

/* The last wait before @stretch ends in which @thread had nothing to do, if it reaches into it. */
static const struct past_wait *
last_idle_wait(struct trail trail, const struct thread_history *thread, struct stretch stretch)
{
	for (size_t i = timeline_before(thread->waits, stretch.to_ns);
	     i && thread->waits.items[i - 1].woken_ns > stretch.from_ns && trail_step(trail); i--) {
		const struct past_wait *wait = &thread->waits.items[i - 1];

		if (wait->flags & WAIT_IN_EVENT_LOOP ||
		    (thread->schedules_tasks &&
		     (wait->reason == WAIT_CONDITION || wait->reason == WAIT_LOCK ||
		      (wait->reason == WAIT_TIMER &&
		       wait->woken_ns - wait->start_ns > BACK_OFF_NS) ||
		      wait->flags & WAIT_IS_FIRST)))
			return wait;
	}
	return NULL;
}

/* What a thread that serves many requests did in a stretch, as it bears on one of them. */
struct activity {
	const struct transfer *reply; /* the last to a call, that no other write followed from */
	uint64_t own_since_ns;        /* when it was last done with another request */
};

static struct activity find_activity(struct trail trail, const struct thread_history *thread,
				     const struct request *request, struct stretch stretch)
{
	const struct connection *written = NULL;
	struct activity activity = {};
	unsigned int nr_writes = 0;

	for (size_t i = timeline_before(thread->transfers, stretch.to_ns);
	     i && thread->transfers.items[i - 1].time_ns > stretch.from_ns && trail_step(trail);
	     i--) {
		const struct transfer *each = &thread->transfers.items[i - 1], *call;

		if (each->connection == request->connection || each->flags & MESSAGE_IS_END)
			continue;
		if (each->event == MESSAGE_WRITTEN) {
			nr_writes += !written || each->connection != written;
			written = each->connection;
			if (!activity.own_since_ns && is_reply(each))
				activity.own_since_ns = each->time_ns;
		} else if (each->arrived_ns && nr_writes) {
			nr_writes--;
			written = NULL;
		} else if (each->arrived_ns && !each->connection->is_server) {
			call = transfer_call(each);
			if (call && call->tid && call->time_ns >= request->read_ns) {
				activity.reply = each;
				break;
			}
		}
	}
	return activity;
}

/* The thread's sleep says nothing of the request, and neither does its stack. But what ended it
 * does. */
static void explain_idleness(struct trail trail, const struct thread_history *thread,
			     const struct past_wait *wait, struct stretch stretch)
{
	struct blocking blocking = { thread, wait, MIN(wait->start_ns, stretch.from_ns),
				     .serves_many = true };

	explain_blocking(trail, &blocking, stretch);
}

void explain_shared_handling(struct trail trail, const struct thread_history *thread,
			     const struct request *request, struct stretch stretch)
{
	while (thread && stretch_length(stretch) && trail_step(trail)) {
		const struct past_wait *idle = last_idle_wait(trail, thread, stretch);
		struct stretch awake = { idle ? MIN(idle->woken_ns, stretch.to_ns)
					      : stretch.from_ns,
					 stretch.to_ns };
		struct activity activity = find_activity(trail, thread, request, awake);
		const struct transfer *reply = activity.reply, *call;
		const struct thread_history *waker =
			idle ? trail_thread(trail, idle->waker_tid) : NULL;
		const struct park *park = last_park(trail, request, stretch);
		uint64_t own_ns =
			MAX(activity.own_since_ns, reply ? reply->time_ns + 1 : awake.from_ns);
		struct wake_up wake_up = { thread, idle, reply,
					   !reply && waker && waker->pid == thread->pid &&
						   thread->schedules_tasks };

		explain_thread(trail, thread, take_from(&stretch, park_end_ns(park, own_ns)));
		if (explain_park(trail, request, park, &wake_up, &stretch)) {
			thread = wake_up.thread;
			continue;
		}
		explain_queueing(trail, thread,
				 take_from(&stretch, reply ? reply->arrived_ns : awake.from_ns));
		call = reply ? transfer_call(reply) : NULL;
		if (call) {
			thread = trail_thread(trail, call->tid);
			explain_reply(trail,
				      (struct link){ .kind = LINK_CALL,
						     .thread = thread,
						     .stack = park_caller(park, reply) },
				      reply, take_from(&stretch, call->time_ns));
		} else if (waker && waker->pid == thread->pid && thread->schedules_tasks) {
			thread = waker;
		} else if (idle) {
			reply = find_activity(trail, thread, request, stretch).reply;
			explain_idleness(trail, thread, idle,
					 take_from(&stretch, reply ? reply->time_ns + 1 : 0));
		}
	}
	leave_unexplained(trail, thread, stretch);
}

/* How likely it is that a thread in @wait is holding up a request. */
static int suspicion(struct trail trail, const struct thread_history *thread,
		     const struct past_wait *wait)
{
	const struct stack *stack = thread_wait_stack(thread, wait);
	enum wait_purpose purpose = stack_wait_purpose(stack);

	if (wait->reason >= WAIT_STOPPED && wait->reason <= WAIT_FROZEN)
		return 5;
	if (wait->reason >= WAIT_DISK && wait->reason <= WAIT_MOUNT)
		return 4;
	if (purpose == PURPOSE_NOTIFICATION || thread->schedules_tasks)
		return 0;
	if (wait->reason == WAIT_LOCK ||
	    (purpose == PURPOSE_LOCK && (wait->reason == WAIT_POLL || stack_has_own_source(stack))))
		return 3;
	if ((wait->reason == WAIT_NETWORK || wait->reason == WAIT_POLL) &&
	    !(wait->flags & WAIT_IN_EVENT_LOOP) && unanswered_call(trail, thread, wait->start_ns))
		return 2;
	return wait->reason == WAIT_CONDITION && purpose != PURPOSE_SLEEP && stack &&
	       stack_has_own_source(stack);
}

/* For a request that no thread is known to have: the one in @pid that looks most stuck, if any. */
static const struct thread_history *find_stuck_thread(struct trail trail, uint32_t pid,
						      const struct request *request)
{
	const struct thread_history *found = NULL, *only = NULL, *leader = trail_thread(trail, pid);
	int most = 0, nr_threads = 0;

	for (const struct thread_history *each = trail.walk->history->threads; each;
	     each = each->hh.next) {
		size_t end = timeline_before(each->waits, request->end_ns);
		const struct past_wait *wait = end ? &each->waits.items[end - 1] : NULL;
		int level;

		/* Its master may be all that is known of a pool of processes. */
		if (each->pid != pid && !(request->connection->is_unclaimed && leader &&
					  !strcmp(each->process_comm, leader->process_comm)))
			continue;
		only = nr_threads++ ? NULL : each;
		if (!wait || wait->woken_ns < request->end_ns ||
		    wait->start_ns > request->start_ns + request_length(request) / 2 ||
		    (request->reader && wait->start_ns < request->read_ns))
			continue;
		level = suspicion(trail, each, wait);
		found = level > most ? each : found;
		most = MAX(most, level);
	}
	return found ?: only;
}

/* An event loop makes its call right after it has read the request that needs it. */
static const struct connection *call_made_for(const struct thread_history *thread,
					      const struct request *request)
{
	for (size_t i = timeline_before(thread->transfers, request->read_ns + 1);
	     i < thread->transfers.nr; i++) {
		const struct transfer *each = &thread->transfers.items[i];
		const struct connection *call = each->connection;

		if (call == request->connection ||
		    (each->event == MESSAGE_CONNECTING && call->replaced_ns))
			continue;
		return connection_has_open_call(call) ? call : NULL;
	}
	return NULL;
}

static void explain_unanswered(struct trail trail, const struct request *request,
			       struct stretch stretch)
{
	const struct thread_history *reader = trail_thread(trail, request->reader), *stuck;
	const struct connection *call = reader ? call_made_for(reader, request) : NULL;
	bool is_alone = reader && is_dedicated(trail, reader, request);
	const struct park *park = last_park(trail, request, stretch);

	if (!stretch_length(stretch) || explain_open_park(trail, request, park, stretch))
		return;
	if (is_alone && !last_idle_wait(trail, reader, stretch)) {
		explain_thread(trail, reader, stretch);
		return;
	}
	stuck = call ? NULL : find_stuck_thread(trail, request->connection->pid, request);
	if (call)
		explain_no_reply(trail,
				 (struct link){ .kind = LINK_CALL,
						.thread = reader,
						.stack = park ? park->stack : NULL },
				 call, stretch);
	else if (is_alone || (stuck && stuck != reader))
		explain_thread(trail, stuck ?: reader, stretch);
	else
		trail_end(trail, (struct link){ .kind = LINK_IDLE, .thread = reader }, stretch);
}

static void explain_transit(struct trail trail, enum transit transit,
			    const struct thread_history *thread, struct stretch stretch)
{
	static const enum link_kind kinds[] = {
		[TRANSIT_SLOW] = LINK_NETWORK,
		[TRANSIT_HELD] = LINK_DELAYED_ACK,
		[TRANSIT_RESENT] = LINK_RETRANSMIT,
	};
	const struct link *call = trail.link == NO_LINK ? NULL : &trail.walk->links[trail.link];
	struct link link = { .kind = kinds[transit], .thread = thread };

	/* The way to a server is none of that server's doing. */
	if (call && call->kind == LINK_CALL && transit != TRANSIT_HELD)
		link = (struct link){ .kind = link.kind, call->thread, call->stack, call->object };
	trail_end(trail, link, stretch);
}

/* With a full accept queue, the kernel drops what a client sends until there is room for it. */
static bool found_no_room(const struct request *request)
{
	return request->request_transit == TRANSIT_RESENT &&
	       request->connection->connected_ns > request->start_ns + MIN_HELD_UP_NS;
}

void explain_request(struct trail trail, const struct request *request, struct stretch stretch)
{
	const struct thread_history *writer = trail_thread(trail, request->writer);
	const struct thread_history *reader = trail_thread(trail, request->reader);
	struct stretch handling;

	if (request->is_unread)
		reader = trail_thread(trail, request->connection->worker)
				 ?: find_stuck_thread(trail, request->connection->pid, request);
	explain_transit(trail, request->reply_transit, writer,
			take_from(&stretch, request->replied_ns));
	handling = take_from(&stretch, request->read_ns);
	if (request->is_unanswered)
		explain_unanswered(trail, request, handling);
	else if (writer && !is_dedicated(trail, writer, request))
		explain_shared_handling(trail, writer, request, handling);
	else
		explain_thread(trail, writer, handling);
	explain_queueing(trail, reader,
			 take_from(&stretch, found_no_room(request) ? request->start_ns
								    : request->arrived_ns));
	explain_transit(trail, request->request_transit, reader,
			take_from(&stretch, request->start_ns));
	leave_unexplained(trail, reader, stretch);
}

/* Until an ACK showed that what the caller had to send again got through. */
static uint64_t resent_until_ns(const struct connection *connection, struct stretch stretch)
{
	size_t first = timeline_before(connection->transfers, stretch.from_ns + MIN_HELD_UP_NS);

	return first < connection->transfers.nr &&
			       connection->transfers.items[first].flags & MESSAGE_IS_RESENT
		       ? connection->transfers.items[first].time_ns
		       : 0;
}

static void end_at_peer(struct trail trail, struct link call, const struct connection *connection,
			struct stretch stretch)
{
	if (connection->transport == TRANSPORT_UDP) {
		call.kind = LINK_DNS;
		call.object = connection->label ?: connection->name;
	} else if (connection->transfers.nr &&
		   connection->transfers.items->event == MESSAGE_CONNECTING) {
		call.kind = LINK_CONNECT;
	}
	trail_end(trail, call, take_from(&stretch, resent_until_ns(connection, stretch)));
	call.kind = LINK_RETRANSMIT;
	trail_end(trail, call, stretch);
}

void explain_reply(struct trail trail, struct link call, const struct transfer *read,
		   struct stretch stretch)
{
	const struct transfer *reply = transfer_source(read);
	const struct thread_history *writer = reply ? trail_thread(trail, reply->tid) : NULL;
	struct request request;

	call.object = read->connection->name;
	if (!writer || !stretch_length(stretch)) {
		end_at_peer(trail, call, read->connection, stretch);
		return;
	}
	call.waker = writer;
	trail = trail_extend(trail, call, stretch);
	if (!request_answered_by(reply, &request)) {
		explain_thread(trail, writer, stretch);
		return;
	}
	if (reply->time_ns + MIN_HELD_UP_NS < read->arrived_ns)
		request.reply_transit = transfer_transit(reply, read->arrived_ns);
	else
		request.replied_ns = MAX(request.replied_ns, stretch.to_ns);
	explain_request(trail, &request, stretch);
}

void explain_no_reply(struct trail trail, struct link call, const struct connection *connection,
		      struct stretch stretch)
{
	struct request request;

	call.object = connection->name;
	if (connection->peer && trail_step(trail) &&
	    request_outstanding(connection->peer, stretch.to_ns, &request) && connection->peer->pid)
		explain_request(trail_extend(trail, call, stretch), &request, stretch);
	else
		end_at_peer(trail, call, connection, stretch);
}
