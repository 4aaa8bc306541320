// SPDX-License-Identifier: MIT
/* faults NAME [FILE]: prints "ready", then misbehaves in one way until it is killed. */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "frames.h"

#define MIB (1 << 20)
#define BLOCK 4096

static const char *path;

static KEEP void crunch(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

/* No fault: for the others to be told from. */
static void potter(void)
{
	crunch();
	usleep(100000);
}

static KEEP void read_zeros(void)
{
	static char buffer[MIB];
	int fd = open("/dev/zero", O_RDONLY);

	while (read(fd, buffer, sizeof(buffer)) > 0)
		;
	err(1, "/dev/zero");
}

static KEEP void *update_ledger(void *unused)
{
	static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;

	for (;;) {
		pthread_mutex_lock(&ledger);
		usleep(5000);
		pthread_mutex_unlock(&ledger);
	}
	return NULL;
}

static void share_ledger(void)
{
	pthread_t thread;

	for (int i = 0; i < 3; i++)
		pthread_create(&thread, NULL, update_ledger, NULL);
	pause();
}

static KEEP void leak(void)
{
	if (mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
		 0) == MAP_FAILED)
		err(1, "mmap");
	usleep(40000);
}

static KEEP void use_buffer(void)
{
	void *buffer = mmap(NULL, MIB, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	munmap(buffer, MIB);
}

/* The buffer is small, so that catching it in use does not upset the trend. */
static void leak_behind_buffer(void)
{
	for (int i = 0; i < 8; i++)
		use_buffer();
	leak();
}

static KEEP void build_tree(void)
{
	void *volatile nodes[1000];

	for (size_t i = 0; i < 1000; i++)
		nodes[i] = malloc(16 + i);
	for (size_t i = 0; i < 1000; i++)
		free(nodes[i]);
}

/* It allocates too, but that is not where its time goes. */
static void crunch_and_build(void)
{
	for (int i = 0; i < 4; i++)
		crunch();
	build_tree();
}

static void touch_slowly(int flags, int fd)
{
	char *heap = mmap(NULL, 1024L * MIB, PROT_READ | PROT_WRITE, flags, fd, 0);

	if (heap == MAP_FAILED)
		err(1, "mmap");
	for (long at = 0; at < 1024L * MIB; at += MIB) {
		for (long page = 0; page < MIB; page += BLOCK) {
			if (fd < 0)
				heap[at + page] = 1;
			else
				(void)((volatile char *)heap)[at + page];
		}
		usleep(40000);
	}
	pause();
}

/* No faults: their resident memory grows as fast as that of leak(). */
static void touch_shared_memory(void)
{
	touch_slowly(MAP_SHARED | MAP_ANONYMOUS, -1);
}

static void touch_file(void)
{
	touch_slowly(MAP_PRIVATE, open(path, O_RDONLY));
}

static void warm_up(void)
{
	touch_slowly(MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static KEEP void read_blocks(void)
{
	static char block[BLOCK] __attribute__((aligned(BLOCK)));
	int fd = open(path, O_RDONLY | O_DIRECT);

	while (pread(fd, block, BLOCK, 0) > 0)
		;
	err(1, "%s", path);
}

static KEEP void scan_mapping(void)
{
	int fd = open(path, O_RDONLY);
	off_t size = lseek(fd, 0, SEEK_END);
	volatile char *data = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	if (data == MAP_FAILED)
		err(1, "%s", path);
	for (off_t at = 0;; at = (at + BLOCK) % size)
		(void)data[at];
}

static KEEP void look_up(void)
{
	struct stat file;

	stat(path, &file);
	pause();
}

static void hoard_descriptors(void)
{
	while (dup(STDIN_FILENO) >= 0)
		;
	pause();
}

static const struct {
	const char *name;
	void (*step)(void);
} faults[] = {
	{ "spinner", crunch },
	{ "zeros", read_zeros },
	{ "ledger", share_ledger },
	{ "leaker", leak },
	{ "reader", read_blocks },
	{ "scanner", scan_mapping },
	{ "visitor", look_up },
	{ "hoarder", hoard_descriptors },
	{ "bystander", potter },
	{ "sharer", touch_shared_memory },
	{ "mapper", touch_file },
	{ "warming", warm_up },
	{ "builder", build_tree },
	{ "thinker", crunch_and_build },
	{ "masked", leak_behind_buffer },
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc > 1 && i < sizeof(faults) / sizeof(*faults); i++) {
		if (strcmp(argv[1], faults[i].name) != 0)
			continue;
		path = argv[2];
		prctl(PR_SET_NAME, argv[1]);
		puts("ready");
		fflush(stdout);
		for (;;)
			faults[i].step();
	}
	errx(2, "usage: faults NAME [FILE]");
}
