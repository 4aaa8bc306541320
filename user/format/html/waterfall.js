// SPDX-License-Identifier: MIT
// The slow requests of the selected time. One is open, with a lane for each thread that it waited for.
'use strict';

const FIRST_REQUESTS = 5;
const LANE_ROW = 26; /* pixels */

/** What each state of a segment is called, and its colour. Those of thread states are kept. */
const STATES = new Map([
	['running', ['running', '#10b981']],
	['gc', ['collecting garbage', '#84cc16']],
	['run-queue', ['waiting for a CPU', '#f59e0b']],
	['cpu-quota', ['held back by a CPU quota', '#c2410c']],
	['lock', ['waiting for a lock', '#ef4444']],
	['thread', ['waiting for another thread', '#ec4899']],
	['child', ['waiting for a child', '#ec4899']],
	['worker', ['waiting for its turn', '#ec4899']],
	['disk', ['waiting for a disk', '#3b82f6']],
	['page-fault', ['waiting for a page', '#8b5cf6']],
	['sleep', ['sleeping', '#6366f1']],
	['stopped', ['stopped', '#a16207']],
	['call', ['calling', '#06b6d4']],
	['connect', ['connecting', '#06b6d4']],
	['dns', ['waiting for DNS', '#06b6d4']],
	['network', ['in the network', '#0e7490']],
	['retransmit', ['waiting for TCP to resend', '#0e7490']],
	['delayed-ack', ['waiting for a delayed ACK', '#0e7490']],
	['client', ['waiting for its client', '#64748b']],
	['idle', ['idle', '#94a3b8']],
	['unexplained', ['not seen', '#94a3b8']],
]);
const TRANSIT_STATES = ['network', 'retransmit', 'delayed-ack'];

/**
 * @typedef {{offset_ns: number, duration_ns: number, depth: number, state: string, pid: number|null,
 *            tid: number|null, comm: string|null, object: string|null, waker_tid: number|null,
 *            parts: number, frames: number|null, isLeaf: boolean, label: string, color: string}} Segment
 */

/** @param {Table|undefined} table @param {SlowRequest} request @returns {Segment[]} */
function segmentsOf(table, { id, spans }) {
	const intervals = table ? table.intervals.filter(({ from }) => spans.some(span => span.from === from)) : [];
	const records = intervals.flatMap(({ rows }) => rows.map(row => recordOf(table, row)))
		.filter(({ request }) => request === id);

	return records.map((record, nth) => {
		const [label, color] = STATES.get(record.state) || [record.state, '#94a3b8'];

		return { ...record, label, color, isLeaf: !(records[nth + 1]?.depth > record.depth) };
	});
}

/** @param {Segment} segment */
function threadTitle({ comm, pid, tid }) {
	return tid ? `${comm || '?'} ${pid === tid ? pid : `${pid}/${tid}`}` : 'unknown thread';
}

/** @param {Segment} segment */
function segmentTitle({ label, object, parts, state }) {
	const on = ['call', 'connect', 'dns'].includes(state) ? ' ' : ': ';
	const doing = label + (object ? on + object : '');

	return parts > 1 ? `mostly ${doing}, in ${quantity(parts, 'count')} brief steps` : doing;
}

/** @param {HTMLElement} element @param {Segment} segment */
function placeInTime(element, { offset_ns: offset, duration_ns: length, color }, wholeNs) {
	element.style.setProperty('--state', color);
	return styled(element, { left: percentOf(offset / wholeNs), width: percentOf(length / wholeNs) });
}

/**
 * Gives each segment a row. A thread's lane has more than one where it explains its own wait, as when
 * the request waits for its turn while that thread serves others.
 * @param {Segment[]} segments
 */
function layOutLanes(segments) {
	const [lanes, above] = [new Map(), []];
	const levels = segments.map(segment => {
		const lane = lanes.get(segment.tid) || { segment, top: 0, rows: 1 };

		above.length = segment.depth;
		const outer = above.filter(({ tid }) => tid === segment.tid).length;
		const level = outer - Number(outer > 0 && TRANSIT_STATES.includes(segment.state));

		above.push(segment);
		lane.rows = Math.max(lane.rows, level + 1);
		lanes.set(segment.tid, lane);
		return level;
	});
	let nrRows = 0;

	for (const lane of lanes.values()) {
		lane.top = nrRows;
		nrRows += lane.rows;
	}
	return { lanes, rows: segments.map(({ tid }, nth) => lanes.get(tid).top + levels[nth]) };
}

/** From the row of the waker to that of the wait, at its end. @param {Segment[]} segments */
function drawWakeUps(segments, rows, wholeNs) {
	return segments.flatMap((wait, nth) => {
		let waker = -1;

		for (let at = nth + 1; segments[at]?.depth > wait.depth; at++) {
			if (segments[at].tid === wait.waker_tid && segments[at].depth === wait.depth + 1)
				waker = at;
		}
		if (!wait.waker_tid || waker < 0 || rows[waker] === rows[nth])
			return [];
		return [styled(el(rows[waker] > rows[nth] ? 'i.wake-up.up' : 'i.wake-up.down'), {
			left: percentOf((wait.offset_ns + wait.duration_ns) / wholeNs),
			top: `${(Math.min(rows[waker], rows[nth]) + 0.5) * LANE_ROW}px`,
			height: `${Math.abs(rows[waker] - rows[nth]) * LANE_ROW}px`,
		})];
	});
}

/** @param {Segment} segment @param {Segment[]} segments */
function segmentFacts(segment, segments, wholeNs) {
	const waker = segment.waker_tid && segments.find(({ tid }) => tid === segment.waker_tid);
	const share = quantity(segment.duration_ns / wholeNs, 'ratio');

	return [`${quantity(segment.duration_ns, 'ns')}, ${share} of the request`,
		`from ${quantity(segment.offset_ns, 'ns')}`,
		segment.waker_tid && `woken by ${waker ? threadTitle(waker) : `thread ${segment.waker_tid}`}`,
	].filter(Boolean).join(' · ');
}

function drawLaneTitle({ segment, rows }) {
	const title = threadTitle(segment);
	const lane = el('div.lane', el('span', title), rows > 1 && el('span.muted', '↳ other work'));

	return styled(Object.assign(lane, { title }), { height: `${rows * LANE_ROW}px` });
}

/** @param {SlowRequest} request @param {Segment[]} segments @param {number} chosen */
function drawLanes(request, segments, chosen) {
	const wholeNs = request.duration_ns;
	const { lanes, rows } = layOutLanes(segments);
	const choose = (nth, gradual = false) =>
		address.set({ request: String(request.id), segment: String(nth) }, { gradual });
	const bars = segments.map((segment, nth) => {
		const bar = button('', () => choose(nth));

		bar.append(el('span', segmentTitle(segment)));
		bar.className = segment.isLeaf ? 'segment' : 'segment explained';
		bar.tabIndex = nth === chosen ? 0 : -1;
		bar.dataset.key = nth === chosen ? 'segment' : '';
		bar.setAttribute('aria-pressed', String(nth === chosen));
		bar.onfocus = () => bar.dataset.key = 'segment';
		addTooltip(bar, () => [el('b', `${threadTitle(segment)}: ${segmentTitle(segment)}`),
			el('div.muted', segmentFacts(segment, segments, wholeNs))]);
		return styled(placeInTime(bar, segment, wholeNs), { top: `${rows[nth] * LANE_ROW}px` });
	});
	const plot = el('div.segments', ...bars, ...drawWakeUps(segments, rows, wholeNs));
	const ticks = multiples(roundStep(wholeNs / 8), 0, wholeNs * 0.92).map(ns =>
		styled(el('span', ns ? tickLabel(ns, 'ns') : '0'), { left: percentOf(ns / wholeNs) }));

	plot.onkeydown = event => {
		const move = new Map([['ArrowLeft', -1], ['ArrowUp', -1],
			['ArrowRight', 1], ['ArrowDown', 1]]).get(event.key);

		if (!move || event.altKey)
			return;
		event.preventDefault();
		if (segments[chosen + move])
			choose(chosen + move, true);
	};
	return el('div.lanes', el('div'), el('div.axis', ...ticks),
		el('div', ...[...lanes.values()].map(drawLaneTitle)), plot);
}

/**
 * Leaf first, as a debugger prints it. The kernel's part is folded away, if there is any other.
 * @param {Frame[]} frames
 */
function drawStack(frames) {
	const list = some => el('ol', ...some.map(({ name, file, line, module }) => el('li', el('span', name),
		el('span.muted', (file || module).split('/').pop() + (line ? `:${line}` : '')))).reverse());
	const entry = frames.findIndex(({ kind }) => kind === 'kernel');

	if (entry <= 0)
		return el('div.stack', list(frames));
	return el('div.stack', el('details', el('summary', `${frames.length - entry} kernel frames`),
		list(frames.slice(entry))), list(frames.slice(0, entry)));
}

/** @param {Context} context @param {Segment} segment @param {Segment[]} segments */
function drawSegment(context, segment, segments, wholeNs) {
	const frames = context.run.stacks[segment.frames];
	const waiting = !['running', 'gc'].includes(segment.state);

	return el('div.segment-detail',
		el('div.card-head',
			el('h4', swatch(segment.color), `${threadTitle(segment)}: ${segmentTitle(segment)}`),
			el('span.muted', segmentFacts(segment, segments, wholeNs)),
			frames && stackLink(context, 'In the flame graph',
				{ stack: segment.frames, range: context.timeline.range, pid: segment.pid, waiting })),
		frames ? drawStack(frames) : el('p.muted', 'No stack was taken here. Stacks are samples, so brief ' +
			'segments seldom have one.'));
}

/** @param {Context} context @param {SlowRequest} request @param {Segment[]} segments */
function drawOpenRequest(context, request, segments) {
	const asked = address.get('request') === String(request.id) ? parseInt(address.get('segment')) : NaN;
	const weight = ({ isLeaf, duration_ns: length }) => isLeaf ? length : 0;
	const longest = segments.reduce((best, each, nth) => weight(each) > weight(segments[best]) ? nth : best, 0);
	const chosen = segments[asked] ? asked : longest;

	if (!segments.length)
		return [el('p.muted', 'This request was too quick to be kept in detail. Most of its time was:'),
			chainPicture(context.run.stacks[request.chain] || [], request.service)];
	return [drawLanes(request, segments, chosen),
		drawSegment(context, segments[chosen], segments, request.duration_ns)];
}

/** @param {Context} context @param {SlowRequest} request @param {Segment[]} segments */
function drawRequestLine({ run }, request, segments, longestNs, isOpen) {
	const line = button('', () => address.set({ request: String(request.id), segment: null }));
	/* The thread that took its CPU was running, but the request was not: the wait covers that. */
	const parts = [...segments.filter(({ isLeaf }) => isLeaf),
		...segments.filter(({ isLeaf, state }) => !isLeaf && state === 'run-queue')]
		.map(each => placeInTime(el('i'), each, request.duration_ns));
	const cause = run.stacks[request.chain]?.slice(-1)[0];
	const began = (request.start - run.startNs) / 1e9;

	line.className = 'request';
	line.dataset.key = `request ${request.id}`;
	line.setAttribute('aria-pressed', String(isOpen));
	line.append(el('b', quantity(request.duration_ns, 'ns')),
		el('span', requestTitle(request), cause && el('span.cause',
			[cause.module, cause.name].filter(Boolean).join(': '))),
		el('span.muted', began < 0 ? 'before the run' : `at ${elapsed(began)}`),
		el('span', styled(el('span.outline', ...parts),
			{ width: percentOf(request.duration_ns / longestNs) })));
	return line;
}

/** @param {Context} context @param {Table} table of requests @param {Panel} panel */
function waterfallView(context, table, panel) {
	const { run, timeline } = context;
	const [all, segments] = [keptRequests(table), run.table(`${table.command}.segments`)];
	const services = [...new Set(all.map(({ service }) => service))];
	const body = el('div.waterfall');
	let limit = FIRST_REQUESTS;
	const draw = () => {
		const service = services.find(name => name === address.get('service'));
		const requests = requestsWithin(table, all, timeline.range)
			.filter(each => !service || each.service === service);
		const open = requests.find(({ id }) => String(id) === address.get('request')) || requests[0];
		const more = button(`More requests (${quantity(requests.length, 'count')} were kept)`, () => {
			limit += 4 * FIRST_REQUESTS;
			draw();
		});

		more.dataset.key = 'more';
		redraw(body, ...!open ? [el('p.muted', 'No request was kept from this time.')] : [
			el('div.requests', ...requests.filter((each, nth) => nth < limit || each === open).map(each =>
				drawRequestLine(context, each, segmentsOf(segments, each),
					requests[0].duration_ns, each === open))),
			el('div.card-foot', requests.length > limit && more),
			...drawOpenRequest(context, open, segmentsOf(segments, open))]);
	};

	/* A recording from before there were segments. */
	if (!all.length)
		return gridView(context, table, panel);
	const box = card(panel.title, services.length > 1 &&
		addressMenu('Service', 'service', ['', ...services].map(name => [name, name || 'All services'])));

	address.follow(['time', 'service', 'request', 'segment'], draw);
	/* Only then are there flame graphs to link to. */
	context.whenDrawn.push(draw);
	box.classList.add('wide');
	box.append(body);
	return [box];
}
