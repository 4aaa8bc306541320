// SPDX-License-Identifier: MIT
// Two runs: which they are, and what moved, in words that need no knowledge of asp's tables.
'use strict';

const CALLERS_SHOWN = 4;
const SCOPES = new Map([
	['self', 'in the function itself'],
	['kernel', 'in the kernel, for it'],
	['waiting', 'waiting'],
	['elapsed', 'running or waiting'],
]);
/** What the figures of a table are of, where its name does not say. */
const METRIC_SUBJECTS = new Map([
	['runqlat.latency', 'waits for a CPU'], ['runqlat.blame', 'waits for a CPU'],
	['biolat.latency', 'disk requests'],
	['why.services', 'requests'], ['why.causes', 'requests, by cause'], ['why.calls', 'requests, in calls'],
	['why.followed', 'requests followed'], ['red.services', 'requests'], ['red.unix_services', 'requests'],
]);
const PLAIN_WORDS = new Map([
	['rx', 'received'], ['tx', 'sent'], ['rss', 'resident memory'], ['anon', 'anonymous memory'],
	['utilization', 'utilisation'], ['some', 'some tasks stalled'], ['full', 'all tasks stalled'],
	['switches', 'context switches'], ['fds', 'open files'],
]);

/** @param {Context} context @param {Table} table */
function runsView(context, table) {
	const drawRun = ({ run, file, start, hostname, target, duration_ns: length }) => el('div.card.run',
		el('span.muted', capitalized(run)), el('h3', file),
		el('div.muted', !start ? 'Stacks only: the file does not say when it was made' : [
			`${utc(start).slice(0, 19)} UTC`, quantity(length, 'ns'), hostname,
				target && `target: ${target}`,
		].filter(Boolean).join(' · ')));

	return recordsOf(table).map(drawRun);
}

/** The time spent in each second. It passes 1 s with several threads, which a percentage would hide. */
function timePerSecond(ratio) {
	return ratio ? `${quantity(Math.round(ratio * 1e9), 'ns')}/s` : '0';
}

/**
 * @param {Context} context @param {Table} table @param {Panel} panel
 * @param {[string, (record: any) => string, ((record: any) => Node)?][]} names the title, text and look of each
 * @param {(value: number, record: any) => string} amount
 */
function movedGrid(context, table, panel, names, amount) {
	const named = names.map(([title, text, draw = text]) => ({
		key: title, title, value: row => text(recordOf(table, row)), draw: row => draw(recordOf(table, row)),
	}));
	const figure = field => field.key === 'change' ? field :
		{ ...field, draw: row => amount(field.value(row), recordOf(table, row)) };

	return gridView(context, table, { ...panel, fields: fields =>
		[...named, ...fields.filter(({ key }) => ['before', 'after', 'change'].includes(key)).map(figure)] });
}

/** @param {Context} context @param {Table} table @param {Panel} panel */
function movedFunctionsView(context, table, panel) {
	const { run } = context;
	const drawFunction = ({ function: name, frames }) => {
		const names = (run.stacks[frames] || []).map(frame => frame.name);
		const callers = names.slice(0, Math.max(0, names.lastIndexOf(name))).reverse().slice(0, CALLERS_SHOWN);

		return el('div', functionName(name), callers.length > 0 &&
			el('div.muted.called-from', ...callers.map(caller => el('span', '←', functionName(caller)))));
	};
	const amount = (value, { unit, scope, collector }) => {
		const weighed = run.table(`${collector}.stacks`)?.columns.find(({ name }) => name === 'after');

		if (unit === 'ratio')
			return ['waiting', 'elapsed'].includes(scope) ? timePerSecond(value) : quantity(value, unit);
		if (weighed?.unit === 'bytes')
			return quantity(value, unit === 'bytes' ? unit : 'bytes_per_second');
		return `${quantity(value, null)} ${weighed?.title || 'samples'}/s`;
	};

	return movedGrid(context, table, panel, [['function', record => record.function, drawFunction],
		['process', ({ comm }) => comm], ['time', ({ scope }) => SCOPES.get(scope) || scope]], amount);
}

/** "executing_ns" of "tsa.threads" is "Threads: executing time". */
function metricTitle({ collector, table, metric }) {
	const [name, figure] = metric.split(' ');
	const plain = plainName(name).replace(/\w+/g, word => PLAIN_WORDS.get(word) || word);
	const subject = METRIC_SUBJECTS.get(`${collector}.${table}`) || plainName(table);
	const isTime = name.endsWith('_ns') && !/time|duration|age/.test(name);

	if (figure === 'count' || plain === subject)
		return capitalized(`${subject}: number`);
	return capitalized(`${subject}: ${plain}${figure ? `, ${figure}` : isTime ? ' time' : ''}`);
}

/** A service's name says all that its process and address would add. */
function metricSubject({ subject }) {
	return (subject || '').replace(/^((.+) \S+( \(\d+\))?) \2 \S+$/, '$1');
}

/** @param {Context} context @param {Table} table @param {Panel} panel */
function movedMetricsView(context, table, panel) {
	const amount = (value, { unit, metric }) =>
		unit === 'ratio' && metric.endsWith('_ns') ? timePerSecond(value) : quantity(value, unit);
	const nameOf = record => [metricTitle(record), record.subject, record.collector].join();
	/* A table may have one figure as a count, as a rate and in a histogram. */
	const arrange = rows => [...new Map(rows.map(row => [nameOf(recordOf(table, row)), row])).values()];

	return movedGrid(context, table, { ...panel, arrange },
		[['metric', metricTitle], ['of', metricSubject],
			['from', ({ collector }) => `asp-${collector}`]], amount);
}
