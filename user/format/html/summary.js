// SPDX-License-Identifier: MIT
// What is said of the run as a whole: its findings, and how far to trust it.
'use strict';

const FINDING_FIELDS = ['kind', 'subject', 'evidence', 'next', 'pid', 'path', 'chain', 'time'];
const CODE_FRAMES = 6;

/** What stands above the findings, or in their place. Only the first is an all-clear. */
const VERDICTS = new Map([
	['healthy', 'No findings'],
	['partial', 'Too little was measured to rule out a problem'],
	['unmeasured', 'Nothing could be checked'],
	['no-target', 'No thread of the target was seen'],
]);

/** @param {Context} context @param {Table} table */
function drawFinding(context, table, row, rank) {
	const { run } = context;
	const finding = recordOf(table, row);
	const text = name => {
		const col = columnOf(table, name);

		return col >= 0 && row[col] !== null && drawCell(run, table, row, col);
	};
	const line = (label, ...content) => el('div.detail', el('span.muted', label), el('span', ...content));
	const others = table.columns.filter(({ name, title }) =>
		!FINDING_FIELDS.includes(name) && title && text(name));
	const chain = run.stacks[finding.chain];
	const when = finding.time && link('findings', `${text('time')} UTC`, windowKeys(context, finding.time, 1));
	const evidence = line('Evidence');

	context.whenDrawn.push(() => {
		const links = evidenceLinks(context, finding);

		evidence.replaceWith(...links.length ? [line('Evidence', ...links)] : []);
	});
	return el('div.card.wide.finding',
		el('div.card-head', el('span.rank', String(rank + 1)), el('h3', text('subject')),
			el('span.kind', text('kind'))),
		el('p', text('evidence')),
		chain && chainPicture(chain, finding.service),
		when && line('When', when),
		finding.path && line('Code', finding.path.split(' > ').slice(-CODE_FRAMES).join(' > ')),
		...others.map(({ name, title }) => line(capitalized(title.replace(':', '').trim()), text(name))),
		text('next') && line('Next', el('code', text('next'))),
		evidence);
}

/** @param {Context} context @param {Table} table */
function findingsView(context, table) {
	const rows = mergeRows(table, ALL_TIME);
	const [summary] = recordsOf(context.run.table('triage.summary'));
	const verdict = summary && summary.verdict;
	const cards = rows.map((row, rank) => drawFinding(context, table, row, rank));

	if (!VERDICTS.has(verdict))
		return cards;
	return [el(`div.card.wide.finding${verdict === 'healthy' ? '.healthy' : ''}`,
		el('h3', VERDICTS.get(verdict))), ...cards];
}

/** @param {string[]} titles @param {(Node|string)[][]} rows */
function plainGrid(titles, rows) {
	return drawGrid(titles.map((title, col) => ({ title, draw: row => row[col] })), rows);
}

/**
 * The share of a collector's stacks that are whole: the first column of its coverage.
 * @param {Run} run
 * @param {string} command
 */
function wholeStacks(run, command) {
	const coverage = run.table(`${command}.coverage`);
	const [row] = coverage ? mergeRows(coverage, ALL_TIME) : [];
	const total = row ? row.reduce((sum, value) => sum + value, 0) : 0;

	if (!total)
		return '';
	const estimated = recordsOf(run.table(`${command}.sampling`))[0]?.estimated_ns / total;

	return meter(row[0] / total, quantity(row[0] / total, 'ratio') +
		(estimated >= 0.0005 ? `, ${quantity(estimated, 'ratio')} estimated` : ''));
}

/** By collector; an analysis only repeats their losses. */
function lossesOf(run) {
	return [...run.lost].filter(([command]) => !ANALYSES.includes(command));
}

/**
 * An event that several collectors lack counts once.
 * @param {Run} run
 */
function totalLost(run) {
	const shared = new Map();
	let own = 0;

	for (const [command, causes] of lossesOf(run)) {
		own += magnitude(causes) - magnitude(run.sharedLost.get(command));
		for (const [source, count] of run.sharedLost.get(command))
			shared.set(source, Math.max(shared.get(source) || 0, count));
	}
	return own + magnitude(shared);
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
		[command, lossText(lost), wholeStacks(run, command)])));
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
	const lost = sides.length ? sides.reduce((sum, side) => sum + side.lost, 0) : totalLost(run);
	const notes = recordsOf(run.table(sides.length ? 'compare.run_notes' : 'run.notes'));
	const skipped = notes.filter(({ kind }) => kind === 'skipped').map(note => note.collector);

	return [
		notes.some(({ kind }) => kind === 'cut-short') && 'Cut short',
		lost > 0 && `${quantity(lost, 'count')} ${lost === 1 ? 'event' : 'events'} lost`,
		skipped.length > 0 && `Not measured: ${[...new Set(skipped)].join(', ')}`,
	].filter(Boolean);
}
