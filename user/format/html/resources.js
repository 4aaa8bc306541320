// SPDX-License-Identifier: MIT
// The table of resources, in the order of the USE method: errors, then saturation, then utilisation.
'use strict';

const BUSY_RESOURCE = 0.7; /* as in collect/use/summary.c, which also calls a saturation of 1 worth showing */

/** Imbalance, the saturation of interrupts, is never zero. */
function isSaturated({ resource }, saturation) {
	return saturation >= 1 && resource !== 'interrupts';
}

/** From 0 to 1 for a resource that is not even busy, and higher for those that must not be missed. */
function urgencyOf(record) {
	const { errors, resource, saturation, utilization, peak_utilization: peak } = record;
	const tests = [peak >= BUSY_RESOURCE || isSaturated(record, record.peak_saturation),
		isSaturated(record, saturation), errors > 0];

	return 2 * (tests.lastIndexOf(true) + 1) + (resource === 'pressure' ? saturation / 100 : utilization || 0);
}

/** @param {Context} context @param {Table} table @param {Panel} panel */
function resourcesView(context, table, panel) {
	const urgency = row => urgencyOf(recordOf(table, row));
	const marked = field => field.key !== 'saturation' ? field : { ...field, draw: row =>
		isSaturated(recordOf(table, row), field.value(row)) ? el('b.warn', field.draw(row)) : field.draw(row) };

	return gridView(context, table, { ...panel,
		arrange: rows => rows.sort((a, b) => urgency(b) - urgency(a)),
		mustShow: row => urgency(row) >= 2,
		fields: fields => fields.map(marked) });
}
