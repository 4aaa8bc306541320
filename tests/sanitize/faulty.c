// SPDX-License-Identifier: MIT
/* Commits the fault that it is given, to show that the sanitizers' reports fail a test. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(clang-analyzer-*) */
int main(int argc, char **argv)
{
	char *volatile block = calloc(1, 1);
	volatile int number = INT_MAX;

	if (!strcmp(argv[1], "overflow"))
		number += argc;
	if (!strcmp(argv[1], "overrun"))
		number = (unsigned char)block[argc];
	for (int i = 0; !strcmp(argv[1], "leak") && i < 10; i++)
		block = malloc(1);
	free(block);
	return number < 0;
}
/* NOLINTEND(clang-analyzer-*) */
