// SPDX-License-Identifier: MIT
#include "collect/why/tables.h"

#include <sys/param.h>

/* Causes with less than this share, of slow and of typical requests, share a row. */
#define MIN_SHARE 0.005

#define TEXT(column)                                \
	{                                           \
		.name = (column), .type = TYPE_TEXT \
	}
#define SUM(column, its_unit)                                            \
	{                                                                \
		.name = (column), .unit = (its_unit), .merge = MERGE_SUM \
	}
#define SHARE(column, its_title, whole)                                                        \
	{                                                                                      \
		.name = (column), .title = (its_title), .type = TYPE_REAL, .unit = UNIT_RATIO, \
		.merge = MERGE_SUM, .share_of = (whole), .share_within = "service"             \
	}

static const struct column service_columns[] = {
	{ "service", "SERVICE", .type = TYPE_TEXT },
	{ "pid", .merge = MERGE_LAST },
	{ "comm", .type = TYPE_TEXT, .merge = MERGE_LAST },
	{ .name = "port" },
	TEXT("path"),
	{ .name = "netns" },
	SUM("requests", UNIT_COUNT),
	{ "requests_per_second", "REQUESTS", TYPE_REAL, UNIT_PER_SECOND, .merge = MERGE_SUM },
	{ "errors", "ERRORS", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	{ "duration_ns", "", TYPE_HIST, UNIT_NS, MERGE_SUM, .stats = STAT_P50 | STAT_P99 },
	{ "slow", "SLOW", .unit = UNIT_COUNT, .merge = MERGE_SUM },
	{ "slow_ns", .unit = UNIT_NS, .merge = MERGE_SUM, .sort = true },
	{ "continued", .unit = UNIT_COUNT, .merge = MERGE_MAX },
	SUM("typical", UNIT_COUNT),
	SUM("typical_ns", UNIT_NS),
	SUM("long_polls", UNIT_COUNT),
	{ "unanswered", .unit = UNIT_COUNT, .merge = MERGE_SUM, .snapshot = true },
	{ "overlapping", .type = TYPE_BOOL, .merge = MERGE_MAX },
};

static const struct column cause_columns[] = {
	{ "service", "SERVICE", .type = TYPE_TEXT },
	{ "kind", "KIND", .type = TYPE_TEXT },
	{ .name = "pid" },
	TEXT("comm"),
	{ "subject", "CAUSE", .type = TYPE_TEXT },
	TEXT("object"),
	{ "queued", .type = TYPE_BOOL },
	{ .name = "frames", .type = TYPE_STACK },
	{ "chain", "CHAIN", .type = TYPE_STACK },
	{ "time_ns", "SLOW", .unit = UNIT_NS, .merge = MERGE_SUM, .sort = true },
	SHARE("share", "OF SLOW", "time_ns"),
	{ "typical_ns", "TYPICAL", .unit = UNIT_NS, .merge = MERGE_SUM },
	SHARE("typical_share", "OF TYPICAL", "typical_ns"),
};

static const struct column call_columns[] = {
	{ "service", "SERVICE", .type = TYPE_TEXT },
	{ "via", "VIA", .type = TYPE_TEXT },
	{ "address", "CALLS", .type = TYPE_TEXT },
	{ "pid", "PID", .merge = MERGE_LAST },
	{ "comm", "COMM", TYPE_TEXT, .merge = MERGE_LAST },
	{ "time_ns", "SLOW", .unit = UNIT_NS, .merge = MERGE_SUM, .sort = true },
	{ "typical_ns", "TYPICAL", .unit = UNIT_NS, .merge = MERGE_SUM },
};

static const struct column request_columns[] = {
	{ .name = "id" },
	{ "start", "START", .type = TYPE_TIME },
	{ "service", "SERVICE", .type = TYPE_TEXT },
	{ "duration_ns", "DURATION", .unit = UNIT_NS, .merge = MERGE_MAX, .sort = true },
	{ "method", "METHOD", .type = TYPE_TEXT },
	{ "path", "PATH", .type = TYPE_TEXT },
	{ "status", .title = "STATUS" },
	{ "answered", .type = TYPE_BOOL },
	{ "kind", "KIND", .type = TYPE_TEXT },
	{ "pid", .title = "PID" },
	{ .name = "frames", .type = TYPE_STACK },
	{ "chain", "CHAIN", .type = TYPE_STACK },
};

static const struct column segment_columns[] = {
	{ "request", .title = "REQUEST" },
	{ "offset_ns", "FROM", .unit = UNIT_NS },
	{ "duration_ns", "DURATION", .unit = UNIT_NS },
	{ "depth", .title = "DEPTH" },
	{ "state", "STATE", .type = TYPE_TEXT },
	{ "pid", .title = "PID" },
	{ "tid", .title = "TID" },
	{ "comm", "COMM", .type = TYPE_TEXT },
	{ "object", "ON", .type = TYPE_TEXT },
	{ "waker_tid", .title = "WAKER" },
	{ "parts", .unit = UNIT_COUNT },
	{ .name = "frames", .type = TYPE_STACK },
};

static const struct column followed_columns[] = {
	SUM("time_ns", UNIT_NS),
	{ "share", .type = TYPE_REAL, .unit = UNIT_RATIO, .merge = MERGE_MEAN },
};

static const char *const methods[NR_HTTP_METHODS] = {
	[HTTP_GET] = "GET",         [HTTP_HEAD] = "HEAD",     [HTTP_POST] = "POST",
	[HTTP_PUT] = "PUT",         [HTTP_DELETE] = "DELETE", [HTTP_PATCH] = "PATCH",
	[HTTP_OPTIONS] = "OPTIONS",
};

int why_tables_open(struct why_tables *tables, struct session *session)
{
	tables->services = session_table(
		session, &(struct table_def){ "services", NULL, VIEW_REQUESTS,
					      TABLE_COLUMNS(service_columns), .max_rows = 10 });
	tables->causes =
		session_table(session, &(struct table_def){ "causes", NULL, VIEW_NONE,
							    TABLE_COLUMNS(cause_columns) });
	tables->calls = session_table(session, &(struct table_def){ "calls", NULL, VIEW_NONE,
								    TABLE_COLUMNS(call_columns) });
	tables->requests =
		session_table(session, &(struct table_def){ "requests", NULL, VIEW_NONE,
							    TABLE_COLUMNS(request_columns) });
	tables->segments =
		session_table(session, &(struct table_def){ "segments", NULL, VIEW_NONE,
							    TABLE_COLUMNS(segment_columns) });
	tables->followed =
		session_table(session, &(struct table_def){ "followed", NULL, VIEW_NONE,
							    TABLE_COLUMNS(followed_columns) });
	if (!tables->services || !tables->causes || !tables->calls || !tables->requests ||
	    !tables->segments || !tables->followed)
		return -ENOMEM;
	return 0;
}

/* Two containers can run one program on one port. */
static void give_title(const struct services *services, struct service *service)
{
	const struct thread_history *leader = history_thread(services->history, service->pid);
	char title[sizeof(service->title)];

	if (leader && !*service->comm)
		memcpy(service->comm, leader->process_comm, COMM_SIZE);
	snprintf(title, sizeof(title), "%s%s%s", *service->comm ? service->comm : "?",
		 *service->key.name ? " " : "", service->key.name);
	for (const struct service *other = services->all; other; other = other->hh.next) {
		if (!strcmp(other->title, title))
			text_append(title, sizeof(title), " (%u)", service->pid);
	}
	memcpy(service->title, title, sizeof(title));
}

static int add_service(struct why_tables *tables, const struct service *service,
		       uint64_t followed_ns)
{
	const struct hist *duration = &service->now.duration;
	const double *ns = service->causes.root.total_ns, *count = service->now.count;
	bool is_command = service->causes.of_command, overlaps = service_has_overlap(service);
	const struct cell cells[ARRAY_SIZE(service_columns)] = {
		cell_text(service->title),
		cell_int_if(service->pid, service->pid),
		cell_text(*service->comm ? service->comm : NULL),
		cell_int_if(service->port, service->port),
		cell_text(service->port || is_command ? NULL : service->key.name),
		cell_int_if(service->port, service->key.scope),
		cell_int_if(!overlaps, (int64_t)duration->count),
		cell_real(overlaps || is_command
				  ? NAN
				  : (double)duration->count * NSEC_PER_SEC / (double)followed_ns),
		cell_int(llround(service->now.errors)),
		cell_hist(overlaps ? NULL : duration),
		cell_int(llround(count[CLASS_SLOW])),
		cell_int(llround(ns[CLASS_SLOW])),
		cell_int(llround(fmax(service->now.continued_ended, service->now.continued_open))),
		cell_int(llround(count[CLASS_TYPICAL])),
		cell_int(llround(ns[CLASS_TYPICAL])),
		cell_int(llround(service->now.long_polls)),
		cell_int(llround(fmax(service->now.unanswered, 0))),
		cell_int(overlaps),
	};

	return table_add(tables->services, cells);
}

static int add_cause(struct why_tables *tables, const struct service *service,
		     const struct cause *cause, const double ns[NR_REQUEST_CLASSES])
{
	const double *all_ns = service->causes.root.total_ns;
	char subject[COMM_SIZE + 16];
	struct cell cells[ARRAY_SIZE(cause_columns)] = {
		cell_text(service->title),
		cell_text(cause->kind),
		cell_int_if(cause->pid, cause->pid),
		cell_text(cause->comm),
		cell_text(cause->pid ? subject : NULL),
		cell_text(*cause->object ? cause->object : NULL),
		cell_int_if(cause->chain, cause->is_queued),
		cell_stack(cause->frames),
		cell_stack(cause->chain),
		cell_int(llround(ns[CLASS_SLOW])),
		cell_real(ns[CLASS_SLOW] / all_ns[CLASS_SLOW]),
		cell_int(llround(ns[CLASS_TYPICAL])),
		cell_real(ns[CLASS_TYPICAL] / all_ns[CLASS_TYPICAL]),
	};

	snprintf(subject, sizeof(subject), "%s (%u)", cause->comm ?: "", cause->pid);
	return table_add(tables->causes, cells);
}

static bool is_small(const struct service *service, const double ns[NR_REQUEST_CLASSES])
{
	const double *all_ns = service->causes.root.total_ns;

	return ns[CLASS_SLOW] <= MIN_SHARE * all_ns[CLASS_SLOW] &&
	       ns[CLASS_TYPICAL] <= MIN_SHARE * all_ns[CLASS_TYPICAL];
}

/* A node to blame has one row for all below it. A leaf has one for each part of its code. */
static int add_node(struct why_tables *tables, const struct service *service,
		    const struct node *node)
{
	const struct node *leaf = node->is_blamed ? node_heaviest_leaf(node) : node;
	const double *node_ns = node->is_blamed ? node->total_ns : node->own_ns;
	struct code_part parts[MAX_CODE_PARTS];
	size_t nr = node_code_parts(leaf, parts);
	int err = 0;

	for (size_t i = 0; !err && i < (node->is_blamed ? 1 : nr); i++) {
		double ns[NR_REQUEST_CLASSES];
		struct cause cause;

		for (int class = 0; class < NR_REQUEST_CLASSES; class ++)
			ns[class] = node_ns[class] * (node->is_blamed ? 1 : parts[i].share[class]);
		err = cause_describe(&cause, &tables->context, leaf, &parts[i])
			      ?: add_cause(tables, service, &cause, ns);
	}
	return err;
}

static int add_causes(struct why_tables *tables, const struct service *service)
{
	double other_ns[NR_REQUEST_CLASSES] = {};
	int err = 0;

	for (const struct node *node = service->causes.root.children; node && !err;
	     node = node_next(node, !node->is_blamed)) {
		const double *ns = node->is_blamed ? node->total_ns : node->own_ns;

		if (!is_small(service, ns)) {
			err = add_node(tables, service, node);
			continue;
		}
		other_ns[CLASS_SLOW] += ns[CLASS_SLOW];
		other_ns[CLASS_TYPICAL] += ns[CLASS_TYPICAL];
	}
	if (err || other_ns[CLASS_SLOW] + other_ns[CLASS_TYPICAL] == 0)
		return err;
	return add_cause(tables, service, &(struct cause){ .kind = "other" }, other_ns);
}

/* The process that most of @call's time went to. The way there counts as the caller's. */
static const struct node *callee_of(const struct node *call)
{
	const struct node *callee = NULL;

	for (const struct node *each = call->children; each; each = each->next) {
		if (*each->comm && node_pid(each) != node_pid(call) &&
		    (!callee || each->total_ns[CLASS_SLOW] > callee->total_ns[CLASS_SLOW]))
			callee = each;
	}
	return callee;
}

/* Adds the calls below @parent, whose process was reached at the address @via. */
static int add_calls(struct why_tables *tables, const struct service *service,
		     const struct node *parent, const char *via)
{
	int err = 0;

	for (const struct node *node = parent->children; node && !err; node = node->next) {
		bool is_call = node->kind == LINK_CALL || node->kind == LINK_CONNECT;
		const struct node *callee = is_call ? callee_of(node) : NULL;
		const double *ns = node->total_ns;

		/* What a client, a neighbour or another program's lock holder calls is its own
		 * affair. */
		if (node->kind == LINK_CLIENT || node->kind == LINK_RUN_QUEUE ||
		    (parent->kind == LINK_LOCK && strcmp(parent->comm, node->comm) != 0) ||
		    ns[CLASS_SLOW] + ns[CLASS_TYPICAL] == 0)
			continue;
		if (is_call && *node->object)
			err = table_add(tables->calls,
					(struct cell[ARRAY_SIZE(call_columns)]){
						cell_text(service->title),
						cell_text(via),
						cell_text(node->object),
						cell_int_if(callee, callee ? node_pid(callee) : 0),
						cell_text(callee ? callee->comm : NULL),
						cell_int(llround(ns[CLASS_SLOW])),
						cell_int(llround(ns[CLASS_TYPICAL])),
					});
		err = err ?: add_calls(tables, service, node, is_call ? node->object : via);
	}
	return err;
}

static int add_segment(struct why_tables *tables, const struct example *example,
		       const struct segment *segment)
{
	char path[sizeof(((struct cause *)NULL)->object)] = "";
	const char *object = segment->file ? path : segment->object;

	if (segment->file)
		tables->context.file_path(tables->context.ctx, segment->file, path, sizeof(path));
	return table_add(
		tables->segments,
		(struct cell[ARRAY_SIZE(segment_columns)]){
			cell_int((int64_t)example->id),
			cell_int((int64_t)(segment->from_ns - example->request.start_ns)),
			cell_int((int64_t)(segment->to_ns - segment->from_ns)),
			cell_int(segment->depth),
			cell_text(link_kind_name(segment->kind)),
			cell_int_if(segment->pid, segment->pid),
			cell_int_if(segment->tid, segment->tid),
			cell_text(*segment->comm ? segment->comm : NULL),
			cell_text(*object ? object : NULL),
			cell_int_if(segment->waker_tid, segment->waker_tid),
			cell_int(segment->nr_parts),
			cell_stack(segment->stack && segment->stack->depth ? segment->stack : NULL),
		});
}

static int add_example(struct why_tables *tables, const struct service *service,
		       const struct example *example)
{
	const struct request *request = &example->request;
	struct code_part parts[MAX_CODE_PARTS];
	struct cause cause;
	int err;

	node_code_parts(example->leaf, parts);
	err = cause_describe(&cause, &tables->context, example->leaf, parts);
	for (size_t i = 0; !err && i < example->segments.nr; i++)
		err = add_segment(tables, example, &example->segments.items[i]);
	if (err)
		return err;
	return table_add(tables->requests,
			 (struct cell[ARRAY_SIZE(request_columns)]){
				 cell_int((int64_t)example->id),
				 tracer_time_cell(tables->tracer, request->start_ns),
				 cell_text(service->title),
				 cell_int((int64_t)request_length(request)),
				 cell_text(methods[request->method % NR_HTTP_METHODS]),
				 cell_text(*example->label ? example->label : NULL),
				 cell_int_if(request->status, request->status),
				 cell_int(!request->is_unanswered),
				 cell_text(cause.kind),
				 cell_int_if(cause.pid, cause.pid),
				 cell_stack(cause.frames),
				 cell_stack(cause.chain),
			 });
}

struct candidate {
	const struct service *service;
	const struct example *example;
};

static int slowest_first(const void *left, const void *right)
{
	uint64_t a = request_length(&((const struct candidate *)left)->example->request);
	uint64_t b = request_length(&((const struct candidate *)right)->example->request);

	return (a < b) - (a > b);
}

static bool is_first_of_its_service(const struct candidate *all, size_t nth)
{
	for (size_t i = 0; i < nth; i++) {
		if (all[i].service == all[nth].service)
			return false;
	}
	return true;
}

/* The slowest of all. Then as many again, one to a service, so that the worst hides no other. */
static int add_examples(struct why_tables *tables, const struct services *services)
{
	struct candidate *all = calloc(HASH_COUNT(services->all) * NR_EXAMPLES + 1, sizeof(*all));
	size_t nr = 0, max = tables->max_examples;
	int err = 0;

	if (!all)
		return -ENOMEM;
	for (const struct service *each = services->all; each; each = each->hh.next) {
		for (size_t i = 0; *each->title && i < NR_EXAMPLES; i++) {
			if (each->now.examples[i].leaf)
				all[nr++] = (struct candidate){ each, &each->now.examples[i] };
		}
	}
	qsort(all, nr, sizeof(*all), slowest_first);
	for (size_t i = 0; !err && i < nr && tables->requests->nr_rows < 2 * max; i++) {
		if (i < max || (all[i].example->segments.nr && is_first_of_its_service(all, i)))
			err = add_example(tables, all[i].service, all[i].example);
	}
	free(all);
	return err;
}

static bool has_news(const struct service *service)
{
	return service->now.duration.count || service->now.unanswered > 0 ||
	       service->now.errors > 0 || service->now.long_polls > 0 ||
	       service->causes.root.children;
}

int why_tables_fill(struct why_tables *tables, struct services *services, uint64_t followed_ns,
		    uint64_t length_ns)
{
	int err = table_add(tables->followed,
			    (struct cell[]){ cell_int((int64_t)followed_ns),
					     cell_weighted((double)followed_ns / (double)length_ns,
							   (double)length_ns / NSEC_PER_MSEC) });

	for (struct service *each = services->all; each && followed_ns && !err;
	     each = each->hh.next) {
		if (!has_news(each))
			continue;
		if (!*each->title)
			give_title(services, each);
		if (tables->merges_classes)
			service_merge_classes(each);
		err = add_service(tables, each, followed_ns) ?: add_causes(tables, each);
		err = err ?: add_calls(tables, each, &each->causes.root, NULL);
	}
	return err || !followed_ns ? err : add_examples(tables, services);
}
