// SPDX-License-Identifier: MIT
// Reads the recording that the page carries; see docs/internals/recording-format.md.
'use strict';

/**
 * @typedef {{name: string, title?: string, type: string, unit?: string, merge: string,
 *            share_of?: string, stats?: number, glyph?: string, sort?: boolean, whole?: boolean,
 *            share_within?: string, percent?: boolean, unit_before?: boolean, level_before?: boolean}} Column
 * @typedef {{name: string, module: string, kind: string, file?: string, line?: number}} Frame
 * @typedef {{from: number, to: number}} Span seconds since the run began
 * @typedef {{id: string, command: string, table: string, title?: string, view: string,
 *            max_rows: number, columns: Column[], intervals: Interval[],
 *            decode: (line: string) => any[][]}} Table
 */

/** How asp's writer begins a line of rows. */
const ROWS_LINE = /^{"type":"rows","command":"(\w+)","table":"(\w+)"/;
const LARGE_TABLE = 3e5; /* characters of the recording, which take tens of milliseconds to draw */

/** A table's rows for a span of time. They stay text until something asks for them. */
class Interval {
	/** @param {number} from @param {number} to @param {(line: string) => any[][]} decode */
	constructor(from, to, decode) {
		this.from = from;
		this.to = to;
		this.decode = decode;
		/** @type {string[]} */
		this.lines = [];
		this.length = 0; /* of all the lines */
		this.decoded = null;
		/** @type {Interval=} of the same report's table `followed`, whose one row begins with that time */
		this.followed = undefined;
	}

	/** @returns {any[][]} */
	get rows() {
		this.decoded = this.decoded || [].concat(...this.lines.splice(0).map(this.decode));
		return this.decoded;
	}
}

class Run {
	constructor() {
		/** @type {Table[]} */
		this.tables = [];
		/** @type {string[]} */
		this.texts = [];
		/** @type {Frame[]} */
		this.frames = [];
		/** @type {Frame[][]} root first */
		this.stacks = [];
		/** @type {Map<string, Map<string, number>>} by command, then by cause */
		this.lost = new Map();
		/** @type {Map<string, Map<string, number>>} the part that others lack too, by its source */
		this.sharedLost = new Map();
		/** @type {Map<string, Table>} */
		this.defined = new Map();
		this.startNs = Infinity;
	}

	/** @param {string} id "command.table" */
	table(id) {
		return this.tables.find(table => table.id === id);
	}

	define(line) {
		const id = `${line.command}.${line.table}`;
		const shapeOf = ({ columns }) => columns.map(({ name, type }) => `${name} ${type}`).join();
		let table = this.tables.find(other => other.id === id && shapeOf(other) === shapeOf(line));

		if (!table)
			this.tables.push(table = { ...line, id, intervals: [], decode: this.decoderOf(line) });
		/* A column may have a title in only some intervals. */
		table.columns.forEach((column, col) => Object.assign(column, line.columns[col]));
		this.defined.set(id, table);
	}

	beginReport(line) {
		const from = line.start_ns;
		const made = line.tables.map(name => {
			const { intervals, decode } = this.defined.get(`${line.command}.${name}`);

			intervals.push(new Interval(from, from + line.duration_ns, decode));
			return intervals[intervals.length - 1];
		});

		made.forEach(interval => interval.followed = made[line.tables.indexOf('followed')]);
		if (line.command === 'run')
			return;
		this.startNs = Math.min(this.startNs, from);
		this.lost.set(line.command, addCounts(this.lost.get(line.command) || new Map(), line.lost));
		this.sharedLost.set(line.command,
			addCounts(this.sharedLost.get(line.command) || new Map(), line.shared_lost || {}));
	}

	decoderOf({ columns }) {
		const texts = indexesOf(columns, column => column.type === 'text');

		return line => {
			const { rows } = JSON.parse(line);

			for (const row of rows) {
				for (const col of texts) {
					if (typeof row[col] === 'number')
						row[col] = this.texts[row[col]];
				}
			}
			return rows;
		};
	}

	addRows({ command, table }, text) {
		const { intervals } = this.defined.get(`${command}.${table}`);
		const last = intervals[intervals.length - 1];

		last.lines.push(text);
		last.length += text.length;
	}

	/** @param {string} text */
	read(text) {
		const [, command, table] = ROWS_LINE.exec(text) || [];
		const line = command ? { type: 'rows', command, table } : JSON.parse(text);

		switch (line.type) {
		case 'text':
			return this.texts.push(line.text);
		case 'frame':
			return this.frames.push(line);
		case 'stack':
			return this.stacks.push(line.frames.map(id => this.frames[id]));
		case 'table':
			return this.define(line);
		case 'report':
		case 'events':
			return this.beginReport(line);
		case 'rows':
			return this.addRows(line, text);
		}
	}

	/** Times become seconds since the start. For a part of a recording, that is the whole's. */
	finish() {
		const origin = recordsOf(this.table('run.host')).find(({ name }) => name === 'origin_ns');

		if (origin && Number(origin.value) < this.startNs)
			this.startNs = Number(origin.value);
		if (this.startNs === Infinity)
			this.startNs = 0;
		for (const interval of this.tables.flatMap(table => table.intervals)) {
			interval.from = (interval.from - this.startNs) / 1e9;
			interval.to = (interval.to - this.startNs) / 1e9;
		}
		return this;
	}
}

/** @param {Column[]} columns @param {(column: Column) => any} wanted */
function indexesOf(columns, wanted) {
	return columns.flatMap((column, col) => wanted(column) ? [col] : []);
}

/**
 * -1 if there is none.
 * @param {Table} table
 */
function columnOf(table, name) {
	return table.columns.findIndex(column => column.name === name);
}

/** @param {Table} table */
function hasRows(table) {
	return table.intervals.some(interval => interval.rows.length);
}

/** Such a table is drawn only once the reader comes near it. @param {Table} table */
function isLarge(table) {
	return table.intervals.reduce((sum, { length }) => sum + length, 0) > LARGE_TABLE;
}

function decodeBase64(text) {
	/* Browsers since 2025 have it, and it is ten times as fast. */
	if (Uint8Array.fromBase64)
		return new Blob([Uint8Array.fromBase64(text)]);
	const binary = atob(text);
	const bytes = new Uint8Array(binary.length);

	for (let i = 0; i < bytes.length; i++)
		bytes[i] = binary.charCodeAt(i);
	return new Blob([bytes]);
}

/** @param {any} gzipped a Blob */
async function readRecording(gzipped) {
	const reader = gzipped.stream().pipeThrough(new DecompressionStream('gzip'))
		.pipeThrough(new TextDecoderStream()).getReader();
	const run = new Run();
	let rest = '';

	for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
		const lines = (rest + chunk.value).split('\n');

		rest = lines.pop();
		for (const line of lines)
			run.read(line);
	}
	return run.finish();
}
