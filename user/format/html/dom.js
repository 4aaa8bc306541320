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

/** @param {string} id @param {string} label */
function link(id, label) {
	return Object.assign(el('a', label), { href: `#${id}` });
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

const tooltip = el('div.tooltip');

/**
 * @param {HTMLElement} element
 * @param {(event: MouseEvent) => (Node|string)[]|null} describe what is under the pointer
 */
function addTooltip(element, describe) {
	element.onmouseleave = () => tooltip.remove();
	element.onmousemove = event => {
		const content = describe(event);

		if (!content) {
			tooltip.remove();
			return;
		}
		tooltip.replaceChildren(...content);
		document.body.append(tooltip);
		const beside = (at, size, room) =>
			`${Math.max(0, at + size + 32 < room ? at + 14 : at - size - 14)}px`;

		tooltip.style.left = beside(event.clientX, tooltip.offsetWidth, innerWidth);
		tooltip.style.top = beside(event.clientY, tooltip.offsetHeight, innerHeight);
	};
}

function tooltipLine(label, value, color) {
	return el('div.pair', el('span', color && swatch(color), label), el('b', value));
}
