// SPDX-License-Identifier: MIT
// What the page shows, and where. A panel without data is left out, and so is an empty section.
'use strict';

/**
 * @typedef {{run: Run, timeline: Timeline, whenDrawn: (() => void)[],
 *            flames: {id: string, table: Table, graph: FlameGraph}[]}} Context
 * @typedef {object} Panel
 * @property {(context: Context, table: Table, panel: Panel) => HTMLElement[]} view
 * @property {string} [table] "command.table"; without a command, that table of any
 * @property {string} [id] for links
 * @property {string} [title]
 * @property {string[]} [columns] to chart
 * @property {string} [label] a column that adds to the names of series
 * @property {number} [minSeries]
 * @property {string} [each] the column that tells one chart's rows from another's
 * @property {string} [unit] in place of the columns' own
 * @property {number} [top] the least that the axis reaches
 * @property {boolean} [stacked]
 * @property {boolean} [unlessZero] leaves out series that stay at zero
 * @property {boolean} [sparse] a costly source: it skips intervals, which its next reading covers
 * @property {boolean} [fromLeast] colours start at the least value, not at zero
 * @property {boolean} [large] decoded only once it is needed
 * @property {number} [firstRows]
 * @property {string} [sortBy]
 * @property {string} [without] a column to leave out
 * @property {boolean} [waiting] the stacks are of threads off the CPU
 * @property {string} [timedTitle] if the stacks are weighed in time
 * @property {string} [waits] the table of off-CPU stacks
 * @property {(run: Run) => number} [sampleNs]
 * @typedef {{id: string, title: string, commands?: string[], panels: Panel[]}} Section
 */

/** @returns {Panel} */
function chart(title, table, columns, more = {}) {
	return { view: chartView, title, table, columns: columns.split(' '), ...more };
}

/** @returns {Panel} */
function heat(title, table, column, more = {}) {
	return { view: heatView, title, table, columns: [column], ...more };
}

/** The CPU time that a sample stands for: a clock's period, or else its share of the time run. */
function sampleNs(run) {
	const [sampling] = recordsOf(run.table('profile.sampling'));

	if (!sampling || /^(cpu|task)-clock/.test(sampling.event))
		return sampling && sampling.period;
	return recordsOf(run.table('tsa.threads')).reduce((sum, thread) => sum + thread.executing_ns, 0) /
		sampling.samples;
}

/**
 * The tables of a section's `commands` go there, unless a panel has them.
 * @type {Section[]}
 */
const SECTIONS = [
	{ id: 'findings', title: 'Findings', commands: ['triage'], panels: [
		{ view: findingsView, table: 'findings' },
		{ view: gridView, table: 'triage.summary', without: 'others' },
	] },
	{ id: 'comparison', title: 'Comparison', commands: ['compare'], panels: [] },
	{ id: 'resources', title: 'Resources', commands: ['use'], panels: [
		{ view: gridView, title: 'Errors', table: 'use.errors' },
		{ view: gridView, title: 'Utilisation, saturation and errors', table: 'use.resources',
			sortBy: 'utilization', firstRows: 8 },
	] },
	{ id: 'cpu', title: 'CPU', panels: [
		chart('CPU time', 'use.cpu', 'user system softirq irq steal iowait', { stacked: true, top: 1 }),
		heat('Utilisation of each CPU', 'use.cpus', 'utilization', { top: 1, id: 'cores' }),
		chart('Processes, as a share of one CPU', 'use.processes', 'cpu', { unit: 'ratio' }),
		chart('Number of threads', 'use.cpu', 'runnable blocked'),
		chart('Time stalled (pressure)', 'use.pressure', 'some'),
		chart('Context switches and forks', 'use.cpu', 'switches_per_second forks_per_second'),
		chart('CPUs used by the cgroup', 'use.cgroup_cpu', 'used_cpus quota_cpus', { id: 'quota' }),
		chart('Frequency', 'use.sockets', 'frequency_hz', { id: 'frequency', sparse: true }),
		heat('Frequency of each CPU', 'use.cpus', 'frequency_hz',
			{ id: 'core-frequency', sparse: true, fromLeast: true }),
		chart('Power', 'use.power', 'power_watts', { id: 'power', sparse: true }),
		chart('Temperature', 'use.temperatures', 'temperature_celsius', { id: 'temperature', sparse: true }),
	] },
	{ id: 'memory', title: 'Memory', panels: [
		chart('Memory', 'use.memory', 'total_bytes available_bytes cached_bytes dirty_bytes'),
		chart('Resident memory of processes', 'use.processes', 'rss_bytes', { id: 'resident' }),
		chart('Memory of the cgroup', 'use.cgroup_memory', 'working_set_bytes limit_bytes'),
		chart('Swapping', 'use.paging', 'swap_in_bytes_per_second swap_out_bytes_per_second',
			{ unlessZero: true }),
		chart('Pages faulted and reclaimed', 'use.paging',
			'major_faults_per_second refaults_per_second scanned_per_second', { unlessZero: true }),
		chart('NUMA nodes: memory used', 'use.nodes', 'utilization', { top: 1, minSeries: 2 }),
		chart('NUMA nodes: remote allocations', 'use.nodes', 'remote_share',
			{ id: 'numa', unlessZero: true }),
	] },
	{ id: 'disks', title: 'Disks', commands: ['biolat'], panels: [
		chart('Disk utilisation', 'use.disks', 'utilization', { top: 1, unlessZero: true }),
		chart('Disk throughput', 'use.disks', 'read_bytes_per_second write_bytes_per_second',
			{ unlessZero: true }),
		chart('Disk requests', 'use.disks', 'reads_per_second writes_per_second', { unlessZero: true }),
		chart('Mean wait for a request', 'use.disks', 'wait_ns', { unlessZero: true }),
		{ view: latencyView, title: 'Disk latency', table: 'biolat.latency', id: 'disk-latency' },
		{ view: gridView, title: 'Filesystems', table: 'use.filesystems', id: 'filesystems',
			sortBy: 'space_used', firstRows: 4 },
	] },
	{ id: 'network', title: 'Network', commands: ['accept', 'red', 'tcpretrans'], panels: [
		chart('Network throughput', 'use.interfaces', 'rx_bytes_per_second tx_bytes_per_second',
			{ unlessZero: true, sparse: true }),
		chart('Packets', 'use.interfaces', 'rx_packets_per_second tx_packets_per_second',
			{ unlessZero: true, sparse: true }),
		chart('Packets dropped', 'use.interfaces', 'drops', { unlessZero: true, sparse: true }),
		chart('TCP trouble', 'use.tcp', 'retransmits syn_retransmits timeouts listen_drops',
			{ unlessZero: true }),
		{ view: gridView, title: 'Listeners', table: 'accept.listeners', id: 'listeners' },
		{ view: gridView, title: 'Retransmissions', table: 'tcpretrans.flows', id: 'retransmissions' },
		{ view: gridView, title: 'Services', table: 'red.services' },
		{ view: latencyView, title: 'Request duration', table: 'red.services' },
	] },
	{ id: 'interrupts', title: 'Interrupts', panels: [
		chart('Interrupts by source', 'use.interrupts', 'interrupts', { label: 'name', sparse: true }),
		heat('Interrupts on each CPU', 'use.cpus', 'interrupts_per_second', { sparse: true }),
	] },
	{ id: 'threads', title: 'Threads', commands: ['tsa', 'runqlat'], panels: [
		{ view: gridView, title: 'Thread states', table: 'tsa.threads', id: 'states' },
		{ view: gridView, title: 'Deadlocks', table: 'tsa.deadlocks', id: 'deadlocks' },
		{ view: gridView, title: 'Contended locks', table: 'tsa.locks', id: 'locks', firstRows: 5 },
		{ view: latencyView, title: 'Run-queue latency', table: 'runqlat.latency', id: 'run-queue' },
		{ view: gridView, table: 'runqlat.blame', id: 'blame', firstRows: 5 },
	] },
	{ id: 'pmu', title: 'PMU', commands: ['pmu'], panels: [
		{ view: gridView, title: 'Top-down', table: 'topdown', id: 'top-down', firstRows: 60 },
		{ view: chartsView, table: 'pmu.metrics', columns: ['value'], each: 'metric' },
	] },
	{ id: 'code', title: 'Code', commands: ['profile', 'offcpu'], panels: [
		{ view: flameView, title: 'On-CPU flame graph', timedTitle: 'Wall-clock flame graph',
			table: 'profile.stacks', id: 'on-cpu' },
		{ view: gridView, title: 'Hot functions', table: 'profile.functions', id: 'functions', large: true },
		{ view: flameView, title: 'Off-CPU flame graph', table: 'offcpu.stacks', id: 'off-cpu',
			waiting: true },
		{ view: wallView, title: 'Wall-clock flame graph', table: 'profile.stacks', id: 'wall',
			waits: 'offcpu.stacks', sampleNs },
	] },
];

/**
 * Comes last, after the sections of commands that are not named above.
 * @type {Section}
 */
const TRUST_SECTION = { id: 'trust', title: 'Trust', commands: ['run'], panels: [
	{ view: trustView },
	{ view: gridView, title: 'The two runs', table: 'compare.runs' },
	{ view: gridView, title: 'Their notes', table: 'compare.run_notes' },
	{ view: gridView, title: 'What this machine cannot measure', table: 'use.absent' },
] };

/** Commands whose reports are conclusions, not measurements. */
const ANALYSES = ['triage', 'compare'];

/** For a table that no panel has, by its view in text; the rest are grids. */
const DEFAULT_VIEWS = new Map([['stacks', flameView], ['hist', latencyView]]);

/**
 * Where the evidence is for each kind of finding, best first.
 * @type {[RegExp, string[]][]}
 */
const EVIDENCE = [
	[/^cpu-(contention|saturated)/, ['run-queue', 'on-cpu', 'cpu']],
	[/^cpu-throttled/, ['quota', 'states', 'run-queue']],
	[/^cpu-bound|^syscall/, ['on-cpu', 'states']],
	[/^cpu-/, ['cpu']],
	[/^thermal/, ['temperature', 'frequency']],
	[/^irq/, ['interrupts', 'cores']],
	[/^stopped/, ['off-cpu', 'states']],
	[/lock/, ['deadlocks', 'locks', 'off-cpu', 'states']],
	[/^disk-wait/, ['disk-latency', 'off-cpu']],
	[/^disk-full/, ['filesystems']],
	[/^filesystem/, ['off-cpu', 'filesystems']],
	[/^memory-growth/, ['resident', 'memory']],
	[/^numa/, ['numa', 'memory']],
	[/^memory/, ['memory', 'states']],
	[/^accept/, ['listeners', 'network']],
	[/^packet|^network/, ['retransmissions', 'network']],
	[/^pipeline/, ['top-down', 'functions']],
];

const PART_COLORS = new Map([
	['user', '#10b981'], ['system', '#0f766e'], ['queued', '#f59e0b'], ['throttled', '#c2410c'],
	['swapping', '#ec4899'], ['disk', '#3b82f6'], ['network', '#06b6d4'], ['page in', '#8b5cf6'],
	['other', '#64748b'], ['lock', '#ef4444'], ['idle', 'var(--neutral)'],
]);
