// SPDX-License-Identifier: MIT
/*
 * "stress_load MODE COUNT SECONDS [DISK]" prints "ready". For each line that it gets, it spreads
 * COUNT steps over SECONDS, and prints "done" with its own account of them. Every step makes one
 * getppid() and one direct read of DISK, and the first process allocates one block for it. Few of
 * its threads are ever runnable at once.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "frames.h"
#include "paths.h"

#define USEC 1000L
#define SEC 1000000000L
#define MAX_IN_FLIGHT 32
#define PATH_BITS 17
#define DISK_FD 100
#define ACCOUNT_FD 101

/* What child processes measured, from their first turn until they exit. */
static struct {
	atomic_long cpu_ns;
	atomic_long off_cpu_ns;
	atomic_long unborn_ns; /* and how long they had waited for that turn */
} * brief;

static long count, span_ns;

static long must(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

#define MUST(call) must(call, #call)

static void step(void)
{
	static char block[4096] __attribute__((aligned(4096)));

	getppid();
	MUST(pread(DISK_FD, block, sizeof(block), 0));
}

KEEP static void take_block(void)
{
	void *volatile block = malloc(1000);

	free(block);
}

static void await_turn(int64_t start_ns, long turn)
{
	int64_t early_ns = start_ns + span_ns / count * turn - read_clock(CLOCK_MONOTONIC);

	if (early_ns > 0)
		usleep(early_ns / USEC);
}

#define for_each_turn(turn)                                          \
	for (int64_t start_ = read_clock(CLOCK_MONOTONIC), turn = 0; \
	     turn < count && (await_turn(start_, turn), 1); turn++)

static sem_t *calls, answered;

KEEP static void *answer_calls(void *call)
{
	for (;;) {
		sem_post(&answered);
		sem_wait(call);
		take_block();
		step();
	}
	return NULL;
}

static void threads_prepare(void)
{
	pthread_attr_t attr;
	pthread_t thread;

	calls = calloc(count, sizeof(*calls));
	sem_init(&answered, 0, 0);
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 128 << 10);
	pthread_attr_setguardsize(&attr, 0);
	for (long i = 0; i < count; i++) {
		if (!calls || sem_init(&calls[i], 0, 0) ||
		    pthread_create(&thread, &attr, answer_calls, &calls[i]))
			errx(1, "cannot start thread %ld", i);
	}
	for (long i = 0; i < count; i++)
		sem_wait(&answered);
}

static void threads_run(void)
{
	for_each_turn(turn) {
		sem_post(&calls[turn]);
		if (turn >= MAX_IN_FLIGHT)
			sem_wait(&answered);
	}
	for (long i = 0; i < count && i < MAX_IN_FLIGHT; i++)
		sem_wait(&answered);
}

/* For a new process. Returns the reading of off_cpu_clock() at which its life begins. */
static int64_t be_born(void)
{
	int fd = (int)MUST(open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC));
	char text[64] = "";

	MUST(read(fd, text, sizeof(text) - 1));
	brief->unborn_ns += strtol(text + strcspn(text, " "), NULL, 10);
	return off_cpu_clock();
}

static void map_account(void)
{
	brief = mmap(NULL, sizeof(*brief), PROT_READ | PROT_WRITE, MAP_SHARED, ACCOUNT_FD, 0);
	if (brief == MAP_FAILED)
		err(1, "mmap");
}

static _Noreturn void leave(int64_t born)
{
	brief->off_cpu_ns += off_cpu_clock() - born;
	brief->cpu_ns += read_clock(CLOCK_THREAD_CPUTIME_ID);
	_exit(0);
}

KEEP static _Noreturn void live_briefly(int64_t born)
{
	map_account();
	step();
	usleep(10000);
	leave(born);
}

static void execs_run(void)
{
	long alive = 0;
	char born[32];

	for_each_turn(turn) {
		while (alive && waitpid(-1, NULL, alive < MAX_IN_FLIGHT ? WNOHANG : 0) > 0)
			alive--;
		if (!MUST(fork())) {
			snprintf(born, sizeof(born), "%ld", be_born());
			MUST(execl("/proc/self/exe", "stress_load", born, NULL));
		}
		take_block();
		alive++;
	}
	while (wait(NULL) > 0)
		;
}

static void at_path_end(void)
{
	for (int64_t end = read_clock(CLOCK_MONOTONIC) + 100 * USEC;
	     read_clock(CLOCK_MONOTONIC) < end;)
		;
	take_block();
	UNTIL_SLEPT(usleep(20));
}

static void stacks_run(void)
{
	/* With slack, a profile's timer would end these sleeps, and so mostly find the CPU idle. */
	MUST(prctl(PR_SET_TIMERSLACK, 1));
	for_each_turn(turn) {
		follow_path(turn, PATH_BITS);
		step();
	}
}

static struct sockaddr_in address = { .sin_family = AF_INET };
static int listener;

static void connections_prepare(void)
{
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	listener = (int)MUST(socket(AF_INET, SOCK_STREAM, 0));
	MUST(bind(listener, (void *)&address, sizeof(address)));
	MUST(getsockname(listener, (void *)&address, &(socklen_t){ sizeof(address) }));
	MUST(listen(listener, 128));
}

/* Clients have their own process, since both ends could take more descriptors than one may have. */
static void be_clients(int *fds, int cue)
{
	char byte;

	for_each_turn(turn) {
		fds[turn] = (int)MUST(socket(AF_INET, SOCK_STREAM, 0));
		MUST(connect(fds[turn], (void *)&address, sizeof(address)));
		MUST(read(cue, &byte, 1));
		MUST(write(fds[turn], "?", 1));
		MUST(write(cue, "", 1));
	}
	for (long i = 0; i < count; i++)
		MUST(read(fds[i], &byte, 1));
}

/* Each request is dropped on its first arrival, and answered once all connections are open. */
static void be_server(int *fds, int cue)
{
	struct sock_fprog drop = { 1, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0) };
	char byte;

	for (long i = 0; i < count; i++) {
		fds[i] = (int)MUST(accept(listener, NULL, NULL));
		MUST(setsockopt(fds[i], SOL_SOCKET, SO_ATTACH_FILTER, &drop, sizeof(drop)));
		MUST(write(cue, "", 1));
		MUST(read(cue, &byte, 1));
		MUST(setsockopt(fds[i], SOL_SOCKET, SO_DETACH_FILTER, &(int){ 0 }, sizeof(int)));
		take_block();
		step();
	}
	for (long i = 0; i < count; i++) {
		MUST(read(fds[i], &byte, 1));
		MUST(write(fds[i], "!", 1));
	}
}

static void connections_run(void)
{
	int *fds = calloc(count, sizeof(*fds)), cues[2];

	MUST(fds ? socketpair(AF_UNIX, SOCK_STREAM, 0, cues) : -1);
	if (!MUST(fork())) {
		int64_t born = be_born();

		be_clients(fds, cues[0]);
		/* Left to exit(), this would take CPU time after the thread's traced life. */
		for (long i = 0; i < count; i++)
			close(fds[i]);
		leave(born);
	}
	be_server(fds, cues[1]);
	wait(NULL);
	for (long i = 0; i < count; i++)
		close(fds[i]);
	close(cues[0]);
	close(cues[1]);
	free(fds);
}

/* Totals since the start. */
static void print_account(const char *word)
{
	struct rusage own, children;

	getrusage(RUSAGE_SELF, &own);
	getrusage(RUSAGE_CHILDREN, &children);
	printf("%s own_cpu_ns=%ld brief_cpu_ns=%ld brief_off_cpu_ns=%ld unborn_ns=%ld switches=%ld\n",
	       word, read_clock(CLOCK_PROCESS_CPUTIME_ID), brief->cpu_ns, brief->off_cpu_ns,
	       brief->unborn_ns,
	       own.ru_nvcsw + own.ru_nivcsw + children.ru_nvcsw + children.ru_nivcsw);
	fflush(stdout);
}

static void open_files(const char *disk)
{
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	MUST(dup2(open(disk ?: "/dev/null", O_RDONLY | (disk ? O_DIRECT : 0)), DISK_FD));
	MUST(dup2(memfd_create("account", 0), ACCOUNT_FD));
	MUST(ftruncate(ACCOUNT_FD, sizeof(*brief)));
	map_account();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*prepare)(void);
		void (*run)(void);
	} modes[] = {
		{ "threads", threads_prepare, threads_run },
		{ "execs", NULL, execs_run },
		{ "stacks", NULL, stacks_run },
		{ "connections", connections_prepare, connections_run },
	};
	char line[32];

	if (argc == 2)
		live_briefly(strtol(argv[1], NULL, 10));
	for (size_t i = 0; argc > 3 && i < sizeof(modes) / sizeof(*modes); i++) {
		if (strcmp(argv[1], modes[i].name) != 0)
			continue;
		count = strtol(argv[2], NULL, 10);
		span_ns = (long)(strtod(argv[3], NULL) * SEC);
		open_files(argv[4]);
		if (modes[i].prepare)
			modes[i].prepare();
		print_account("ready");
		while (fgets(line, sizeof(line), stdin)) {
			modes[i].run();
			print_account("done");
		}
		return 0;
	}
	return 2;
}
