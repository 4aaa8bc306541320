// SPDX-License-Identifier: MIT
#include "sys/perf.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sys/capability.h"

#define TRIAL_ROUNDS 50000

void event_release(struct event *event)
{
	free(event->parts);
	*event = (struct event){};
}

const struct event_part *event_part_on(const struct event *event, int cpu)
{
	for (size_t i = 0; i < event->nr_parts; i++) {
		if (cpu_mask_has(&event->parts[i].cpus, cpu))
			return &event->parts[i];
	}
	return NULL;
}

int perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd,
	      unsigned long flags)
{
	/* The kernel writes to an attr whose size it rejects. */
	struct perf_event_attr copy = *attr;
	long fd = syscall(SYS_perf_event_open, &copy, pid, cpu, group_fd,
			  flags | PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : (int)fd;
}

int perf_check_alive(int fd)
{
	struct {
		uint64_t count, enabled_ns;
	} first, second;

	if (read(fd, &first, sizeof(first)) != sizeof(first))
		return -EBUSY;
	/* A second reading tells a clock that has just stopped; a third, one that is coarse. */
	for (int i = 0; i < 3; i++) {
		if (read(fd, &second, sizeof(second)) == sizeof(second) &&
		    second.enabled_ns != first.enabled_ns)
			return 0;
		usleep(i * 5000);
	}
	return -ENODEV;
}

static int open_on_self(struct perf_event_attr attr, int group_fd)
{
	attr.read_format =
		PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr.disabled = attr.pinned = group_fd < 0;
	attr.exclude_kernel = true; /* which needs the least privilege */
	return perf_open(&attr, 0, -1, group_fd, 0);
}

static enum perf_trial count_loop(int group_fd, size_t position)
{
	struct {
		uint64_t nr, enabled_ns, running_ns, values[2];
	} reading;

	ioctl(group_fd, PERF_EVENT_IOC_ENABLE, 0);
	for (volatile int round = 0; round < TRIAL_ROUNDS; round++)
		;
	if (read(group_fd, &reading, sizeof(reading)) <= 0 || !reading.running_ns)
		return PERF_TRIAL_UNKNOWN;
	if (reading.values[position])
		return PERF_TRIAL_COUNTS;
	return reading.running_ns < reading.enabled_ns ? PERF_TRIAL_UNKNOWN : PERF_TRIAL_SILENT;
}

enum perf_trial perf_try(const struct perf_event_attr *attr, const struct perf_event_attr *leader)
{
	int group_fd = open_on_self(*(leader ?: attr), -1);
	int fd = leader && group_fd >= 0 ? open_on_self(*attr, group_fd) : group_fd;
	enum perf_trial result = perf_is_unsupported(fd) ? PERF_TRIAL_SILENT : PERF_TRIAL_UNKNOWN;

	if (fd >= 0) {
		result = count_loop(group_fd, !!leader);
		close(fd);
	}
	if (leader && group_fd >= 0)
		close(group_fd);
	return result;
}

bool perf_is_unsupported(int err)
{
	return err == -ENOENT || err == -EOPNOTSUPP || err == -EINVAL || err == -ENODEV ||
	       err == -ENXIO;
}

static bool lacks_core_pmu(const struct perf_event_attr *attr)
{
	struct machine machine;
	bool lacks;

	if (attr->type != PERF_TYPE_HARDWARE && attr->type != PERF_TYPE_HW_CACHE &&
	    attr->type != PERF_TYPE_RAW)
		return false;
	lacks = !machine_load(&machine, "") && !machine.has_core_pmu;
	machine_release(&machine);
	return lacks;
}

static const char *explain_unsupported(const struct perf_event_attr *attr, int err)
{
	if (lacks_core_pmu(attr))
		return NO_CORE_PMU;
	if (attr->precise_ip)
		return "the PMU cannot sample it precisely; leave out the :p";
	if (attr->sample_period && err != -ENOENT)
		return "its PMU cannot sample; count it with asp-pmu -e instead";
	return NOT_OFFERED;
}

const char *perf_explain(const struct perf_event_attr *attr, int err)
{
	if (perf_is_unsupported(err))
		return explain_unsupported(attr, err);
	switch (-err) {
	case EACCES:
	case EPERM:
		if (!has_capability(CAP_PERFMON) && !has_capability(CAP_SYS_ADMIN))
			return "missing capability CAP_PERFMON; run asp with sudo, or grant it";
		return "perf_event_open() is refused despite asp's capabilities, by kernel.perf_event_paranoid, a user namespace, seccomp or a security module; run asp as root on the host";
	case EMFILE:
	case ENFILE:
		return "out of file descriptors; raise 'ulimit -Hn', or ask for fewer events or threads";
	case EBUSY:
		return "another program holds the PMU for itself; try again when it has ended";
	case ENOSYS:
		return "this kernel has no perf_event_open(); it needs CONFIG_PERF_EVENTS=y";
	default:
		return strerror(-err);
	}
}
