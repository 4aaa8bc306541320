// SPDX-License-Identifier: MIT
// What a flame graph says of a frame: its colour, its weight and its tooltip.
'use strict';

/** By language. @type {Map<string, [number, number]>} */
const HUES = new Map([['user', [24, 40]], ['kernel', [0, 12]], ['Python', [52, 60]], ['JavaScript', [78, 92]],
	['Java', [118, 138]], ['JIT', [150, 158]], ['Go', [168, 180]], ['PHP', [258, 270]], ['Ruby', [328, 340]],
	['user, waiting', [196, 212]], ['kernel, waiting', [226, 240]]]);
const SOURCE_LINES = 3;
/** Few enough digits that 0.1 + 0.2 is 0.3. */
const asGiven = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 12 });

function hueColor(hue, name = '') {
	const [low, high] = HUES.get(hue);

	return `hsl(${low + (high - low) * (hashOf(name) % 101) / 100} var(--flame))`;
}

/** From -1, for code that vanished, to 1, for code that is new. */
function changeColor(change) {
	const strength = percentOf(Math.min(1, Math.abs(change) * 2));

	return `color-mix(in srgb, var(${change > 0 ? '--more' : '--less'}) ${strength}, var(--neutral))`;
}

/** A share that is too small to show is not called 0. */
function shareText(part, whole) {
	return part > 0 && part / whole < 0.0005 ? '<0.1%' : quantity(part / whole, 'ratio');
}

/** The heaviest lines of a call's source, or else its module. @param {Call} call */
function placesOf({ func, weight, lines }) {
	return !lines ? [func.module] : [...lines].sort((a, b) => b[1] - a[1]).slice(0, SOURCE_LINES)
		.map(([{ file, line }, own]) =>
			(line ? `${file}:${line}` : file) + (lines.size > 1 ? ` · ${shareText(own, weight)}` : ''));
}

class FlameStyle {
	/** @param {Run} run @param {Source} source @param {string} unit */
	constructor(run, { table, weight, before }, unit) {
		this.unit = unit;
		this.compares = before !== undefined;
		/* Except in a file that holds both sides, one has been scaled to the other. */
		this.isScaled = this.compares && run.lost.has('compare');
		/* Folded stacks do not say what their weights are. */
		this.noun = unit !== 'count' || this.compares || table.command === 'folded' ? '' :
			` ${plainName(table.columns[weight].name)}`;
		this.sumsThreads = columnOf(table, 'pid') >= 0 && columnOf(table, 'tid') < 0;
		/** @type {'weight'|'before'} what the widths show */
		this.measure = 'weight';
		/** Of every stack in the selected time. Each share is of this, whatever the zoom or the filters. */
		this.whole = noWeights();
	}

	/** @param {Weights} weights */
	widthOf(weights) {
		return weights[this.measure];
	}

	number(weight) {
		if (this.unit && this.unit !== 'count')
			return quantity(weight, this.unit);
		return this.isScaled ? quantity(weight > 10 ? Math.round(weight) : weight, 'count') :
			asGiven.format(weight);
	}

	amount(weight) {
		return this.number(weight) + (weight === 1 ? this.noun.replace(/s$/, '') : this.noun);
	}

	/** @param {Weights} weights */
	share(weights) {
		return shareText(this.widthOf(weights), this.widthOf(this.whole));
	}

	/** "4 of 202 samples (2.0%)". @param {Weights} weights */
	total(weights, isPart) {
		const { weight, before } = weights;

		if (this.compares)
			return `${this.amount(before)} → ${this.amount(weight)}` +
				(isPart ? ` (${this.share(weights)} of all)` : '');
		return isPart ? `${this.number(weight)} of ${this.amount(this.whole.weight)} (${this.share(weights)})` :
			this.amount(weight);
	}

	/** A key of HUES, or empty. @param {Call} call */
	hueOf({ func: { language }, weight, waiting }) {
		const blue = `${language}, waiting`;

		return this.compares ? '' : waiting > weight / 2 && HUES.has(blue) ? blue : language;
	}

	/** A language has one hue, so where some threads run and some wait, stripes tell which. @param {Call} call */
	isStriped(call) {
		return call.waiting > call.weight / 2 && this.whole.waiting < this.whole.weight &&
			this.hueOf(call) !== '' && this.hueOf(call) === call.func.language;
	}

	/** @param {Call} call */
	colorOf(call) {
		if (this.compares)
			return changeColor((call.weight - call.before) / Math.max(call.weight, call.before));
		return this.hueOf(call) ? hueColor(this.hueOf(call), call.func.name) : 'var(--neutral)';
	}

	/** @param {Call[]} calls those in view */
	key(calls) {
		if (this.compares)
			return legend([{ label: 'less than before', color: changeColor(-1) },
				{ label: 'the same', color: changeColor(0) },
				{ label: 'more', color: changeColor(1) }]);
		const seen = new Set(calls.map(call => this.hueOf(call)));
		const entries = [...HUES.keys()].filter(hue => seen.has(hue))
			.map(label => ({ label, color: hueColor(label) }));

		return legend(!calls.some(call => this.isStriped(call)) ? entries :
			[...entries, { label: 'striped: waiting', color: 'var(--stripes), var(--muted)' }]);
	}

	/** @param {Call} call */
	describe(call) {
		const { func: { name, kind, language }, weight, before, waiting } = call;
		const short = splitName(name).join('');
		const lines = [el('b.name', short), short !== name && el('div.name', name),
			...placesOf(call).map(place => el('div.muted.name', place)),
			!['', 'user', 'kernel'].includes(language) && el('div.muted', language),
			kind === 'owner' && this.sumsThreads && el('div.muted', 'Threads of one name are summed.')];

		if (this.compares)
			lines.push(tooltipLine('before', this.amount(before)),
				tooltipLine('after', this.amount(weight)),
				tooltipLine('change', before ? signed(weight / before - 1) : 'new'));
		else
			lines.push(tooltipLine(this.amount(weight), `${this.share(call)} of all`));
		if (waiting && waiting < weight)
			lines.push(tooltipLine('of which off CPU', shareText(waiting, weight)));
		return lines.filter(Boolean);
	}
}
