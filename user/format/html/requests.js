// SPDX-License-Identifier: MIT
// The requests that asp-why kept, and each service's latency heat map, from which they open.
'use strict';

const FIRST_SERVICES = 4;
const WATERFALL = 'slowest-requests';

/**
 * @typedef {{id: number, start: number, service: string, duration_ns: number, method: string|null,
 *            path: string|null, status: number|null, answered: number, kind: string, pid: number|null,
 *            chain: number, spans: Interval[]}} SlowRequest `spans` are the intervals that report it
 */

/**
 * The slowest come first. One that spans intervals is as long as the last of them has it.
 * @param {Table=} table @returns {SlowRequest[]}
 */
function keptRequests(table) {
	const byId = new Map();

	for (const interval of table && columnOf(table, 'id') >= 0 ? table.intervals : []) {
		for (const request of interval.rows.map(row => recordOf(table, row))) {
			const known = byId.get(request.id);
			const longest = known?.duration_ns > request.duration_ns ? known : request;

			longest.spans = [...new Set([...known?.spans || [], interval])];
			byId.set(request.id, longest);
		}
	}
	return [...byId.values()].sort((a, b) => b.duration_ns - a.duration_ns);
}

/** @param {Table} table @param {SlowRequest[]} requests */
function requestsWithin(table, requests, range) {
	const within = new Set(intervalsWithin(table, range));

	return requests.filter(({ spans }) => spans.some(span => within.has(span)));
}

/** @param {SlowRequest} request */
function requestTitle({ method, path, service, status, answered }) {
	return [method, path, method || path ? `to ${service}` : service,
		status && `→ ${status}`, !answered && '(no reply)'].filter(Boolean).join(' ');
}

/** @param {SlowRequest} request @returns {Keys} */
function keysOfRequest({ id, service }) {
	return { service, request: String(id), segment: null };
}

/**
 * Opens the slowest request of the finding's window that has its cause, if one was kept.
 * @param {Table} table @param {Span} range @returns {Keys|null}
 */
function requestKeys(table, finding, range) {
	const own = requestsWithin(table, keptRequests(table), range)
		.filter(({ service }) => service === finding.service);
	const alike = own.filter(({ kind }) => `request-${kind}` === finding.kind);
	const best = alike.find(({ chain }) => chain === finding.chain) ||
		alike.find(({ pid }) => pid === finding.pid) || alike[0] || own[0];

	return best ? keysOfRequest(best) : null;
}

/**
 * A heat map, or for a run of one interval, a histogram.
 * @param {Context} context @param {Table} table @param {SlowRequest[]} requests of that service
 */
function serviceLatency({ run, timeline }, table, service, requests) {
	const [name, durations] = [columnOf(table, 'service'), columnOf(table, 'duration_ns')];
	const hists = table.intervals.map(({ rows }) =>
		rows.reduce((hist, row) => row[name] === service.service ?
			hist.add(row[durations]) : hist, new Hist()));
	const [first, last] = service.duration_ns.span;
	const top = Math.max(last, first + 2 * HIST_STEPS, slotAt(requests[0]?.duration_ns || 1));
	const end = Math.ceil(top + (top - first) / 16); /* with room for a ring */
	const marks = requests.map(request => {
		const span = request.spans[request.spans.length - 1];
		const replied = (request.start - run.startNs + request.duration_ns) / 1e9;
		const margin = (span.to - span.from) / 20;

		return {
			span,
			/* A request counts in the interval in which it was explained, a little after its reply. */
			time: Math.min(span.to - margin, Math.max(span.from + margin, replied)),
			row: slotAt(request.duration_ns) - first,
			label: `${quantity(request.duration_ns, 'ns')}, ${requestTitle(request)}`,
			open: () => address.go(WATERFALL, keysOfRequest(request)),
		};
	});

	if (!timeline.hasSteps)
		return distribution(service.duration_ns, [first, end], 'ns');
	return heatMap(timeline, table.intervals,
		{ ...latencyHeat(hists, [first, end], 'ns'), marks: marks.filter(({ row }) => row >= 0) });
}

/**
 * The services of the findings come first, in their order.
 * @param {Context} context @param {Table} table of services @param {Panel} panel
 */
function serviceHeatView(context, table, panel) {
	const blamed = context.run.tables.filter(each => each.table === 'findings').flatMap(each => recordsOf(each))
		.map(({ service }) => service).reverse();
	const services = recordsOf(table).filter(each => each.duration_ns?.count && (each.port || each.path))
		.sort((a, b) => blamed.lastIndexOf(b.service) - blamed.lastIndexOf(a.service));
	const requests = keptRequests(context.run.table(`${table.command}.requests`));
	const maps = el('div.services');
	const box = card(panel.title, context.timeline.hasSteps && requests.length > 0 &&
		el('span.muted', 'Click a ring to open that request'));
	const showMore = count => {
		maps.append(...services.splice(0, count).map(each => el('div.service', el('h4', each.service),
			...serviceLatency(context, table, each,
				requests.filter(({ service }) => service === each.service)))));
		more.hidden = !services.length;
	};
	const more = button('More services', () => showMore(4 * FIRST_SERVICES));

	if (!services.length)
		return [];
	showMore(FIRST_SERVICES);
	box.classList.add('wide');
	box.append(maps, el('div.card-foot', more));
	return [box];
}
