// SPDX-License-Identifier: MIT
/* Whole block devices, from /proc/diskstats. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "array.h"
#include "collect/use/meter.h"
#include "util.h"

#define DISKSTATS "/proc/diskstats"
#define SECTOR_SIZE 512
#define BLOCK_LOG "/dev/kmsg"
/* A read with less room than its record needs fails. */
#define BLOCK_LOG_RECORD_SIZE 8192
/* Long, since the log's clock drifts from CLOCK_MONOTONIC by minutes in a year. */
#define FAILING_FOR_NS (24 * 3600 * NSEC_PER_SEC)

/* The disks whose I/O has failed, according to the kernel's log, which is opened on first use. */
struct block_log {
	FILE *file;
	char buffer[BLOCK_LOG_RECORD_SIZE];
	struct logged_disk *disks;
	size_t nr_disks, capacity;
};

struct logged_disk {
	char name[32];
	uint64_t failing_until_ns;
};

static struct logged_disk *find_disk(const struct block_log *log, const char *name)
{
	for (size_t i = 0; i < log->nr_disks; i++) {
		if (!strcmp(log->disks[i].name, name))
			return &log->disks[i];
	}
	return NULL;
}

/* A record is "LEVEL,SEQUENCE,MICROSECONDS,FLAGS;MESSAGE". */
static int take_record(struct block_log *log, const char *record)
{
	const char *failure = strstr(record, " error, dev ");
	struct logged_disk disk = {}, *known;
	char microseconds[20];

	if (failure && sscanf(failure, " error, dev %31[^,]", disk.name) == 1 &&
	    sscanf(record, "%*[0-9],%*[0-9],%19[0-9]", microseconds) == 1)
		disk.failing_until_ns = strtoull(microseconds, NULL, 10) * 1000 + FAILING_FOR_NS;
	/* A new disk may take the name of one that failed. */
	else if (!strstr(record, "] Attached SCSI") ||
		 sscanf(record, "%*[^[][%31[^]]", disk.name) != 1)
		return 0;
	known = find_disk(log, disk.name);
	if (!known && array_reserve(log->disks, log->capacity, log->nr_disks + 1))
		return -ENOMEM;
	*(known ?: &log->disks[log->nr_disks++]) = disk;
	return 0;
}

static int open_log(struct block_log *log)
{
	int fd = open(BLOCK_LOG, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	log->file = fdopen(fd, "r");
	if (!log->file) {
		close(fd);
		return -ENOMEM;
	}
	setvbuf(log->file, log->buffer, _IOFBF, sizeof(log->buffer));
	return 0;
}

static int read_new_records(struct block_log *log)
{
	char record[BLOCK_LOG_RECORD_SIZE];
	int err = 0;

	while (!err) {
		clearerr(log->file);
		if (fgets(record, sizeof(record), log->file))
			err = take_record(log, record);
		else if (feof(log->file) || errno == EAGAIN)
			break;
		else if (errno != EPIPE) /* which says that unread records were overwritten */
			err = -errno;
	}
	return err;
}

/* 1 if a request to @disk has failed within the last day, 0 if none has, or a negative errno. */
static int block_log_has_failures(struct block_log *log, const char *disk)
{
	int err = (log->file ? 0 : open_log(log)) ?: read_new_records(log);
	const struct logged_disk *found = find_disk(log, disk);

	return err ?: found && clock_ns(CLOCK_MONOTONIC) < found->failing_until_ns;
}

static void block_log_close(struct block_log *log)
{
	if (log->file)
		fclose(log->file);
	free(log->disks);
}

static const struct column columns[] = {
	KEY_TEXT("disk", "DISK"),
	SHARE("utilization", "BUSY"),
	MEAN("queue", "QUEUE", UNIT_NONE),
	RATE("reads", "READS"),
	RATE("writes", "WRITES"),
	BYTE_RATE("read", "READ"),
	BYTE_RATE("write", "WRITTEN"),
	MEAN("wait_ns", "WAIT", UNIT_NS),
	MEAN("read_wait_ns", NULL, UNIT_NS),
	MEAN("write_wait_ns", NULL, UNIT_NS),
	LAST_INT("in_flight", NULL, UNIT_COUNT),
	SUM("errors", NULL),
};

/* The fields of a line, then what sysfs adds for SCSI and SATA. */
enum {
	READS,
	READS_MERGED,
	READ_SECTORS,
	READ_MS,
	WRITES,
	WRITES_MERGED,
	WRITE_SECTORS,
	WRITE_MS,
	IN_FLIGHT,
	BUSY_MS,
	QUEUED_MS,
	NR_FIELDS,
	FAILED = NR_FIELDS,
	TIMED_OUT,
	NR_COUNTERS,
};

static struct cell wait_of(double ms, double requests)
{
	return cell_weighted(ms * NSEC_PER_MSEC / requests, requests);
}

static void add_disk(struct meter *meter, const char *name, const double *delta, double in_flight)
{
	double busy = at_most(delta[BUSY_MS] / 1e3 / meter->seconds, 1);
	double queue = delta[QUEUED_MS] / 1e3 / meter->seconds;
	const struct cell row[] = {
		cell_text(name),
		meter_mean(meter, busy),
		meter_mean(meter, queue),
		meter_rate(meter, delta[READS]),
		meter_rate(meter, delta[WRITES]),
		meter_rate(meter, delta[READ_SECTORS] * SECTOR_SIZE),
		meter_rate(meter, delta[WRITE_SECTORS] * SECTOR_SIZE),
		wait_of(delta[READ_MS] + delta[WRITE_MS], delta[READS] + delta[WRITES]),
		wait_of(delta[READ_MS], delta[READS]),
		wait_of(delta[WRITE_MS], delta[WRITES]),
		cell_whole(in_flight),
		cell_whole(sum_known(delta[FAILED], delta[TIMED_OUT])),
	};

	meter_add(meter, meter->tables[0], row);
	meter_usage(meter, "disk", name, busy, queue, "requests queued");
	meter_errors(meter, "disk", name, "io_errors", delta[FAILED]);
	meter_errors(meter, "disk", name, "io_timeouts", delta[TIMED_OUT]);
}

/*
 * SCSI counts every command that ends with any status but GOOD, which is also how a healthy disk
 * answers a SMART query. Only the kernel's log tells of real failures, and it leaves out most of a
 * flood. So the log says whether the disk is failing, and the counter says how often.
 */
static double io_errors_among(struct meter *meter, const char *name, double failed_commands)
{
	int failing = block_log_has_failures(meter->state, name);

	if (failing >= 0)
		return failing ? failed_commands : 0;
	meter_absent(meter, "disk errors", BLOCK_LOG, -failing);
	return NAN;
}

/* Returns whether the line made sense. */
static bool sample_line(struct meter *meter, char *line)
{
	double device[2], counters[NR_COUNTERS], in_flight;
	char *name;
	bool exists;

	line += pseudofs_parse(line, device, 2) - line;
	line += strspn(line, " ");
	name = strsep(&line, " ");
	pseudofs_parse(line ?: "", counters, NR_FIELDS);
	if (isnan(device[1]) || isnan(counters[QUEUED_MS]))
		return false;
	for (char *slash; (slash = strchr(name, '/'));)
		*slash = '!'; /* as sysfs has it */
	in_flight = counters[IN_FLIGHT];
	counters[IN_FLIGHT] = 0; /* no total: its fall would look like a reset */
	/* Not a spare loop device. An idle disk needs its rows, which count in its means. */
	exists = counters[READS] + counters[WRITES] + in_flight > 0 ||
		 pseudofs_number(meter->fs, "/sys/block/%s/size", name) > 0;
	if (exists && !isnan(pseudofs_number(meter->fs, "/sys/class/block/%s/partition", name)))
		return true;
	counters[FAILED] = pseudofs_number(meter->fs, "/sys/block/%s/device/ioerr_cnt", name);
	counters[TIMED_OUT] = pseudofs_number(meter->fs, "/sys/block/%s/device/iotmo_cnt", name);
	meter_deltas(meter, name, counters, NR_COUNTERS);
	if (counters[FAILED] > 0)
		counters[FAILED] = io_errors_among(meter, name, counters[FAILED]);
	if (exists)
		add_disk(meter, name, counters, in_flight);
	return true;
}

static void disk_sample(struct meter *meter)
{
	for (char *text = meter_read(meter, "disks", DISKSTATS); text && *text;) {
		if (!sample_line(meter, strsep(&text, "\n")))
			meter_absent(meter, "disks", DISKSTATS, EBADMSG);
	}
}

static void disk_close(struct meter *meter)
{
	block_log_close(meter->state);
}

const struct resource disk_resource = {
	.name = "disks",
	.tables = { { "disks", TABLE_COLUMNS(columns) } },
	.state_size = sizeof(struct block_log),
	.sample = disk_sample,
	.close = disk_close,
};
