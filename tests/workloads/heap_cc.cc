// SPDX-License-Identifier: MIT
// For each line of input, makes 100 objects of each sort and deletes every other one.
#include <cstdio>
#include <new>

#include "frames.h"

struct Order {
	char bytes[120];
};

struct alignas(128) Line {
	char bytes[256];
};

void *volatile escaped;

template <typename T> static T *used(T *object)
{
	escaped = object;
	return object;
}

static KEEP void by_new(bool keep)
{
	Order *order = used(new Order);

	if (!keep)
		delete order;
}

static KEEP void by_new_array(bool keep)
{
	char *text = used(new (std::nothrow) char[400000]);

	if (!keep)
		delete[] text;
}

static KEEP void by_aligned_new(bool keep)
{
	Line *line = used(new Line);

	if (!keep)
		delete line;
}

int main()
{
	setlinebuf(stdout);
	for (puts("ready"); getchar() == '\n'; puts("done")) {
		for (int i = 0; i < 100; i++) {
			by_new(i % 2);
			by_new_array(i % 2);
			by_aligned_new(i % 2);
		}
	}
}
