// SPDX-License-Identifier: MIT
#include "collect/net/columns.h"

#include "sys/netns.h"

int ip_versions_check(struct session *session, const struct ip_versions *versions)
{
	if (versions->ipv4_only && versions->ipv6_only)
		return session_misuse(session,
				      "-4 and -6 exclude each other; give neither for both");
	return 0;
}

struct cell address_cell(const struct ip_address *address, struct address_text *buffer)
{
	struct in6_addr ipv6;

	memcpy(&ipv6, address, sizeof(ipv6));
	if (IN6_IS_ADDR_V4MAPPED(&ipv6))
		return cell_text(
			inet_ntop(AF_INET, &address->words[3], buffer->text, sizeof(buffer->text)));
	return cell_text(inet_ntop(AF_INET6, &ipv6, buffer->text, sizeof(buffer->text)));
}

void unix_path_format(char path[UNIX_NAME_SIZE + 1], const char *name, size_t size)
{
	bool abstract = !name[0];

	for (size_t i = 0; i < size; i++)
		path[i] = (char)(abstract && !name[i] ? '@' : name[i]);
	path[size] = '\0';
}

struct table *owner_table(struct session *session, const struct table_def *def)
{
	__u32 by = task_fields_asked(session) & ~(BY_TID | BY_CPU);
	struct table *table = task_table(session, def, by ?: BY_PID);

	if (table && !by)
		table->columns[COL_PID].merge = MERGE_LAST;
	return table;
}

/* Text has little room, and shows namespaces only once there is one besides asp's own. */
static void reveal_netns(struct table *table, __u32 netns)
{
	struct column *column = &table->columns[COL_NETNS];

	if (!column->title && netns && table->view != VIEW_EVENTS && netns != netns_of("self"))
		column->title = "NETNS";
}

int owner_table_add(struct tracer *tracer, struct table *table, const struct owner *owner,
		    __u32 netns, struct cell *cells)
{
	reveal_netns(table, netns);
	cells[COL_NETNS] = cell_int_if(netns, netns);
	return task_table_add(tracer, table, &owner->key, &owner->label, cells);
}
