// SPDX-License-Identifier: MIT
#include "cli/message.h"

#include <stdio.h>

#include "format/printable.h"
#include "util.h"

void message(const char *program, const char *fmt, ...)
{
	char text[1024];

	text_format_args(text, sizeof(text), fmt);
	fprintf(stderr, "%s: ", program);
	printable_put(stderr, text, "");
	fputc('\n', stderr);
}
