// SPDX-License-Identifier: MIT
// What a grid shows of any table, from nothing but the description of its columns.
'use strict';

const DEFAULT_STATS = 0b1101001; /* count, p50, p99 and max */

/**
 * @typedef {{title: string, key?: string, numeric?: boolean, value?: (row: any[]) => any,
 *            draw: (row: any[]) => Node|string}} Field
 *          What a grid shows in one column. It sorts by `value`, and is called `key` in the address.
 */

/** Neighbouring columns may share the one before them that names each row's unit. */
function unitOf(table, row, col) {
	if (!table.columns[col].unit_before)
		return table.columns[col].unit;
	while (table.columns[col].unit_before)
		col--;
	return row[col];
}

function meter(share, text) {
	const fill = styled(el('i'), { width: percentOf(Math.min(1, Math.max(0, share))) });

	return el('span.meter', el('span', text), el('span.bar', fill));
}

/** A long name is cut down to the function's own, and is whole in its tooltip. */
function functionName(name) {
	const label = functionLabel(name);

	if (name.length > LONG_NAME)
		addTooltip(label, () => [name]);
	return label;
}

/**
 * Leaf first, as a debugger prints it.
 * @param {Frame[]} frames
 */
function stackText(frames) {
	return frames.map(frame => frame.name).reverse().join(' ← ');
}

/** A change from nothing. @param {Table} table */
function isNew(table, row, col) {
	return row[col] === null && table.columns[col].name === 'change' && row[columnOf(table, 'before')] === 0;
}

/** @param {Run} run @param {Table} table @returns {Node|string} */
function drawCell(run, table, row, col) {
	const column = table.columns[col];
	const value = row[col];
	const unit = unitOf(table, row, col);

	if (isNew(table, row, col))
		return el('b.rise', 'new');
	if (column.name === 'pid' && row[columnOf(table, 'crowd')])
		return el('span.muted', 'short-lived');
	if (value === null)
		return el('span.muted', column.title !== '' && '–');
	switch (column.type) {
	case 'text':
		if (column.name === 'function')
			return functionName(value);
		return !column.level_before ? value : styled(el(row[col - 1] > 1 ? 'span' : 'b', value),
			{ paddingLeft: `${1.4 * (row[col - 1] - 1)}em` });
	case 'bool':
		return value ? 'yes' : 'no';
	case 'time':
		return utc(value).slice(11);
	case 'counts':
		return [...value].map(([name, count]) => `${name} ${quantity(count, 'count')}`).join(', ');
	case 'stack':
		return column.name === 'chain' ? drawChain(run.stacks[value]) : stackText(run.stacks[value]);
	}
	if (column.name === 'change')
		return el(value > 0 ? 'b.rise' : 'b.fall', signed(value));
	if (unit === 'ratio' && !column.unit_before)
		return meter(value, quantity(value, unit));
	if (column.name === 'errors' && value)
		return el('b.bad', quantity(value, 'count'));
	return column.type === 'int' && !unit ? String(value) : quantity(value, unit);
}

/** @param {Column} column @returns {Field[]} */
function histFields(column, col) {
	return HIST_STATS.filter((_, bit) => (column.stats || DEFAULT_STATS) & 1 << bit)
		.map(([name, stat]) => {
			const value = row => row[col] && stat(row[col]);

			return {
				key: `${column.name}.${name}`,
				title: `${plainName(column.name)} ${name}`,
				numeric: true,
				value,
				draw: row => quantity(value(row), name === 'count' ? 'count' : column.unit),
			};
		});
}

/**
 * The columns with a glyph are the parts of a row's whole.
 * @param {Table} table
 */
function partsOf(table) {
	return indexesOf(table.columns, column => column.glyph).map((col, nth) => {
		const label = plainName(table.columns[col].name);

		return { col, label, color: PART_COLORS.get(label) || PALETTE[nth % PALETTE.length] };
	});
}

function wholeOf(parts, row) {
	return parts.reduce((sum, { col }) => sum + row[col], 0);
}

/** @param {Table} table @returns {Field} */
function barField(table, parts) {
	const draw = row => {
		const used = parts.filter(({ col }) => row[col] > 0);
		const share = col => row[col] / wholeOf(parts, row);
		const bar = el('div.parts', ...used.map(({ col, color }) =>
			styled(el('i'), { width: percentOf(share(col)), background: color })));

		addTooltip(bar, () => used.map(({ col, label, color }) => tooltipLine(label,
			`${quantity(row[col], table.columns[col].unit)} · ${quantity(share(col), 'ratio')}`, color)));
		return bar;
	};

	return { title: '', draw };
}

/** @param {Run} run @param {Table} table */
function sortValue(run, table, row, col) {
	if (isNew(table, row, col))
		return Infinity;
	if (table.columns[col].type === 'stack' && row[col] !== null)
		return stackText(run.stacks[row[col]]);
	return magnitude(row[col]);
}

/** @param {Run} run @param {Table} table @param {boolean} all also those that text leaves out */
function fieldsOf(run, table, rows, all) {
	const parts = partsOf(table);
	const fields = table.columns.flatMap((column, col) => {
		if (!all && (column.title === undefined || rows.every(row => row[col] === null)))
			return [];
		if (column.type === 'hist')
			return histFields(column, col);
		const share = column.percent && parts.length && !all;
		const value = row => share && row[col] !== null ? row[col] / wholeOf(parts, row) :
			sortValue(run, table, row, col);

		return [{
			key: column.name,
			title: column.title === '' ? '' : column.title && !all ? column.title : plainName(column.name),
			numeric: ['int', 'real'].includes(column.type),
			value,
			draw: row => share ? quantity(value(row), 'ratio') : drawCell(run, table, row, col),
		}];
	});

	return parts.length ? [...fields, barField(table, parts)] : fields;
}
