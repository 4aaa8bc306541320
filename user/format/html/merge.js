// SPDX-License-Identifier: MIT
// Merges the intervals of a range of time, by the rules of model/run_merge.c.
'use strict';

/** @type {Span} */
const ALL_TIME = { from: -Infinity, to: Infinity };

/**
 * An interval belongs to the range that holds its middle.
 * @param {Table} table
 */
function intervalsWithin(table, range) {
	return table.intervals.filter(({ from, to }) =>
		(from + to) / 2 >= range.from && (from + to) / 2 < range.to);
}

/** A recorded number, without the weight that a mean may bring. */
function numberOf(cell) {
	return Array.isArray(cell) ? cell[0] : cell;
}

/** The size of a merged value, to sort by. */
function magnitude(value) {
	if (value instanceof Map)
		return [...value.values()].reduce((sum, count) => sum + count, 0);
	return value instanceof Hist ? value.sum : value;
}

/**
 * Gives rows that agree in the columns `keys` the same value. A tree of maps is several times
 * faster at that than joining the cells into a string.
 * @param {number[]} keys @returns {(row: any[]) => any}
 */
function keyMaker(keys) {
	const root = new Map();

	return row => {
		let node = root;

		for (const col of keys)
			node = node.get(row[col]) || node.set(row[col], new Map()).get(row[col]);
		return node;
	};
}

function addCounts(counts, cell) {
	for (const [name, count] of Object.entries(cell))
		counts.set(name, (counts.get(name) || 0) + count);
	return counts;
}

/**
 * How one column merges. `add` folds a cell into a value that starts as null, and `end` finishes it.
 * @param {Table} table @param {Interval[]} intervals
 * @returns {{add: (value: any, cell: any, nth: number) => any, end?: (value: any) => any}}
 */
function mergerOf(table, col, intervals) {
	const { type, merge, unit, share_of: shareOf } = table.columns[col];
	const durations = intervals.map(({ from, to }) => to - from);

	if (type === 'hist')
		return { add: (hist, cell) => (hist || new Hist()).add(cell) };
	if (type === 'counts')
		return { add: (counts, cell) => addCounts(counts || new Map(), cell) };
	if (type === 'text' || type === 'stack')
		return { add: (_, cell) => cell };
	if (type === 'real' && (shareOf || (merge === 'sum' && /per_second/.test(unit)))) {
		const whole = columnOf(table, shareOf);
		const divisors = intervals.map(({ rows, followed }, nth) => {
			if (shareOf)
				return rows.reduce((sum, row) => sum + numberOf(row[whole]), 0);
			return followed?.rows.length ? followed.rows[0][0] / 1e9 : durations[nth];
		});
		const total = divisors.reduce((sum, divisor) => sum + divisor, 0);

		return {
			add: (sum, cell, nth) => sum + numberOf(cell) * divisors[nth],
			end: sum => sum / total,
		};
	}
	if (type === 'real' && merge === 'mean') {
		const weighted = intervals.some(({ rows }) => rows.some(row => Array.isArray(row[col])));
		const add = (sums, cell, nth) => {
			const weight = weighted ? cell[1] || 1 : Math.max(durations[nth], 1e-3);

			sums = sums || [0, 0];
			sums[0] += numberOf(cell) * weight;
			sums[1] += weight;
			return sums;
		};

		return { add, end: sums => sums[0] / sums[1] };
	}
	if (merge === 'sum')
		return { add: (sum, cell) => sum + cell };
	return { add: (last, cell) => merge === 'max' && last !== null ? Math.max(last, cell) : cell };
}

/**
 * A share of a group's total is worked out anew.
 * @param {Table} table
 */
function shareOut(table, rows, col) {
	const [part, group] = [table.columns[col].share_of, table.columns[col].share_within]
		.map(name => columnOf(table, name));
	const totals = new Map();

	rows.forEach(row => totals.set(row[group], (totals.get(row[group]) || 0) + row[part]));
	rows.forEach(row => row[col] = totals.get(row[group]) ? row[part] / totals.get(row[group]) : null);
}

/**
 * A row per key, largest first; events stay as they came.
 * @param {Table} table
 */
function mergeRows(table, range) {
	const intervals = intervalsWithin(table, range);
	const mergers = table.columns.map((_, col) => mergerOf(table, col, intervals));
	const keyOf = table.view === 'events' ? row => row :
		keyMaker(indexesOf(table.columns, column => column.merge === 'key'));
	const merged = new Map();

	intervals.forEach(({ rows }, nth) => {
		for (const row of rows) {
			const key = keyOf(row);
			let into = merged.get(key);

			if (!into)
				merged.set(key, into = row.map(() => null));
			for (let col = 0; col < row.length; col++) {
				if (row[col] !== null)
					into[col] = mergers[col].add(into[col], row[col], nth);
			}
		}
	});
	const rows = [...merged.values()].map(row => row.map((value, col) =>
		value !== null && mergers[col].end ? mergers[col].end(value) : value));
	const sort = table.view === 'events' ? -1 : table.columns.findIndex(column => column.sort);

	indexesOf(table.columns, column => column.share_within).forEach(col => shareOut(table, rows, col));
	return sort < 0 ? rows : rows.sort((a, b) => magnitude(b[sort]) - magnitude(a[sort]));
}

/**
 * The merged rows as objects, by the names of their columns.
 * @param {Table=} table
 */
function recordsOf(table, range = ALL_TIME) {
	return !table ? [] : mergeRows(table, range).map(row => recordOf(table, row));
}

/** @param {Table} table @returns {any} */
function recordOf(table, row) {
	const record = {};

	row.forEach((value, col) => record[table.columns[col].name] = value);
	return record;
}

/**
 * Whose row it is: "redis-server 41", "nvme0n1 read".
 * @param {Table} table
 */
function rowLabel(table, row, cols = indexesOf(table.columns, column => column.merge === 'key')) {
	const cell = name => cols.includes(columnOf(table, name)) ? row[columnOf(table, name)] : null;
	const others = cols.filter(col => !['comm', 'pid', 'tid', 'crowd'].includes(table.columns[col].name) &&
		row[col] !== null).map(col =>
		table.columns[col].type === 'text' ? row[col] : `${table.columns[col].name} ${row[col]}`);
	const ids = cell('crowd') ? '(short-lived)' : [cell('pid'), cell('tid')].filter(id => id !== null).join('/');

	return [row[columnOf(table, 'comm')], ids, ...others].filter(Boolean).join(' ');
}
