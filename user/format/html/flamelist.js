// SPDX-License-Identifier: MIT
// The table above a flame graph: its hottest functions, or those that match the search.
'use strict';

const FIRST_FUNCTIONS = 6;
const MORE_FUNCTIONS = 50;

class FunctionList {
	/** @param {FlameStyle} style @param {{show: (func: Func) => void, callers: (func: Func) => void}} listener */
	constructor(style, listener) {
		this.style = style;
		this.listener = listener;
		this.element = el('div.function-list');
		this.limit = FIRST_FUNCTIONS;
	}

	/** @param {Weights} weights */
	figure(title, weights) {
		const { style } = this;
		const amount = style.compares ? style.total(weights, false) : style.number(weights.weight);
		const cell = el('td.number', amount, el('span.muted.share', style.share(weights)));

		cell.dataset.title = title;
		return cell;
	}

	drawRow({ func, self, total }) {
		const name = button('', () => this.listener.show(func));

		name.append(functionLabel(func.name));
		name.title = func.name;
		return el('tr', el('td.name', name), this.figure('self', self), this.figure('total', total),
			el('td.module.muted', func.module.split('/').pop()),
			el('td.number', button('Callers', () => this.listener.callers(func))));
	}

	/**
	 * @param {{func: Func, self: Weights, total: Weights}[]} sums
	 * @param {string} order "self" or "total"
	 * @param {(order: string) => void} onsort
	 */
	show(sums, order, onsort) {
		const size = weights => this.style.widthOf(weights);
		const rows = [...sums].sort((a, b) =>
			size(b[order]) - size(a[order]) || size(b.total) - size(a.total));
		const heading = column => {
			const cell = el('th.number', button(column, () => onsort(column)));

			if (column === order)
				cell.setAttribute('aria-sort', 'descending');
			return cell;
		};
		const more = () => {
			this.limit += MORE_FUNCTIONS;
			this.show(sums, order, onsort);
		};
		const buttons = () => [...this.element.querySelectorAll('button')];
		const focused = buttons().findIndex(one => one === document.activeElement);

		this.element.replaceChildren(...!rows.length ? [] : [
			el('table', el('thead', el('tr', el('th', 'function'), heading('self'), heading('total'),
				el('th.module', 'in'), el('th'))),
			el('tbody', ...rows.slice(0, this.limit).map(row => this.drawRow(row)))),
			el('div.card-foot', rows.length > this.limit &&
				button(`More rows (${quantity(rows.length, 'count')} in all)`, more))]);
		buttons()[focused]?.focus({ preventScroll: true });
	}
}
