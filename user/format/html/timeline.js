// SPDX-License-Identifier: MIT
// The selected range of time, which every view follows.
'use strict';

const ADDRESS_ROUNDING = 0.0006; /* seconds */

/** @param {Span} span */
function middleOf({ from, to }) {
	return (from + to) / 2;
}

class Timeline {
	/** @param {Run} run */
	constructor(run) {
		const timed = run.tables.filter(table => table.view !== 'events' && table.command !== 'run');

		/** @type {Span[]} the finest that the run has */
		this.steps = timed.reduce((most, { intervals }) =>
			intervals.length > most.length ? intervals : most, []);
		this.startNs = run.startNs;
		this.whole = {
			from: this.steps.length ? this.steps[0].from : 0,
			to: this.steps.reduce((end, { to }) => Math.max(end, to), 0),
		};
		this.length = this.whole.to - this.whole.from;
		this.range = ALL_TIME;
		/** @type {((range: Span) => void)[]} */
		this.followers = [];
		address.follow(['time'], () => {
			this.range = this.rangeOf(address.get('time'));
			this.followers.forEach(follower => follower(this.range));
		});
	}

	get hasSteps() {
		return this.steps.length > 1 && this.length > 0;
	}

	get shown() {
		return this.range === ALL_TIME ? this.whole : this.range;
	}

	/** @param {(range: Span) => void} follower called now, and after each selection */
	follow(follower) {
		this.followers.push(follower);
		follower(this.range);
	}

	/**
	 * The whole intervals that "12-14.5" touches, so that charts and totals cover the same time.
	 * @returns {Span}
	 */
	rangeOf(text) {
		const [from, to] = (/^([\d.]+)-([\d.]+)$/.exec(text) || []).slice(1).map(Number);
		const steps = this.stepsWithin(from + ADDRESS_ROUNDING, to - ADDRESS_ROUNDING);

		return !steps.length || steps.length === this.steps.length ? ALL_TIME :
			{ from: steps[0].from, to: steps[steps.length - 1].to };
	}

	stepsWithin(from, to) {
		return this.steps.filter(step => step.to > from && step.from < to);
	}

	/**
	 * For a link that selects a time. With no arguments, it selects the whole run.
	 * @returns {Keys}
	 */
	keysFor(from = -Infinity, to = Infinity) {
		const steps = this.stepsWithin(from, to);
		const rounded = seconds => Number(Math.max(0, seconds).toFixed(3));

		return { time: !steps.length || steps.length === this.steps.length ? null :
			`${rounded(steps[0].from)}-${rounded(steps[steps.length - 1].to)}` };
	}

	select(from, to, gradual = false) {
		if (this.stepsWithin(from, to).length)
			address.set(this.keysFor(from, to), { gradual });
	}

	reset() {
		address.set(this.keysFor());
	}

	/**
	 * Arrows move the selection, and with Shift its end.
	 * @param {KeyboardEvent} event
	 */
	selectByKey(event) {
		const { steps, range } = this;
		const page = Math.ceil(steps.length / 10);
		const move = new Map([['ArrowLeft', -1], ['ArrowRight', 1], ['PageUp', -page], ['PageDown', page],
			['Home', -steps.length], ['End', steps.length]]).get(event.key);
		const within = (nth, least, most) => Math.max(least, Math.min(most, nth));
		const selected = steps.filter(step => middleOf(step) >= range.from && middleOf(step) < range.to);
		let [first, last] = [steps.indexOf(selected[0]), steps.indexOf(selected[selected.length - 1])];

		if (event.key === 'Escape')
			this.reset();
		if (!move || event.altKey || event.ctrlKey || event.metaKey)
			return;
		event.preventDefault();
		if (event.shiftKey) {
			last = within(last + move, first, steps.length - 1);
		} else if (range === ALL_TIME) {
			first = last = ['ArrowLeft', 'PageUp', 'End'].includes(event.key) ? last : first;
		} else {
			const shift = within(move, -first, steps.length - 1 - last);

			[first, last] = [first + shift, last + shift];
		}
		this.select(middleOf(steps[first]), middleOf(steps[last]), true);
	}

	/**
	 * The output of perf script has no time of day.
	 * @param {Span} span
	 */
	describe({ from, to }) {
		return `${elapsed(from)} – ${elapsed(to)}` +
			(this.startNs ? ` · ${utc(this.startNs + from * 1e9).slice(11, 19)} UTC` : '');
	}

	/**
	 * Lets a drag across `element` select a range.
	 * @param {HTMLElement} element @param {(x: number) => number} timeAt
	 */
	selectByDragging(element, timeAt) {
		const band = el('div.band');
		const xOf = event => Math.min(element.clientWidth,
			Math.max(0, event.clientX - element.getBoundingClientRect().left));
		let start = null;

		element.ondblclick = () => this.reset();
		element.onpointerdown = event => {
			start = event.button ? null : xOf(event);
			element.setPointerCapture(event.pointerId);
		};
		element.onpointermove = event => {
			if (start !== null)
				element.append(styled(band, {
					left: `${Math.min(start, xOf(event))}px`,
					width: `${Math.abs(start - xOf(event))}px`,
				}));
		};
		element.onpointercancel = () => {
			start = null;
			band.remove();
		};
		element.onpointerup = event => {
			const [left, right] = [Math.min(start, xOf(event)), Math.max(start, xOf(event))];

			if (start !== null && right - left > 3)
				this.select(timeAt(left), timeAt(right));
			element.onpointercancel(event);
		};
	}

	/**
	 * The whole run as a strip, with the selection marked on it.
	 * @param {Node[]} background
	 */
	control(background) {
		const mark = el('div.selected');
		const track = el('div.track', ...background, mark);
		const label = el('span.range');
		const reset = button('Show all', () => this.reset());

		this.selectByDragging(track, x => this.whole.from + x / track.clientWidth * this.length);
		track.tabIndex = 0;
		track.title = 'Time range. Arrows move it, Shift and arrows resize it, and Escape shows all.';
		track.onkeydown = event => this.selectByKey(event);
		label.setAttribute('aria-live', 'polite');
		this.follow(range => {
			const { from, to } = this.shown;

			styled(mark, {
				left: percentOf((from - this.whole.from) / this.length),
				width: percentOf((to - from) / this.length),
			});
			reset.toggleAttribute('disabled', range === ALL_TIME);
			label.textContent = range === ALL_TIME ? 'Drag across any chart to select a time' :
				this.describe(range);
		});
		return el('div.timeline', label, track, reset);
	}
}
