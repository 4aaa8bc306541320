// SPDX-License-Identifier: MIT
// Draws any table, from nothing but the description of its columns.
'use strict';

const FIRST_ROWS = 12;
const MORE_ROWS = 200;
const DEFAULT_STATS = 0b1101001; /* count, p50, p99 and max */

/**
 * @typedef {{title: string, numeric?: boolean, value?: (row: any[]) => any,
 *            draw: (row: any[]) => Node|string}} Field what a grid shows in one column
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

/**
 * Leaf first, as a debugger prints it.
 * @param {Frame[]} frames
 */
function stackText(frames) {
	return frames.map(frame => frame.name).reverse().join(' ← ');
}

/** @param {Run} run @param {Table} table @returns {Node|string} */
function drawCell(run, table, row, col) {
	const column = table.columns[col];
	const value = row[col];
	const unit = unitOf(table, row, col);

	if (value === null && column.name === 'change' && row[columnOf(table, 'before')] === 0)
		return el('b.rise', 'new');
	if (column.name === 'pid' && row[columnOf(table, 'crowd')])
		return el('span.muted', 'crowd');
	if (value === null)
		return el('span.muted', column.title !== '' && '–');
	switch (column.type) {
	case 'text':
		return !column.level_before ? value : styled(el(row[col - 1] > 1 ? 'span' : 'b', value),
			{ paddingLeft: `${1.4 * (row[col - 1] - 1)}em` });
	case 'bool':
		return value ? 'yes' : 'no';
	case 'time':
		return utc(value).slice(11);
	case 'counts':
		return [...value].map(([name, count]) => `${name} ${quantity(count, 'count')}`).join(', ');
	case 'stack':
		return stackText(run.stacks[value]);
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
			magnitude(row[col]);

		return [{
			title: column.title === '' ? '' : column.title && !all ? column.title : plainName(column.name),
			numeric: ['int', 'real'].includes(column.type),
			value,
			draw: row => share ? quantity(value(row), 'ratio') : drawCell(run, table, row, col),
		}];
	});

	return parts.length ? [...fields, barField(table, parts)] : fields;
}

/** @param {Field[]} fields @param {(field: Field) => void} [onsort] */
function drawGrid(fields, rows, onsort) {
	const cell = (tag, field, content) => el(field.numeric ? `${tag}.number` : tag, content);
	const heading = field => cell('th', field, onsort && field.value && field.title ?
		button(field.title, () => onsort(field)) : field.title);

	return el('div.scroll', el('table', el('thead', el('tr', ...fields.map(heading))),
		el('tbody', ...rows.map(row => el('tr', ...fields.map(field => cell('td', field, field.draw(row))))))));
}

/**
 * Numbers fall and names rise.
 * @param {Field} field
 */
function sortedBy(field, rows) {
	return [...rows].sort((a, b) => field.numeric ? field.value(b) - field.value(a) :
		String(field.value(a)).localeCompare(String(field.value(b))));
}

/**
 * A table of sentences: a heading per row, then its columns that are `whole`.
 * @param {Table} table
 */
function drawLines(run, table, rows) {
	const shown = whole => indexesOf(table.columns, column =>
		column.title !== undefined && !column.whole === !whole);
	const part = (tag, row, col) => row[col] !== null && el(tag, table.columns[col].title &&
		el('span.muted', `${table.columns[col].title.trim()} `), drawCell(run, table, row, col), ' ');

	return el('div', ...rows.map(row => el('div.lines', ...shown(false).map(col => part('b', row, col)),
		...shown(true).map(col => part('div', row, col)))));
}

/**
 * Fills `body` with the rows of the selected time.
 * @param {Context} context
 * @param {Table} table
 */
function followTable({ run, timeline }, table, body, { firstRows = FIRST_ROWS, sortBy = '' } = {}) {
	const titled = table.columns.some(column => column.title !== undefined);
	const hasMore = titled && table.view !== 'lines' &&
		table.columns.some(column => column.title === undefined);
	const parts = partsOf(table);
	let rows, limit = firstRows, all = !titled, order = null;
	const change = how => argument => {
		how(argument);
		draw();
	};
	const draw = () => {
		const shown = (order ? sortedBy(order, rows) : rows).slice(0, limit);

		if (!rows.length) {
			body.replaceChildren(el('p.muted', 'Nothing in this time.'));
			return;
		}
		body.replaceChildren(table.view === 'lines' && !all ? drawLines(run, table, shown) :
			drawGrid(fieldsOf(run, table, rows, all), shown, change(field => order = field)),
		el('div.card-foot', parts.length > 0 && legend(parts),
			rows.length > limit && button(`More rows (${quantity(rows.length, 'count')} in all)`,
				change(() => limit += MORE_ROWS)),
			hasMore && button(all ? 'Fewer columns' : 'All columns', change(() => all = !all))));
	};

	if (columnOf(table, sortBy) >= 0)
		order = { title: '', numeric: true, value: row => row[columnOf(table, sortBy)], draw: String };
	timeline.follow(change(range =>
		rows = mergeRows(table, table.intervals.length > 1 ? range : ALL_TIME)));
}

/** @param {Table} table */
function titleOf(table) {
	return (table.title || capitalized(plainName(table.table))).replace(/:$/, '');
}

/** @param {Context} context @param {Table} table @param {Panel} panel */
function gridView(context, table, panel) {
	const box = card(panel.title || titleOf(table));
	const columns = table.columns.map(column =>
		column.name === panel.without ? { ...column, title: undefined } : column);
	const fill = () => followTable(context, { ...table, columns }, box.appendChild(el('div')), panel);

	box.classList.add('wide');
	if (panel.large)
		whenNeeded(box, fill);
	else
		fill();
	return [box];
}

/**
 * A table that is merged and drawn only once it is opened.
 * @param {Table} table
 */
function foldedGrid(context, table) {
	const body = el('div');
	const details = el('details', el('summary', table.id.replace('.', ': ')), body);

	details.addEventListener('toggle', () => followTable(context, table, body), { once: true });
	return details;
}
