// SPDX-License-Identifier: MIT
#include "sys/container.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sys/cgroup.h"
#include "util.h"

#define CONTAINER_LOGS "/var/log/containers"
#define POD_LOGS "/var/log/pods"
#define DOCKER_CONFIG "/var/lib/docker/containers/%s/config.v2.json"

#define NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define MIN_UID_LENGTH 32 /* a static pod's is a hash, with no dashes */
#define MIN_ID_LENGTH 12  /* of one that was cut to fit a file's name */
#define MAX_ENTRIES 65536 /* of a directory */
#define MAX_CONFIG_BYTES (4 << 20)

/* "podUID", or "kubepods-burstable-podUID.slice" with '_' for each '-' of the UID. */
static void take_pod_uid(const char *cgroup, struct container *container)
{
	const char *pod = strncmp(cgroup, "pod", 3) ? strstr(cgroup, "-pod") : cgroup;
	const char *uid = pod ? strchr(pod, 'd') + 1 : "";
	size_t length = strspn(uid, "0123456789abcdef-_");

	if (length < MIN_UID_LENGTH || length >= sizeof(container->pod_uid))
		return;
	for (size_t i = 0; i < length; i++)
		container->pod_uid[i] = (char)(uid[i] == '_' ? '-' : uid[i]);
}

/* The outermost IDs count: a container may name the cgroups below its own as it likes. */
bool container_of_cgroups(const char *text, struct container *container)
{
	struct cgroup_owner owner = {};
	char cgroup[NAME_MAX + 1];

	*container = (struct container){};
	for (size_t length; *text && !*owner.container; text += length ?: 1) {
		length = strcspn(text, "/\n");
		snprintf(cgroup, sizeof(cgroup), "%.*s", (int)length, text);
		if (!*container->pod_uid)
			take_pod_uid(cgroup, container);
		/* The monitor of CRI-O and Podman has the ID of the container that it is beside. */
		if (!strstr(cgroup, "-conmon-"))
			cgroup_owner_of(cgroup, &owner);
	}
	memcpy(container->id, owner.container, sizeof(container->id));
	return *container->id;
}

static bool is_name(const char *text, size_t size)
{
	return text && *text && strlen(text) < size && !text[strspn(text, NAME_CHARS)];
}

static void set_pod(struct container *container, const char *pod, const char *namespace)
{
	if (!is_name(pod, sizeof(container->pod)) ||
	    !is_name(namespace, sizeof(container->namespace)))
		return;
	memcpy(container->pod, pod, strlen(pod) + 1);
	memcpy(container->namespace, namespace, strlen(namespace) + 1);
}

static void set_name(struct container *container, const char *name)
{
	if (is_name(name, sizeof(container->name)))
		memcpy(container->name, name, strlen(name) + 1);
}

/* POD_NAMESPACE_NAME-ID.log, where the kubelet cuts what precedes ".log" if it is too long. */
static void take_container_log(char *entry, struct container *containers, size_t nr)
{
	bool may_be_cut = strlen(entry) == NAME_MAX;
	const char *pod = strsep(&entry, "_"), *namespace = strsep(&entry, "_");
	char *id = entry ? strrchr(entry, '-') : NULL;
	size_t length = id ? strcspn(id + 1, ".") : 0;

	if (length < (may_be_cut ? MIN_ID_LENGTH : sizeof(containers->id) - 1))
		return;
	*id++ = '\0';
	for (size_t i = 0; i < nr; i++) {
		if (strncmp(containers[i].id, id, length) != 0)
			continue;
		set_pod(&containers[i], pod, namespace);
		set_name(&containers[i], entry);
	}
}

/* NAMESPACE_POD_UID. It names the pod of a sandbox too, which has no log. */
static void take_pod_log(char *entry, struct container *containers, size_t nr)
{
	const char *namespace = strsep(&entry, "_"), *pod = strsep(&entry, "_");

	for (size_t i = 0; entry && *entry && i < nr; i++) {
		if (!*containers[i].pod && !strcmp(containers[i].pod_uid, entry))
			set_pod(&containers[i], pod, namespace);
	}
}

/* Only the names of the entries are read. */
static void scan(const char *path, void (*take)(char *, struct container *, size_t),
		 struct container *containers, size_t nr)
{
	DIR *dir = opendir(path);
	const struct dirent *entry;
	char name[NAME_MAX + 1];

	if (!dir)
		return;
	for (size_t seen = 0; seen < MAX_ENTRIES && (entry = readdir(dir)); seen++) {
		snprintf(name, sizeof(name), "%s", entry->d_name);
		take(name, containers, nr);
	}
	closedir(dir);
}

/*
 * Finds the string "Name" of the outermost JSON object. A parser would hold the whole file, with
 * the container's secrets, in many times its size. Escapes are left as they are: no name has one.
 */
static bool find_name(FILE *file, char *text, size_t size)
{
	bool in_string = false, escaped = false, is_value = false, is_wanted = false;
	size_t length = 0;
	int depth = 0, c;

	for (size_t at = 0; at < MAX_CONFIG_BYTES && (c = getc_unlocked(file)) != EOF; at++) {
		if (in_string && (escaped || c != '"')) {
			escaped = !escaped && c == '\\';
			if (depth == 1 && length < size - 1)
				text[length++] = (char)(c ?: '?');
		} else if (c == '"') {
			in_string = !in_string;
			text[length] = '\0';
			length = 0;
			if (in_string || depth != 1)
				continue;
			if (is_value && is_wanted)
				return true;
			is_wanted = !is_value && !strcmp(text, "Name");
		} else if (c == ':' || c == ',') {
			is_value = c == ':';
		} else {
			depth += (c == '{' || c == '[') - (c == '}' || c == ']');
		}
	}
	return false;
}

static void take_docker_name(struct container *container)
{
	char path[sizeof(DOCKER_CONFIG) + sizeof(container->id)], name[sizeof(container->name) + 2];
	struct stat config;
	FILE *file;
	int fd;

	snprintf(path, sizeof(path), DOCKER_CONFIG, container->id);
	if (lstat(path, &config) || !S_ISREG(config.st_mode))
		return;
	fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return;
	file = fdopen(fd, "r");
	if (!file) {
		close(fd);
		return;
	}
	if (find_name(file, name, sizeof(name)) && *name == '/')
		set_name(container, name + 1);
	fclose(file);
}

void containers_find_names(struct container *containers, size_t nr)
{
	scan(CONTAINER_LOGS, take_container_log, containers, nr);
	scan(POD_LOGS, take_pod_log, containers, nr);
	for (size_t i = 0; i < nr; i++) {
		if (!*containers[i].name && !*containers[i].pod)
			take_docker_name(&containers[i]);
	}
}
