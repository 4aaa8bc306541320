// SPDX-License-Identifier: MIT
#include <alloca.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "stack/maps/addr_space.h"
#include "stack/maps/mapped_file.h"
#include "stack/maps/proc_maps.h"

#define PAGES 64
#define STEPS 300

#define FILE_WITH_EMPTY_PATH \
	memset(alloca(sizeof(struct mapped_file) + 1), 0, sizeof(struct mapped_file) + 1)

static struct mapping mapping_of(struct mapped_file *file, uint64_t start, uint64_t end,
				 uint64_t offset, uint64_t time_ns)
{
	return (struct mapping){
		.start = start, .end = end, .offset = offset, .since_ns = time_ns, .file = file
	};
}

/* The offset in its file of what was at @addr, or 0. */
static uint64_t offset_at(struct addr_space *space, uint64_t addr, uint64_t time_ns)
{
	const struct mapping *mapping = addr_space_find(space, addr, time_ns);

	return mapping ? mapping->offset + addr - mapping->start : 0;
}

static void every_moment_keeps_its_mappings(void **state)
{
	static uint64_t expected[STEPS + 1][PAGES];
	struct mapped_file *file = FILE_WITH_EMPTY_PATH;
	struct addr_space space = {};
	unsigned int seed = 1;

	for (uint64_t now = 1; now <= STEPS; now++) {
		uint64_t start = rand_r(&seed) % (PAGES - 16), end = start + 1 + rand_r(&seed) % 16;
		const struct mapping mapping = mapping_of(file, start, end, now * 1000, now);

		if (now % 100 == 0) {
			assert_int_equal(addr_space_unmap_all(&space, now), 0);
			continue;
		}
		assert_int_equal(addr_space_map(&space, &mapping), 0);
		memcpy(expected[now], expected[now - 1], sizeof(expected[now]));
		for (uint64_t addr = start; addr < end; addr++)
			expected[now][addr] = mapping.offset + addr - start;
	}
	for (uint64_t then = 0; then <= STEPS; then++) {
		for (uint64_t addr = 0; addr < PAGES; addr++)
			assert_int_equal(offset_at(&space, addr, then), expected[then][addr]);
	}
	addr_space_forget_before(&space, STEPS + 1);
	assert_int_equal(file->refs, 0);
	addr_space_clear(&space);
}

static void a_listing_does_not_backdate_a_reported_mapping(void **state)
{
	struct mapped_file *file = FILE_WITH_EMPTY_PATH;
	const struct mapping reported = mapping_of(file, 20, 30, 500, 7);
	const struct mapping listed = mapping_of(file, 10, 40, 100, 0);
	struct addr_space space = {};

	assert_int_equal(addr_space_map(&space, &reported), 0);
	assert_int_equal(addr_space_fill(&space, &listed), 0);
	assert_int_equal(offset_at(&space, 19, 1), 109);
	assert_int_equal(offset_at(&space, 20, 1), 0);
	assert_int_equal(offset_at(&space, 20, 7), 500);
	assert_int_equal(offset_at(&space, 30, 1), 120);
	addr_space_clear(&space);
	assert_int_equal(file->refs, 0);
}

static void a_child_has_its_parents_mappings_from_the_fork_on(void **state)
{
	struct mapped_file *file = FILE_WITH_EMPTY_PATH;
	const struct mapping mapping = mapping_of(file, 20, 30, 500, 1);
	struct addr_space parent = {}, child = {};

	assert_int_equal(addr_space_map(&parent, &mapping), 0);
	assert_int_equal(addr_space_inherit(&child, &parent, 5), 0);
	addr_space_clear(&parent);
	assert_int_equal(offset_at(&child, 20, 4), 0);
	assert_int_equal(offset_at(&child, 20, 5), 500);
	addr_space_clear(&child);
}

static void endless_mapping_takes_bounded_memory(void **state)
{
	struct mapped_file *file = FILE_WITH_EMPTY_PATH;
	struct addr_space space = {};

	for (uint64_t i = 1; i <= 100000; i++) {
		const struct mapping mapping = mapping_of(file, i, i + 1, i, i);

		assert_int_equal(addr_space_map(&space, &mapping), 0);
	}
	assert_in_range(file->refs, 1, 25000);
	assert_int_equal(offset_at(&space, 100000, 100000), 100000);
	addr_space_clear(&space);
}

static void maps_lines_are_parsed(void **state)
{
	char file[] = "7f00-8f00 r-xp 00026000 103:02 4242      /opt/my app/lib.so (deleted)\n";
	char anonymous[] = "1000-2000 rwxp 00000000 00:00 0 \n";
	char data[] = "1000-2000 rw-p 00000000 00:00 0  [heap]\n";
	struct region region;

	assert_true(proc_maps_parse_line(file, &region));
	assert_int_equal(region.end - region.start, 0x1000);
	assert_int_equal(region.offset, 0x26000);
	assert_int_equal(region.dev, 0x10302);
	assert_int_equal(region.ino, 4242);
	assert_string_equal(region.path, "/opt/my app/lib.so (deleted)");
	assert_true(proc_maps_parse_line(anonymous, &region));
	assert_string_equal(region.path, "");
	assert_false(proc_maps_parse_line(data, &region));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_moment_keeps_its_mappings),
		cmocka_unit_test(a_listing_does_not_backdate_a_reported_mapping),
		cmocka_unit_test(a_child_has_its_parents_mappings_from_the_fork_on),
		cmocka_unit_test(endless_mapping_takes_bounded_memory),
		cmocka_unit_test(maps_lines_are_parsed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
