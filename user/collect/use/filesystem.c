// SPDX-License-Identifier: MIT
/* Space and inodes of each filesystem, and whether it answers at all. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "collect/use/meter.h"
#include "collect/use/mounts.h"
#include "sys/deadline.h"

#define MOUNTINFO "/proc/self/mountinfo"
#define MAX_HUNG 64
/* Halved for each mount that hangs, since a dead server takes all of its mounts with it. */
#define PATIENCE_NS NSEC_PER_SEC
#define MIN_PATIENCE_NS (50 * NSEC_PER_MSEC)

static const struct column columns[] = {
	KEY_TEXT("mount", "MOUNT"),
	LAST_TEXT("type", "TYPE"),
	LAST_TEXT("source", NULL),
	LAST_TEXT("state", "STATE"),
	LAST_INT("response_ns", NULL, UNIT_NS),
	LAST_INT("total_bytes", "SIZE", UNIT_BYTES),
	LAST_INT("available_bytes", "AVAILABLE", UNIT_BYTES),
	LAST_REAL("space_used", "USED", UNIT_RATIO),
	LAST_INT("inodes", NULL, UNIT_COUNT),
	LAST_REAL("inodes_used", "INODES", UNIT_RATIO),
};

/* A statfs() of one mount. While it hangs, the list of hung mounts and its thread both own it. */
struct question {
	atomic_int owners;
	uint64_t since_ns;
	struct statfs space;
	char device[32];
	char point[];
};

struct filesystem_state {
	struct question *hung[MAX_HUNG]; /* these mounts are not asked again until they answer */
	size_t nr_hung;
	uint64_t patience_ns;
};

static struct question *question_new(const struct mount_entry *mount, uint64_t since_ns)
{
	size_t size = strlen(mount->point) + 1;
	struct question *question = malloc(sizeof(*question) + size);

	if (!question)
		return NULL;
	*question = (struct question){ .owners = 2, .since_ns = since_ns };
	snprintf(question->device, sizeof(question->device), "%s", mount->device);
	memcpy(question->point, mount->point, size);
	return question;
}

/* The errno is positive: a FUSE server may give any, and none must pass for asp's own. */
static int question_run(void *job)
{
	struct question *question = job;

	return statfs(question->point, &question->space) ? errno : 0;
}

static void question_release(void *job)
{
	struct question *question = job;

	if (!--question->owners)
		free(question);
}

static void forget_hung(struct filesystem_state *state, size_t index)
{
	question_release(state->hung[index]);
	state->hung[index] = state->hung[--state->nr_hung];
}

/*
 * Returns 0, the filesystem's errno, -ETIME if it is hung, or another negative errno if it cannot
 * be asked. *@since_ns is when the question was put, which may be in an earlier sample.
 */
static int ask(struct filesystem_state *state, const struct mount_entry *mount,
	       struct statfs *space, uint64_t *since_ns)
{
	struct question *question;
	int err;

	for (size_t i = 0; i < state->nr_hung; i++) {
		if (!strcmp(state->hung[i]->device, mount->device)) {
			*since_ns = state->hung[i]->since_ns;
			return -ETIME;
		}
	}
	*since_ns = clock_ns(CLOCK_MONOTONIC);
	if (state->nr_hung == MAX_HUNG)
		return -EAGAIN;
	question = question_new(mount, *since_ns);
	if (!question)
		return -ENOMEM;
	err = deadline_run(question_run, question_release, question, state->patience_ns);
	if (err == -ETIME) {
		state->hung[state->nr_hung++] = question;
		state->patience_ns = MAX(state->patience_ns / 2, MIN_PATIENCE_NS);
		return err;
	}
	*space = question->space;
	free(question);
	return err;
}

static const char *state_of(int err, const struct statfs *space)
{
	switch (err) {
	case 0:
		return space->f_flags & ST_RDONLY ? "read-only" : "ok";
	case -ETIME:
		return "hung";
	case EIO:
	case ESTALE:
	case ENOTCONN:
	case ECONNABORTED:
	case ETIMEDOUT:
	case EHOSTDOWN:
		return "failing";
	default:
		return "unknown";
	}
}

static void sample_ext4_errors(struct meter *meter, const struct mount_entry *mount)
{
	char link[64], target[PATH_MAX] = "";
	double errors;

	/* The source may be an alias, such as /dev/mapper/root. */
	snprintf(link, sizeof(link), "/sys/dev/block/%s", mount->device);
	if (readlink(link, target, sizeof(target) - 1) < 0)
		return;
	errors = pseudofs_number(meter->fs, "/sys/fs/ext4/%s/errors_count", basename(target));
	meter_deltas(meter, mount->device, &errors, 1);
	meter_errors(meter, "filesystem", mount->point, "ext4_errors", errors);
}

static void sample_mount(struct meter *meter, const struct mount_entry *mount)
{
	struct statfs space = {};
	uint64_t since_ns;
	int err = ask(meter->state, mount, &space, &since_ns);
	double block = err ? NAN : (double)space.f_frsize;
	/* As in df, blocks kept for root count as neither used nor available. */
	double taken = (double)space.f_blocks - (double)space.f_bfree;
	double space_used = taken / (taken + (double)space.f_bavail);
	double inodes = space.f_files ? (double)space.f_files : NAN;
	double inodes_used = 1 - (double)space.f_ffree / inodes;
	const struct cell row[] = {
		cell_text(mount->point),
		cell_text(mount->type),
		cell_text(mount->source),
		cell_text(state_of(err, &space)),
		cell_int((int64_t)(clock_ns(CLOCK_MONOTONIC) - since_ns)),
		cell_whole((double)space.f_blocks * block),
		cell_whole((double)space.f_bavail * block),
		cell_real(space_used),
		cell_whole(inodes),
		cell_real(inodes_used),
	};

	if (!err && !space.f_blocks)
		return;
	meter_add(meter, meter->tables[0], row);
	if (!err && !(space.f_flags & ST_RDONLY))
		meter_usage(meter, "filesystem", mount->point, fmax(space_used, inodes_used), NAN,
			    NULL);
	if (err < 0 && err != -ETIME)
		meter_absent(meter, "filesystems", "a process to ask them", -err);
	if (!strcmp(mount->type, "ext4"))
		sample_ext4_errors(meter, mount);
}

static void filesystem_sample(struct meter *meter)
{
	char *text = meter_read(meter, "filesystems", MOUNTINFO);
	struct filesystem_state *state = meter->state;
	struct mount_entry *mounts = NULL;
	int nr = text ? mounts_parse(text, &mounts) : 0;

	for (size_t i = state->nr_hung; i--;) {
		if (state->hung[i]->owners == 1)
			forget_hung(state, i);
	}
	state->patience_ns = PATIENCE_NS;
	meter_fail(meter, MIN(nr, 0));
	for (int i = 0; i < nr; i++)
		sample_mount(meter, &mounts[i]);
	free(mounts);
}

/* To be hung or failing is a state: one error in a report, however many samples saw it. */
static void filesystem_report(struct meter *meter)
{
	const struct table *table = meter->tables[0];
	int state = table_column(table, "state");

	for (size_t i = 0; i < table->nr_rows; i++) {
		const struct cell *row = table->rows[i];

		if (list_has("hung,failing", row[state].text))
			meter_errors(meter, "filesystem", row[0].text, row[state].text, 1);
	}
}

static void filesystem_close(struct meter *meter)
{
	struct filesystem_state *state = meter->state;

	while (state->nr_hung)
		forget_hung(state, 0);
}

const struct resource filesystem_resource = {
	.name = "filesystems",
	.tables = { { "filesystems", TABLE_COLUMNS(columns) } },
	.state_size = sizeof(struct filesystem_state),
	.max_cpu_percent = 0.1,
	.sample = filesystem_sample,
	.report = filesystem_report,
	.close = filesystem_close,
};
