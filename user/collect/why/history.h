/* SPDX-License-Identifier: MIT */
/*
 * The recent past of every thread and connection: when each thread waited and who woke it, and
 * when each connection was read and written, and by whom. Times are the kernel's.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "collect/why/timeline.h"
#include "hash.h"
#include "model/stack.h"

#include "messages.h"
#include "sched_history.h"

/* With enum wait_flags: it had not ended when asp last looked, which is its end_ns. */
#define WAIT_IS_OPEN (1 << 7)
/* Between a timeout and the next try, a thread runs for less than this. */
#define RETRY_NS (500 * NSEC_PER_USEC)

struct past_wait {
	uint64_t start_ns, woken_ns, end_ns;
	uint64_t object; /* a futex's address, or the key of a file's path; else 0 */
	uint32_t throttled_us;
	uint32_t waker_tid, other_tid; /* the latter as in struct wait_record */
	uint8_t reason, waker_kind, object_type, flags;
};

static inline bool is_on_futex(const struct past_wait *wait)
{
	return wait->reason == WAIT_LOCK || wait->reason == WAIT_CONDITION;
}

struct timed_stack {
	uint64_t time_ns; /* for a wait, its start */
	const struct stack *stack;
};

/* A read, a write, or an ACK that let written data through. */
struct transfer {
	uint64_t time_ns;
	/* Of a read: when its data came. 0 if that had been there at the read before. */
	uint64_t arrived_ns;
	struct connection *connection;
	uint32_t tid;      /* 0 if it is not known */
	uint32_t position; /* TCP's: of the first byte that arrived, or past the last one written */
	/* As in struct message. */
	uint32_t goroutine;
	uint16_t http;
	uint8_t event, flags;
};

/* Whether it leaves a client waiting for an answer. */
bool transfer_is_call(const struct transfer *transfer);

struct thread_history {
	UT_hash_handle hh;
	uint32_t tid, pid;
	uint32_t parent_tid; /* if its birth was seen */
	uint64_t id, last_ns;
	uint64_t old_call; /* the socket of its last call, if that is from before its transfers */
	char comm[COMM_SIZE], process_comm[COMM_SIZE];
	bool schedules_tasks; /* such as goroutines, so that it sleeps when none of them can run */
	struct past_wait open;
	TIMELINE(past_wait) waits;
	TIMELINE(transfer) transfers;
	TIMELINE(timed_stack) wait_stacks, cpu_stacks;
};

struct connection {
	UT_hash_handle hh;
	struct socket_id id;
	struct connection *next;
	struct connection *peer; /* if it is on this machine */
	char *name;              /* of the server's end: ":80", "10.0.0.1:80" or a path */
	char *label;             /* of the latest request or lookup */
	uint32_t scope, pid;     /* the process that used it last */
	uint32_t written, received;
	uint8_t transport;
	bool is_server, is_tls, is_closed;
	uint64_t connected_ns, last_ns;
	uint64_t replaced_ns;     /* by another connection at its address, or 0 */
	struct connection **slot; /* in the history's table of the unpaired */
	uint64_t unread_ns;       /* when the first data came that is still to be read */
	uint32_t unread_position;
	TIMELINE(transfer) transfers;

	/* For services.c. */
	struct service *service;
	uint32_t worker; /* a thread that could read what is unread, or 0 */
	uint32_t nr_requests;
	bool is_unclaimed;    /* its pid is only that of the listener */
	bool pushes;          /* the server has written what nobody asked for */
	bool is_answering;    /* a request has been read, and has had no reply */
	bool has_moved_on;    /* since its last message, as only the kernel could tell */
	uint64_t open_ns;     /* when a Unix socket's client was last found still waiting */
	uint64_t gave_up_ns;  /* when its client closed, having waited for a reply */
	uint64_t reported_ns; /* up to when that request's time is accounted for */
	uint64_t example_id, example_start_ns; /* of the last request that was kept as one */
};

struct history {
	uint64_t start_ns; /* nothing is known of the time before */
	uint64_t lost_ns;  /* when the record of a wait was last lost */
	struct thread_history *threads;
	struct connection *connections, *by_address;
	struct connection *(*unpaired)[2]; /* a client and a server, by a sequence number */
};

int history_add_wait(struct history *history, const struct wait_record *record);
/* @wait_start_ns is 0 for a thread that was on a CPU at @time_ns. */
int history_add_stack(struct history *history, uint32_t pid, uint32_t tid, uint64_t time_ns,
		      uint64_t wait_start_ns, const struct stack *stack);
/* Sets *@connection to the one that it is about. */
int history_add_message(struct history *history, const struct message *message, size_t size,
			struct connection **connection);

/* Notes a thread's name and the wait that it is in. Walks see it only between the next two. */
int history_note_open_wait(struct history *history, const struct wait_record *record);
int history_show_open_waits(struct history *history, uint64_t now_ns);
void history_hide_open_waits(struct history *history);

/* Drops what is older than @time_ns, except unanswered requests. Returns the bytes left. */
size_t history_trim(struct history *history, uint64_t time_ns);
void history_keep_stacks(const struct history *history);
void history_reset(struct history *history);

/* NULL if it is not known. */
struct thread_history *history_thread(const struct history *history, uint32_t tid);
const struct stack *thread_wait_stack(const struct thread_history *thread,
				      const struct past_wait *wait);

/* Whether it is the server's turn, as seen from its end and from the client's. Both accept NULL. */
bool connection_awaits_reply(const struct connection *connection);
bool connection_has_open_call(const struct connection *connection);

/* For one that awaits a reply. Its request may be older, but finding out takes a search. */
static inline uint64_t connection_waiting_since(const struct connection *connection)
{
	return connection->unread_ns ?: connection->last_ns;
}

/* Between history.c and connections.c. */
struct thread_history *history_get_thread(struct history *history, uint32_t pid, uint32_t tid,
					  uint64_t time_ns);
size_t connections_trim(struct history *history, uint64_t time_ns);
void connections_clear(struct history *history);
