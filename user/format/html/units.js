// SPDX-License-Identifier: MIT
// Values as people read them, and the round ones that axes are marked with.
'use strict';

const PLAIN = { step: 1000, suffixes: ['', 'k', 'M', 'G', 'T'] };
const SCALES = new Map([
	['ns', { step: 1000, suffixes: [' ns', ' µs', ' ms', ' s'] }],
	['bytes', { step: 1024, suffixes: [' B', ' KiB', ' MiB', ' GiB', ' TiB'] }],
	['hz', { step: 1000, suffixes: [' Hz', ' kHz', ' MHz', ' GHz'] }],
	['per_second', { step: 1000, suffixes: ['/s', 'k/s', 'M/s', 'G/s'] }],
	['bytes_per_second', { step: 1024, suffixes: [' B/s', ' KiB/s', ' MiB/s', ' GiB/s', ' TiB/s'] }],
	['watts', { step: 1000, suffixes: [' W', ' kW'] }],
	['celsius', { step: 1, suffixes: [' °C'] }],
]);
const CLOCK_STEPS = [15, 30, 60, 120, 300, 600, 1800, 3600];
const exactly = new Intl.NumberFormat('en-US', { maximumFractionDigits: 2 });

/**
 * Three digits and a unit; counts stay exact.
 * @param {number|null} value
 */
function quantity(value, unit) {
	if (!Number.isFinite(value))
		return '–';
	if (unit === 'ratio')
		return `${(value * 100).toFixed(1)}%`;
	if (unit === 'count')
		return value > 0 && value < 0.1 ? String(Number(value.toPrecision(3))) : exactly.format(value);
	const { step, suffixes } = SCALES.get(unit) || PLAIN;
	let power = 0;

	for (; power + 1 < suffixes.length && Math.abs(value) >= 999.5; power++)
		value /= step;
	const size = Math.abs(value);
	const whole = (!power && Number.isInteger(value)) || size >= 99.95;

	return value.toFixed(whole ? 0 : size >= 9.995 ? 1 : 2) + suffixes[power];
}

/** A change. Past ten times as much, a percentage is hard to read. */
function signed(ratio) {
	if (ratio >= 9)
		return `× ${quantity(ratio + 1, null)}`;
	return (ratio > 0 ? '+' : '') + quantity(ratio, 'ratio');
}

/** Without trailing zeros. */
function tickLabel(value, unit) {
	return quantity(value, unit === 'count' ? null : unit).replace(/\.0+(?!\d)|(\.\d)0(?!\d)/, '$1');
}

/** The least of 1, 2, 5, 10... that is no smaller than `least`. */
function roundStep(least) {
	const decade = 10 ** Math.floor(Math.log10(least));

	return decade * [1, 2, 5, 10].find(factor => decade * factor >= least * 0.999);
}

function multiples(step, from, to) {
	const first = Math.ceil(from / step - 1e-9);
	const length = Math.floor(to / step + 1e-9) - first + 1;

	return Array.from({ length }, (_, i) => (first + i) * step);
}

/** Marks from 0 to at least `top`. */
function valueTicks(top, unit) {
	const { step } = SCALES.get(unit) || PLAIN;
	const scale = step === 1024 && top > step ? step ** Math.floor(Math.log2(top) / 10) : 1;
	const stride = unit === 'ratio' && top === 1 ? 0.25 : roundStep(top / scale / 4) * scale;

	return multiples(stride, 0, top + stride * 0.999).map(v => ({ v, label: tickLabel(v, unit) }));
}

/** A time since the start of the run: "12.5 s", "2m 30s". */
function elapsed(seconds) {
	if (seconds < 60)
		return `${Number(seconds.toFixed(2))} s`;
	const tenths = Math.round(seconds * 10);
	const parts = [[Math.floor(tenths / 36000), 'h'], [Math.floor(tenths / 600) % 60, 'm'],
		[tenths % 600 / 10, 's']];

	return parts.filter(([amount]) => amount).map(part => part.join('')).join(' ');
}

function timeTicks(from, to, pixels) {
	const least = (to - from) * 70 / Math.max(pixels, 70);
	const step = least <= 10 ? roundStep(least) :
		CLOCK_STEPS.find(seconds => seconds >= least) || 3600 * roundStep(least / 3600);

	return multiples(step, from, to).map(v => ({ v, label: elapsed(v) }));
}

/** "2026-01-05 10:00:00.000", in UTC. */
function utc(ns) {
	return new Date(ns / 1e6).toISOString().replace('T', ' ').slice(0, -1);
}

/** A field's name without its unit: "read_bytes_per_second" is "read". */
function plainName(name) {
	return name.replace(/(_bytes)?(_per_second)?$|_(ns|hz|ratio|watts|celsius)$/, '')
		.replace(/_/g, ' ');
}

function capitalized(text) {
	const named = text.replace(/\b(cpu|tcp|ipc|pmu|mpki|[di]?tlb|llc|l[123][di]?)(?=s?\b)/g,
		acronym => acronym.toUpperCase());

	return named.charAt(0).toUpperCase() + named.slice(1);
}
