// SPDX-License-Identifier: MIT
#include "collect/target_tasks.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sys/sysfs.h"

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

struct exit_watch {
	int epoll_fd;
	const struct id_list *tids; /* polled, since only recent kernels have pidfds for threads */
	size_t tids_gone;
	size_t nr_alive;
	size_t nr_pidfds;
	int pidfds[];
};

static bool task_exists(pid_t tid)
{
	return !kill(tid, 0) || errno == EPERM;
}

/* A main thread that has exited keeps its ID until the whole process is reaped. */
static bool thread_has_exited(pid_t tid)
{
	struct sysfs_line status;

	sysfs_read(&status, "/proc/%d/status", tid);
	return !task_exists(tid) || strstr(status.text, "\nState:\tZ");
}

static int watch_process(struct exit_watch *watch, pid_t pid, struct problem *problem)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT };
	int fd = (int)syscall(SYS_pidfd_open, pid, 0);

	if (fd < 0 && (errno == EINVAL || errno == ENOENT) && task_exists(pid))
		return problem_set(problem, -ESRCH, "%d is a thread, not a process; use --tid %d",
				   pid, pid);
	if (fd < 0 && !task_exists(pid))
		return problem_set(problem, -ESRCH,
				   "no process %d in this PID namespace; check the number with ps",
				   pid);
	if (fd < 0)
		return problem_set(problem, -errno, "cannot watch process %d: %m", pid);
	watch->pidfds[watch->nr_pidfds++] = fd;
	watch->nr_alive++;
	return epoll_ctl(watch->epoll_fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

int exit_watch_new(const struct target_opts *target, pid_t child, struct exit_watch **out,
		   struct problem *problem)
{
	struct exit_watch *watch;
	int err = 0;

	watch = *out = calloc(1, sizeof(*watch) + (target->pids.nr + 1) * sizeof(int));
	if (!watch)
		return -ENOMEM;
	watch->tids = &target->tids;
	watch->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (watch->epoll_fd < 0)
		return -errno;
	if (child)
		return watch_process(watch, child, problem);
	for (size_t i = 0; !err && i < target->pids.nr; i++)
		err = watch_process(watch, target->pids.ids[i], problem);
	for (size_t i = 0; !err && i < target->tids.nr; i++) {
		if (!task_exists(target->tids.ids[i]))
			err = problem_set(
				problem, -ESRCH,
				"no thread %d in this PID namespace; check the number with ps -eL",
				target->tids.ids[i]);
	}
	return err;
}

void exit_watch_free(struct exit_watch *watch)
{
	if (!watch)
		return;
	for (size_t i = 0; i < watch->nr_pidfds; i++)
		close(watch->pidfds[i]);
	close(watch->epoll_fd);
	free(watch);
}

int exit_watch_fd(const struct exit_watch *watch)
{
	return watch->epoll_fd;
}

bool exit_watch_all_gone(struct exit_watch *watch)
{
	const struct id_list *tids = watch->tids;
	struct epoll_event event;

	while (watch->nr_alive && epoll_wait(watch->epoll_fd, &event, 1, 0) > 0)
		watch->nr_alive--;
	while (watch->tids_gone < tids->nr && thread_has_exited(tids->ids[watch->tids_gone]))
		watch->tids_gone++;
	return (watch->nr_pidfds || tids->nr) && !watch->nr_alive && watch->tids_gone == tids->nr;
}
