// SPDX-License-Identifier: MIT
#include "sys/doorbell.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sys/kernel.h"
#include "sys/perf.h"
#include "sys/sysfs.h"

/* One of control and one of data: the least that a buffer can have. */
#define BUFFER_SIZE (2 * (size_t)getpagesize())

struct doorbells {
	size_t count;
	struct doorbell {
		int cpu, fd;
		void *buffer;
	} bells[];
};

bool doorbells_work(const struct btf_index *btf)
{
	struct sysfs_line xen;

	sysfs_read(&xen, "/sys/hypervisor/guest_type");
	/* Under PREEMPT_RT a thread does the work, and Xen's own handler has no tracepoint. */
	return kernel_tracepoint_args(btf, "irq_work_entry") &&
	       !kernel_has_field(btf, "spinlock", "lock") && strcmp(xen.text, "PV") != 0;
}

static int add_doorbell(struct doorbells *bells, int cpu)
{
	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.wakeup_events = 1,
	};
	struct doorbell bell = { cpu, perf_open(&attr, -1, cpu, -1, 0), NULL };

	if (bell.fd < 0)
		return bell.fd;
	bell.buffer = mmap(NULL, BUFFER_SIZE, PROT_READ, MAP_SHARED, bell.fd, 0);
	bells->bells[bells->count++] = bell;
	return bell.buffer == MAP_FAILED ? -errno : 0;
}

int doorbells_new(struct doorbells **out)
{
	struct doorbells *bells;
	struct cpu_mask online;
	int err = cpu_mask_online(&online);

	if (err)
		return err;
	bells = calloc(1, sizeof(*bells) + cpu_mask_count(&online) * sizeof(struct doorbell));
	if (!bells)
		return -ENOMEM;
	cpu_mask_for_each(cpu, &online)
		err = err ?: add_doorbell(bells, cpu);
	if (err)
		doorbells_free(bells);
	else
		*out = bells;
	return err;
}

void doorbells_free(struct doorbells *bells)
{
	for (size_t i = 0; bells && i < bells->count; i++) {
		if (bells->bells[i].buffer != MAP_FAILED)
			munmap(bells->bells[i].buffer, BUFFER_SIZE);
		close(bells->bells[i].fd);
	}
	free(bells);
}

int doorbells_install(const struct doorbells *bells, int map_fd)
{
	int err = 0;

	for (size_t i = 0; !err && i < bells->count; i++)
		err = bpf_map_update_elem(map_fd, &bells->bells[i].cpu, &bells->bells[i].fd,
					  BPF_ANY);
	return err;
}
