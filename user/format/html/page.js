// SPDX-License-Identifier: MIT
// Puts the page together: a section at a time, as layout.js describes it.
'use strict';

const WHOLE_TABLE_VIEWS = [findingsView, gridView, flameView, resourcesView, movedFunctionsView, movedMetricsView];
/** Other views have all that these say. */
const REPEATED_TABLES = ['run.notes', 'compare.paths', 'triage.services'];

/** By the command of their tables. */
const OTHER_TOOLS_FILES = new Map([['folded', 'Folded stacks'], ['perf', 'perf script'], ['pprof', 'pprof profile']]);

/** @param {Panel} panel @param {Table} table */
function isFor(panel, table) {
	return panel.table === table.id || panel.table === table.table;
}

/** @param {Run} run @returns {Section[]} */
function sectionsOf(run) {
	const placed = [...SECTIONS, TRUST_SECTION].flatMap(section => section.commands);
	const others = [...run.lost.keys()].filter(command => !placed.includes(command));

	return [...SECTIONS, ...others.map(command =>
		({ id: `command-${command}`, title: capitalized(command), commands: [command], panels: [] })),
	TRUST_SECTION];
}

/** @param {Context} context @param {Panel} panel */
function drawPanel(context, panel) {
	const tables = !panel.table ? [null] : context.run.tables.filter(table =>
		isFor(panel, table) && (hasRows(table) || panel.view === findingsView));
	const cards = tables.flatMap(table => panel.view(context, table, panel));

	if (cards.length && panel.id)
		cards[0].id = panel.id;
	return cards;
}

/**
 * The tables that no panel shows in full. Those that charts sum up, or that are one among the many
 * of a recording, are folded away.
 * @param {Context} context @param {Section} section
 */
function drawOtherTables(context, section) {
	const { run, timeline } = context;
	const panels = [...SECTIONS, TRUST_SECTION].flatMap(({ panels: own }) => own);
	const [cards, folded] = [[], []];

	for (const table of run.tables.filter(t => section.commands.includes(t.command) && hasRows(t))) {
		const own = panels.filter(panel => isFor(panel, table));
		const view = DEFAULT_VIEWS.get(table.view) || gridView;
		const isOneOfMany = run.lost.size > 1 && section.panels.length && !ANALYSES.includes(table.command);
		const isDetail = own.length ? timeline.hasSteps || view !== gridView || isOneOfMany :
			isOneOfMany && view === gridView;

		if (own.some(panel => WHOLE_TABLE_VIEWS.includes(panel.view)) || REPEATED_TABLES.includes(table.id))
			continue;
		if (isDetail || table.view === 'none' || table.command === 'run')
			folded.push(foldedGrid(context, table));
		else
			cards.push(...view(context, table, { view }));
	}
	if (folded.length)
		cards.push(el('div.wide.more', el('span.muted', 'Tables'), ...folded));
	return cards;
}

/** Another tool's file may have several kinds of weight, of which a page has one. @param {Run} run */
function weightChip(run) {
	const [sampling] = recordsOf(run.table('perf.sampling'));
	const weight = run.table('pprof.stacks')?.columns.find(({ sort, name }) => sort && name !== 'after');

	return sampling ? `event: ${sampling.event}` :
		weight && `sample type: ${weight.name.replace(/_(ns|bytes)$/, '')}`;
}

/** @param {Context} context */
function drawHeading({ run, timeline }) {
	const facts = new Map(recordsOf(run.table('run.host')).map(({ name, value }) => [name, value]));
	const commands = [...run.lost.keys()];
	const compares = commands.includes('compare');
	const source = commands.length !== 1 ? 'asp report' :
		OTHER_TOOLS_FILES.get(commands[0]) || `asp ${commands[0]}`;
	const title = [compares ? 'Before and after' : source, facts.get('hostname')];
	const hosts = recordsOf(run.table('compare.runs')).map(({ hostname }) => hostname);
	const chips = [
		[...new Set(hosts)].join(' → '),
		weightChip(run),
		!compares && run.startNs && `${utc(run.startNs + timeline.whole.from * 1e9).slice(0, 19)} UTC`,
		!compares && timeline.length && (facts.has('origin_ns') ?
			`${elapsed(timeline.whole.from)} – ${elapsed(timeline.whole.to)} of the recording` :
			elapsed(Number(timeline.length.toPrecision(3)))),
		facts.has('target') && `target: ${facts.get('target')}`,
		facts.has('cpus') && `${facts.get('cpus')} × ${facts.get('model') || facts.get('architecture')}`,
		facts.get('memory'),
		facts.has('kernel') && `Linux ${facts.get('kernel')}`,
	];

	document.title = title.filter(Boolean).join(' · ');
	return el('div.heading', el('h1', title[1] || title[0]), el('div.chips',
		...chips.filter(Boolean).map(text => el('span', text)),
		...warningsOf(run).map(text => link(TRUST_SECTION.id, text))));
}

/** Marks the link to the section that is being read. */
function followScrolling(nav, sections) {
	let marked = null;
	const mark = () => {
		const passed = sections.filter(section => section.getBoundingClientRect().top < innerHeight / 3);
		const current = passed.pop() || sections[0];

		sections.forEach((section, nth) => nav.children[nth].classList.toggle('current', section === current));
		if (!current)
			return;
		address.scrolledTo(current.id);
		/* In a narrow window the links are in a row, which is too long for it. */
		if (current !== marked)
			nav.scrollLeft = nav.querySelector('.current').offsetLeft - nav.clientWidth / 3;
		marked = current;
	};

	addEventListener('scroll', mark, { passive: true });
	mark();
}

/** A hidden tab paints nothing, so it is not waited for. */
function painted() {
	return new Promise(resume =>
		document.hidden ? resume() : requestAnimationFrame(() => setTimeout(resume)));
}

/**
 * From the top down, so that the first screen shows while the rest is still being worked out.
 * @param {Run} run @param {Blob} recording
 */
async function drawPage(run, recording) {
	const context = { run, timeline: new Timeline(run), flames: [], whenDrawn: [] };
	const [heading, nav] = [drawHeading(context), el('nav')];
	const main = el('main', heading);
	const save = Object.assign(el('a.save', 'Save the recording'),
		{ href: URL.createObjectURL(recording), download: 'run.asp' });
	let filled = false;

	document.body.append(el('header', el('span.logo', 'asp'),
		context.timeline.hasSteps && context.timeline.control(activityStrip(context))),
	el('aside', nav, save), main);
	for (const section of sectionsOf(run)) {
		const cards = [...section.panels.flatMap(panel => drawPanel(context, panel)),
			...drawOtherTables(context, section)];

		if (!cards.length)
			continue;
		main.append(Object.assign(el('section', el('h2', section.title), el('div.cards', ...cards)),
			{ id: section.id }));
		nav.append(link(section.id, section.title));
		if (!filled && main.offsetHeight > innerHeight) {
			filled = true;
			await painted();
			performance.mark('first screen');
		}
	}
	if (!main.querySelector(`section:not(#${TRUST_SECTION.id})`))
		heading.after(el('h2.empty', 'Nothing was seen in this run'));
	context.whenDrawn.forEach(finish => finish());
	address.start();
	followScrolling(nav, [...main.querySelectorAll('section')]);
}

async function openPage() {
	try {
		const recording = decodeBase64(document.getElementById('recording').textContent);

		placeCollectors(JSON.parse(document.getElementById('layouts').textContent));
		await drawPage(await readRecording(recording), recording);
	} catch (error) {
		document.body.replaceChildren(el('p.failure', 'This report cannot be drawn. The file may ' +
			`have been cut short, or the browser may be older than 2023. (${error})`));
		throw error;
	} finally {
		document.body.classList.add('ready');
	}
}

addEventListener('DOMContentLoaded', openPage);
