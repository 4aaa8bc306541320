// SPDX-License-Identifier: MIT
// Heat maps over time: a row per CPU, or per bucket of a histogram.
'use strict';

/* Red, green, blue and opacity. The cold end fades into the card, whether that is light or dark. */
const HEAT = [[59, 130, 246, 20], [59, 130, 246, 150], [168, 85, 247, 220], [239, 68, 68, 245],
	[251, 146, 60, 255]];
const HEAT_LEVELS = 64;
const MARK_SPACING = 10; /* pixels */
const HEAT_RAMP = Array.from({ length: HEAT_LEVELS + 1 }, (_, level) => {
	const at = level / HEAT_LEVELS * (HEAT.length - 1);
	const [low, high] = [HEAT[Math.floor(at)], HEAT[Math.ceil(at)]];

	return low.map((value, channel) => value + (high[channel] - value) * (at % 1));
});

/**
 * @typedef {{rows: number, ticks: {v: number, label: string}[], low: string, high: string,
 *            heat: (nth: number, row: number) => number|null,
 *            describe: (nth: number, row: number) => Node[], marks?: HeatMark[]}} HeatMap heat runs from 0 to 1
 * @typedef {{span: Span, time: number, row: number, label: string, open: () => void}} HeatMark
 *          something in the map that a click opens; the most important come first
 */

/**
 * Where intervals share a pixel the hottest shows, so a spike is never lost.
 * @param {HeatMap} map
 */
function paintHeat(context, area, graph, spans, map) {
	const width = Math.max(1, Math.round(area.w));
	const image = new ImageData(width, map.rows);
	const pixels = new Uint32Array(image.data.buffer);
	const colors = new Uint32Array(Uint8ClampedArray.from(HEAT_RAMP.flat()).buffer);
	const levels = new Int8Array(pixels.length).fill(-1);
	const canvas = Object.assign(document.createElement('canvas'), { width, height: map.rows });
	const xOf = time => Math.round(graph.toDomXCoord(time) - area.x);

	spans.forEach(({ from, to }, nth) => {
		const [left, right] = [xOf(from), Math.min(width, Math.max(xOf(to), xOf(from) + 1))];

		for (let row = 0; right > 0 && left < width && row < map.rows; row++) {
			const heat = map.heat(nth, row);
			const level = heat === null ? -1 : Math.round(Math.min(1, heat) * HEAT_LEVELS);
			const line = (map.rows - 1 - row) * width;

			for (let at = line + Math.max(0, left); at < line + right; at++) {
				if (level > levels[at])
					pixels[at] = colors[levels[at] = level];
			}
		}
	});
	canvas.getContext('2d').putImageData(image, 0, 0);
	context.imageSmoothingEnabled = false;
	context.drawImage(canvas, area.x, area.y, area.w, area.h);
}

/** Those that leave each other room, with their places in pixels. @param {HeatMark[]} marks */
function visibleMarks(graph, marks) {
	const [from, to] = graph.xAxisRange();
	const placed = [];

	for (const mark of marks.filter(({ time }) => time >= from && time <= to)) {
		const [x, y] = graph.toDomCoords(mark.time, mark.row);

		if (!placed.some(other => Math.abs(other.x - x) < MARK_SPACING &&
			Math.abs(other.y - y) < 2 * MARK_SPACING))
			placed.push({ ...mark, x, y });
	}
	return placed;
}

/** A dark ring in a light one shows on any colour. */
function paintMarks(context, marks) {
	for (const [color, width] of [['#fff', 3.5], ['#1a202c', 1.5]]) {
		Object.assign(context, { strokeStyle: color, lineWidth: width });
		for (const { x, y } of marks) {
			context.beginPath();
			context.arc(x, y, 3.5, 0, 2 * Math.PI);
			context.stroke();
		}
	}
}

/** The nearest of those in the interval at `point`, or close by. @param {PlotPoint} point */
function markAt(marks, spans, { x, y, nth }) {
	const distance = mark => Math.hypot(mark.x - x, mark.y - y);

	return marks.filter(mark => mark.span.from === spans[nth].from || Math.abs(mark.x - x) < MARK_SPACING)
		.sort((a, b) => distance(a) - distance(b))[0];
}

/** @param {Timeline} timeline @param {Span[]} spans @param {HeatMap} map */
function heatMap(timeline, spans, map) {
	const nothing = [{ label: '', values: spans.map(() => null), color: AXIS_COLOR }];
	let marks = [];
	const options = () => ({
		...axesOf(map.ticks, [0, map.rows]),
		drawGrid: false,
		underlayCallback: (context, area, graph) => {
			paintHeat(context, area, graph, spans, map);
			paintMarks(context, marks = visibleMarks(graph, map.marks || []));
		},
	});
	const describe = point => {
		const mark = markAt(marks, spans, point);

		return [...point.value >= 0 && point.value < map.rows ?
			map.describe(point.nth, Math.floor(point.value)) : [],
			...mark ? [el('div.muted', `A click opens: ${mark.label}`)] : []];
	};
	const stops = HEAT.map(([red, green, blue, alpha]) => `rgba(${[red, green, blue, alpha / 255]})`);
	const ramp = styled(el('i.ramp'), { background: `linear-gradient(90deg, ${stops})` });

	return [timePlot(timeline, spans, nothing, options, describe, point => markAt(marks, spans, point)?.open()),
		el('div.legend', el('span', map.low, ramp, map.high))];
}

/**
 * A row of heat for each row of a table.
 * @param {Context} context
 * @param {Panel} panel
 */
function heatView({ timeline }, table, panel) {
	const series = timeline.hasSteps ? seriesOf(table, panel) : [];

	if (!series.length)
		return [];
	const { unit } = table.columns[columnOf(table, panel.columns[0])];
	const extreme = (pick, start) => series.reduce((all, { values }) =>
		values.reduce((a, b) => b === null ? a : pick(a, b), all), start);
	const top = panel.top || extreme(Math.max, 0) || 1;
	/* Differences of a few percent are not worth the whole range of colours. */
	const low = panel.fromLeast ? Math.min(extreme(Math.min, top), 0.75 * top) : 0;
	const stride = 2 ** Math.max(0, Math.ceil(Math.log2(series.length / (series.length > 64 ? 16 : 8))));
	const box = card(panel.title);
	const [plot, key] = heatMap(timeline, table.intervals, {
		rows: series.length,
		ticks: multiples(stride, 0, series.length - 1).map(row =>
			({ v: row + 0.5, label: series[row].label.replace(/[^\w ]/g, '') })),
		low: tickLabel(low, unit),
		high: tickLabel(top, unit),
		heat: (nth, row) => series[row].values[nth] === null ? null :
			(series[row].values[nth] - low) / (top - low),
		describe: (nth, row) => [tooltipLine(series[row].label, quantity(series[row].values[nth], unit))],
	});

	/* No row is thinner than a pixel, and at 256 each has two. */
	if (series.length > 64) {
		plot.style.height = `${series.length * (series.length > 256 ? 1 : 2) + 24}px`;
		box.classList.add('wide');
	}
	box.append(plot, key);
	return [box];
}
