// SPDX-License-Identifier: MIT
/* The interfaces of asp's network namespace. */
#include <errno.h>
#include <math.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/ethtool.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>

#include "array.h"
#include "collect/use/meter.h"

#define NET_DEV "/proc/net/dev"

/* What /proc/net/dev omits. Unlike sysfs, a socket always answers for asp's network namespace. */

struct netdev_link {
	int index;              /* 0 if there is no such interface */
	double bits_per_second; /* NaN if it has no speed */
	bool half_duplex;
};

struct netdev_queue {
	int index;
	uint32_t packets;
	uint32_t drops;
};

struct network_state {
	int fd;
	struct netdev_queue *queues;
	size_t nr_queues, capacity;
};

static struct ifreq request_about(const char *name)
{
	struct ifreq request = {};

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	return request;
}

static struct netdev_link netdev_link(int fd, const char *name)
{
	struct netdev_link link = { .bits_per_second = NAN };
	struct ethtool_cmd settings = { .cmd = ETHTOOL_GSET };
	struct ifreq request = request_about(name);
	uint32_t megabits;

	if (ioctl(fd, SIOCGIFINDEX, &request))
		return link;
	link.index = request.ifr_ifindex;
	request.ifr_data = (void *)&settings;
	if (ioctl(fd, SIOCETHTOOL, &request))
		return link;
	/* ethtool_cmd_speed() shifts an int, which overflows for SPEED_UNKNOWN. */
	megabits = (uint32_t)settings.speed_hi << 16 | settings.speed;
	if (megabits && megabits != (uint32_t)SPEED_UNKNOWN) {
		link.bits_per_second = megabits * 1e6;
		link.half_duplex = settings.duplex == DUPLEX_HALF;
	}
	return link;
}

static bool netdev_is_up(int fd, const char *name)
{
	struct ifreq request = request_about(name);

	return !ioctl(fd, SIOCGIFFLAGS, &request) && request.ifr_flags & IFF_UP;
}

static bool parse_queue(struct nlmsghdr *header, struct netdev_queue *queue)
{
	struct tcmsg *qdisc = NLMSG_DATA(header);
	int left = (int)TCA_PAYLOAD(header);
	struct tc_stats stats;

	if (header->nlmsg_type != RTM_NEWQDISC || qdisc->tcm_parent != TC_H_ROOT)
		return false;
	for (struct rtattr *attr = TCA_RTA(qdisc); RTA_OK(attr, left);
	     attr = RTA_NEXT(attr, left)) {
		if (attr->rta_type != TCA_STATS || RTA_PAYLOAD(attr) < sizeof(stats))
			continue;
		memcpy(&stats, RTA_DATA(attr), sizeof(stats));
		*queue = (struct netdev_queue){ qdisc->tcm_ifindex, stats.qlen, stats.drops };
		return true;
	}
	return false;
}

/* Lists the root queueing discipline of each interface. */
static int read_queues(struct meter *meter)
{
	struct network_state *state = meter->state;
	struct {
		struct nlmsghdr header;
		struct tcmsg qdisc;
	} request = { .header = { .nlmsg_len = sizeof(request),
				  .nlmsg_type = RTM_GETQDISC,
				  .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP } };
	struct nlmsghdr reply[(32 << 10) / sizeof(struct nlmsghdr)], *header;
	struct netdev_queue queue;
	ssize_t left;

	if (send(state->fd, &request, sizeof(request), 0) < 0)
		return -errno;
	while ((left = recv(state->fd, reply, sizeof(reply), 0)) >= 0) {
		for (header = reply; NLMSG_OK(header, left); header = NLMSG_NEXT(header, left)) {
			/* Both begin with an error code. */
			if (header->nlmsg_type == NLMSG_DONE || header->nlmsg_type == NLMSG_ERROR)
				return *(int *)NLMSG_DATA(header);
			if (!parse_queue(header, &queue))
				continue;
			if (array_reserve(state->queues, state->capacity, state->nr_queues + 1))
				meter_fail(meter, -ENOMEM);
			else
				state->queues[state->nr_queues++] = queue;
		}
	}
	return -errno;
}

static const struct column columns[] = {
	KEY_TEXT("interface", "INTERFACE"),
	LAST_REAL("speed_bytes_per_second", NULL, UNIT_BYTES_PER_SECOND),
	SHARE("utilization", "USED"),
	BYTE_RATE("rx", "RX"),
	BYTE_RATE("tx", "TX"),
	RATE("rx_packets", "RX PKT"),
	RATE("tx_packets", "TX PKT"),
	SUM("rx_drops", NULL),
	SUM("tx_drops", NULL),
	SUM("queue_drops", NULL),
	SUM("drops", "DROPS"),
	MEAN("queue", "QUEUE", UNIT_NONE),
	SUM("errors", NULL),
};

/* The fields of a line that matter, then what netlink adds. */
enum {
	RX_BYTES,
	RX_PACKETS,
	RX_ERRORS,
	RX_DROPS,
	TX_BYTES = 8,
	TX_PACKETS,
	TX_ERRORS,
	TX_DROPS,
	NR_FIELDS,
	QUEUE_DROPS = NR_FIELDS,
	NR_COUNTERS,
};

static int network_open(struct meter *meter)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	((struct network_state *)meter->state)->fd = fd < 0 ? -errno : fd;
	return 0;
}

static const struct netdev_queue *find_queue(const struct network_state *state, int index)
{
	for (size_t i = 0; i < state->nr_queues; i++) {
		if (state->queues[i].index == index)
			return &state->queues[i];
	}
	return NULL;
}

static void add_interface(struct meter *meter, const char *name, const double *delta,
			  const struct netdev_link *link, double queued)
{
	double bytes = link->half_duplex ? delta[RX_BYTES] + delta[TX_BYTES]
					 : fmax(delta[RX_BYTES], delta[TX_BYTES]);
	double speed = link->bits_per_second / 8, used = at_most(bytes / meter->seconds / speed, 1);
	double drops = sum_known(delta[RX_DROPS] + delta[TX_DROPS], delta[QUEUE_DROPS]);
	const struct cell row[] = {
		cell_text(name),
		cell_real(speed),
		meter_mean(meter, used),
		meter_rate(meter, delta[RX_BYTES]),
		meter_rate(meter, delta[TX_BYTES]),
		meter_rate(meter, delta[RX_PACKETS]),
		meter_rate(meter, delta[TX_PACKETS]),
		cell_whole(delta[RX_DROPS]),
		cell_whole(delta[TX_DROPS]),
		cell_whole(delta[QUEUE_DROPS]),
		cell_whole(drops),
		meter_mean(meter, queued),
		cell_whole(delta[RX_ERRORS] + delta[TX_ERRORS]),
	};

	meter_add(meter, meter->tables[0], row);
	meter_usage(meter, "network", name, used, drops / meter->seconds, "drops/s");
	meter_errors(meter, "network", name, "rx_errors", delta[RX_ERRORS]);
	meter_errors(meter, "network", name, "tx_errors", delta[TX_ERRORS]);
}

/* Some drivers ask the card's firmware for the speed, so the answer is kept until a rescan. */
static struct netdev_link link_of(struct meter *meter, const char *name)
{
	enum {
		INDEX,
		SPEED,
		HALF_DUPLEX,
		NR_KEPT
	};
	struct netdev_link link;
	char key[32];
	double *kept;

	snprintf(key, sizeof(key), "link:%s", name);
	kept = history_values(meter, key, NR_KEPT);
	if (kept && !meter->rescan && !isnan(kept[INDEX]))
		return (struct netdev_link){ (int)kept[INDEX], kept[SPEED], kept[HALF_DUPLEX] > 0 };
	link = netdev_link(((struct network_state *)meter->state)->fd, name);
	if (kept) {
		kept[INDEX] = link.index;
		kept[SPEED] = link.bits_per_second;
		kept[HALF_DUPLEX] = link.half_duplex;
	}
	return link;
}

/* Returns whether the line made sense. */
static bool sample_line(struct meter *meter, char *line)
{
	const struct network_state *state = meter->state;
	const struct netdev_queue *queue;
	double counters[NR_COUNTERS], total = 0;
	struct netdev_link link;
	const char *name;

	line += strspn(line, " ");
	name = strsep(&line, ":");
	pseudofs_parse(line ?: "", counters, NR_FIELDS);
	for (int i = 0; i < NR_FIELDS; i++)
		total += counters[i];
	if (isnan(total))
		return false;
	link = link_of(meter, name);
	queue = find_queue(state, link.index);
	counters[QUEUE_DROPS] = queue ? (double)queue->drops : NAN;
	meter_deltas(meter, name, counters, NR_COUNTERS);
	/* One that is only idle needs its rows, which count in its means. */
	if (total > 0 || netdev_is_up(state->fd, name))
		add_interface(meter, name, counters, &link, queue ? (double)queue->packets : NAN);
	return true;
}

static void network_sample(struct meter *meter)
{
	char *text = meter_read(meter, "interfaces", NET_DEV);
	struct network_state *state = meter->state;
	int err;

	state->nr_queues = 0;
	err = state->fd < 0 ? state->fd : read_queues(meter);
	if (err)
		meter_absent(meter, "queues", "netlink", -err);
	while (text && *text) {
		char *line = strsep(&text, "\n");
		bool is_heading = !strchr(line, ':') && strchr(line, '|');

		if (!is_heading && !sample_line(meter, line))
			meter_absent(meter, "interfaces", NET_DEV, EBADMSG);
	}
}

static void network_close(struct meter *meter)
{
	struct network_state *state = meter->state;

	if (state->fd >= 0)
		close(state->fd);
	free(state->queues);
}

const struct resource network_resource = {
	.name = "interfaces",
	.tables = { { "interfaces", TABLE_COLUMNS(columns) } },
	.state_size = sizeof(struct network_state),
	.max_cpu_percent = 1,
	.open = network_open,
	.sample = network_sample,
	.close = network_close,
};
