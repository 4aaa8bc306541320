/* SPDX-License-Identifier: MIT */
/* Made-up histories for asp-why. Threads 100 to 199 are of process 100, and so on. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "collect/why/services.h"
#include "util.h"

#define MS(ms) (NSEC_PER_SEC + (int64_t)((ms)*1e6))
#define SCENE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

struct scene {
	struct history history;
	struct services services;
};

int set_up(void **state);
int tear_down(void **state);

void add_wait(struct scene *scene, struct wait wait, uint32_t flags, uint32_t other_tid);
void add_message(struct scene *scene, struct message message);
void on_server(struct scene *scene, uint64_t socket, uint32_t tid, double ms,
	       enum message_event event);
void on_unix(struct scene *scene, uint32_t tid, double ms, enum message_event event, uint8_t flags);
void request(struct scene *scene, uint64_t socket, uint32_t tid, double arrived_ms, double read_ms,
	     double replied_ms);
