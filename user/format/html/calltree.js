// SPDX-License-Identifier: MIT
// Sums the stacks of a range of time into a tree.
'use strict';

/**
 * Stacks, and how to weigh them. `before` is the column that a comparison starts from.
 * @typedef {{table: Table, weight: number, before?: number, scale?: number, waiting?: boolean}} Source
 */

const WAKER_MARK = { name: '--', module: '', kind: 'mark' };
/** Ends each wait's stack in a wall-clock profile. */
const WAIT_MARK = '[off-cpu]_[w]';

class Call {
	/** @param {Frame} frame @param {Call|null} parent */
	constructor(frame, parent) {
		this.frame = frame;
		this.parent = parent;
		/** @type {Map<string, Call>} */
		this.children = new Map();
		this.weight = this.before = this.waiting = 0;
	}

	/** @param {Frame} frame */
	child(frame) {
		let call = this.children.get(frame.name);

		if (!call)
			this.children.set(frame.name, call = new Call(frame, this));
		return call;
	}

	/** The calls from below the root down to this one. */
	get path() {
		const calls = [];

		for (let call = /** @type {Call} */ (this); call.parent; call = call.parent)
			calls.push(call);
		return calls.reverse();
	}
}

function ownerFrame(name) {
	return { name: name || '[unnamed]', module: '', kind: 'owner' };
}

/** As in folded stacks: the owner, its frames, and then any waker's in reverse. */
function framesOfRow(run, table, row, byId) {
	const [own, other] = indexesOf(table.columns, column => column.type === 'stack');
	const keys = indexesOf(table.columns.slice(0, own), column =>
		column.merge === 'key' && (byId || !['pid', 'tid'].includes(column.name)));
	const label = rowLabel(table, row, keys);
	const frames = (label ? [ownerFrame(label)] : []).concat(run.stacks[row[own]] || []);

	if (other === undefined || row[other] === null)
		return frames;
	return frames.concat(WAKER_MARK, [...run.stacks[row[other]]].reverse(), ownerFrame(row[other - 1]));
}

/** @param {Run} run @param {Source[]} sources */
function callTree(run, sources, range, { leafFirst, byId }) {
	const root = new Call(ownerFrame('all'), null);

	for (const { table, weight, before, scale = 1, waiting } of sources) {
		for (const row of mergeRows(table, range)) {
			const frames = framesOfRow(run, table, row, byId);
			const amount = magnitude(row[weight]) * scale;
			const waited = waiting || frames.some(frame => frame.name === WAIT_MARK);
			let call = root;

			for (const frame of leafFirst ? frames.reverse() : frames)
				call = call.child(frame);
			for (; call; call = call.parent) {
				call.weight += amount;
				call.before += row[before] || 0;
				call.waiting += waited ? amount : 0;
			}
		}
	}
	return root;
}

/**
 * The sum of `measure` over stacks with a frame that matches, each counted once.
 * @param {Call} root
 */
function matchedWeight(root, matches, measure) {
	const pending = [...root.children.values()];
	let sum = 0;

	while (pending.length) {
		const call = pending.pop();

		if (matches(call))
			sum += measure(call);
		else
			call.children.forEach(child => pending.push(child));
	}
	return sum;
}

/** @param {Table} table @returns {Source} */
function sourceOf(table) {
	const named = start => table.columns.findIndex(({ name, type }) =>
		name.startsWith(start) && ['int', 'real'].includes(type));

	if (named('before') >= 0 && named('after') >= 0)
		return { table, weight: named('after'), before: named('before') };
	return { table, weight: table.columns.findIndex(column => column.sort) };
}
