// SPDX-License-Identifier: MIT
/* Built in, because the sanitizers read their variables from /proc, which some tests replace. */
#include <stdlib.h>
#include <unistd.h>

/* Reports go where the live tests look. By hand, set log_path=stderr in {ASAN,UBSAN}_OPTIONS. */
#define OPTIONS "log_path=/run/asp-reports/report"

/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *__asan_default_options(void)
{
	return OPTIONS ":handle_abort=1";
}

const char *__ubsan_default_options(void)
{
	return OPTIONS ":print_stacktrace=1";
}

/* The search for leaks needs a /proc that knows this process by its own number. */
int __lsan_is_turned_off(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	       strtol(self, NULL, 10) != getpid();
}
/* NOLINTEND(bugprone-reserved-identifier) */
