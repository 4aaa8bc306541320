// SPDX-License-Identifier: MIT
#include "stack/elf/debuginfod.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stack/proc/creds.h"
#include "sys/safe_path.h"

#define CLIENT "debuginfod-find"
#define SERVER_LISTS "/etc/debuginfod/*.urls"
#define MAX_DOWNLOAD_SECONDS "900"

struct user {
	struct creds creds;
	char home[PATH_MAX];
};

/* A static program cannot use the name service, and a directory server may be what is slow. */
static void find_home(struct user *user)
{
	FILE *file = fopen("/etc/passwd", "re");
	struct passwd entry, *found;
	char text[PATH_MAX];

	while (file && !*user->home && !fgetpwent_r(file, &entry, text, sizeof(text), &found)) {
		if (entry.pw_uid == user->creds.uid)
			snprintf(user->home, sizeof(user->home), "%s", entry.pw_dir);
	}
	if (file)
		fclose(file);
}

static void describe_user(struct user *user, uid_t uid, gid_t gid, const char *home_variable)
{
	user->creds = (struct creds){ .uid = uid, .gid = gid, .reads_all = !uid };
	snprintf(user->home, sizeof(user->home), "%s", secure_getenv(home_variable) ?: "");
	if (!*user->home)
		find_home(user);
}

static bool get_invoker(struct user *user)
{
	struct invoker invoker = invoker_get();

	if (invoker.uid == (uid_t)-1 || invoker.gid == (gid_t)-1)
		return false;
	describe_user(user, invoker.uid, invoker.gid, "SUDO_HOME");
	return true;
}

static int open_in_caches(const struct user *user, int root, const char *build_id)
{
	const struct {
		const char *folder, *cache;
	} places[] = {
		{ secure_getenv("DEBUGINFOD_CACHE_PATH"), "" },
		{ secure_getenv("XDG_CACHE_HOME"), "/debuginfod_client" },
		{ user->home, "/.cache/debuginfod_client" },
		{ user->home, "/.debuginfod_client_cache" },
	};
	char path[PATH_MAX];
	int fd = -ENOENT;

	for (size_t i = 0; fd < 0 && i < ARRAY_SIZE(places); i++) {
		int found;

		if (!places[i].folder || *places[i].folder != '/' ||
		    snprintf(path, sizeof(path), "%s%s/%s/debuginfo", places[i].folder,
			     places[i].cache, build_id) >= PATH_MAX)
			continue;
		found = creds_find(&user->creds, root, path, 0);
		fd = target_reopen(found);
		target_close(found);
		/* An empty file records that no server had it. */
		if (fd >= 0 && lseek(fd, 0, SEEK_END) <= 0) {
			close(fd);
			fd = -ENOENT;
		}
	}
	return fd;
}

int debuginfod_open_cached(const char *build_id)
{
	/* A search that never ended met a hung home directory, which would stop every other too. */
	static atomic_flag searching = ATOMIC_FLAG_INIT;
	int root, fd = -ENOENT;
	struct user user;

	if (!*build_id || atomic_flag_test_and_set(&searching))
		return fd;
	root = target_open_path("/", O_PATH);
	if (get_invoker(&user))
		fd = open_in_caches(&user, root, build_id);
	if (fd < 0) {
		describe_user(&user, geteuid(), getegid(), "HOME");
		fd = open_in_caches(&user, root, build_id);
	}
	target_close(root);
	atomic_flag_clear(&searching);
	return fd;
}

/* sudo drops the variable that a login shell makes of these files. */
static void find_servers(char *urls, size_t size)
{
	const char *given = secure_getenv("DEBUGINFOD_URLS");
	char url[1024];
	glob_t lists;

	snprintf(urls, size, "%s", given ?: "");
	if (given || glob(SERVER_LISTS, 0, NULL, &lists))
		return;
	for (size_t i = 0; i < lists.gl_pathc; i++) {
		FILE *file = fopen(lists.gl_pathv[i], "re");

		while (file && fscanf(file, "%1023s", url) == 1)
			text_append(urls, size, "%s ", url);
		if (file)
			fclose(file);
	}
	globfree(&lists);
}

static bool become(const struct user *user)
{
	uid_t uid = user->creds.uid;
	gid_t gid = user->creds.gid;

	return !setenv("HOME", user->home, true) && !setgroups(0, NULL) &&
	       !setresgid(gid, gid, gid) && !setresuid(uid, uid, uid);
}

static pid_t start_client(const char *first, const char *second)
{
	pid_t pid = fork();
	char urls[PATH_MAX];
	struct user invoker;
	sigset_t none;

	if (pid)
		return pid < 0 ? -errno : pid;
	/* It must neither get the terminal's Ctrl-C, nor hold a pipe of asp's open. */
	setsid();
	closefrom(0);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		open("/dev/null", O_RDWR);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	find_servers(urls, sizeof(urls));
	if (!setenv("DEBUGINFOD_URLS", urls, true) &&
	    !setenv("DEBUGINFOD_MAXTIME", MAX_DOWNLOAD_SECONDS, false) && !chdir("/") &&
	    !prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0) &&
	    (!get_invoker(&invoker) || become(&invoker)))
		execlp(CLIENT, CLIENT, first, second, NULL);
	_exit(EXIT_FAILURE);
}

int debuginfod_check(struct problem *problem)
{
	char urls[PATH_MAX];
	int status;
	pid_t pid;

	find_servers(urls, sizeof(urls));
	if (!urls[strspn(urls, " ")])
		return problem_set(
			problem, -EINVAL,
			"--debuginfod has no server to ask; set DEBUGINFOD_URLS, after sudo");
	signal(SIGCHLD, SIG_DFL);
	pid = start_client("--version", NULL);
	if (pid < 0 || waitpid(pid, &status, 0) != pid || status)
		return problem_set(
			problem, -ENOENT,
			"--debuginfod cannot run " CLIENT
			"; install the package debuginfod, or elfutils-debuginfod-client");
	return 0;
}

pid_t debuginfod_start(const char *build_id)
{
	return start_client("debuginfo", build_id);
}
