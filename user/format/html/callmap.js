// SPDX-License-Identifier: MIT
// Who calls whom: a box for each service or peer, in columns from the callers to the last callees.
'use strict';

const MAX_CALLS_DRAWN = 30;
const HEAVY_CALL = 0.5; /* of the time of the caller's slow requests */
const LOOPBACK = /^(127\.|\[::1\]|\[::ffff:127\.)/;

/**
 * @typedef {{title: string, service?: Object<string, any>, layer: number, box?: HTMLElement}} Peer
 * @typedef {{from: Peer, to: Peer, share: number, isHeavy: boolean}} CallEdge
 *          `share` is of the caller's time
 */

/** The service that `call` reached. Behind a NAT the ports differ, and in a pool of processes the PIDs do. */
function serviceCalled(services, { address: to, pid, comm }) {
	const there = services.filter(({ port, path }) => port ? to.endsWith(`:${port}`) : to === path);

	return there.find(each => each.pid === pid) ||
		there.find(each => comm ? each.comm === comm : LOOPBACK.test(to)) ||
		services.find(each => pid && each.pid === pid);
}

/**
 * A call shows in its caller's requests, and again in those of the caller's callers. The first tell best.
 * @returns {CallEdge[]}
 */
function callEdges(services, calls) {
	const [peers, edges] = [new Map(), new Map()];
	const peerOf = (title, service) => peers.get(title) ||
		peers.set(title, { title, service, layer: 0 }).get(title);
	const callee = call => {
		const service = serviceCalled(services, call);

		return peerOf(service ? service.service : [call.comm, call.address].filter(Boolean).join(' '), service);
	};
	const timeOf = ({ time_ns: slow, slow_ns: all = slow, typical_ns: typical }) =>
		({ slow: all, ns: all + typical });

	for (const call of [...calls].sort((a, b) => Number(!!a.via) - Number(!!b.via))) {
		const outer = call.via ?
			calls.find(each => each.service === call.service && each.address === call.via) :
			services.find(each => each.service === call.service);

		if (!outer)
			continue;
		const [from, to] = [call.via ? callee(outer) : peerOf(call.service, outer), callee(call)];
		const [own, key] = [timeOf(call), JSON.stringify([from.title, to.title])];
		const edge = edges.get(key) || { from, to, outer, ns: 0, slow: 0 };

		/* A service may be called at several addresses. */
		if (from !== to && edge.outer === outer)
			edges.set(key, { ...edge, ns: edge.ns + own.ns, slow: edge.slow + own.slow });
	}
	return [...edges.values()].sort((a, b) => b.ns - a.ns).map(({ from, to, outer, ns, slow }) => ({ from, to,
		share: Math.min(1, ns / timeOf(outer).ns), isHeavy: slow > HEAVY_CALL * timeOf(outer).slow }));
}

/** Puts each peer after all its callers, as far as cycles allow. @param {CallEdge[]} edges */
function layersOf(edges) {
	const peers = [...new Set(edges.flatMap(({ from, to }) => [from, to]))];
	const [seen, order] = [new Set(), []];
	const visit = peer => {
		if (seen.has(peer))
			return;
		seen.add(peer);
		edges.forEach(({ from, to }) => from === peer && visit(to));
		order.unshift(peer);
	};

	peers.forEach(visit);
	order.forEach((peer, nth) => peer.layer = Math.max(0, ...edges.filter(({ from, to }) =>
		to === peer && order.indexOf(from) < nth).map(({ from }) => from.layer + 1)));
	return multiples(1, 0, Math.max(...peers.map(({ layer }) => layer)))
		.map(layer => peers.filter(peer => peer.layer === layer));
}

/** @param {Peer} peer */
function drawPeer(peer) {
	const { service } = peer;
	const latency = service?.duration_ns?.count && [50, 99].map(percent =>
		`p${percent} ${quantity(service.duration_ns.percentile(percent), 'ns')}`).join(' · ');

	peer.box = el(service ? 'div.peer' : 'div.peer.outside', el('b', peer.title),
		el('span.muted', service ? quantity(service.requests_per_second, 'per_second') : 'not measured',
			service?.errors > 0 && el('b.bad', ` · ${quantity(service.errors, 'count')} errors`)),
		latency && el('span.muted', latency));
	return peer.box;
}

function svg(tag, attributes, ...children) {
	const element = document.createElementNS('http://www.w3.org/2000/svg', tag);

	Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
	element.append(...children);
	return element;
}

/** @param {CallEdge} edge @param {HTMLElement} map in which its peers have been laid out */
function drawEdge({ from, to, share, isHeavy }, map) {
	const isDown = getComputedStyle(map).flexDirection === 'column';
	/* As [along the layers, across them]. */
	const sideOf = ({ offsetLeft: x, offsetTop: y, offsetWidth: width, offsetHeight: height }, far) =>
		isDown ? [y + far * height, x + width / 2] : [x + far * width, y + height / 2];
	const at = (along, across) => isDown ? [across, along] : [along, across];
	const [[start, a], [end, b]] = [sideOf(from.box, 1), sideOf(to.box, 0)];
	/* One that skips a layer, or goes back, bends around the boxes in its way. */
	const bend = to.layer - from.layer === 1 ? 0 : isDown ? 170 : 70;
	const reach = Math.min(60, Math.abs(end - start) / 2);
	const curve = [at(start + reach, a + bend), at(end - reach, b + bend), at(end - 8, b)];
	const [x, y] = at((start + end) / 2 - 4, (a + b) / 2 + 0.75 * bend);

	return svg('g', { class: isHeavy ? 'edge heavy' : 'edge' },
		svg('path', { 'stroke-width': 1.25 + 3 * share,
			d: `M${at(start, a)} C${curve.join(' ')}` }),
		svg('polygon', { points: [at(end, b), at(end - 10, b - 6), at(end - 10, b + 6)].join(' ') }),
		svg('text', isDown ? { x: x + 24, y: y + 4 } : { x, y: y - 8 },
			share < 0.01 ? '<1%' : `${Math.round(100 * share)}%`));
}

/** @param {Context} context @param {Table} table of calls @param {Panel} panel */
function callMapView({ run, timeline }, table, panel) {
	const [map, arrows, note] = [el('div.call-map'), svg('svg', {}), el('span.muted')];
	const box = card(panel.title, note);
	let edges = [];
	const drawArrows = () => arrows.replaceChildren(...edges.map(edge => drawEdge(edge, map)));

	timeline.follow(range => {
		const all = callEdges(recordsOf(run.table(`${table.command}.services`), range),
			recordsOf(table, range));

		edges = all.slice(0, MAX_CALLS_DRAWN);
		note.textContent = !all.length ? 'No call in this time' :
			'Each arrow has its share of the caller\'s time' +
			(all.length > edges.length ? `; the largest ${edges.length} of ${all.length}` : '');
		map.replaceChildren(arrows, ...layersOf(edges).map(peers => el('div.layer', ...peers.map(drawPeer))));
		drawArrows();
	});
	new ResizeObserver(drawArrows).observe(map);
	box.classList.add('wide');
	box.append(map);
	return [box];
}
