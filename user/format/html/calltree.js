// SPDX-License-Identifier: MIT
// Sums the stacks of a range of time into a tree, or by function.
'use strict';

/**
 * A table of stacks, and how to weigh them. `before` is the column that a comparison starts from.
 * @typedef {{table: Table, weight: number, before?: number, scale?: number, waiting?: boolean}} Source
 * @typedef {{weight: number, before: number, waiting: number}} Weights
 * @typedef {Weights & {frames: Frame[]}} Stack
 */

const WAKER_MARK = { name: '--', module: '', kind: 'mark' };
/** Ends each wait's stack in a wall-clock profile. */
const WAIT_MARK = '[off-cpu]_[w]';

/** @type {Map<string, Frame>} */
const ownerFrames = new Map();

/** @param {Weights} sums @param {Weights} more */
function addWeights(sums, { weight, before, waiting }) {
	sums.weight += weight;
	sums.before += before;
	sums.waiting += waiting;
	return sums;
}

function noWeights() {
	return { weight: 0, before: 0, waiting: 0 };
}

class Call {
	/** @param {Func} func @param {Call|null} parent */
	constructor(func, parent) {
		this.func = func;
		this.parent = parent;
		/** @type {Map<Func, Call>} */
		this.children = new Map();
		this.weight = this.before = this.waiting = 0;
		/** @type {Map<Frame, number>|null} the weight of each line of source */
		this.lines = null;
	}

	/** @param {Func} func */
	child(func) {
		return this.children.get(func) || this.children.set(func, new Call(func, this)).get(func);
	}

	/** @param {Stack} stack @param {Frame} frame of that stack, in this call */
	add(stack, frame) {
		addWeights(this, stack);
		if (frame.file) {
			this.lines = this.lines || new Map();
			this.lines.set(frame, (this.lines.get(frame) || 0) + stack.weight);
		}
	}

	/** The calls from below the root down to this one. */
	get path() {
		const calls = [];

		for (let call = /** @type {Call} */ (this); call.parent; call = call.parent)
			calls.push(call);
		return calls.reverse();
	}

	/** In the order drawn. */
	get sortedChildren() {
		const compare = (a, b) => Number(a > b) - Number(a < b);

		return [...this.children.values()].sort(({ func: a }, { func: b }) =>
			compare(a.name, b.name) || compare(a.module, b.module));
	}

	/**
	 * This call and those under it that are `wanted`, but not one that is inside another.
	 * @param {(call: Call) => boolean} wanted
	 */
	outermost(wanted) {
		const [pending, found] = [[/** @type {Call} */ (this)], []];

		while (pending.length) {
			const call = pending.pop();

			if (wanted(call))
				found.push(call);
			else
				call.children.forEach(child => pending.push(child));
		}
		return found;
	}
}

function ownerFrame(label) {
	const name = label || '[unnamed]';

	return ownerFrames.get(name) || ownerFrames.set(name, { name, module: '', kind: 'owner' }).get(name);
}

/**
 * In folded stacks and pprof profiles, what stands as the process may be just the outermost function.
 * @param {Run} run @param {Table} table @returns {Map<string, Frame>} by name
 */
function framesAsRoots(run, { command }) {
	const frames = ['folded', 'pprof'].includes(command) ? run.frames : [];

	return new Map(frames.map(frame => [frame.name, { ...frame, line: 0 }]));
}

/**
 * Gives a row's frames as in folded stacks: the owner, its frames, and then any waker's in reverse.
 * @param {Run} run @param {Table} table @returns {(row: any[]) => Frame[]}
 */
function frameReader(run, table, byId) {
	const [own, other] = indexesOf(table.columns, column => column.type === 'stack');
	const keys = indexesOf(table.columns.slice(0, own), column =>
		column.merge === 'key' && (byId || !['pid', 'tid'].includes(column.name)));
	const roots = framesAsRoots(run, table);

	return row => {
		const label = rowLabel(table, row, keys);
		const root = label ? [roots.get(label) || ownerFrame(label)] : [];
		const frames = root.concat(run.stacks[row[own]] || []);

		if (other === undefined || row[other] === null)
			return frames;
		return frames.concat(WAKER_MARK, [...run.stacks[row[other]]].reverse(), ownerFrame(row[other - 1]));
	};
}

/** @param {Run} run @param {Source[]} sources @returns {Stack[]} */
function stacksWithin(run, sources, range, byId) {
	return sources.flatMap(({ table, weight, before, scale = 1, waiting }) => {
		const framesOf = frameReader(run, table, byId);

		return mergeRows(table, range).map(row => {
			const [frames, amount] = [framesOf(row), magnitude(row[weight]) * scale];
			const waited = waiting || frames.some(frame => frame.name === WAIT_MARK);

			return { frames, weight: amount, before: row[before] || 0, waiting: waited ? amount : 0 };
		});
	});
}

/**
 * Without the stacks that pass through `dropped`, and the frames of `hidden`.
 * @param {Stack[]} stacks @param {Func[]} hidden @param {Func[]} dropped
 */
function filterStacks(stacks, hidden, dropped) {
	const isOf = funcs => frame => funcs.includes(functionOf(frame));
	const [isHidden, isDropped] = [isOf(hidden), isOf(dropped)];

	return !hidden.length && !dropped.length ? stacks : stacks.filter(({ frames }) => !frames.some(isDropped))
		.map(stack => ({ ...stack, frames: stack.frames.filter(frame => !isHidden(frame)) }));
}

/**
 * The stacks through `func`, cut at its outermost call so that recursion counts once.
 * Both halves begin with that call.
 * @param {Stack[]} stacks @param {Func} func @returns {{callers: Stack[], callees: Stack[]}}
 */
function splitStacks(stacks, func) {
	const [callers, callees] = [[], []];

	for (const stack of stacks) {
		const at = stack.frames.findIndex(frame => functionOf(frame) === func);

		if (at < 0)
			continue;
		callers.push({ ...stack, frames: stack.frames.slice(0, at + 1).reverse() });
		callees.push({ ...stack, frames: stack.frames.slice(at) });
	}
	return { callers, callees };
}

/** @param {Stack[]} stacks @param {Func} [first] the root, if every stack begins with it */
function callTree(stacks, first, leafFirst = false) {
	const all = { name: 'all', module: '', kind: 'root' };
	const root = new Call(first || { ...all, language: '', token: '' }, null);

	for (const stack of stacks) {
		const { frames } = stack;
		let call = root;

		root.add(stack, first ? frames[0] : all);
		for (let nth = first ? 1 : 0; nth < frames.length; nth++) {
			const frame = frames[leafFirst ? frames.length - 1 - nth : nth];

			call = call.child(functionOf(frame));
			call.add(stack, frame);
		}
	}
	return root;
}

/**
 * What each function took itself, and with its callees. A recursive one counts once in a stack.
 * @param {Stack[]} stacks @returns {{func: Func, self: Weights, total: Weights}[]}
 */
function sumFunctions(stacks) {
	const sums = new Map();

	for (const stack of stacks) {
		const waker = stack.frames.indexOf(WAKER_MARK);
		const own = stack.frames.slice(0, waker < 0 ? undefined : waker);
		const leaf = own.filter(({ name }) => name !== WAIT_MARK).pop();

		for (const func of new Set(stack.frames.map(functionOf))) {
			if (!sums.has(func))
				sums.set(func, { func, self: noWeights(), total: noWeights() });
			addWeights(sums.get(func).total, stack);
		}
		if (leaf)
			addWeights(sums.get(functionOf(leaf)).self, stack);
	}
	return [...sums.values()];
}

/** @param {Stack[]} stacks */
function namesIn(stacks) {
	const names = new Set();

	stacks.forEach(({ frames }) => frames.forEach(({ name }) => names.add(name)));
	return [...names];
}

/** @param {Table} table @returns {Source} */
function sourceOf(table) {
	const named = start => table.columns.findIndex(({ name, type }) =>
		name.startsWith(start) && ['int', 'real'].includes(type));

	if (named('before') >= 0 && named('after') >= 0)
		return { table, weight: named('after'), before: named('before') };
	return { table, weight: table.columns.findIndex(column => column.sort) };
}
