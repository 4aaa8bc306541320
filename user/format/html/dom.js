// SPDX-License-Identifier: MIT
// Builds elements. Strings become text nodes, never markup: names come from traced processes.
'use strict';

/**
 * @param {string} spec a tag and its classes: "div.card.wide"
 * @param {...(Node|string|null|false)} children
 */
function el(spec, ...children) {
	const [tag, ...classes] = spec.split('.');
	const element = document.createElement(tag);

	element.classList.add(...classes);
	for (const child of children) {
		if (child)
			element.append(child);
	}
	return element;
}

/** @param {HTMLElement} element @param {Partial<CSSStyleDeclaration>} style */
function styled(element, style) {
	Object.assign(element.style, style);
	return element;
}

/** @param {string} label @param {() => void} onclick */
function button(label, onclick) {
	return Object.assign(el('button', label), { onclick });
}

/**
 * A menu, or nothing if there is no choice.
 * @param {(index: number) => void} onchoice
 */
function menu(title, labels, onchoice) {
	const select = document.createElement('select');

	select.title = title;
	select.append(...labels.map(label => el('option', label)));
	select.onchange = () => onchoice(select.selectedIndex);
	return labels.length > 1 && select;
}

/** @param {string} title @param {...(Node|string|null|false)} controls */
function card(title, ...controls) {
	return el('div.card', el('div.card-head', el('h3', title), ...controls));
}

function swatch(color) {
	return styled(el('i.swatch'), { background: color });
}

/** @param {{label: string, color: string}[]} entries */
function legend(entries) {
	return el('div.legend', ...entries.map(({ label, color }) => el('span', swatch(color), label)));
}

function percentOf(share) {
	return `${100 * share}%`;
}

/**
 * Calls `draw` once: when `element` comes near the window, is pointed at, or is printed.
 * @param {HTMLElement} element @param {() => void} draw
 */
function whenNeeded(element, draw) {
	let drawn = false;
	const once = () => {
		if (drawn || !element.isConnected)
			return;
		drawn = true;
		draw();
	};

	new IntersectionObserver(entries => entries.some(entry => entry.isIntersecting) && once(),
		{ rootMargin: '400px' }).observe(element);
	element.addEventListener('pointerenter', once);
	addEventListener('beforeprint', once);
}

/**
 * Calls `fill` now, or if that `isSlow`, when it is needed. Until then the card has a usual height, so that
 * not all of them come near the window at once.
 * @param {HTMLElement} box @param {boolean} isSlow @param {() => void} fill
 */
function fillCard(box, isSlow, fill) {
	if (!isSlow)
		return fill();
	box.classList.add('unfilled');
	whenNeeded(box, () => {
		fill();
		box.classList.remove('unfilled');
	});
}

const tooltip = el('div.tooltip');

/**
 * Beside a point of the window, and never past its edges.
 * @param {(Node|string)[]} content
 */
function showTooltip(content, x, y) {
	const { clientWidth, clientHeight } = document.documentElement;
	const beside = (at, size, room) => `${Math.max(4, at + size + 18 < room ? at + 14 : at - size - 14)}px`;

	tooltip.replaceChildren(...content);
	/* Where it was last, the window's edge may be narrowing it. */
	document.body.append(styled(tooltip, { left: '0', top: '0' }));
	styled(tooltip, {
		left: beside(x, tooltip.offsetWidth, clientWidth),
		top: beside(y, tooltip.offsetHeight, clientHeight),
	});
}

/**
 * @param {HTMLElement} element
 * @param {(event: MouseEvent) => (Node|string)[]|null} describe what is under the pointer
 */
function addTooltip(element, describe) {
	element.onmouseleave = () => tooltip.remove();
	element.onmousemove = event => {
		const content = describe(event);

		if (content)
			showTooltip(content, event.clientX, event.clientY);
		else
			tooltip.remove();
	};
}

/* A finger never leaves what it has tapped, so no other event would end the tooltip. */
addEventListener('scroll', () => tooltip.remove(), { capture: true, passive: true });
addEventListener('keydown', ({ key }) => key === 'Escape' && tooltip.remove());

/**
 * Replaces what `element` holds. The keyboard stays on the control with the same `dataset.key`, and a
 * table stays scrolled.
 * @param {HTMLElement} element @param {...Node} children
 */
function redraw(element, ...children) {
	const focused = /** @type {HTMLElement} */ (document.activeElement);
	const key = element.contains(focused) && focused.dataset.key;
	const left = element.querySelector('.scroll')?.scrollLeft;

	tooltip.remove();
	element.replaceChildren(...children);
	if (left)
		element.querySelector('.scroll')?.scrollTo(left, 0);
	if (key)
		[...element.querySelectorAll('button')].find(({ dataset }) =>
			dataset.key === key)?.focus({ preventScroll: true });
}

function tooltipLine(label, value, color) {
	return el('div.pair', el('span', color && swatch(color), label), el('b', value));
}
