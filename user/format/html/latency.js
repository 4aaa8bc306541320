// SPDX-License-Identifier: MIT
// A table of histograms: a heat map and percentiles over time, and the selected time's distribution.
'use strict';

const MAX_CHOICES = 100;
const PERCENTILES = [50, 95, 99];

/** Where a value lies among the slots, as a fraction. */
function slotAt(value) {
	const octave = Math.max(0, Math.floor(Math.log2(value / HIST_STEPS)));

	return octave * HIST_STEPS + value / 2 ** octave;
}

/** Round values between two slots, as offsets from the first. */
function slotTicks(first, end, unit) {
	const base = unit === 'bytes' ? 4 : 10;
	const factors = end - first > 8 * HIST_STEPS || base === 4 ? [1] : [1, 2, 5];

	return multiples(1, 0, 21).flatMap(power => factors.map(factor => factor * base ** power))
		.map(value => ({ v: slotAt(value) - first, label: tickLabel(value, unit) }))
		.filter(({ v }) => v >= 0 && v <= end - first);
}

function tallest(hist, first) {
	return hist.slots.slice(first).reduce((most, count) => Math.max(most, count), 0);
}

function slotLine(hist, slot, unit) {
	return tooltipLine(`${quantity(slotLow(slot), unit)} – ${quantity(slotLow(slot + 1), unit)}`,
		quantity(hist.slots[slot] || 0, 'count'));
}

/** @param {Hist[]} hists one per span @param {number[]} span of slots @returns {HeatMap} */
function latencyHeat(hists, [first, end], unit) {
	const most = hists.reduce((top, hist) => Math.max(top, tallest(hist, first)), 1);

	return {
		rows: end - first,
		ticks: slotTicks(first, end, unit),
		low: '1',
		high: `${quantity(most, 'count')} in an interval (log scale)`,
		heat: (nth, row) => hists[nth].slots[first + row] ?
			Math.log1p(hists[nth].slots[first + row]) / Math.log1p(most) : null,
		describe: (nth, row) => [slotLine(hists[nth], first + row, unit)],
	};
}

/** @param {Hist} hist @param {number[]} span of slots */
function distribution(hist, [first, end], unit) {
	const most = tallest(hist, first);
	const caption = `${quantity(most, 'count')} in the tallest bucket` +
		(first && hist.slots[0] ? `; not drawn: ${quantity(hist.slots[0], 'count')} that were 0` : '');
	const bars = el('div.histogram', el('span.muted', caption),
		...multiples(1, first, end - 1).map(slot => styled(el('i'),
			{ height: hist.slots[slot] ? `max(2px, ${percentOf(hist.slots[slot] / most)})` : '0' })));
	const axis = el('div.axis', ...slotTicks(first, end, unit).map(({ v, label }) =>
		styled(el('span', label), { left: percentOf(v / (end - first)) })));
	const figures = HIST_STATS.map(([name, stat]) => el('div', el('span.muted', name),
		el('b', quantity(stat(hist), name === 'count' ? 'count' : unit))));

	addTooltip(bars, ({ clientX }) => {
		const { left, width } = bars.getBoundingClientRect();

		return [slotLine(hist, first + Math.floor((clientX - left) / width * (end - first)), unit)];
	});
	return [el('div.figures', ...figures), bars, axis];
}

/** @param {Timeline} timeline @param {Table} table @param {Hist[]} hists */
function latencyCharts(timeline, table, hists, span, unit) {
	const series = PERCENTILES.map(percent =>
		({ label: `p${percent}`, values: hists.map(hist => hist.percentile(percent)) }));

	return [el('div', ...heatMap(timeline, table.intervals, latencyHeat(hists, span, unit))),
		el('div', ...lineChart(timeline, table.intervals, series, { unit }))];
}

/** @param {Context} context @param {Table} table @param {number[]} cols of histograms @param {HTMLElement} box */
function fillLatency({ timeline }, table, cols, id, box) {
	const keyOf = keyMaker(indexesOf(table.columns, column => column.merge === 'key'));
	const owners = mergeRows(table, ALL_TIME).slice(0, MAX_CHOICES);
	const [charts, selected] = [el('div.side-by-side'), el('div.distribution')];
	let col, span, only = null, owner = null;
	const histOf = intervals => intervals.flatMap(({ rows }) => rows)
		.filter(only || (row => !owner || keyOf(row) === keyOf(owner)))
		.reduce((hist, row) => hist.add(row[col]), new Hist());
	const drawSelected = () => selected.replaceChildren(...distribution(
		histOf(intervalsWithin(table, timeline.range)), span, table.columns[col].unit));
	const draw = () => {
		col = cols.find(at => table.columns[at].name === address.get(`${id}.measure`)) ?? cols[0];
		owner = owners.find(row => rowLabel(table, row) === address.get(`${id}.rows`));
		const [first, end] = histOf(table.intervals).span;

		span = [first, Math.max(end, first + 2 * HIST_STEPS)];
		if (timeline.hasSteps)
			charts.replaceChildren(...latencyCharts(timeline, table,
				table.intervals.map(interval => histOf([interval])), span, table.columns[col].unit));
		drawSelected();
	};

	const rows = owners.length > 1 && addressMenu('Rows', `${id}.rows`,
		['', ...owners.map(row => rowLabel(table, row))].map(label => [label, label || 'All']));
	const filter = followFilter(table, id, test => {
		only = test;
		if (rows)
			rows.hidden = !!only;
	});
	const measure = addressMenu('Measure', `${id}.measure`,
		cols.map(at => [table.columns[at].name, plainName(table.columns[at].name)]));

	address.follow([`${id}.only`, `${id}.rows`, `${id}.measure`], draw);
	timeline.follow(drawSelected);
	box.firstElementChild.append(...[measure, rows, filter].filter(Boolean));
	box.append(charts, selected);
}

/** @param {Context} context @param {Table} table @param {Panel} panel */
function latencyView(context, table, panel) {
	const cols = indexesOf(table.columns, column => column.type === 'hist');
	const box = card(panel.title || titleOf(table));

	if (!cols.length)
		return [];
	box.classList.add('wide');
	fillCard(box, isLarge(table), () => fillLatency(context, table, cols, panel.id || idOf(table), box));
	return [box];
}
