// SPDX-License-Identifier: MIT
// A chain from a request to its cause. Each link is a frame: its name is a sentence, and its module the
// name of the process that the sentence is about.
'use strict';

/** For a table's cell. @param {Frame[]} links */
function drawChain(links) {
	return el('span.chain', ...links.map(({ name }, nth) => el('div', nth ? `which was ${name}` : name)));
}

/** The link before has the PID, if it is that of another process. @param {Frame[]} links */
function processOfLink(links, nth) {
	const { module } = links[nth];
	const [, after = ''] = nth && module ? links[nth - 1].name.split(`${module} (`) : [];
	const [pid] = /^\d+(?=\))/.exec(after) || [];

	return pid ? `${module} (${pid})` : module;
}

/**
 * A box for each link, from `start`, the service, to the cause.
 * @param {Frame[]} links @param {string|null} start
 */
function chainPicture(links, start) {
	return el('ol.chain-picture', ...links.map(({ name }, nth) => {
		const [, doing = name, code] = /^(.*?)(?<! turn),? ((?:in|called from) .*)$/s.exec(name) || [];

		return el('li', el('div', el('b', (!nth && start) || processOfLink(links, nth)), el('span', doing),
			code && el('span.code', code)));
	}));
}

/** For the address: the rows that a finding about requests has summed. */
function causeFilterText({ chain, pid, service }) {
	return `cause:${chain}.${pid} ${service}`;
}

/**
 * As rowFilter(), and also for causeFilterText(). See is_same_cause() in analyze/triage/requests.c.
 * @param {Run} run @param {Table} table @returns {RowTest|null}
 */
function causeFilter(run, table, text) {
	const [, chain, pid, service] = /^cause:(\d+)\.(\S+) (.*)$/s.exec(text) || [];
	const withChain = chain && rowFilter(table, `chain:${chain}`);

	if (!withChain)
		return rowFilter(table, text);
	const own = table.intervals.flatMap(({ rows }) => rows.filter(withChain)).map(row => recordOf(table, row))
		.filter(cause => cause.service === service);
	const shown = own.find(cause => String(cause.pid) === pid) || own[0];
	const depthOf = cause => run.stacks[cause.chain]?.length;
	const isSame = cause => ['service', 'kind', 'comm', 'object'].every(name => cause[name] === shown[name]) &&
		(cause.pid === shown.pid || depthOf(cause) === depthOf(shown));

	return shown ? row => isSame(recordOf(table, row)) : null;
}

/**
 * Rows that differ only in which workers took part become one. It has the chain of the heaviest.
 * @param {Context} context @param {Table} table of causes @param {Panel} panel
 */
function causesView(context, table, panel) {
	const sums = indexesOf(table.columns, column => column.merge === 'sum');
	const [slow, typical] = [columnOf(table, 'time_ns'), columnOf(table, 'typical_ns')];
	/* Where every request is slow, all are typical. */
	const heaviestFirst = (a, b) => b[slow] + b[typical] - a[slow] - a[typical];
	const storyOf = ({ service, kind, comm, object, chain }) => JSON.stringify([service, kind, comm, object,
		context.run.stacks[chain]?.map(({ name, module }, nth, links) =>
			nth + 1 < links.length ? module : name.replace(/ \(\d+\)/g, ''))]);
	const arrange = rows => {
		const stories = new Map();

		for (const row of [...rows].sort(heaviestFirst)) {
			const story = storyOf(recordOf(table, row));
			const first = stories.get(story);

			if (first)
				sums.filter(col => row[col] !== null).forEach(col => first[col] += row[col]);
			else
				stories.set(story, [...row]);
		}
		return [...stories.values()].sort(heaviestFirst);
	};

	return gridView(context, table, { ...panel, arrange, without: 'kind',
		filterOf: (_, text) => causeFilter(context.run, table, text) });
}
