// SPDX-License-Identifier: MIT
#include "stack/elf/dwarf_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "stack/elf/dwarf_source.h"
#include "stack/proc/creds.h"
#include "sys/helper.h"

#define PROCESS_BYTES ((size_t)2 << 20) /* what one counts for before it has read anything */

struct question {
	uint64_t addr;
	size_t room; /* all that the reader may have taken once it has answered */
};

/* Followed by that many calls. */
struct answer {
	uint64_t function;
	size_t count, bytes;
};

static size_t bytes_of_all;

/* In the reader. */

/* Past those of the standard streams, which a library may write to. */
enum descriptor {
	SOCKET = STDERR_FILENO + 1,
	OWN_FILE,
	SHARED_FILE,
	STATM,
};

/* As RLIMIT_DATA counts it, and the stack. */
static size_t data_bytes(void)
{
	char text[256] = "", *field = text;
	size_t pages = 0;

	if (pread(STATM, text, sizeof(text) - 1, 0) <= 0)
		_exit(EXIT_FAILURE);
	for (int i = 0; i < 6; i++)
		pages = strtoul(field, &field, 10);
	return pages * getpagesize();
}

static void keep_only(const struct dwarf_reader *reader, int socket)
{
	int fds[] = { socket, reader->file.fd, reader->shared.fd,
		      target_open_path("/proc/self/statm", O_RDONLY) };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		fds[i] = fcntl(fds[i], F_DUPFD, STATM + 1);
	for (int fd = 0; fd <= STATM; fd++) {
		if (fd < SOCKET || dup2(fds[fd - SOCKET], fd) < 0)
			close(fd);
	}
	closefrom(STATM + 1);
}

/* libdw opens the files that a unit names, unless there are no descriptors to be had. */
static bool confine(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct no_caps[_LINUX_CAPABILITY_U32S_3] = {};
	uid_t uid = creds_nobody.uid;
	gid_t gid = creds_nobody.gid;
	const struct rlimit none = {};
	sigset_t no_signals;

	/* Without CAP_SETUID, it keeps the user that asp runs as. */
	if (!setgroups(0, NULL) && !setresgid(gid, gid, gid) && setresuid(uid, uid, uid) &&
	    errno != EPERM)
		return false;
	signal(SIGALRM, SIG_DFL);
	sigfillset(&no_signals);
	sigdelset(&no_signals, SIGALRM);
	return !syscall(SYS_capset, &header, no_caps) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_DUMPABLE, 0) && !setrlimit(RLIMIT_NOFILE, &none) &&
	       !setrlimit(RLIMIT_NPROC, &none) && !sigprocmask(SIG_SETMASK, &no_signals, NULL);
}

static bool limit_memory(size_t bytes)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_DATA, &limit))
		return false;
	limit.rlim_cur = MIN(bytes, limit.rlim_max);
	return !setrlimit(RLIMIT_DATA, &limit);
}

static bool send_all(int socket, const void *bytes, size_t size)
{
	return send(socket, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool receive_all(int socket, void *bytes, size_t size)
{
	return !size || recv(socket, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

static _Noreturn void reader_main(struct dwarf_reader *reader, int socket)
{
	struct dwarf_source *dwarf = NULL;
	static struct source source;
	struct question question;
	size_t inherited;

	keep_only(reader, socket);
	reader->file.fd = OWN_FILE;
	inherited = data_bytes();
	if (!confine())
		_exit(EXIT_FAILURE);
	while (receive_all(SOCKET, &question, sizeof(question)) &&
	       limit_memory(inherited + question.room)) {
		struct answer answer;

		alarm(DWARF_LOOKUP_SECONDS);
		errno = 0;
		dwarf = dwarf
				?: dwarf_source_open(OWN_FILE,
						     reader->shared.fd < 0 ? -1 : SHARED_FILE);
		if (dwarf)
			dwarf_source_find(dwarf, question.addr, &source);
		/* For lack of memory, libdw may have left something out. */
		if (!dwarf || errno == ENOMEM || !kept_file_is_unchanged(&reader->file))
			break;
		answer = (struct answer){ source.function, source.count,
					  MAX(data_bytes(), inherited) - inherited };
		if (!send_all(SOCKET, &answer, sizeof(answer)) ||
		    (source.count &&
		     !send_all(SOCKET, source.calls, source.count * sizeof(*source.calls))))
			break;
		alarm(0);
	}
	_exit(EXIT_SUCCESS);
}

/* In the helper. */

struct dwarf_reader *dwarf_reader_new(int fd, int shared_fd)
{
	struct dwarf_reader *reader = calloc(1, sizeof(*reader));

	if (!reader || !kept_file_open(&reader->file, fd)) {
		free(reader);
		return NULL;
	}
	kept_file_open(&reader->shared, shared_fd);
	reader->socket = -1;
	return reader;
}

struct lookup {
	struct dwarf_reader reader;
	struct question question;
	struct answer answer;
	bool started; /* by this look-up */
};

static bool start_reader(struct dwarf_reader *reader)
{
	/* For a reader that a hung mount keeps from heeding its alarm. */
	const struct timeval timeout = { .tv_sec = DWARF_LOOKUP_SECONDS };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return false;
	reader->socket = ends[0];
	signal(SIGCHLD, SIG_IGN); /* nobody waits for it */
	if (!setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) && !fork())
		reader_main(reader, ends[1]);
	close(ends[1]);
	return true;
}

static bool pass_answer_on(struct lookup *lookup)
{
	struct answer *answer = &lookup->answer;
	int socket = lookup->reader.socket;
	struct source_call call;

	if (!receive_all(socket, answer, sizeof(*answer)) || answer->count > SOURCE_MAX_CALLS)
		return false;
	for (size_t i = 0; i < answer->count; i++) {
		if (!receive_all(socket, &call, sizeof(call)))
			return false;
		call.function[sizeof(call.function) - 1] = call.file[sizeof(call.file) - 1] = '\0';
		helper_send(0, &call, sizeof(call));
	}
	return true;
}

static int lookup_run(void *arg)
{
	struct lookup *lookup = arg;
	struct dwarf_reader *reader = &lookup->reader;

	lookup->started = reader->socket < 0;
	if ((lookup->started && !start_reader(reader)) ||
	    !send_all(reader->socket, &lookup->question, sizeof(lookup->question)))
		return -EBADMSG;
	return pass_answer_on(lookup) ? 0 : -EBADMSG;
}

static void lookup_undo(void *arg)
{
	const struct lookup *lookup = arg;

	if (lookup->started)
		target_close(lookup->reader.socket);
}

/* In asp. */

static void set_bytes(struct dwarf_reader *reader, size_t bytes)
{
	bytes_of_all += bytes - reader->bytes;
	reader->bytes = bytes;
}

static void stop_reader(struct dwarf_reader *reader)
{
	target_let_go(reader->socket);
	reader->socket = -1;
	set_bytes(reader, 0);
}

void dwarf_reader_free(struct dwarf_reader *reader)
{
	if (!reader)
		return;
	stop_reader(reader);
	target_let_go(reader->file.fd);
	target_let_go(reader->shared.fd);
	free(reader);
}

int dwarf_reader_find(struct dwarf_reader *reader, struct ratelimit *limit, uint64_t addr,
		      struct source *source)
{
	size_t room = MAX_DWARF_MEMORY - (bytes_of_all - reader->bytes);
	struct lookup lookup = { .reader = *reader, .question = { addr, room - PROCESS_BYTES } };
	struct helper_job job =
		HELPER_JOB(lookup_run, &lookup, (DWARF_LOOKUP_SECONDS + 1) * NSEC_PER_SEC);
	int err;

	if (reader->failed || room <= PROCESS_BYTES)
		return -EBADMSG;
	job.undo = lookup_undo;
	err = kept_file_run(&reader->file, limit, &job);
	reader->socket = lookup.reader.socket;
	/* After a job that was given up, an answer may still be on its way. */
	if (err && (err != -ETIME || backoff_active(&reader->file.backoff))) {
		stop_reader(reader);
		reader->failed = true;
		return -EBADMSG;
	}
	if (err)
		return err;
	set_bytes(reader, PROCESS_BYTES + MIN(lookup.answer.bytes, lookup.question.room));
	source->function = lookup.answer.function;
	source->count = lookup.answer.count;
	if (source->count)
		memcpy(source->calls, job.outputs[0].bytes, job.outputs[0].size);
	free(job.outputs[0].bytes);
	return source->count ? 0 : -ENOENT;
}
