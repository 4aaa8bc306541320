// SPDX-License-Identifier: MIT
// The page's sections, which each collector fills with panels of its own: see model/layout.h.
// A panel without data is left out, and so is an empty section.
'use strict';

/**
 * @typedef {{run: Run, timeline: Timeline, whenDrawn: (() => void)[],
 *            flames: {id: string, table: Table, graph: FlameGraph}[]}} Context
 * @typedef {{view: (context: Context, table: Table, panel: Panel) => HTMLElement[], table?: string,
 *            firstRows?: number, without?: string, [field: string]: any}} Panel
 *          A struct card of model/layout.h, with "command.table" for its table. It can leave out the
 *          column `without`.
 * @typedef {{id: string, title: string, commands: string[], panels: Panel[]}} Section
 */

/**
 * The tables of a section's `commands` go there, unless a panel has them.
 * @type {Section[]}
 */
const SECTIONS = [
	{ id: 'findings', title: 'Findings', commands: ['triage'], panels: [
		{ view: findingsView, table: 'findings' },
		{ view: gridView, table: 'triage.summary', without: 'others' },
	] },
	{ id: 'comparison', title: 'Comparison', commands: ['compare'], panels: [
		{ view: runsView, table: 'compare.runs' },
		{ view: gridView, table: 'compare.summary' },
		{ view: movedFunctionsView, table: 'compare.functions', id: 'moved-functions' },
		{ view: movedMetricsView, table: 'compare.percentiles', id: 'moved-percentiles' },
		{ view: movedMetricsView, table: 'compare.metrics', id: 'moved-metrics' },
	] },
	{ id: 'timeline', title: 'Timeline', commands: [], panels: [{ view: activityView, id: 'activity' }] },
	...['Requests', 'Resources', 'CPU', 'Memory', 'Disks', 'Network', 'Interrupts', 'Threads', 'PMU', 'Code']
		.map(title => ({ id: title.toLowerCase(), title, commands: [], panels: [] })),
];

/**
 * Comes last, after the sections of commands that are not named above.
 * @type {Section}
 */
const TRUST_SECTION = { id: 'trust', title: 'Data quality', commands: ['run'], panels: [
	{ view: trustView },
	{ view: gridView, title: 'The two runs', table: 'compare.runs' },
	{ view: gridView, title: 'Their notes', table: 'compare.run_notes' },
] };

const VIEWS = { grid: gridView, chart: chartView, charts: chartsView, heat: heatView,
	latency: latencyView, flame: flameView, wall: wallView, resources: resourcesView, calls: callMapView,
	services: serviceHeatView, waterfall: waterfallView, causes: causesView };

/** Adds the collectors of this run to the sections. */
function placeCollectors(layouts) {
	const sections = new Map([...SECTIONS, TRUST_SECTION].map(section => [section.id, section]));

	for (const [command, { section, cards }] of Object.entries(layouts)) {
		if (section)
			sections.get(section).commands.push(command);
		cards.forEach(({ view, table, columns = '', ...rest }, nth) => {
			sections.get(rest.section).panels.push({ id: `${command}-${nth}`, ...rest, view: VIEWS[view],
				table: `${command}.${table}`, columns: columns.split(' ') });
		});
	}
	sections.forEach(({ panels }) => panels.sort((a, b) => (a.order || 0) - (b.order || 0)));
}

/** Commands whose reports are conclusions, not measurements. */
const ANALYSES = ['triage', 'compare'];

/** For a table that no panel has, by its view in text; the rest are grids. */
const DEFAULT_VIEWS = new Map([['stacks', flameView], ['hist', latencyView]]);

/**
 * Where the evidence is for each kind of finding, best first.
 * @type {[RegExp, string[]][]}
 */
const EVIDENCE = [
	[/^request-/, ['request-causes', 'slowest-requests', 'request-services']],
	[/^cpu-(contention|saturated)/, ['run-queue', 'on-cpu', 'cpu']],
	[/^cpu-throttled/, ['quota', 'states', 'run-queue']],
	[/^cpu-bound|^syscall/, ['on-cpu', 'states']],
	[/^cpu-/, ['cpu']],
	[/^thermal/, ['temperature', 'frequency']],
	[/^irq/, ['interrupts', 'cores']],
	[/^stopped/, ['off-cpu', 'states']],
	[/lock/, ['deadlocks', 'locks', 'off-cpu', 'states']],
	[/^disk-wait/, ['files', 'awaited-files', 'disk-latency', 'off-cpu']],
	[/^disk-full/, ['filesystems']],
	[/^filesystem/, ['files', 'awaited-files', 'off-cpu', 'filesystems']],
	[/^memory-growth/, ['resident', 'memory']],
	[/^numa/, ['numa', 'memory']],
	[/^memory/, ['memory', 'states']],
	[/^accept/, ['listeners', 'unix-listeners', 'network']],
	[/^packet|^network/, ['retransmissions', 'network']],
	[/^pipeline/, ['top-down', 'functions']],
];

const PART_COLORS = new Map([
	['user', '#10b981'], ['system', '#0f766e'], ['queued', '#f59e0b'], ['throttled', '#c2410c'],
	['swapping', '#ec4899'], ['disk', '#3b82f6'], ['network', '#06b6d4'], ['page in', '#8b5cf6'],
	['other', '#64748b'], ['lock', '#ef4444'], ['idle', 'var(--neutral)'],
]);
