// SPDX-License-Identifier: MIT
// Links that open a flame graph at a stack. The graphs must exist by then: see `whenDrawn`.
'use strict';

const INTERVALS_WEIGHED = 20;

/**
 * A stack's number in the recording, and where to look for it. One stack can be in several graphs:
 * `waiting` puts the off-CPU one first, `memory` those of bytes, and neither the on-CPU one.
 * @typedef {{stack: number|null, range: Span, pid?: number|null, waiting?: boolean, memory?: boolean}} WantedStack
 */

/**
 * Each thread's name is a root of its own, and a link can zoom to only one. This gives a `wanted` row of the
 * thread in which those weigh most.
 * @param {Table} table @param {Span} range @param {RowTest} wanted @returns {any[]|undefined}
 */
function rowOfHeaviestThread(table, range, wanted) {
	const keyOf = keyMaker(indexesOf(table.columns, ({ name }) => ['pid', 'tid', 'comm'].includes(name)));
	const [{ weight }, threads] = [sourceOf(table), new Map()];
	const intervals = intervalsWithin(table, range);
	const step = Math.ceil(intervals.length / INTERVALS_WEIGHED);

	/* An even sample of a long range will do, unless it has no such row. */
	for (let first = 0; first < step && !threads.size; first++) {
		const sample = intervals.filter((_, nth) => nth % step === first);

		for (const row of sample.flatMap(({ rows }) => rows.filter(wanted))) {
			const thread = threads.get(keyOf(row)) || { row, sum: 0 };

			thread.sum += row[weight];
			threads.set(keyOf(row), thread);
		}
	}
	return [...threads.values()].sort((a, b) => b.sum - a.sum)[0]?.row;
}

/**
 * Tests whether another stack has the same frames up to the last of user code, where a link zooms.
 * @param {Run} run @returns {(other: number) => boolean}
 */
function sameCodeAs({ stacks }, stack) {
	const depth = stacks[stack].map(({ kind }) => kind).lastIndexOf('user') + 1;
	const wanted = stacks[stack].slice(0, depth);

	return other => depth > 0 && wanted.every(({ name }, nth) => stacks[other]?.[nth]?.name === name) &&
		stacks[other][depth]?.kind !== 'user';
}

/**
 * The arguments for address.go(), or null if no graph has the stack.
 * @param {Context} context @param {WantedStack} wanted
 * @returns {{place: string, keys: Keys}|null}
 */
function stackAddress({ run, flames }, { stack, range, pid, waiting = false, memory = false }) {
	const suits = ({ table, graph }) => Number(graph.waiting === waiting &&
		memory === table.columns.some(({ sort, unit }) => sort && unit === 'bytes'));
	const search = (graphs, isStack) => {
		for (const { id, table, graph } of graphs) {
			const [frames, owner] = [columnOf(table, 'frames'), columnOf(table, 'pid')];
			const isWanted = cells => (!pid || owner < 0 || cells[owner] === pid) && isStack(cells[frames]);
			const row = rowOfHeaviestThread(table, range, isWanted);

			if (row)
				return { place: id, keys: graph.keysAt(table, row, Boolean(pid) && owner >= 0) };
		}
		return null;
	};

	if (!run.stacks[stack])
		return null;
	/* Two collectors may see the kernel's part of one wait differently. */
	return search([...flames].sort((a, b) => suits(b) - suits(a)), other => other === stack) ||
		search(flames.filter(suits), sameCodeAs(run, stack));
}

/**
 * Null if no graph has the stack.
 * @param {Context} context @param {WantedStack} wanted @param {Keys} keys more to set, such as the time
 */
function stackLink(context, label, wanted, keys = {}) {
	const found = stackAddress(context, wanted);

	return found && link(found.place, label, { ...found.keys, ...keys });
}
