// SPDX-License-Identifier: MIT
/*
 * thread_states ROLE...: starts one thread per role, named after it. Each line on standard input
 * names more roles, and its end ends the process. Roles that need a file take it
 * from $STATES_FILE.
 */
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "clock.h"

#define BLOCK (64 << 10) /* a whole page, on any kernel */
#define FAR_FUTURE (&(struct timespec){ .tv_sec = time(NULL) + 3600 })

/* The main thread holds all of these. */
static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER, timed = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t inheriting, robust;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER,
			being_read = PTHREAD_RWLOCK_INITIALIZER;
static int locked_file;

static int shared_pipe[2];
static pthread_t main_thread;
static sem_t started;

static int must(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void spin(void)
{
	for (volatile unsigned long i = 0;; i++)
		;
}

static void in_kernel(void)
{
	static char buffer[1 << 20];
	int fd = must(open("/dev/urandom", O_RDONLY), "urandom");

	while (read(fd, buffer, sizeof(buffer)) > 0)
		;
}

/* Prints its TID and how long it lived. */
static void brief(void)
{
	double born = now();

	/* A stall on the way to sleep uses up some of the time. */
	for (int64_t end = off_cpu_clock() + 195000000; off_cpu_clock() < end;)
		usleep(200000);
	while (now() - born < 0.3)
		;
	printf("lived %d %.0f\n", gettid(), (now() - born) * 1e9);
}

/* 40 million instructions, with naps between them. */
static void counted(void)
{
	for (int round = 0; round < 10; round++) {
		long left = 2000000;

#if defined(__aarch64__)
		asm volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(left) : : "cc");
#else
		asm volatile("1: dec %0; jnz 1b" : "+r"(left) : : "cc");
#endif
		usleep(20000);
	}
	puts("counted");
}

static void read_byte(int fd)
{
	char byte;

	must((int)read(fd, &byte, 1), "read");
}

static void on_pipe(void)
{
	int fds[2];

	must(pipe(fds), "pipe");
	read_byte(fds[0]);
}

static int listener(struct sockaddr_in *address)
{
	int fd = must(socket(AF_INET, SOCK_STREAM, 0), "socket");

	*address = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) }, {} };
	must(bind(fd, (void *)address, sizeof(*address)) ?: listen(fd, 1), "listen");
	must(getsockname(fd, (void *)address, &(socklen_t){ sizeof(*address) }), "getsockname");
	return fd;
}

static int connection(void)
{
	int fd = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
	struct sockaddr_in address;

	listener(&address);
	must(connect(fd, (void *)&address, sizeof(address)), "connect");
	return fd;
}

static void socket_read(void)
{
	read_byte(connection());
}

static void socket_recv(void)
{
	recv(connection(), &(char){ 0 }, 1, 0);
}

static void accepting(void)
{
	accept(listener(&(struct sockaddr_in){}), NULL, NULL);
}

static void polling(void)
{
	poll(NULL, 0, -1);
}

static void epolling(void)
{
	epoll_wait(epoll_create1(0), &(struct epoll_event){}, 1, -1);
}

static void on_eventfd(void)
{
	eventfd_read(eventfd(0, 0), &(eventfd_t){ 0 });
}

static void timer(void)
{
	for (;;)
		usleep(200000);
}

static void condition(void)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	pthread_cond_t cond = PTHREAD_COND_INITIALIZER;

	pthread_mutex_lock(&mutex);
	for (;;)
		pthread_cond_wait(&cond, &mutex);
}

static void semaphore(void)
{
	sem_t sem;

	sem_init(&sem, 0, 0);
	sem_wait(&sem);
}

static void *meet_once(void *barrier)
{
	pthread_barrier_wait(barrier);
	return NULL;
}

/* In its second round, a barrier for two expects the value that a mutex does. */
static void barrier(void)
{
	pthread_barrier_t meeting;
	pthread_t other;

	pthread_barrier_init(&meeting, NULL, 2);
	pthread_create(&other, NULL, meet_once, &meeting);
	pthread_setname_np(other, "helper");
	meet_once(&meeting);
	meet_once(&meeting);
}

static void joining(void)
{
	pthread_join(main_thread, NULL);
}

static void plain_mutex(void)
{
	pthread_mutex_lock(&plain);
}

static void timed_mutex(void)
{
	pthread_mutex_timedlock(&timed, FAR_FUTURE);
}

static void pi_mutex(void)
{
	pthread_mutex_lock(&inheriting);
}

static void robust_mutex(void)
{
	pthread_mutex_lock(&robust);
}

static void rwlock_read(void)
{
	pthread_rwlock_rdlock(&written);
}

static void rwlock_write(void)
{
	pthread_rwlock_wrlock(&being_read);
}

static void file_lock(void)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", locked_file);
	flock(must(open(path, O_RDONLY), path), LOCK_EX);
}

static int open_file(int flags)
{
	const char *path = getenv("STATES_FILE") ?: "$STATES_FILE";

	return must(open(path, flags), path);
}

static void disk(void)
{
	int fd = open_file(O_RDONLY | O_DIRECT);
	void *buffer = aligned_alloc(BLOCK, BLOCK);

	while (pread(fd, buffer, BLOCK, 0) > 0)
		;
	err(1, "pread");
}

static void page_in(void)
{
	int fd = open_file(O_RDONLY);
	volatile char *page = mmap(NULL, BLOCK, PROT_READ, MAP_SHARED, fd, 0);

	madvise((void *)page, BLOCK, MADV_RANDOM);
	for (;;) {
		(void)*page;
		madvise((void *)page, BLOCK, MADV_DONTNEED);
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	}
}

/* The kernel holds a pipe's mutex all the while that it fills the pipe from a disk. */
static void kernel_lock(void)
{
	int fd = open_file(O_RDONLY | O_DIRECT);
	char buffer[4096];

	while (splice(fd, &(loff_t){ 0 }, shared_pipe[1], NULL, sizeof(buffer), 0) > 0)
		must((int)read(shared_pipe[0], buffer, sizeof(buffer)), "read");
	err(1, "splice");
}

static void swapping(void)
{
	const size_t size = 32 << 20;
	volatile char *memory =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)memory, size, MADV_NOHUGEPAGE);
	madvise((void *)memory, size, MADV_RANDOM);
	for (size_t at = 0; at < size; at += BLOCK)
		memory[at] = 1;
	for (;;) {
		must(madvise((void *)memory, size, MADV_PAGEOUT), "madvise");
		for (size_t at = 0; at < size; at += BLOCK)
			memory[at]++;
	}
}

static const struct role {
	const char *name;
	void (*play)(void);
} roles[] = {
	{ "spin", spin },
	{ "in_kernel", in_kernel },
	{ "brief", brief },
	{ "counted", counted },
	{ "pipe", on_pipe },
	{ "socket_read", socket_read },
	{ "socket_recv", socket_recv },
	{ "accept", accepting },
	{ "poll", polling },
	{ "epoll", epolling },
	{ "eventfd", on_eventfd },
	{ "timer", timer },
	{ "condition", condition },
	{ "semaphore", semaphore },
	{ "barrier", barrier },
	{ "join", joining },
	{ "mutex", plain_mutex },
	{ "timed_mutex", timed_mutex },
	{ "pi_mutex", pi_mutex },
	{ "robust_mutex", robust_mutex },
	{ "rwlock_read", rwlock_read },
	{ "rwlock_write", rwlock_write },
	{ "file_lock", file_lock },
	{ "disk", disk },
	{ "page_in", page_in },
	{ "kernel_lock", kernel_lock },
	{ "swapping", swapping },
	{},
};

static void *play(void *arg)
{
	const struct role *role = arg;

	pthread_setname_np(pthread_self(), role->name);
	sem_post(&started);
	role->play();
	return NULL;
}

static void start(const char *name)
{
	const struct role *role = roles;
	pthread_t thread;

	while (role->name && strcmp(role->name, name) != 0)
		role++;
	if (!role->name || pthread_create(&thread, NULL, play, (void *)role))
		errx(1, "cannot start %s", name);
	sem_wait(&started);
}

static void take_locks(void)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&inheriting, &attr);
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&robust, &attr);

	pthread_mutex_lock(&plain);
	pthread_mutex_lock(&timed);
	pthread_mutex_lock(&inheriting);
	pthread_mutex_lock(&robust);
	pthread_rwlock_wrlock(&written);
	pthread_rwlock_rdlock(&being_read);
	locked_file = must(memfd_create("locked", 0), "memfd_create");
	must(flock(locked_file, LOCK_EX), "flock");
}

int main(int argc, char **argv)
{
	char line[1024];

	setlinebuf(stdout);
	main_thread = pthread_self();
	sem_init(&started, 0, 0);
	take_locks();
	must(pipe(shared_pipe), "pipe");
	for (int i = 1; i < argc; i++)
		start(argv[i]);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		for (char *name = strtok(line, " \n"); name; name = strtok(NULL, " \n"))
			start(name);
		puts("ready");
	}
	return 0;
}
