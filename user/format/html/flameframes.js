// SPDX-License-Identifier: MIT
// Draws one call tree as rows of frames, which the pointer and the arrow keys select and zoom.
'use strict';

const FRAME_HEIGHT = 19;
const MIN_FRAME_SHARE = 0.001;
const MAX_FRAMES = 8000;
const MIN_LABEL_SHARE = 0.02;
/** Of the matches that are too narrow to draw, this many are marked all the same. */
const MAX_NARROW_MATCHES = 100;
const CALLERS_IN_VIEW = 3;

/** A path from the root, as an address holds it. @param {Func[]} funcs */
function pathText(funcs) {
	return funcs.map(({ token }) => token).join('.');
}

/** @param {Call} call */
function pathOf(call) {
	return pathText(call.path.map(({ func }) => func));
}

class FlameFrames {
	/**
	 * @param {FlameStyle} style
	 * @param {{zoom: (path: string) => void, select: (call: Call) => void}} listener
	 * @param {boolean} upward with the root at the bottom
	 */
	constructor(style, listener, upward) {
		this.style = style;
		this.listener = listener;
		this.upward = upward;
		/** @type {Map<EventTarget, Call>} */
		this.drawn = new Map();
		this.element = el('div.frames');
		this.window = el('div.frames-window', this.element);
		this.window.tabIndex = 0;
		this.window.setAttribute('role', 'application');
		this.window.setAttribute('aria-label', 'Frames. Arrows move, Enter zooms and Escape goes back.');
		this.window.onkeydown = event => this.onKey(event);
		this.window.onfocus = () => listener.select(this.cursor);
		this.element.onclick = ({ target }) => this.drawn.has(target) && this.zoomTo(this.drawn.get(target));
		addTooltip(this.element, ({ target }) =>
			this.drawn.has(target) ? style.describe(this.drawn.get(target)) : null);
	}

	/**
	 * Zooms as far along `path` as the tree goes.
	 * @param {Call} root @param {string} path @param {(call: Call) => boolean} isMatch
	 */
	show(root, path, isMatch) {
		const [tokens, oldRoot, old] = [path ? path.split('.') : [], this.root, this.zoomed];

		this.root = this.zoomed = root;
		this.isMatch = isMatch;
		this.zoomIsCut = tokens.some(token => {
			const next = [...this.zoomed.children.values()].find(call =>
				call.func.token === token && this.style.widthOf(call));

			this.zoomed = next || this.zoomed;
			return !next;
		});
		this.cursor = this.zoomed === old ? this.cursor : this.zoomed;
		this.draw();
		if (root.func.token !== oldRoot?.func.token || pathOf(this.zoomed) !== pathOf(old))
			this.scrollToZoom();
	}

	/** @param {Call} call */
	zoomTo(call) {
		tooltip.remove();
		this.listener.zoom(pathOf(call));
		this.select(call);
	}

	/** @param {Call} call */
	select(call) {
		this.cursor = call;
		if (![...this.drawn.values()].includes(call))
			this.draw();
		this.drawn.forEach((other, frame) =>
			/** @type {Element} */ (frame).classList.toggle('cursor', other === call));
		this.listener.select(call);
	}

	/** Left and right go along the row, to cousins too. @param {Call} from @param {number} step */
	beside(from, step) {
		const depth = from.path.length - this.zoomed.path.length;
		let row = depth > 0 ? [this.zoomed] : [];

		for (let level = 0; level < depth; level++)
			row = row.flatMap(call => call.sortedChildren).filter(call => this.style.widthOf(call));
		return row[row.indexOf(from) + step];
	}

	/** @param {Call} call */
	heaviestUnder(call) {
		const above = this.zoomed.path.find(({ parent }) => parent === call);

		return above || call.sortedChildren.filter(child => this.style.widthOf(child))
			.sort((a, b) => this.style.widthOf(b) - this.style.widthOf(a))[0];
	}

	/** @param {KeyboardEvent} event */
	onKey(event) {
		const { cursor } = this;
		const move = new Map([
			[this.upward ? 'ArrowDown' : 'ArrowUp', () => cursor.parent],
			[this.upward ? 'ArrowUp' : 'ArrowDown', () => this.heaviestUnder(cursor)],
			['ArrowLeft', () => this.beside(cursor, -1)],
			['ArrowRight', () => this.beside(cursor, 1)],
		]).get(event.key);

		if ((!move && event.key !== 'Enter') || event.altKey || event.ctrlKey || event.metaKey)
			return;
		event.preventDefault();
		if (move)
			this.select(move() || cursor);
		else
			this.zoomTo(cursor);
		this.element.querySelector('.cursor')?.scrollIntoView({ block: 'nearest' });
	}

	/** A deep zoom would otherwise lie below the window's edge, behind its callers. */
	scrollToZoom() {
		const offset = Math.max(0, this.zoomed.path.length - CALLERS_IN_VIEW) * FRAME_HEIGHT;

		/* The card may not be on the page yet. */
		requestAnimationFrame(() => {
			const { scrollHeight, clientHeight } = this.window;

			this.window.scrollTop = this.upward ? scrollHeight - clientHeight - offset : offset;
		});
	}

	/** Level by level, so that what a huge graph leaves out is its deepest frames. */
	layOut() {
		const { style, zoomed } = this;
		const matches = zoomed.outermost(this.isMatch).sort((a, b) => style.widthOf(b) - style.widthOf(a));
		const isNarrow = call => style.widthOf(call) / style.widthOf(zoomed) < MIN_FRAME_SHARE;
		const kept = new Set([this.cursor, ...matches.filter(isNarrow).slice(0, MAX_NARROW_MATCHES)]
			.flatMap(call => call.path));
		const boxes = [this.root, ...zoomed.path].map((call, depth) => ({ call, depth, left: 0, width: 1 }));

		for (let next = boxes.length - 1; next < boxes.length && boxes.length < MAX_FRAMES; next++) {
			const { call: parent, depth } = boxes[next];
			let { left } = boxes[next];

			for (const call of parent.sortedChildren) {
				const width = style.widthOf(call) / style.widthOf(zoomed);

				if (width >= MIN_FRAME_SHARE || (width && kept.has(call)))
					boxes.push({ call, depth: depth + 1, left, width });
				left += width;
			}
		}
		return boxes;
	}

	drawFrame({ call, depth, left, width }, zoomDepth) {
		const frame = el('div.frame', width >= MIN_LABEL_SHARE && functionLabel(call.func.name));
		const match = this.isMatch(call);
		const [above, color] = [depth < zoomDepth, match ? 'var(--match)' : this.style.colorOf(call)];
		const classes = { match, above, bright: match || this.style.hueOf(call),
			striped: !above && this.style.isStriped(call), zoomed: depth && depth === zoomDepth,
			cursor: call === this.cursor };

		this.drawn.set(frame, call);
		frame.classList.add(...Object.keys(classes).filter(name => classes[name]));
		return styled(frame, {
			[this.upward ? 'bottom' : 'top']: `${depth * FRAME_HEIGHT}px`,
			left: percentOf(left),
			width: percentOf(width),
			backgroundColor: above ? `color-mix(in srgb, ${color} 28%, var(--card))` : color,
		});
	}

	clear() {
		this.drawn.clear();
		this.element.replaceChildren();
	}

	draw() {
		const boxes = this.style.widthOf(this.root) ? this.layOut() : [];
		const zoomDepth = this.zoomed.path.length;

		this.drawn.clear();
		this.element.replaceChildren(...boxes.map(box => this.drawFrame(box, zoomDepth)));
		this.element.style.height = `${boxes.length && (boxes[boxes.length - 1].depth + 1) * FRAME_HEIGHT}px`;
	}
}
