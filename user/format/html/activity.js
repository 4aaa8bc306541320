// SPDX-License-Identifier: MIT
// How busy each interval was, so that there is something to select a time by.
'use strict';

const STRIP_WIDTH = 600;
const STRIP_HEIGHT = 32;

/**
 * @typedef {{table: Table, title: string, unit?: string,
 *            valueOf: (row: any[], seconds: number) => number}} Activity a row's part of it
 */

/** @param {Table} table @param {number} col of sums or histograms @returns {Activity} */
function activityIn(table, col) {
	const { name, type, unit } = table.columns[col];
	const rate = (row, seconds) => row[col] / seconds;

	if (type === 'hist')
		return { table, title: 'Events a second', unit: 'per_second',
			valueOf: (row, seconds) => row[col] ? new Hist().add(row[col]).count / seconds : 0 };
	if (unit === 'ns')
		return { table, title: `${capitalized(plainName(name))} in each second, over all threads`, unit,
			valueOf: rate };
	return { table, title: `${capitalized(plainName(name) || name)} a second`,
		unit: unit === 'bytes' ? 'bytes_per_second' : 'per_second', valueOf: rate };
}

/**
 * The machine's CPU use if the run has it, or else the rate of whatever it is about.
 * @param {Run} run @returns {Activity|undefined}
 */
function activityOf(run) {
	const cpu = run.table('use.cpu');
	const timed = run.tables.filter(({ intervals, command, view }) =>
		intervals.length > 1 && command !== 'run' && view !== 'events');
	const measureOf = ({ columns }) => columns.findIndex(({ type, merge, sort }) =>
		type === 'hist' || (sort && type === 'int' && merge === 'sum'));
	const table = !cpu && [...timed.filter(({ view }) => view === 'stacks'), ...timed]
		.find(each => measureOf(each) >= 0 && hasRows(each));

	if (cpu)
		return { table: cpu, title: 'CPU use', unit: 'ratio', valueOf: row =>
			['user', 'system', 'irq', 'softirq']
				.reduce((sum, name) => sum + (numberOf(row[columnOf(cpu, name)]) || 0), 0) };
	return table && activityIn(table, measureOf(table));
}

/**
 * The heaviest processes by name, and then the rest as one.
 * @param {Activity} activity @returns {Series[]}
 */
function activitySeries({ table, title, valueOf }) {
	const comm = columnOf(table, 'comm');
	const byName = new Map();
	const nothing = () => table.intervals.map(() => 0);

	table.intervals.forEach(({ rows, from, to }, nth) => {
		for (const row of to > from ? rows : []) {
			const label = comm < 0 ? title : row[comm] || '[unnamed]';
			const series = byName.get(label) || { label, values: nothing(), total: 0 };
			const value = valueOf(row, to - from);

			byName.set(label, series);
			series.values[nth] += value;
			series.total += value * (to - from);
		}
	});
	const all = [...byName.values()].sort((a, b) => b.total - a.total);
	const rest = all.length > PALETTE.length ? all.splice(PALETTE.length - 1) : [];

	return !rest.length ? all : [...all, { label: `${rest.length} others`,
		values: nothing().map((_, nth) => rest.reduce((sum, { values }) => sum + values[nth], 0)) }];
}

/**
 * What the strip at the top of the page shows.
 * @param {Context} context
 */
function activityStrip({ run, timeline: { whole, length } }) {
	const activity = activityOf(run);
	const canvas = Object.assign(document.createElement('canvas'), { width: STRIP_WIDTH, height: STRIP_HEIGHT });
	const pen = canvas.getContext('2d');
	const xOf = time => Math.round((time - whole.from) / length * STRIP_WIDTH);
	const bars = (activity ? activity.table.intervals : []).map(({ rows, from, to }) => ({ from, to,
		height: to > from ? rows.reduce((sum, row) => sum + activity.valueOf(row, to - from), 0) : 0 }));
	const top = bars.reduce((most, { height }) => Math.max(most, height), 0);

	pen.fillStyle = PALETTE[0];
	for (const { from, to, height } of bars)
		pen.fillRect(xOf(from), STRIP_HEIGHT, Math.max(1, xOf(to) - xOf(from)), -STRIP_HEIGHT * height / top);
	return [canvas, el('div.ends.muted', el('span', elapsed(whole.from)),
		activity && el('span', `${activity.title}, up to ${quantity(top, activity.unit)}`),
		el('span', elapsed(whole.to)))];
}

/**
 * A chart for a page that has no other.
 * @param {Context} context
 */
function activityView({ run, timeline }) {
	const hasChart = SECTIONS.some(({ panels }) => panels.some(({ view, table }) =>
		[chartView, chartsView, heatView, latencyView].includes(view) && run.table(table)));
	const activity = timeline.hasSteps && !hasChart && activityOf(run);

	if (!activity)
		return [];
	const box = card(activity.title);

	box.classList.add('wide');
	box.append(...lineChart(timeline, activity.table.intervals, activitySeries(activity),
		{ unit: activity.unit, stacked: true }));
	return [box];
}
