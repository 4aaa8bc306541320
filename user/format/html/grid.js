// SPDX-License-Identifier: MIT
// Draws a table's rows for the selected time, and sorts them.
'use strict';

const FIRST_ROWS = 12;
const MORE_ROWS = 200;
const [SHORT_CELL, LONG_CELL] = [24, 40]; /* characters */
const collator = new Intl.Collator('en', { numeric: true });

/** @typedef {{key: string, falls: boolean}} Order in the address, "ID.sort=KEY", or "-KEY" if it falls */

/** @param {Field} field */
function drawField(field, row) {
	const cell = el(field.numeric ? 'td.number' : 'td', field.draw(row));

	cell.dataset.title = field.title;
	cell.classList.toggle('short', cell.textContent.length <= SHORT_CELL);
	cell.classList.toggle('long', cell.textContent.length > LONG_CELL);
	cell.classList.toggle('blank', ['', '–'].includes(cell.textContent) && !cell.querySelector('.parts'));
	return cell;
}

/** @param {Field} field @param {Order} [order] @param {(order: Order) => void} [onsort] */
function drawFieldTitle(field, order, onsort) {
	const heading = el(field.numeric ? 'th.number' : 'th', field.title);
	const isSorted = order?.key === field.key;

	if (!onsort || !field.value || !field.title)
		return heading;
	const sort = button(field.title, () =>
		onsort({ key: field.key, falls: isSorted ? !order.falls : !!field.numeric }));

	sort.dataset.key = `sort ${field.key}`;
	heading.replaceChildren(sort);
	if (isSorted)
		heading.setAttribute('aria-sort', order.falls ? 'descending' : 'ascending');
	return heading;
}

/** @param {Field[]} fields @param {Order} [order] @param {(order: Order) => void} [onsort] */
function drawGrid(fields, rows, order, onsort) {
	return el('div.scroll', el('table',
		el('thead', el('tr', ...fields.map(field => drawFieldTitle(field, order, onsort)))),
		el('tbody', ...rows.map(row => el('tr', ...fields.map(field => drawField(field, row)))))));
}

/** The sum of `rows`, with nothing in the columns that do not add up. @param {Table} table */
function totalOf(table, rows) {
	/* A function's total is part of its caller's too. */
	const overlaps = name => table.table === 'functions' && name.startsWith('total');
	const addsUp = ({ name, merge, type }) => merge === 'sum' && ['int', 'real'].includes(type) && !overlaps(name);

	return table.columns.map((column, col) => addsUp(column) && rows.some(row => row[col] !== null) ?
		rows.reduce((sum, row) => sum + row[col], 0) : null);
}

/** @param {Table} table @param {Field[]} fields */
function drawTotal(table, fields, total) {
	const isSummed = field => !field.key || Number.isFinite(total[columnOf(table, field.key)]);

	return el('tfoot', el('tr', ...fields.map((field, nth) => drawField(
		isSummed(field) ? field : { title: '', draw: () => nth ? '' : 'Total' }, total))));
}

/**
 * Empty cells come last, whichever way the rest go.
 * @param {Field} field
 */
function sortedBy(field, rows, falls) {
	const isEmpty = value => value === null || value === '' || Number.isNaN(value);
	const rise = (a, b) => typeof a === 'string' ? collator.compare(a, b) : Number(a > b) - Number(a < b);

	return rows.map(row => ({ row, value: field.value(row) }))
		.sort(({ value: a }, { value: b }) => Number(isEmpty(a)) - Number(isEmpty(b)) ||
			(isEmpty(a) ? 0 : falls ? rise(b, a) : rise(a, b)))
		.map(({ row }) => row);
}

/**
 * What the reader asked for, or else the table's own. Null if no field has it.
 * @param {Table} table @param {Panel} panel @param {Field[]} fields @returns {Order|null}
 */
function orderOf(table, { id, sortBy, arrange }, fields) {
	const own = !arrange && table.view !== 'events' && (sortBy || table.columns.find(({ sort }) => sort)?.name);

	return [address.get(`${id}.sort`), `-${own}`]
		.map(text => ({ key: text.replace(/^-/, ''), falls: text.startsWith('-') }))
		.find(({ key }) => fields.some(field => field.key === key)) || null;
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
 * Fills `body` with the rows of the selected time, and returns the button of its filter.
 * @param {Context} context @param {Table} table
 * @param {Panel} panel It may `arrange` the rows, say which it `mustShow`, change the `fields`, and have a
 *        `filterOf` of its own.
 */
function followTable({ run, timeline }, table, body, panel) {
	const { id, arrange = rows => rows, mustShow = () => false, fields: restyle = fields => fields } = panel;
	const titled = table.columns.some(column => column.title !== undefined);
	const hasMore = titled && table.view !== 'lines' &&
		table.columns.some(column => column.title === undefined);
	const parts = partsOf(table);
	let merged = null, wanted = null, limit = panel.firstRows || FIRST_ROWS, all = !titled;
	const action = (key, label, act) => {
		const control = button(label, () => {
			act();
			draw();
		});

		control.dataset.key = key;
		return control;
	};
	const sort = ({ key, falls }) => address.set({ [`${id}.sort`]: falls ? `-${key}` : key });
	const draw = () => {
		if (!merged)
			return;
		const rows = arrange(wanted ? merged.filter(wanted) : merged);
		/* A finding's figures are of all the rows that its link picks. */
		const total = wanted && totalOf(table, rows);
		const fields = all ? fieldsOf(run, table, rows, all) : restyle(fieldsOf(run, table, rows, all));
		const order = orderOf(table, panel, fields);
		const sorted = order ? sortedBy(fields.find(({ key }) => key === order.key), rows, order.falls) : rows;
		const shown = sorted.slice(0, Math.max(limit, rows.filter(mustShow).length));
		const grid = table.view === 'lines' && !all ? drawLines(run, table, rows.slice(0, limit)) :
			drawGrid(fields, shown, order, sort);
		const withTotal = ({ col, label, color }) =>
			({ color, label: `${label} ${quantity(total[col], table.columns[col].unit)}` });

		if (total?.some(Boolean) && rows.length > 1)
			grid.querySelector('table')?.append(drawTotal(table, fields, total));
		redraw(body, ...!rows.length ? [el('p.muted', 'Nothing in this time.')] : [grid,
			el('div.card-foot', parts.length > 0 &&
				legend(total ? parts.filter(({ col }) => total[col]).map(withTotal) : parts),
				rows.length > shown.length &&
					action('more', `More rows (${quantity(rows.length, 'count')} in all)`,
						() => limit = shown.length + MORE_ROWS),
				hasMore && action('columns', all ? 'Fewer columns' : 'All columns',
					() => all = !all))]);
	};
	const filter = followFilter(table, id, test => {
		wanted = test;
		draw();
	}, panel.filterOf);

	address.follow([`${id}.sort`], draw);
	timeline.follow(range => {
		merged = mergeRows(table, table.intervals.length > 1 ? range : ALL_TIME);
		draw();
	});
	return filter;
}

/** @param {Table} table */
function titleOf(table) {
	return (table.title || capitalized(plainName(table.table))).replace(/:$/, '');
}

/** For the keys in the address, of a table that no panel has. @param {Table} table */
function idOf(table) {
	return `table-${table.command}-${table.table}`;
}

/** @param {Context} context @param {Table} table @param {Panel} panel */
function gridView(context, table, panel) {
	const box = card(panel.title || titleOf(table));
	const columns = table.columns.map(column =>
		column.name === panel.without ? { ...column, title: undefined } : column);
	const fill = () => box.firstElementChild.append(followTable(context, { ...table, columns },
		box.appendChild(el('div')), { ...panel, id: panel.id || idOf(table) }));

	box.classList.add('wide');
	fillCard(box, panel.large || isLarge(table), fill);
	return [box];
}

/**
 * A table that is merged and drawn only once it is opened.
 * @param {Table} table
 */
function foldedGrid(context, table) {
	const body = el('div');
	const details = el('details', el('summary', table.id.replace('.', ': ')), body);

	details.addEventListener('toggle', () =>
		body.before(followTable(context, table, body, { view: gridView, id: idOf(table) })), { once: true });
	return details;
}
