// SPDX-License-Identifier: MIT
// Narrows a card to one process, disk or service. The address has "ID.only=COLUMN:VALUE".
'use strict';

/** @typedef {(row: any[]) => boolean} RowTest */

/**
 * Null if `text` picks no row.
 * @param {Table} table @returns {RowTest|null}
 */
function rowFilter(table, text) {
	const [, name, value] = /^(\w+):(.*)$/s.exec(text) || [];
	const col = columnOf(table, name);
	const wanted = row => String(row[col]) === value;

	return col >= 0 && table.intervals.some(({ rows }) => rows.some(wanted)) ? wanted : null;
}

/**
 * Returns the button that names the filter and ends it.
 * @param {Table} table @param {(wanted: RowTest|null) => void} follower called now, and on each change
 * @param {typeof rowFilter} filterOf
 */
function followFilter(table, id, follower, filterOf = rowFilter) {
	const key = `${id}.only`;
	const chip = button('', () => address.set({ [key]: null }));

	chip.className = 'filter';
	chip.title = 'Show all rows';
	address.follow([key], () => {
		const wanted = filterOf(table, address.get(key));

		chip.hidden = !wanted;
		chip.textContent = wanted ? `Only ${address.get(key).replace(/^pid:/, 'PID ')
			.replace(/^cause:\S+ /, 'one cause of ').replace(/^\w+:/, '')}` : '';
		follower(wanted);
	});
	return chip;
}
