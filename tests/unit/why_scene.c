// SPDX-License-Identifier: MIT
#include "why_scene.h"

#define MAX_SEGMENTS 12

static int ignore_dependency(void *ctx, uint32_t pid)
{
	return 0;
}

static unsigned int stays_open(void *ctx, const struct connection *connection)
{
	return SOCKET_IS_OPEN;
}

int set_up(void **state)
{
	struct scene *scene = *state = calloc(1, sizeof(*scene));

	scene->history.start_ns = MS(-1);
	scene->services = (struct services){ .history = &scene->history,
					     .walk.history = &scene->history,
					     .slower_ns = 1,
					     .max_walks = 64,
					     .max_segments = MAX_SEGMENTS,
					     .depends_on = ignore_dependency,
					     .ask = stays_open };
	return 0;
}

int tear_down(void **state)
{
	struct scene *scene = *state;

	services_clear(&scene->services);
	history_reset(&scene->history);
	free(scene);
	return 0;
}

void add_wait(struct scene *scene, struct wait wait, uint32_t flags, uint32_t other_tid)
{
	struct wait_record record = {
		.pid = wait.tid / 100 * 100, wait, .other_tid = other_tid, flags
	};

	record.wait.thread = wait.tid;
	record.wait.running_ns = wait.running_ns ?: wait.woken_ns;
	snprintf(record.process.comm, COMM_SIZE, "p%u", record.pid);
	assert_int_equal(history_add_wait(&scene->history, &record), 0);
}

void add_message(struct scene *scene, struct message message)
{
	struct connection *connection;

	message.pid = message.tid / 100 * 100;
	assert_int_equal(history_add_message(&scene->history, &message,
					     offsetof(struct message, label), &connection),
			 0);
	assert_int_equal(services_take(&scene->services, &message, connection), 0);
}

void on_server(struct scene *scene, uint64_t socket, uint32_t tid, double ms,
	       enum message_event event)
{
	add_message(scene, (struct message){ MS(ms),
					     { socket, socket },
					     .tid = tid,
					     .port = 80,
					     socket,
					     .event = event,
					     TRANSPORT_TCP,
					     MESSAGE_OF_SERVER | MESSAGE_OF_TARGET });
}

void on_unix(struct scene *scene, uint32_t tid, double ms, enum message_event event, uint8_t flags)
{
	struct socket_id id = { 8, 9 }, other = { 9, 8 };

	add_message(scene, (struct message){ MS(ms), flags & MESSAGE_OF_SERVER ? other : id,
					     .tid = tid, .event = event, TRANSPORT_UNIX, flags });
}

void request(struct scene *scene, uint64_t socket, uint32_t tid, double arrived_ms, double read_ms,
	     double replied_ms)
{
	on_server(scene, socket, 0, arrived_ms, MESSAGE_ARRIVED);
	on_server(scene, socket, tid, read_ms, MESSAGE_READ);
	on_server(scene, socket, tid, replied_ms, MESSAGE_WRITTEN);
}
