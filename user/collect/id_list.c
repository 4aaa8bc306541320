// SPDX-License-Identifier: MIT
#include "collect/id_list.h"

#include <errno.h>
#include <stdlib.h>

int id_list_add(struct id_list *list, pid_t id)
{
	pid_t *ids = reallocarray(list->ids, list->nr + 1, sizeof(*ids));

	if (!ids)
		return -ENOMEM;
	ids[list->nr++] = id;
	list->ids = ids;
	return 0;
}

void id_list_put(FILE *file, const char *option, const struct id_list *list)
{
	for (size_t i = 0; i < list->nr; i++)
		fprintf(file, "%s%d", i ? "," : option, list->ids[i]);
}
