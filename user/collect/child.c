// SPDX-License-Identifier: MIT
#include "collect/child.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define GRACE_MS 2000
#define EXIT_NOT_RUN 127

static _Noreturn void wait_and_exec(int gate, char **command, bool stdout_to_stderr)
{
	sigset_t own;
	char go;

	/* The flight recorder blocks it for itself. */
	sigemptyset(&own);
	sigaddset(&own, SIGUSR1);
	sigprocmask(SIG_UNBLOCK, &own, NULL);
	if (read(gate, &go, 1) == 1) {
		if (stdout_to_stderr)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		execvp(command[0], command);
		send(gate, &(int){ errno }, sizeof(int), MSG_NOSIGNAL);
	}
	_exit(EXIT_NOT_RUN);
}

int child_fork(struct child *child, char **command, bool stdout_to_stderr)
{
	int ends[2], err;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return -errno;
	pid = fork();
	if (!pid) {
		close(ends[0]);
		wait_and_exec(ends[1], command, stdout_to_stderr);
	}
	err = pid < 0 ? -errno : 0;
	/* Were SIGCHLD still ignored, as asp's parent may have left it, no status would be kept. */
	signal(SIGCHLD, SIG_DFL);
	close(ends[1]);
	if (err)
		close(ends[0]);
	else
		*child = (struct child){ .pid = pid, .gate = ends[0] };
	return err;
}

int child_release(struct child *child)
{
	int exec_errno = 0;

	child->released = true;
	if (send(child->gate, "", 1, MSG_NOSIGNAL) < 0 ||
	    read(child->gate, &exec_errno, sizeof(exec_errno)) < 0)
		return -errno;
	return -exec_errno;
}

void child_await(const struct child *child)
{
	struct pollfd exit = { .events = POLLIN };

	exit.fd = child->pid ? (int)syscall(SYS_pidfd_open, child->pid, 0) : -1;
	if (exit.fd < 0)
		return;
	poll(&exit, 1, GRACE_MS);
	close(exit.fd);
}

int child_finish(struct child *child)
{
	int status = 0;

	if (!child->pid)
		return 0;
	close(child->gate);
	if (!waitpid(child->pid, &status, child->released ? WNOHANG : 0)) {
		kill(child->pid, SIGTERM);
		child_await(child);
		waitpid(child->pid, NULL, WNOHANG);
	}
	child->pid = 0;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
