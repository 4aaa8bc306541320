// SPDX-License-Identifier: MIT
/* The limit on what all ELF files and perf maps may hold together. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

#include "stack/elf/image.h"
#include "stack/maps/mapped_file.h"
#include "stack/runtime/perf_map.h"

/* A new mapping of this program's file, which is taken to have been rewritten since the last. */
static struct image *map_again(struct mapped_files *files)
{
	char path[PATH_MAX] = "";
	struct mapping mapping = { .seen_ns = clock_ns(CLOCK_MONOTONIC) };
	struct region region = { .path = path };
	struct stat st;

	assert_true(readlink("/proc/self/exe", path, sizeof(path) - 1) > 0 && !stat(path, &st));
	region.dev = st.st_dev;
	region.ino = st.st_ino;
	assert_int_equal(mapped_files_find(files, &region, &mapping.file), 0);
	mapping.file->stamp.size++;
	assert_int_equal(
		mapped_files_load(files, &(struct target_ids){ .pid = getpid() }, &mapping), 0);
	return mapping.image;
}

static void earlier_contents_count_while_they_are_mapped(void **state)
{
	struct mapped_files files = {};
	struct image *first = map_again(&files), *second = map_again(&files);
	size_t bytes = first->bytes;

	mapped_files_sweep(&files);
	assert_int_equal(files.name_bytes, 2 * bytes);
	image_put(first);
	mapped_files_sweep(&files);
	assert_int_equal(files.name_bytes, bytes);
	image_put(second);
	mapped_files_clear(&files);
}

static void rewriting_a_file_is_no_way_past_the_limit(void **state)
{
	struct mapped_files files = { .name_bytes = MAX_NAME_MEMORY - (1 << 20) };
	struct image *images[1024];
	size_t nr = 0;

	do
		images[nr] = map_again(&files);
	while (!images[nr++]->lacked_room && nr < ARRAY_SIZE(images));
	assert_in_range(nr, 2, ARRAY_SIZE(images) - 1);
	assert_true(files.name_bytes <= MAX_NAME_MEMORY + sizeof(struct image));
	while (nr)
		image_put(images[--nr]);
	mapped_files_clear(&files);
}

static void perf_maps_share_one_limit(void **state)
{
	const struct target_ids ids = { .pid = getpid() };
	struct perf_map *map = NULL, *late = NULL;
	size_t total = 0, full = MAX_NAME_MEMORY;
	int fd, errs[2];
	char path[32];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	unlink(path);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
	assert_true(dprintf(fd, "1000 10 name\n") > 0);
	close(fd);
	errs[0] = perf_map_update(&map, &ids, &total);
	errs[1] = perf_map_update(&late, &ids, &full);
	unlink(path);
	assert_int_equal(errs[0], 0);
	assert_int_equal(errs[1], -EFBIG);
	assert_string_equal(perf_map_find(map, 0x1000), "name");
	assert_true(total > 0);
	perf_map_free(map);
	perf_map_free(late);
	assert_int_equal(total, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(earlier_contents_count_while_they_are_mapped),
		cmocka_unit_test(rewriting_a_file_is_no_way_past_the_limit),
		cmocka_unit_test(perf_maps_share_one_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
