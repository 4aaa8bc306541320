// SPDX-License-Identifier: MIT
#include "collect/wss/memory_map.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "array.h"
#include "sys/helper.h"
#include "util.h"

/* A job has ten times this in all, which is enough for terabytes. */
#define PATIENCE_NS (5 * NSEC_PER_SEC)
#define CLEAR_ALL_REFERENCES "1"

#define PAGEMAP_PRESENT (1ULL << 63)
#define PAGEMAP_FRAME ((1ULL << 55) - 1)
#define PAGEMAP_BATCH 4096

struct request {
	pid_t tid;
	/* Only asp uses these. */
	page_frame_fn fn;
	void *ctx;
};

static int open_proc(pid_t tid, const char *name, int flags)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/%s", tid, name);
	fd = open(path, flags | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? -ESRCH : -errno;
	return fd;
}

static int clear_references(void *arg)
{
	int fd = open_proc(((struct request *)arg)->tid, "clear_refs", O_WRONLY), err;

	if (fd < 0)
		return fd;
	err = write(fd, CLEAR_ALL_REFERENCES, 1) < 0 ? -errno : 0;
	close(fd);
	return err;
}

int memory_map_clear_references(pid_t tid)
{
	struct request request = { .tid = tid };
	struct helper_job job = HELPER_JOB(clear_references, &request, PATIENCE_NS);

	return helper_run(&job);
}

/* "START-END PERMS OFFSET MAJOR:MINOR INODE PATH" */
static struct mapping_use parse_heading(char *line)
{
	struct mapping_use use = { .start = strtoull(line, &line, 16) };

	use.end = strtoull(line + 1, &line, 16);
	use.offset = strtoull(line + strlen(" rwxp"), &line, 16);
	use.device = strtoull(line, &line, 16) << 32;
	use.device |= strtoull(line + 1, &line, 16);
	use.inode = strtoull(line, NULL, 10);
	return use;
}

static void parse_field(struct mapping_use *use, char *line)
{
	const char *name = strsep(&line, ":");
	uint64_t bytes = line ? strtoull(line, NULL, 10) * 1024 : 0;

	if (!bytes)
		return;
	if (!strcmp(name, "Rss"))
		use->rss = bytes;
	else if (!strcmp(name, "Pss"))
		use->pss = bytes;
	else if (!strcmp(name, "Anonymous"))
		use->anonymous = bytes;
	else if (!strcmp(name, "Referenced"))
		use->referenced = bytes;
	else if (list_has("Shared_Clean,Shared_Dirty", name))
		use->shared += bytes;
	else if (list_has("AnonHugePages,ShmemPmdMapped,FilePmdMapped", name))
		use->huge += bytes;
	else if (list_has("Shared_Hugetlb,Private_Hugetlb", name))
		use->hugetlb += bytes;
}

static int visit_mappings(pid_t tid, int (*fn)(void *ctx, const struct mapping_use *use), void *ctx)
{
	int fd = open_proc(tid, "smaps", O_RDONLY), err = 0;
	struct mapping_use use = {};
	char *line = NULL;
	size_t size;
	FILE *file;

	if (fd < 0)
		return fd;
	file = fdopen(fd, "r");
	if (!file) {
		close(fd);
		return -ENOMEM;
	}
	while (!err && getline(&line, &size, file) > 0) {
		if (!isupper((unsigned char)*line))
			use = parse_heading(line);
		else if (strncmp(line, "VmFlags:", strlen("VmFlags:")) != 0)
			parse_field(&use, line);
		else if (use.rss || use.hugetlb)
			err = fn(ctx, &use);
	}
	if (!err && ferror(file))
		err = -errno;
	free(line);
	fclose(file);
	return err;
}

static int send_use(void *ctx, const struct mapping_use *use)
{
	helper_send(0, use, sizeof(*use));
	return 0;
}

static int send_uses(void *arg)
{
	return visit_mappings(((struct request *)arg)->tid, send_use, NULL);
}

int memory_map_read_uses(pid_t tid, struct mapping_uses *uses)
{
	struct request request = { .tid = tid };
	struct helper_job job = HELPER_JOB(send_uses, &request, PATIENCE_NS);
	int err = helper_run(&job);
	size_t nr = job.outputs[0].size / sizeof(*uses->items);

	err = err ?: array_reserve(uses->items, uses->capacity, uses->nr + nr);
	if (!err && nr) {
		memcpy(uses->items + uses->nr, job.outputs[0].bytes, job.outputs[0].size);
		uses->nr += nr;
	}
	free(job.outputs[0].bytes);
	return err;
}

static int take_frames(const struct helper_job *job)
{
	const struct request *request = job->arg;
	const uint64_t *entries = job->outputs[0].bytes;
	int err = 0;

	for (size_t i = 0; !err && i < job->outputs[0].size / sizeof(*entries); i++)
		err = request->fn(request->ctx, entries[i] & PAGEMAP_FRAME);
	return err;
}

static int send_frames_of(void *ctx, const struct mapping_use *use)
{
	uint64_t entries[PAGEMAP_BATCH], page_size = getpagesize();
	uint64_t page = use->start / page_size, end = use->end / page_size;
	int fd = *(int *)ctx, err = 0;

	while (!err && page < end) {
		ssize_t size = pread(fd, entries, MIN(end - page, PAGEMAP_BATCH) * sizeof(*entries),
				     (off_t)(page * sizeof(*entries)));
		size_t nr = 0;

		if (size <= 0)
			return size ? -errno : -ESRCH;
		for (size_t i = 0; i < size / sizeof(*entries); i++, page++) {
			if (entries[i] & PAGEMAP_PRESENT)
				entries[nr++] = entries[i];
		}
		helper_send(0, entries, nr * sizeof(*entries));
		err = nr ? helper_call_back(take_frames) : 0;
	}
	return err;
}

static int send_frames(void *arg)
{
	pid_t tid = ((struct request *)arg)->tid;
	int fd = open_proc(tid, "pagemap", O_RDONLY), err;

	if (fd < 0)
		return fd;
	err = visit_mappings(tid, send_frames_of, &fd);
	close(fd);
	return err;
}

int memory_map_visit_frames(pid_t tid, page_frame_fn fn, void *ctx)
{
	struct request request = { tid, fn, ctx };
	struct helper_job job = HELPER_JOB(send_frames, &request, PATIENCE_NS);

	return helper_run(&job);
}
