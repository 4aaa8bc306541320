// SPDX-License-Identifier: MIT
/* Makes a unit test of a target: each of its seeds, and each input that once broke it, is run. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>

#include "fuzz.h"

#include <cmocka.h>

const bool fuzz_thorough = true;

/* A seed that is refused would leave the fuzzer with nothing to start from. */
static void replay_input(void **state)
{
	const char *path = *state;
	FILE *file = fopen(path, "re");
	struct stat status;
	char *data;

	assert_non_null(file);
	assert_int_equal(fstat(fileno(file), &status), 0);
	data = malloc(status.st_size);
	assert_int_equal(fread(data, 1, status.st_size, file), status.st_size);
	fclose(file);
	if (fuzz_one(data, status.st_size) && !strncmp(basename(path), "seed", strlen("seed")))
		fail_msg("%s is refused", path);
	free(data);
}

int main(int argc, char **argv)
{
	const char *name = program_invocation_short_name + strlen("fuzz_");
	char pattern[2 * PATH_MAX];
	struct CMUnitTest *tests;
	glob_t inputs;
	int failed;

	snprintf(pattern, sizeof(pattern), "{tests/fuzz/inputs,%s}/%s/*", BUILT_SEEDS, name);
	if (glob(pattern, GLOB_BRACE, NULL, &inputs)) {
		fprintf(stderr, "nothing matches %s; run this at the top of the tree\n", pattern);
		return EXIT_FAILURE;
	}
	tests = calloc(inputs.gl_pathc, sizeof(*tests));
	for (size_t i = 0; i < inputs.gl_pathc; i++)
		tests[i] = (struct CMUnitTest){ inputs.gl_pathv[i], replay_input,
						.initial_state = inputs.gl_pathv[i] };
	failed = _cmocka_run_group_tests(name, tests, inputs.gl_pathc, NULL, NULL);
	free(tests);
	globfree(&inputs);
	return failed;
}
