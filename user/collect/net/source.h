/* SPDX-License-Identifier: MIT */
/* The source that knows whose each TCP socket is, and which sockets listen, in every namespace. */
#pragma once

#include "collect/net/listeners.h"
#include "collect/tracer/tracer.h"

enum sockets_need {
	NEED_LISTENERS = 1 << 0,   /* sockets_listeners() */
	NEED_CONNECTIONS = 1 << 1, /* the owners of clients, and of connections older than asp */
	NEED_UNIX = 1 << 2,        /* Unix listeners too */
};

struct sockets;

/* For open. @needs is of enum sockets_need. */
int sockets_get(struct session *session, unsigned int needs, struct sockets **sockets);
/* tracer_load(), for an object that includes sockets.bpf.h. */
int sockets_load(struct sockets *sockets, struct bpf_object_skeleton *skeleton);
/* Runs a program that takes one number, and returns its result or a negative errno. */
int sockets_run(const struct bpf_program *program, __u64 argument);
/* Runs such a program on the address of each listener, again and again until it returns 0. */
int sockets_walk_listeners(struct sockets *sockets, const struct bpf_program *program);

/* For read. */
struct listener_set *sockets_listeners(struct sockets *sockets);
