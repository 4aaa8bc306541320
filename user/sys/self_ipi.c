// SPDX-License-Identifier: MIT
#include "sys/self_ipi.h"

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

struct self_ipi {
	size_t count;
	struct ipi_event {
		int cpu, fd;
		void *buffer;
	} events[];
};

bool self_ipi_works(const struct btf *btf)
{
	struct sysfs_line xen;

	sysfs_read(&xen, "/sys/hypervisor/guest_type");
	/* Under PREEMPT_RT a thread does the work, and Xen's own handler has no tracepoint. */
	return kernel_tracepoint_args(btf, "irq_work_entry") &&
	       !kernel_has_field(btf, "spinlock", "lock") && strcmp(xen.text, "PV") != 0;
}

static int add_event(struct self_ipi *ipi, int cpu)
{
	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.wakeup_events = 1,
	};
	struct ipi_event event = { cpu, perf_open(&attr, -1, cpu, -1, 0), NULL };

	if (event.fd < 0)
		return event.fd;
	event.buffer = mmap(NULL, BUFFER_SIZE, PROT_READ, MAP_SHARED, event.fd, 0);
	ipi->events[ipi->count++] = event;
	return event.buffer == MAP_FAILED ? -errno : 0;
}

int self_ipi_new(struct self_ipi **out)
{
	struct self_ipi *ipi;
	struct cpu_mask online;
	int err = cpu_mask_online(&online);

	if (err)
		return err;
	ipi = calloc(1, sizeof(*ipi) + cpu_mask_count(&online) * sizeof(struct ipi_event));
	if (!ipi)
		return -ENOMEM;
	cpu_mask_for_each(cpu, &online)
		err = err ?: add_event(ipi, cpu);
	if (err)
		self_ipi_free(ipi);
	else
		*out = ipi;
	return err;
}

void self_ipi_free(struct self_ipi *ipi)
{
	for (size_t i = 0; ipi && i < ipi->count; i++) {
		if (ipi->events[i].buffer != MAP_FAILED)
			munmap(ipi->events[i].buffer, BUFFER_SIZE);
		close(ipi->events[i].fd);
	}
	free(ipi);
}

int self_ipi_install(const struct self_ipi *ipi, int map_fd)
{
	int err = 0;

	for (size_t i = 0; !err && i < ipi->count; i++)
		err = bpf_map_update_elem(map_fd, &ipi->events[i].cpu, &ipi->events[i].fd, BPF_ANY);
	return err;
}
