// SPDX-License-Identifier: MIT
/* Random histories, in which the parts of each request must still add up. */
#include "why_scene.h"

static uint32_t below(unsigned int *seed, uint32_t limit)
{
	return rand_r(seed) % limit;
}

static uint32_t any_thread(unsigned int *seed)
{
	return 100 * (1 + below(seed, 2)) + below(seed, 3);
}

/* Nothing here agrees with anything else, as if most events had been lost. */
static void add_nonsense(struct scene *scene, unsigned int *seed, uint64_t now_ns)
{
	uint32_t tid = any_thread(seed), socket = 1 + below(seed, 8);
	const struct thread_history *thread = history_thread(&scene->history, tid);
	uint64_t start_ns =
		thread && thread->waits.nr
			? thread->waits.items[thread->waits.nr - 1].end_ns + 1 + below(seed, 1000)
			: MS(0);
	uint64_t woken_ns =
		start_ns + (uint64_t)((double)(now_ns - start_ns) * below(seed, 11) / 10);
	bool is_server = socket % 2;

	if (below(seed, 2) && start_ns < now_ns)
		add_wait(scene,
			 (struct wait){ .start_ns = start_ns,
					woken_ns,
					now_ns,
					tid,
					.reason = below(seed, NR_WAIT_REASONS),
					.waker = { below(seed, 4), any_thread(seed) } },
			 below(seed, 20) ? below(seed, 2) * WAIT_IN_EVENT_LOOP : WAIT_IS_FIRST,
			 any_thread(seed));
	else
		add_message(scene,
			    (struct message){
				    now_ns,
				    { socket,
				      socket > 4 ? ((socket - 1) ^ 1) + 1 : below(seed, 50) / 49 },
				    .tid = below(seed, 9) ? tid : 0,
				    .written = below(seed, 9),
				    below(seed, 9),
				    is_server ? 80 : 1000 + socket,
				    is_server ? 1001 + socket : 80,
				    .event = below(seed, 9) ? below(seed, 3) : below(seed, 6),
				    socket > 4 ? TRANSPORT_UNIX : TRANSPORT_TCP,
				    (below(seed, 4) ? 0 : below(seed, 256) & ~MESSAGE_OF_SERVER) |
					    MESSAGE_OF_TARGET | is_server });
}

/* Those of one depth from *@at on must follow each other with no gap. Returns where they end. */
static uint64_t check_tiling(const struct segments *segments, size_t *at, unsigned int depth,
			     uint64_t from_ns)
{
	while (*at < segments->nr && segments->items[*at].depth >= depth) {
		const struct segment *each = &segments->items[(*at)++];

		assert_int_equal(each->depth, depth);
		assert_int_equal(each->from_ns, from_ns);
		if (*at < segments->nr && each[1].depth > depth)
			assert_int_equal(check_tiling(segments, at, depth + 1, from_ns),
					 each->to_ns);
		from_ns = each->to_ns;
	}
	return from_ns;
}

static void check_segments(struct walk *walk, const struct request *request, size_t max)
{
	struct segments segments = {};
	size_t at = 0;

	assert_int_equal(segments_from_walk(&segments, walk, max), 0);
	assert_true(segments.nr <= max);
	assert_int_equal(check_tiling(&segments, &at, 0, request->start_ns), request->end_ns);
	free(segments.items);
}

static size_t check_every_reply(struct scene *scene)
{
	struct walk *walk = &scene->services.walk;
	size_t nr_walks = 0;

	for (struct connection *each = scene->history.connections; each; each = each->next) {
		for (size_t i = 0; each->is_server && i < each->transfers.nr; i++) {
			struct request request;
			uint64_t ns = 0;

			if (each->transfers.items[i].event != MESSAGE_WRITTEN ||
			    !request_answered_by(&each->transfers.items[i], &request))
				continue;
			request_note_delivery(&request);
			assert_int_equal(walk_request(walk, &request, request.start_ns), 0);
			for (size_t link = 0; link < walk->nr_links; link++)
				ns += walk->links[link].ns;
			assert_int_equal(ns, request_length(&request));
			check_segments(walk, &request, 1 + nr_walks % 50);
			nr_walks++;
		}
	}
	return nr_walks;
}

static void the_parts_add_up_whatever_the_history(void **state)
{
	size_t nr_walks = 0;

	for (unsigned int round = 1; round <= 60; round++) {
		unsigned int seed = round;
		uint64_t now_ns = MS(0);
		struct scene *scene;

		set_up((void **)&scene);
		for (int event = 0; event < 400; event++) {
			now_ns += 1 + below(&seed, below(&seed, 5) ? 100000 : 40000000);
			add_nonsense(scene, &seed, now_ns);
		}
		nr_walks += check_every_reply(scene);
		assert_int_equal(services_review(&scene->services, UINT64_MAX, false), 0);
		history_trim(&scene->history, (MS(0) + now_ns) / 2);
		assert_int_equal(services_review_unanswered(&scene->services, now_ns, 0), 0);
		nr_walks += check_every_reply(scene);
		tear_down((void **)&scene);
	}
	assert_true(nr_walks > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_parts_add_up_whatever_the_history),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
