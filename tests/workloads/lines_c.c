// SPDX-License-Identifier: MIT
/*
 * Sleeps below two inlined calls: once, or with an argument for good. Each call has a comment with
 * the name of the frame that makes it.
 */
#include <stdio.h>
#include <unistd.h>

#include "frames.h"

#define INLINED static inline __attribute__((always_inline))

INLINED void reserve(int length)
{
	UNTIL_SLEPT(usleep(length)); /* in reserve */
	NO_TAIL_CALL();
}

INLINED void pay(int length)
{
	for (volatile int round = 0; round < 1; round++)
		reserve(length); /* in pay */
}

KEEP static void checkout(int length)
{
	pay(length); /* in checkout */
}

int main(int argc, char **argv)
{
	puts("ready");
	fflush(stdout);
	checkout(argc > 1 ? 1000000000 : 20000); /* in main */
	return 0;
}
