// SPDX-License-Identifier: MIT
#include "stack/maps/sideband.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "sys/perf.h"
#include "util.h"

/*
 * Waking for each change lets us take hold of a file while its process still lives. In a burst
 * that costs too much, so each period allows only so many wake-ups. After a period with far more
 * changes than they could have covered, it allows none.
 */
#define PERIOD_NS (50 * NSEC_PER_MSEC)
#define WAKEUPS_PER_PERIOD 16
#define FLOOD_RECORDS (16 * WAKEUPS_PER_PERIOD)

#define CPU_CHECK_NS NSEC_PER_SEC

/* The rings count as resident memory, so with many CPUs each is smaller. */
#define MAX_RING_BYTES (512L << 10)
#define MIN_RING_BYTES (32L << 10)
#define ALL_RINGS_BYTES (8L << 20)

/* One for each CPU: a perf event that counts nothing, and its ring. */
struct sideband_ring {
	int64_t clock_offset_ns;
	int fd;
	struct perf_event_mmap_page *page; /* NULL while closed */
	uint64_t head, tail;
	uint64_t lost;
	uint64_t last_ns;      /* of the last record consumed */
	uint64_t gap_start_ns; /* unless 0, records may be missing from then on */
	uint64_t suspect_head; /* where the ring was last seen full */
};

struct sideband {
	int rings_epoll;
	int gate_epoll; /* holds rings_epoll, and is shut to stop wake-ups */
	uint64_t period_start_ns;
	unsigned int wakeups, records; /* in this period */
	uint64_t cpus_checked_ns;
	long nr_online;
	int nr_cpus;
	struct sideband_ring **pending;
	struct sideband_ring rings[];
};

/* Every record ends with its time. */
struct record {
	struct perf_event_header header;
	union {
		struct {
			__u32 pid, parent, tid;
		} task;
		struct {
			__u32 pid, tid;
			char name[16];
		} comm;
		struct {
			__u64 id, count;
		} lost;
		struct {
			__u32 pid, tid;
			__u64 start, size, offset;
			__u32 major, minor;
			__u64 ino, generation;
			__u32 prot, flags;
			char path[PATH_MAX + sizeof(__u64)];
		} map;
	};
};

static size_t ring_mapping_size(void)
{
	long cpus = sysconf(_SC_NPROCESSORS_CONF), page = getpagesize(), size = MAX_RING_BYTES;

	while (size * cpus > ALL_RINGS_BYTES && size > MAX(MIN_RING_BYTES, page))
		size /= 2;
	return page + size;
}

/*
 * Files are known by inode. Asking for build IDs instead would mislabel the records of any other
 * profiler on the machine: the kernel leaves that flag set for the listeners that follow.
 */
static int ring_open(struct sideband_ring *ring, int cpu)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.sample_id_all = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.watermark = 1,
		.wakeup_watermark = 1,
	};
	int fd = perf_open(&attr, -1, cpu, -1, 0), err;
	void *page;

	if (fd < 0)
		return fd;
	page = mmap(NULL, ring_mapping_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED) {
		err = -errno;
		close(fd);
		return err;
	}
	ring->fd = fd;
	ring->page = page;
	return 0;
}

static void ring_close(struct sideband_ring *ring)
{
	if (!ring->page)
		return;
	munmap(ring->page, ring->page->data_offset + ring->page->data_size);
	close(ring->fd);
	*ring = (struct sideband_ring){ .clock_offset_ns = ring->clock_offset_ns,
					.lost = ring->lost };
}

static void ring_copy(const struct sideband_ring *ring, uint64_t position, void *to, size_t size)
{
	const char *data = (const char *)ring->page + ring->page->data_offset;
	size_t at = position & (ring->page->data_size - 1);
	size_t first = MIN(size, ring->page->data_size - at);

	memcpy(to, data + at, first);
	memcpy((char *)to + first, data, size - first);
}

static uint64_t time_before(const struct sideband_ring *ring, uint64_t record_end)
{
	uint64_t time_ns;

	ring_copy(ring, record_end - sizeof(time_ns), &time_ns, sizeof(time_ns));
	return time_ns - ring->clock_offset_ns;
}

static void ring_refresh(struct sideband_ring *ring)
{
	if (!ring->page)
		return;
	ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	/* The kernel's own notice of a loss comes only with the next record, which may be never. */
	if (ring->page->data_size - (ring->head - ring->tail) <= sizeof(struct record)) {
		ring->gap_start_ns = time_before(ring, ring->head);
		ring->suspect_head = ring->head;
	}
}

/* The time of the oldest record, or UINT64_MAX. */
static uint64_t ring_peek(const struct sideband_ring *ring)
{
	struct perf_event_header header;

	if (ring->tail == ring->head)
		return UINT64_MAX;
	ring_copy(ring, ring->tail, &header, sizeof(header));
	return time_before(ring, ring->tail + header.size);
}

static bool decode(const struct record *record, struct change *change)
{
	change->pid = record->task.pid;
	if (change->pid <= 0)
		return false; /* outside our PID namespace */
	switch (record->header.type) {
	case PERF_RECORD_FORK:
		change->kind = CHANGE_FORK;
		change->parent = record->task.parent;
		return record->task.tid == record->task.pid;
	case PERF_RECORD_COMM:
		change->kind = CHANGE_EXEC;
		change->comm = record->comm.name;
		return record->header.misc & PERF_RECORD_MISC_COMM_EXEC;
	case PERF_RECORD_MMAP2:
		change->kind = CHANGE_MAP;
		change->region = (struct region){
			.start = record->map.start,
			.end = record->map.start + record->map.size,
			.offset = record->map.offset,
			.dev = makedev(record->map.major, record->map.minor),
			.ino = record->map.ino,
			.generation = record->map.generation,
			.path = record->map.path,
		};
		return true;
	default:
		return false;
	}
}

/* Consumes the oldest record, and passes it on if it is a change. */
static int ring_pop(struct sideband_ring *ring, change_fn take, void *ctx)
{
	struct change change = { .time_ns = ring_peek(ring) };
	struct record record;

	ring_copy(ring, ring->tail, &record.header, sizeof(record.header));
	ring_copy(ring, ring->tail, &record, MIN(record.header.size, sizeof(record)));
	if (record.header.type == PERF_RECORD_LOST) {
		ring->lost += record.lost.count;
		if (ring->tail != ring->suspect_head)
			ring->gap_start_ns = ring->last_ns;
	}
	ring->last_ns = change.time_ns;
	ring->tail += record.header.size;
	__atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
	return decode(&record, &change) ? take(ctx, &change) : 0;
}

static int watch(int epoll, int op, int fd, uint32_t events)
{
	return epoll_ctl(epoll, op, fd, &(struct epoll_event){ .events = events }) ? -errno : 0;
}

static int open_cpu(struct sideband *sideband, int cpu)
{
	struct sideband_ring *ring = &sideband->rings[cpu];

	return ring_open(ring, cpu)
		       ?: watch(sideband->rings_epoll, EPOLL_CTL_ADD, ring->fd, EPOLLIN);
}

int sideband_new(int64_t clock_offset_ns, struct sideband **result)
{
	int nr_cpus = libbpf_num_possible_cpus(), err = -ENOMEM;
	struct sideband *sideband;

	if (nr_cpus < 0)
		return nr_cpus;
	sideband = calloc(1, sizeof(*sideband) + nr_cpus * sizeof(sideband->rings[0]));
	if (!sideband)
		return -ENOMEM;
	sideband->nr_cpus = nr_cpus;
	sideband->nr_online = sysconf(_SC_NPROCESSORS_ONLN);
	sideband->cpus_checked_ns = clock_ns(CLOCK_MONOTONIC);
	sideband->rings_epoll = epoll_create1(EPOLL_CLOEXEC);
	sideband->gate_epoll = epoll_create1(EPOLL_CLOEXEC);
	sideband->pending = calloc(nr_cpus, sizeof(void *));
	if (sideband->pending)
		err = watch(sideband->gate_epoll, EPOLL_CTL_ADD, sideband->rings_epoll, EPOLLIN);
	for (int cpu = 0; !err && cpu < nr_cpus; cpu++) {
		sideband->rings[cpu].clock_offset_ns = clock_offset_ns;
		err = open_cpu(sideband, cpu);
		if (err == -ENODEV)
			err = 0; /* offline */
	}
	if (err)
		sideband_free(sideband);
	else
		*result = sideband;
	return err;
}

void sideband_free(struct sideband *sideband)
{
	if (!sideband)
		return;
	for (int cpu = 0; cpu < sideband->nr_cpus; cpu++)
		ring_close(&sideband->rings[cpu]);
	close(sideband->gate_epoll);
	close(sideband->rings_epoll);
	free(sideband->pending);
	free(sideband);
}

int sideband_fd(const struct sideband *sideband)
{
	return sideband->gate_epoll;
}

uint64_t sideband_lost(const struct sideband *sideband)
{
	uint64_t lost = 0;

	for (int cpu = 0; cpu < sideband->nr_cpus; cpu++)
		lost += sideband->rings[cpu].lost;
	return lost;
}

/* Starts listening to CPUs that have come online. If any has, returns since when it may be. */
static uint64_t follow_cpus(struct sideband *sideband, uint64_t now)
{
	uint64_t since = sideband->cpus_checked_ns;
	long nr_online = sysconf(_SC_NPROCESSORS_ONLN);
	bool opened = false;

	if (nr_online == sideband->nr_online && now - since < CPU_CHECK_NS)
		return 0;
	/* A changed count was seen within a period; only off and on again goes unseen longer. */
	if (nr_online != sideband->nr_online)
		since = MAX(since, sideband->period_start_ns);
	sideband->nr_online = nr_online;
	sideband->cpus_checked_ns = now;
	for (int cpu = 0; cpu < sideband->nr_cpus; cpu++) {
		struct sideband_ring *ring = &sideband->rings[cpu];

		if (ring->page && ring->head == ring->tail && perf_check_alive(ring->fd))
			ring_close(ring);
		if (!ring->page && !open_cpu(sideband, cpu))
			opened = true;
	}
	return opened ? since : 0;
}

static void set_gate(struct sideband *sideband, uint32_t events)
{
	watch(sideband->gate_epoll, EPOLL_CTL_MOD, sideband->rings_epoll, events);
}

static void start_period(struct sideband *sideband, uint64_t now)
{
	bool was_shut = sideband->wakeups >= WAKEUPS_PER_PERIOD;
	bool stays_shut = was_shut && sideband->records >= FLOOD_RECORDS;

	if (was_shut && !stays_shut)
		set_gate(sideband, EPOLLIN);
	sideband->wakeups = stays_shut ? WAKEUPS_PER_PERIOD : 0;
	sideband->records = 0;
	sideband->period_start_ns = now;
}

/* Later records stay in their rings: what led to them may be in a ring already looked at. */
static int merge(struct sideband *sideband, int count, uint64_t until_ns, change_fn take, void *ctx)
{
	struct sideband_ring **rings = sideband->pending;
	int err = 0;

	while (!err) {
		struct sideband_ring *oldest = NULL;
		uint64_t oldest_ns = until_ns;

		for (int i = 0; i < count; i++) {
			uint64_t time_ns = ring_peek(rings[i]);

			if (time_ns <= oldest_ns) {
				oldest = rings[i];
				oldest_ns = time_ns;
			}
		}
		if (!oldest)
			break;
		sideband->records++;
		err = ring_pop(oldest, take, ctx);
	}
	return err;
}

static uint64_t earliest(uint64_t a, uint64_t b)
{
	return a && b ? MIN(a, b) : a ?: b;
}

int sideband_drain(struct sideband *sideband, uint64_t until_ns, change_fn take, void *ctx)
{
	struct change gap = { .kind = CHANGE_GAP };
	int count = 0, err;

	for (int cpu = 0; cpu < sideband->nr_cpus; cpu++) {
		struct sideband_ring *ring = &sideband->rings[cpu];

		ring_refresh(ring);
		if (ring->head != ring->tail)
			sideband->pending[count++] = ring;
	}
	err = merge(sideband, count, until_ns, take, ctx);
	for (int i = 0; i < count; i++) {
		gap.gap_start_ns = earliest(gap.gap_start_ns, sideband->pending[i]->gap_start_ns);
		sideband->pending[i]->gap_start_ns = 0;
	}
	if (until_ns - sideband->period_start_ns >= PERIOD_NS) {
		gap.gap_start_ns = earliest(gap.gap_start_ns, follow_cpus(sideband, until_ns));
		start_period(sideband, until_ns);
	}
	if (count && ++sideband->wakeups == WAKEUPS_PER_PERIOD)
		set_gate(sideband, 0);
	if (err || !gap.gap_start_ns)
		return err;
	gap.time_ns = clock_ns(CLOCK_MONOTONIC);
	return take(ctx, &gap);
}
