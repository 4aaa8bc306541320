// SPDX-License-Identifier: MIT
/* After a line of input, connects to itself and accepts the connection through io_uring. */
#include <netinet/in.h>
#include <stdio.h>

#include "uring.h"

static void say_and_wait(const char *word)
{
	puts(word);
	fflush(stdout);
	getchar();
}

int main(void)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);

	if (bind(listener, &address, size) || listen(listener, 1) ||
	    getsockname(listener, &address, &size))
		err(1, "listen");
	say_and_wait("ready");
	if (connect(client, &address, size) ||
	    close(uring_run((struct io_uring_sqe){ .opcode = IORING_OP_ACCEPT, .fd = listener })))
		err(1, "accept");
	say_and_wait("done");
	return 0;
}
