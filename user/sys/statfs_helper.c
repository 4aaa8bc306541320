// SPDX-License-Identifier: MIT
#include "sys/statfs_helper.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child_name.h"

#define EXIT_WAIT_MS 100

struct answer {
	int err;
	struct statfs result;
};

static _Noreturn void serve(int socket)
{
	struct pollfd request = { .fd = STDIN_FILENO, .events = POLLIN };
	char path[PATH_MAX];

	prctl(PR_SET_NAME, child_name(CHILD_STATFS, getppid()).text);
	/* Stuck, it must not hold asp's output or probes open. */
	dup2(socket, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	/* To asp-tsa a wait in poll() is idle, and one in read() is for the network. */
	while (poll(&request, 1, -1) > 0 && read(STDIN_FILENO, path, sizeof(path)) > 0) {
		struct answer answer = {};

		answer.err = statfs(path, &answer.result) ? -errno : 0;
		send(STDIN_FILENO, &answer, sizeof(answer), MSG_NOSIGNAL);
	}
	_exit(0);
}

static int start(struct statfs_helper *helper)
{
	int ends[2], err;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	pid = fork();
	if (!pid)
		serve(ends[1]);
	err = pid < 0 ? -errno : 0;
	close(ends[1]);
	if (err)
		close(ends[0]);
	else
		*helper = (struct statfs_helper){ pid, ends[0] };
	return err;
}

static bool happens(const struct statfs_helper *helper, short events, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = helper->socket, .events = events }, 1, timeout_ms) > 0;
}

int statfs_helper_call(struct statfs_helper *helper, const char *path, int timeout_ms,
		       struct statfs *result)
{
	struct answer answer;
	int err;

	if (strlen(path) >= PATH_MAX)
		return -ENAMETOOLONG;
	err = helper->pid ? 0 : start(helper);
	if (err)
		return err;
	send(helper->socket, path, strlen(path) + 1, MSG_NOSIGNAL);
	if (!happens(helper, POLLIN, timeout_ms))
		return -ETIME;
	if (read(helper->socket, &answer, sizeof(answer)) != sizeof(answer)) {
		statfs_helper_stop(helper);
		return -ECHILD;
	}
	*result = answer.result;
	return answer.err;
}

bool statfs_helper_is_stuck(const struct statfs_helper *helper)
{
	return !happens(helper, POLLIN, 0);
}

void statfs_helper_stop(struct statfs_helper *helper)
{
	if (!helper->pid)
		return;
	kill(helper->pid, SIGKILL);
	waitpid(helper->pid, NULL, happens(helper, POLLRDHUP, EXIT_WAIT_MS) ? 0 : WNOHANG);
	close(helper->socket);
	*helper = (struct statfs_helper){};
}
