// SPDX-License-Identifier: MIT
/* Space and inodes of each filesystem, and whether it answers at all. */
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "collect/use/meter.h"
#include "sys/helper.h"
#include "util.h"

#define MOUNTINFO "/proc/self/mountinfo"
#define MAX_HUNG 64
/* Halved for each mount that hangs, since a dead server takes all of its mounts with it. */
#define PATIENCE_NS NSEC_PER_SEC
#define MIN_PATIENCE_NS (50 * NSEC_PER_MSEC)

/* A line of mountinfo. */
struct mount_entry {
	long id, parent_id;
	const char *device; /* "8:1" */
	const char *point;
	const char *type;
	const char *source;
	bool read_only; /* this mount; another of the same device may not be */
};

/* To ask autofs would mount something; the others have no space to run out of. */
#define NOT_STORAGE                                                                        \
	"autofs,binfmt_misc,bpf,cgroup,cgroup2,configfs,debugfs,devpts,devtmpfs,efivarfs," \
	"fusectl,hugetlbfs,mqueue,nsfs,proc,pstore,rpc_pipefs,securityfs,selinuxfs,sysfs,tracefs"

/* The kernel writes blanks and backslashes as \040. */
static const char *unescape(char *text)
{
	char *to = text;

	for (const char *from = text; *from; to++) {
		if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
			from += 4;
		} else {
			*to = *from++;
		}
	}
	*to = '\0';
	return text;
}

static bool parse_line(char *line, struct mount_entry *mount)
{
	enum {
		ID,
		PARENT,
		DEVICE,
		ROOT,
		POINT,
		OPTIONS,
		NR_FIELDS
	};
	char *fields[NR_FIELDS];

	for (int i = 0; i < NR_FIELDS; i++)
		fields[i] = strsep(&line, " ");
	line = line ? strstr(line, "- ") : NULL;
	if (!line)
		return false;
	line += strlen("- ");
	mount->id = strtol(fields[ID], NULL, 10);
	mount->parent_id = strtol(fields[PARENT], NULL, 10);
	mount->read_only = list_has(fields[OPTIONS], "ro");
	mount->device = fields[DEVICE];
	mount->point = unescape(fields[POINT]);
	mount->type = strsep(&line, " ");
	mount->source = line ? unescape(strsep(&line, " ")) : NULL;
	return mount->source;
}

/*
 * Whether the path of @mount leads elsewhere: another mount is on top of it, or on a folder on the
 * way to it, which may be in any mount that it hangs from. No path crosses a mount on top of /.
 */
static bool is_covered(const struct mount_entry *mount, const struct mount_entry *all, size_t nr)
{
	const struct mount_entry *below = NULL;

	for (size_t depth = 0; mount && depth < nr; depth++) {
		const struct mount_entry *parent = NULL;

		for (const struct mount_entry *other = all; other < all + nr; other++) {
			if (other == mount || other == below)
				continue;
			if (other->id == mount->parent_id)
				parent = other;
			else if (other->parent_id == mount->id && strcmp(other->point, "/") != 0 &&
				 path_is_within((below ?: mount)->point, other->point))
				return true;
		}
		below = mount;
		mount = parent;
	}
	return false;
}

/* Returns @nr if there is none. */
static size_t find_device(const struct mount_entry *mounts, size_t nr, const char *device)
{
	size_t at = 0;

	while (at < nr && strcmp(mounts[at].device, device) != 0)
		at++;
	return at;
}

/* A device is known by its first writable mount, or else by its first. */
static size_t choose(const struct mount_entry *all, size_t nr, struct mount_entry *chosen)
{
	size_t kept = 0;

	for (const struct mount_entry *mount = all; mount < all + nr; mount++) {
		size_t at;

		if (list_has(NOT_STORAGE, mount->type))
			continue;
		at = find_device(chosen, kept, mount->device);
		if (at < kept && (!chosen[at].read_only || mount->read_only))
			continue;
		if (is_covered(mount, all, nr))
			continue;
		chosen[at] = *mount;
		kept += at == kept;
	}
	return kept;
}

/* Cuts up mountinfo. Returns how many filesystems store something; free *@out, which lists them. */
static int mounts_parse(char *text, struct mount_entry **out)
{
	size_t lines = 1, nr = 0;
	struct mount_entry *all;

	for (const char *at = text; (at = strchr(at, '\n')); at++)
		lines++;
	/* The chosen ones come first, and the whole list after them. */
	*out = calloc(2 * lines, sizeof(**out));
	if (!*out)
		return -ENOMEM;
	all = *out + lines;
	while (text)
		nr += parse_line(strsep(&text, "\n"), &all[nr]);
	return (int)choose(all, nr, *out);
}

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

/* A statfs() of one mount. */
struct question {
	LIST_ENTRY(question) link;
	uint64_t since_ns;
	struct statfs space;
	char device[32];
	char point[PATH_MAX + 1];
};

/* In the helper: the questions that wait for an answer. Each of them holds a thread. */
static LIST_HEAD(, question) waiting;
static pthread_mutex_t waiting_lock = PTHREAD_MUTEX_INITIALIZER;

/* Returns -EBUSY if the device has yet to answer an earlier one. */
static int join_waiting(struct question *question)
{
	size_t count = 0;

	for (struct question *other = LIST_FIRST(&waiting); other; other = LIST_NEXT(other, link)) {
		if (!strcmp(other->device, question->device)) {
			question->since_ns = other->since_ns;
			return -EBUSY;
		}
		count++;
	}
	if (count == MAX_HUNG)
		return -EAGAIN;
	LIST_INSERT_HEAD(&waiting, question, link);
	return 0;
}

/* The errno is positive: a FUSE server may give any, and none must pass for asp's own. */
static int question_run(void *arg)
{
	struct question *question = arg;
	int err;

	pthread_mutex_lock(&waiting_lock);
	err = join_waiting(question);
	pthread_mutex_unlock(&waiting_lock);
	if (err)
		return err;
	err = statfs(question->point, &question->space) ? errno : 0;
	pthread_mutex_lock(&waiting_lock);
	LIST_REMOVE(question, link);
	pthread_mutex_unlock(&waiting_lock);
	return err;
}

/*
 * Returns 0, the filesystem's errno, -ETIME if it is hung, or another negative errno if it cannot
 * be asked. *@since_ns is when the question was put, which may be in an earlier sample.
 */
static int ask(uint64_t *patience_ns, const struct mount_entry *mount, struct statfs *space,
	       uint64_t *since_ns)
{
	struct question question = { .since_ns = clock_ns(CLOCK_MONOTONIC) };
	struct helper_job job = HELPER_JOB(question_run, &question, *patience_ns);
	int err;

	snprintf(question.device, sizeof(question.device), "%s", mount->device);
	snprintf(question.point, sizeof(question.point), "%s", mount->point);
	err = helper_run(&job);
	if (err == -ETIME)
		*patience_ns = MAX(*patience_ns / 2, MIN_PATIENCE_NS);
	*space = question.space;
	*since_ns = question.since_ns;
	return err == -EBUSY ? -ETIME : err;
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
	uint64_t *patience_ns = meter->state;
	struct mount_entry *mounts = NULL;
	int nr = text ? mounts_parse(text, &mounts) : 0;

	*patience_ns = PATIENCE_NS;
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

const struct resource filesystem_resource = {
	.name = "filesystems",
	.tables = { { "filesystems", TABLE_COLUMNS(columns) } },
	.state_size = sizeof(uint64_t),
	.max_cpu_percent = 0.1,
	.sample = filesystem_sample,
	.report = filesystem_report,
};
