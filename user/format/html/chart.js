// SPDX-License-Identifier: MIT
// Charts over time. dygraphs draws them, and is never given a name: it would treat one as markup.
'use strict';

const PALETTE = ['#3b82f6', '#f59e0b', '#10b981', '#ef4444', '#8b5cf6', '#06b6d4', '#ec4899',
	'#84cc16'];
const AXIS_COLOR = 'rgba(128, 136, 150, 0.45)';

/** @typedef {{label: string, values: (number|null)[], color?: string}} Series a value per span */
/** @typedef {{graph: any, x: number, y: number, nth: number, value: number}} PlotPoint in pixels, and as data */

/**
 * A plot on the shared time axis.
 * @param {Timeline} timeline @param {Span[]} spans @param {Series[]} series
 * @param {(shown: Span) => object} options for dygraphs
 * @param {(point: PlotPoint) => Node[]} describe for the tooltip
 * @param {(point: PlotPoint) => void} [onclick]
 */
function timePlot(timeline, spans, series, options, describe, onclick) {
	const surface = el('div.surface');
	const plot = el('div.plot', surface);
	const point = (x, nth) => [x, ...series.map(({ values }) => values[nth])];
	/* Two points an interval. dygraphs' own steps would leave out the one before a gap. */
	const steps = () => spans.flatMap(({ from, to }, nth) =>
		[point(from, nth), point(to - (to - from) / 1000, nth)]);
	const current = () => ({
		dateWindow: [timeline.shown.from, timeline.shown.to],
		...options(timeline.shown),
	});
	let graph = null, pressedAt = NaN;
	const pointAt = ({ clientX, clientY }) => {
		const { left, top } = plot.getBoundingClientRect();
		const [x, y] = [clientX - left, clientY - top];
		const [time, value] = graph.toDataCoords(x, y);
		const nth = spans.findIndex(({ from, to }) => time >= from && time < to);

		return nth < 0 || time < timeline.shown.from ? null : { graph, x, y, nth, value };
	};
	const draw = () => {
		graph = new Dygraph(surface, steps(), {
			labels: ['time', ...series.map((_, nth) => `series ${nth}`)],
			colors: series.map(({ color }) => color),
			axisLineColor: AXIS_COLOR,
			axisLabelFontSize: 11,
			gridLineColor: AXIS_COLOR,
			highlightCircleSize: 0,
			interactionModel: {},
			legend: 'never',
			rightGap: 14,
			...current(),
		});
	};

	whenNeeded(plot, draw);
	timeline.follow(() => graph && plot.isConnected && graph.updateOptions(current()));
	timeline.selectByDragging(plot, x => graph.toDataXCoord(x));
	addTooltip(plot, event => {
		const at = pointAt(event);

		return at && [el('div.muted', timeline.describe(spans[at.nth])), ...describe(at)];
	});
	plot.addEventListener('pointerdown', ({ clientX }) => pressedAt = clientX);
	/* The end of a drag is a click too. */
	plot.onclick = event => onclick && Math.abs(event.clientX - pressedAt) <= 3 && pointAt(event) &&
		onclick(pointAt(event));
	return plot;
}

/**
 * The options for both axes.
 * @param {{v: number, label: string}[]} ticks
 */
function axesOf(ticks, valueRange) {
	return {
		axes: {
			x: { ticker: timeTicks, drawGrid: false, axisLabelWidth: 70 },
			y: { ticker: () => ticks, valueRange, axisLabelWidth: 62 },
		},
	};
}

/**
 * @param {Timeline} timeline @param {Span[]} spans @param {Series[]} series
 * @param {{unit?: string, stacked?: boolean, top?: number}} style `top` is the axis's least height
 */
function lineChart(timeline, spans, series, { unit, stacked, top }) {
	const colored = series.map((one, nth) => ({ color: PALETTE[nth % PALETTE.length], ...one }));
	const heightAt = nth => series.reduce((height, { values }) =>
		stacked ? height + values[nth] : Math.max(height, values[nth]), 0);
	const options = shown => {
		const highest = spans.reduce((most, { from, to }, nth) =>
			to > shown.from && from < shown.to ? Math.max(most, heightAt(nth)) : most, 0);
		const ticks = valueTicks((highest <= top * 1.02 ? top : highest) || 1, unit);

		return {
			...axesOf(ticks, [0, ticks[ticks.length - 1].v * 1.04]),
			stackedGraph: stacked,
			stackedGraphNaNFill: 'none',
			fillGraph: stacked || series.length === 1,
			fillAlpha: stacked ? 0.7 : 0.15,
			strokeWidth: stacked ? 0.5 : 1.5,
		};
	};
	const describe = ({ nth }) => colored.map(({ label, values, color }) =>
		tooltipLine(label, quantity(values[nth], unit), color));

	/* dygraphs stacks its last series lowest. */
	return [timePlot(timeline, spans, [...colored].reverse(), options, describe), legend(colored)];
}

/**
 * A series for each row and named column that was ever measured.
 * @param {Table} table @param {Panel} panel @param {(row: any[]) => boolean} wanted
 * @returns {(Series & {total: number})[]}
 */
function seriesOf(table, { columns: names, label, sparse }, wanted = () => true) {
	const keyOf = keyMaker(indexesOf(table.columns, column => column.merge === 'key'));
	const cols = names.map(name => columnOf(table, name)).filter(col => col >= 0);
	const byKey = new Map();
	const begin = row => cols.map(col => ({
		label: [rowLabel(table, row), row[columnOf(table, label)],
			(cols.length > 1 || !rowLabel(table, row)) && plainName(table.columns[col].name),
		].filter(Boolean).join(' '),
		values: table.intervals.map(() => null),
		total: null,
	}));
	let first = 0; /* of the intervals that the next reading covers */

	table.intervals.forEach(({ rows, to }, nth) => {
		const measured = rows.filter(row => wanted(row) && cols.some(col => row[col] !== null));
		const seconds = to - table.intervals[first].from;

		for (const row of measured) {
			const key = keyOf(row);

			if (!byKey.has(key))
				byKey.set(key, begin(row));
			byKey.get(key).forEach((series, i) => {
				if (row[cols[i]] === null)
					return;
				const value = numberOf(row[cols[i]]) / (isTally(table.columns[cols[i]]) ? seconds : 1);

				series.values.fill(value, first, nth + 1);
				series.total += value * (nth + 1 - first);
			});
		}
		if (measured.length || !sparse)
			first = nth + 1;
	});
	return [...byKey.values()].flat().filter(series => series.total !== null);
}

/**
 * A count or time per interval is drawn per second, since intervals differ.
 * @param {Column} column
 */
function isTally(column) {
	return column.type === 'int' && column.merge === 'sum';
}

/** @param {Column} column */
function chartedUnit(column) {
	if (!isTally(column))
		return column.unit;
	return column.unit === 'bytes' ? 'bytes_per_second' : 'per_second';
}

/** @param {Context} context @param {Panel} panel */
function chartView({ timeline }, table, panel, wanted = undefined) {
	const all = (timeline.hasSteps ? seriesOf(table, panel, wanted) : [])
		.filter(({ total }) => total || !panel.unlessZero);

	if (all.length < (panel.minSeries || 1))
		return [];
	const column = table.columns.find(({ name }) => panel.columns.includes(name));
	const note = el('span.muted');
	const box = card(panel.title, note);
	const head = box.firstElementChild;

	head.append(followFilter(table, panel.id, only => {
		const series = only ? seriesOf(table, panel, row => only(row) && (!wanted || wanted(row))) : all;
		const largest = [...series].sort((a, b) => b.total - a.total).slice(0, PALETTE.length);

		note.textContent = series.length > largest.length ?
			`the largest ${largest.length} of ${series.length}` : '';
		box.replaceChildren(head, ...!series.length ? [el('p.muted', 'Not measured.')] :
			lineChart(timeline, table.intervals, series.filter(one => largest.includes(one)),
				{ unit: chartedUnit(column), ...panel }));
	}));
	return [box];
}

/** A chart for each value of the column `panel.each`, in the unit that its rows name. */
function chartsView(context, table, panel) {
	const col = columnOf(table, panel.each);
	const units = new Map(recordsOf(table).map(record => [record[panel.each], record.unit]));

	return [...units].flatMap(([name, unit]) => chartView(context, table,
		{ ...panel, title: capitalized(plainName(name)), unit, unlessZero: true }, row => row[col] === name));
}
