// SPDX-License-Identifier: MIT
#include "stack/maps/debug_fetch.h"

#include <errno.h>
#include <poll.h>
#include <sys/wait.h>

#include "stack/elf/debuginfod.h"
#include "stack/proc/creds.h"

#define MAX_AT_ONCE 8
/* Any process can make up build IDs. */
#define MAX_DOWNLOADS 1024
#define WAIT_AT_START_NS (30 * NSEC_PER_SEC)
#define WAIT_IN_RUN_NS (2 * NSEC_PER_SEC)
#define CHECK_MS 5

static const char waiting_hint[] = "fetching debug files, for up to 30 s";
static const char missing_hint[] =
	"some debug files could not be fetched; `debuginfod-find -v debuginfo FILE` says why";
static const char slow_hint[] =
	"some stacks were named before their debug file had arrived; downloads go on, so the next run will have it";

enum state {
	QUEUED,
	RUNNING,
	ARRIVED,
	FAILED
};

struct download {
	UT_hash_handle hh;
	char build_id[BUILD_ID_HEX_SIZE];
	enum state state;
	pid_t pid;
};

static bool wants(const struct image *image, const char *build_id)
{
	return image && !strcmp(image->wanted_id, build_id);
}

static void reload_images(struct process_table *table, const char *build_id)
{
	for (struct mapped_file *file = table->loader.files.by_key; file; file = file->hh.next) {
		if (!wants(file->image, build_id))
			continue;
		file->stamp = (struct file_stamp){};
		file->checked_ns = 0;
	}
	for (struct process *process = table->by_pid; process; process = process->hh.next) {
		struct mappings *lists[] = { &process->space.live, &process->space.past };

		for (size_t list = 0; list < ARRAY_SIZE(lists); list++) {
			for (size_t i = 0; i < lists[list]->count; i++)
				lists[list]->items[i].load_tried &=
					!wants(lists[list]->items[i].image, build_id);
		}
	}
}

static void finish(struct debug_fetcher *fetcher, struct process_table *table,
		   struct download *download, bool arrived)
{
	download->state = arrived ? ARRIVED : FAILED;
	fetcher->nr_unfinished--;
	if (arrived)
		reload_images(table, download->build_id);
}

void debug_fetch_poll(struct debug_fetcher *fetcher, struct process_table *table)
{
	size_t nr_running = 0;

	for (struct download *each = fetcher->downloads; each && fetcher->nr_unfinished;
	     each = each->hh.next) {
		int status = -1;

		if (each->state == QUEUED && nr_running < MAX_AT_ONCE) {
			each->state = RUNNING;
			each->pid = debuginfod_start(each->build_id);
		}
		if (each->state != RUNNING)
			continue;
		if (each->pid < 0 || waitpid(each->pid, &status, WNOHANG))
			finish(fetcher, table, each, !status);
		else
			nr_running++;
	}
}

/* Sets *@download to NULL if the image wants nothing, or too many have. */
static int request(struct debug_fetcher *fetcher, const struct image *image,
		   struct download **download)
{
	*download = NULL;
	if (!image || !*image->wanted_id)
		return 0;
	HASH_FIND_STR(fetcher->downloads, image->wanted_id, *download);
	if (*download || HASH_COUNT(fetcher->downloads) == MAX_DOWNLOADS)
		return 0;
	*download = calloc(1, sizeof(**download));
	if (!*download)
		return -ENOMEM;
	memcpy((*download)->build_id, image->wanted_id, sizeof(image->wanted_id));
	HASH_ADD_STR(fetcher->downloads, build_id, *download);
	fetcher->nr_unfinished++;
	return 0;
}

/* For @download, or with NULL for all. */
static void wait_until(struct debug_fetcher *fetcher, struct process_table *table,
		       const struct download *download, uint64_t end_ns)
{
	struct pollfd stop = { .fd = fetcher->stop_fd, .events = POLLIN };

	do
		debug_fetch_poll(fetcher, table);
	while ((download ? download->state < ARRIVED : fetcher->nr_unfinished) &&
	       clock_ns(CLOCK_MONOTONIC) < end_ns && !poll(&stop, 1, CHECK_MS));
}

/* Before its first stack, who the process runs as is not known. So the mapping keeps no image. */
static int request_for_mapping(struct debug_fetcher *fetcher, struct process *process,
			       struct mapping mapping)
{
	struct timed_read read = { .since_ns = mapping.since_ns, .optional = true };
	struct target_ids ids = process->ids;
	struct download *download;
	int err;

	if (mapping_is_generated(&mapping) || !process_begin_read(process, &read))
		return 0;
	ids.uid = creds_nobody.uid;
	ids.gid = creds_nobody.gid;
	mapping.image = NULL;
	err = process_end_read(process, &read,
			       mapped_files_load(&process->loader->files, &ids, &mapping))
		      ?: request(fetcher, mapping.image, &download);
	image_put(mapping.image);
	return err;
}

int debug_fetch_mapped(struct debug_fetcher *fetcher, struct process_table *table)
{
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + WAIT_AT_START_NS;
	int err = 0;

	/* A debug file can name another, which holds what a package's files share. */
	for (int round = 0; round < 2 && !fetcher->nr_unfinished; round++) {
		for (struct process *each = table->by_pid; each && !err; each = each->hh.next) {
			for (size_t i = 0; i < each->space.live.count && !err; i++)
				err = request_for_mapping(fetcher, each, each->space.live.items[i]);
		}
		wait_until(fetcher, table, NULL,
			   MIN(end_ns, clock_ns(CLOCK_MONOTONIC) + NSEC_PER_SEC));
		if (fetcher->nr_unfinished)
			file_loader_hint(&table->loader, waiting_hint);
		wait_until(fetcher, table, NULL, end_ns);
	}
	return err;
}

int debug_fetch(struct debug_fetcher *fetcher, struct process_table *table,
		const struct image *image)
{
	struct download *download;
	int err = request(fetcher, image, &download);
	uint64_t start_ns;

	if (err || !download)
		return err;
	if (download->state < ARRIVED && fetcher->waited_ns < WAIT_IN_RUN_NS) {
		start_ns = clock_ns(CLOCK_MONOTONIC);
		wait_until(fetcher, table, download,
			   start_ns + WAIT_IN_RUN_NS - fetcher->waited_ns);
		fetcher->waited_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
		if (download->state == ARRIVED)
			return 1;
	}
	/* One that has arrived and is still wanted was not what it should be. */
	file_loader_hint(&table->loader, download->state < ARRIVED ? slow_hint : missing_hint);
	return 0;
}

void debug_fetch_clear(struct debug_fetcher *fetcher)
{
	hash_free_all(fetcher->downloads);
}
