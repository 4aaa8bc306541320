// SPDX-License-Identifier: MIT
// What is said of the run as a whole: its findings, and how far to trust it.
'use strict';

const FINDING_FIELDS = ['kind', 'subject', 'evidence', 'next', 'pid'];

/** Links to the first places that this page has, of those that show the evidence for `kind`. */
function evidenceLinks(kind) {
	const [, ids] = EVIDENCE.find(([pattern]) => pattern.test(kind)) || [null, []];

	return [...ids, 'resources'].map(id => document.getElementById(id)).filter(Boolean).slice(0, 2)
		.map(place => link(place.id, place.querySelector('h2, h3').textContent));
}

/**
 * A link that zooms a flame graph to a finding's stack, if one has it.
 * @param {Context} context
 */
function stackLinks({ run, timeline, flames }, stack, pid) {
	return flames.flatMap(({ id, table, graph }) => {
		const [frames, owner] = [columnOf(table, 'frames'), columnOf(table, 'pid')];
		const row = table.intervals.flatMap(({ rows }) => rows)
			.find(cells => cells[frames] === stack && (!pid || owner < 0 || cells[owner] === pid));
		const onclick = () => {
			timeline.reset();
			graph.reveal(framesOfRow(run, table, row, graph.byId));
		};

		return row ? [Object.assign(link(id, 'Its stack'), { onclick })] : [];
	}).slice(0, 1);
}

/** @param {Context} context @param {Table} table */
function drawFinding(context, table, row, rank) {
	const { run } = context;
	const stack = row[columnOf(table, 'frames')];
	const text = name => {
		const col = columnOf(table, name);

		return col >= 0 && row[col] !== null && drawCell(run, table, row, col);
	};
	const line = (label, ...content) => el('div.detail', el('span.muted', label), el('span', ...content));
	const others = table.columns.filter(({ name, title }) =>
		!FINDING_FIELDS.includes(name) && title && text(name));
	const evidence = line('Evidence');

	context.whenDrawn.push(() => {
		const links = [...evidenceLinks(text('kind')),
			...Number.isInteger(stack) ? stackLinks(context, stack, row[columnOf(table, 'pid')]) : []];

		evidence.replaceWith(...links.length ? [line('Evidence', ...links)] : []);
	});
	return el('div.card.wide.finding',
		el('div.card-head', el('span.rank', String(rank + 1)), el('h3', text('subject')),
			el('span.kind', text('kind'))),
		el('p', text('evidence')),
		...others.map(({ name, title }) => line(capitalized(title.replace(':', '').trim()), text(name))),
		text('next') && line('Next', el('code', text('next'))),
		evidence);
}

/** @param {Context} context @param {Table} table */
function findingsView(context, table) {
	const rows = mergeRows(table, ALL_TIME);

	if (!rows.length)
		return [el('div.card.wide.finding.healthy', el('h3', 'No findings'))];
	return rows.map((row, rank) => drawFinding(context, table, row, rank));
}

/** @param {string[]} titles @param {(Node|string)[][]} rows */
function plainGrid(titles, rows) {
	return drawGrid(titles.map((title, col) => ({ title, draw: row => row[col] })), rows);
}

/** The share of a collector's stacks that are whole; the first column of its coverage. */
function wholeStacks(coverage) {
	const [row] = coverage ? mergeRows(coverage, ALL_TIME) : [];
	const total = row ? row.reduce((sum, value) => sum + value, 0) : 0;

	return total ? meter(row[0] / total, quantity(row[0] / total, 'ratio')) : '';
}

/** By collector; an analysis only repeats their losses. */
function lossesOf(run) {
	return [...run.lost].filter(([command]) => !ANALYSES.includes(command));
}

/** @param {Map<string, number>} lost */
function lossText(lost) {
	const causes = [...lost].filter(([, count]) => count);

	return !causes.length ? 'none' :
		el('b.bad', causes.map(([cause, count]) => `${quantity(count, 'count')} to ${cause}`).join(', '));
}

/** @param {Context} context */
function trustView({ run }) {
	const notes = recordsOf(run.table('run.notes'));
	const losses = lossesOf(run);
	const boxes = [card('Losses and coverage'), card('Notes')];

	/* A folded file has no host and no account of losses, and a comparison has its own. */
	if (!run.table('run.host') || !hasRows(run.table('run.host')))
		return [];
	boxes[0].append(plainGrid(['collector', 'events lost', 'whole stacks'], losses.map(([command, lost]) =>
		[command, lossText(lost), wholeStacks(run.table(`${command}.coverage`))])));
	boxes[1].append(...notes.map(({ kind, collector, text }) => el('div.detail.lines',
		el('span.muted', kind), el('span', collector && el('b', `${collector}: `), text))));
	return notes.length ? boxes : [boxes[0]];
}

/**
 * What the reader should know before believing the page.
 * @param {Run} run
 */
function warningsOf(run) {
	const sides = recordsOf(run.table('compare.runs'));
	const losses = sides.length ? sides.map(side => side.lost) :
		lossesOf(run).map(([, causes]) => magnitude(causes));
	const lost = losses.reduce((sum, count) => sum + count, 0);
	const notes = recordsOf(run.table(sides.length ? 'compare.run_notes' : 'run.notes'));
	const skipped = notes.filter(({ kind }) => kind === 'skipped').map(note => note.collector);

	return [
		notes.some(({ kind }) => kind === 'cut-short') && 'Cut short',
		lost > 0 && `${quantity(lost, 'count')} ${lost === 1 ? 'event' : 'events'} lost`,
		skipped.length > 0 && `Not measured: ${[...new Set(skipped)].join(', ')}`,
	].filter(Boolean);
}
