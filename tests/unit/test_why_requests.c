// SPDX-License-Identifier: MIT
/* Which requests are counted, and whether as answered, waiting or given up. */
#include "why_scene.h"

static void a_request_that_took_two_reads_outlasts_the_history(void **state)
{
	struct scene *scene = *state;

	on_server(scene, 1, 0, 5, MESSAGE_ARRIVED);
	on_server(scene, 1, 101, 5, MESSAGE_READ);
	on_server(scene, 1, 101, 6, MESSAGE_READ);
	history_trim(&scene->history, MS(1000));
	on_server(scene, 1, 101, 2005, MESSAGE_WRITTEN);
	assert_int_equal(services_review(&scene->services, UINT64_MAX, false), 0);
	assert_int_equal(scene->services.all->now.duration.sum, 2 * NSEC_PER_SEC);
}

static void a_reply_just_after_the_end_counts_but_no_later_request(void **state)
{
	struct scene *scene = *state;

	request(scene, 1, 101, 5, 5, 101);
	request(scene, 1, 101, 102, 102, 103);
	on_server(scene, 1, 0, 104, MESSAGE_ARRIVED);
	assert_int_equal(services_review_last(&scene->services, MS(100)), 0);
	assert_int_equal(services_review_unanswered(&scene->services, MS(100), 0), 0);
	assert_int_equal(scene->services.all->now.count[CLASS_SLOW], 1);
	assert_int_equal(scene->services.all->now.duration.sum, 96 * NSEC_PER_MSEC);
}

static unsigned int is_closed(void *ctx, const struct connection *connection)
{
	return 0;
}

/* asp finds the client waiting at 200 ms, and gone at 300. */
static struct services *unix_client_closes(struct scene *scene)
{
	on_unix(scene, 101, 5, MESSAGE_WRITTEN, 0);
	on_unix(scene, 201, 6, MESSAGE_READ, MESSAGE_OF_SERVER | MESSAGE_OF_TARGET);
	services_check_unix_clients(&scene->services, MS(200));
	scene->services.ask = is_closed;
	services_check_unix_clients(&scene->services, MS(300));
	return &scene->services;
}

static void review_to_the_end(struct services *services)
{
	assert_int_equal(services_review_last(services, MS(999)), 0);
	assert_int_equal(services_review_unanswered(services, MS(999), 0), 0);
}

static void a_unix_client_that_gave_up_is_counted_though_its_sockets_are_reused(void **state)
{
	struct services *services = unix_client_closes(*state);

	on_unix(*state, 101, 400, MESSAGE_WRITTEN, 0);
	on_unix(*state, 201, 401, MESSAGE_READ, MESSAGE_OF_SERVER | MESSAGE_OF_TARGET);
	on_unix(*state, 201, 402, MESSAGE_WRITTEN, MESSAGE_OF_SERVER | MESSAGE_OF_TARGET);
	review_to_the_end(services);
	assert_int_equal(services->all->now.errors, 1);
	assert_int_equal(services->all->now.duration.count, 1);
	assert_true(services->all->now.duration.sum <= 2 * NSEC_PER_MSEC);
}

static void a_unix_client_that_closed_after_its_reply_has_not_given_up(void **state)
{
	struct services *services = unix_client_closes(*state);

	on_unix(*state, 201, 299, MESSAGE_WRITTEN, MESSAGE_OF_SERVER | MESSAGE_OF_TARGET);
	review_to_the_end(services);
	assert_int_equal(services->all->now.errors, 0);
	assert_int_equal(services->all->now.duration.count, 1);
}

static void a_goodbye_on_a_unix_socket_is_no_error(void **state)
{
	struct services *services = &((struct scene *)*state)->services;

	on_unix(*state, 201, 6, MESSAGE_READ, MESSAGE_OF_SERVER | MESSAGE_OF_TARGET);
	services->ask = is_closed;
	services_check_unix_clients(services, MS(200));
	assert_false(services_have_slow_request(services, MS(200)));
	review_to_the_end(services);
	assert_int_equal(services->all->now.errors + services->all->now.unanswered, 0);
}

static void a_request_from_before_a_look_prolongs_it_briefly_and_seldom(void **state)
{
	struct services *services = &((struct scene *)*state)->services;

	on_server(*state, 1, 0, -2, MESSAGE_ARRIVED);
	on_server(*state, 1, 101, -2, MESSAGE_READ);
	assert_true(services_have_slow_request(services, MS(100)));
	assert_true(services_have_slow_request(services, MS(3000)));
	assert_false(services_have_slow_request(services, MS(3200)));
	assert_false(services_have_slow_request(services, MS(59000)));
	assert_true(services_have_slow_request(services, MS(61000)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE(a_request_that_took_two_reads_outlasts_the_history),
		SCENE(a_reply_just_after_the_end_counts_but_no_later_request),
		SCENE(a_unix_client_that_gave_up_is_counted_though_its_sockets_are_reused),
		SCENE(a_unix_client_that_closed_after_its_reply_has_not_given_up),
		SCENE(a_goodbye_on_a_unix_socket_is_no_error),
		SCENE(a_request_from_before_a_look_prolongs_it_briefly_and_seldom),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
