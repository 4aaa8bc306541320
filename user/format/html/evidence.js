// SPDX-License-Identifier: MIT
// A finding's links. Each leads to the process and the time that the finding's figures are of.
'use strict';

const MAX_EVIDENCE_LINKS = 3;
/** The findings whose stack was taken on a CPU. */
const RUNNING_KINDS = /^(cpu|syscall|pipeline|memory-growth|alloc|request-(slow-code|run-queue|cpu-quota|gc))/;
const WINDOW_MARGIN = 0.001; /* seconds, so that a window touches no interval beside it */

/**
 * Selects `seconds` from the moment `startNs`, or with none, the whole run.
 * @param {Context} context
 */
function windowKeys({ run, timeline }, startNs, seconds) {
	const from = (startNs - run.startNs) / 1e9;

	return startNs ? timeline.keysFor(from + WINDOW_MARGIN, from + seconds - WINDOW_MARGIN) : timeline.keysFor();
}

/**
 * The filter for the rows of `table` that `finding` is about. It is empty if the table does not tell
 * them from others, and null if it has only others.
 * @param {Table} table
 */
function filterFor(table, finding) {
	const pid = finding.victim_pid || finding.pid;
	const [, port] = /^port (\d+)$/.exec(finding.subject) || []; /* a listener whose owner is unknown */
	const own = finding.service ? `service:${finding.service}` :
		pid ? `pid:${pid}` : port ? `port:${port}` : finding.comm && `comm:${finding.comm}`;
	const known = [own, finding.disk && `disk:${finding.disk}`]
		.find(text => text && columnOf(table, text.split(':')[0]) >= 0);

	if (known)
		return rowFilter(table, known) && known;
	return table.columns.filter(({ type, merge }) => type === 'text' && merge === 'key')
		.map(({ name }) => `${name}:${finding.subject}`).find(text => rowFilter(table, text)) || '';
}

/** Zooms to the process to blame. Null if the graph has none of its stacks in `range`. */
function flameKeys({ table, graph }, { pid, comm }, range) {
	const wanted = rowFilter(table, pid ? `pid:${pid}` : `comm:${comm}`);
	const row = wanted && rowOfHeaviestThread(table, range, wanted);

	if (!row)
		return pid || comm ? null : {};
	return graph.keysAt(table, row.map((cell, col) => table.columns[col].type === 'stack' ? null : cell), !!pid);
}

/**
 * Null if the place shows nothing of `finding`.
 * @param {Context} context @param {Panel|undefined} panel none for a section @returns {Keys|null}
 */
function evidenceKeys(context, panel, finding, range) {
	const table = panel && context.run.table(panel.table);
	const flame = context.flames.find(({ id }) => id === panel?.id);

	if (!table)
		return {};
	if (panel.view === waterfallView)
		return requestKeys(table, finding, range);
	if (flame)
		return flameKeys(flame, finding, range);
	const cause = panel.view === causesView && causeFilterText(finding);
	const only = cause && causeFilter(context.run, table, cause) ? cause : filterFor(table, finding);

	return only === null ? null : { [`${panel.id}.only`]: only, [`${panel.id}.rows`]: null };
}

/** The ids of the places that this page has. First comes the table that the figures were taken from. */
function evidencePlaces(finding, panels) {
	const isDrawn = id => document.getElementById(id);
	const [, listed] = EVIDENCE.find(([pattern]) => pattern.test(finding.kind)) || [null, []];
	const own = panels.filter(({ table, id }) => table === `${finding.collector}.${finding.table}` && isDrawn(id))
		.map(({ id }) => id);

	return [...new Set([listed.find(id => own.includes(id)) || own[0], ...listed])].filter(isDrawn);
}

/** @param {Context} context @param {Object<string, any>} finding a record of the table "findings" */
function evidenceLinks(context, finding) {
	const panels = SECTIONS.flatMap(section => section.panels);
	const time = windowKeys(context, finding.window_start, finding.window_ns / 1e9);
	const range = context.timeline.rangeOf(time.time || '');
	const linkTo = id => {
		const keys = evidenceKeys(context, panels.find(panel => panel.id === id), finding, range);
		const title = document.getElementById(id)?.querySelector('h2, h3').textContent;

		return keys && title && link(id, title, { ...time, ...keys });
	};
	const links = evidencePlaces(finding, panels).map(linkTo).filter(Boolean).slice(0, MAX_EVIDENCE_LINKS);
	const wanted = { stack: finding.frames, range, pid: finding.pid, waiting: !RUNNING_KINDS.test(finding.kind),
		memory: finding.kind === 'memory-growth' };

	return [...links.length ? links : [linkTo('resources')], stackLink(context, 'Its stack', wanted, time)]
		.filter(Boolean);
}
