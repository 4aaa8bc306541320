// SPDX-License-Identifier: MIT
// The function behind a frame: what tells it from its namesakes, its language, and its name in short.
'use strict';

/**
 * `token` stands for it in an address. It comes from the names alone, so a link outlives its page.
 * @typedef {{name: string, module: string, kind: string, language: string, token: string}} Func
 */

/**
 * asp puts a runtime's mark in place of the module. Go, and other tools' frames, go by their source.
 * @type {{language: string, module?: string, source: RegExp}[]}
 */
const LANGUAGES = [
	{ language: 'Python', module: '[python]', source: /\.py\b/ },
	{ language: 'Java', module: '[java]', source: /\.(java|kt|scala)\b/ },
	{ language: 'JavaScript', module: '[node]', source: /\.[cm]?[jt]s\b|:\d+:\d+$/ }, /* V8 adds a column */
	{ language: 'PHP', module: '[php]', source: /\.php\b/ },
	{ language: 'Ruby', module: '[ruby]', source: /\.rb\b/ },
	{ language: 'Go', source: /\.go\b/ },
];
/** As py-spy and others write a frame, "total (cart.py:12)", or as V8 does: "JS:*total /srv/cart.js:12:3". */
const SOURCE_IN_NAME = / (\([^()]*\.\w+(:\d+)?\)|\S+:\d+:\d+)$/;
/** How other tools mark what a JIT compiler made, or inlined. */
const JIT_NAME = /_\[[ji]\]$/;
const JIT_MODULE = /^\[jit\]$|\/perf-\d+\.map$/;
/** Says nothing without the part before it: a closure, or a copy that the compiler made. */
const NAMELESS_PART =
	/^\W*(\d+|func\d+|cold|isra|part|constprop|lto_priv|llvm|closure|lambda|operator\(\)|h[\da-f]{16})(?!\w)/;
const LONG_NAME = 48;

/** @type {Map<Frame, Func>} */
const functionsByFrame = new Map();
/** @type {Map<string, Func>} */
const functionsByKey = new Map();

/** FNV-1a. */
function hashOf(text) {
	let hash = 0x811c9dc5;

	for (let i = 0; i < text.length; i++)
		hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
	return hash >>> 0;
}

/**
 * "user" for native code, and empty for what is not code.
 * @param {Frame} frame
 */
function languageOf({ name, module, kind, file }) {
	if (kind !== 'user')
		return kind === 'kernel' ? kind : '';
	const path = (file || SOURCE_IN_NAME.exec(name)?.[0] || '').split('/').pop();
	const known = LANGUAGES.find(one => one.module === module) || LANGUAGES.find(({ source }) => source.test(path));

	return known ? known.language : JIT_MODULE.test(module) || JIT_NAME.test(name) ? 'JIT' : 'user';
}

/**
 * The lines of a function give one object, by the rule of frame_same_function() in model/stack.c.
 * @param {Frame} frame
 */
function functionOf(frame) {
	const known = functionsByFrame.get(frame);

	if (known)
		return known;
	const { name, kind, file } = frame;
	const module = (!frame.module.startsWith('/') && file) || frame.module;
	const key = `${kind}\0${module}\0${name}`;
	const func = functionsByKey.get(key) ||
		{ name, module, kind, language: languageOf(frame), token: hashOf(key).toString(36) };

	functionsByKey.set(key, func);
	functionsByFrame.set(frame, func);
	return func;
}

/**
 * Leaves out the tokens that stand for nothing in this run, or in the stacks read so far.
 * @param {Run} run @param {string} tokens with dots between them
 */
function functionsOfTokens(run, tokens) {
	const wanted = new Set(tokens.split('.'));

	if (!tokens)
		return [];
	[...run.frames, ...ownerFrames.values(), WAKER_MARK].forEach(functionOf);
	return [...functionsByKey.values()].filter(({ token }) => wanted.has(token));
}

/**
 * Splits a name into its scope and the function's own: "std::vector<…>::" and "push_back(…)".
 * A long one loses its template arguments and parameters.
 * @param {string} name @returns {[string, string]}
 */
function splitName(name) {
	const [parts, hasParameters] = [[''], /[\w>]\(/.test(name)];
	const source = SOURCE_IN_NAME.exec(name)?.[0] || '';
	const bare = name.slice(0, name.length - source.length);
	let depth = 0, inside = '';

	for (const word of bare.match(/\boperator(\(\)|\[\]|[-<>=*]+)|->|::|\w+|[^]/g) || []) {
		const opens = word.length === 1 && '<([{'.includes(word);

		depth += opens ? 1 : depth && word.length === 1 && '>)]}'.includes(word) ? -1 : 0;
		if (depth) {
			inside += word;
			continue;
		}
		/* What begins a part is a receiver or a trait, as in "http.(*conn).serve". */
		const part = parts[parts.length - 1];
		const isArguments = /^[<(]./.test(inside) && /([\w>)\]=<]|< )$/.test(part.slice(-2));
		const endsType = word === ' ' && hasParameters && !/\(|operator/.test(part);

		parts[parts.length - 1] += (isArguments && name.length > LONG_NAME ? `${inside[0]}…` : inside) + word;
		inside = '';
		if (['::', '.', '#', '\\'].includes(word) || endsType)
			parts.push('');
	}
	parts[parts.length - 1] += inside;
	let own = /\+0x[\da-f]+$/.test(name) ? '' : parts.pop();

	while (parts.length && (!own || NAMELESS_PART.test(own)))
		own = own ? parts.pop() + own : parts.splice(0).join('');
	return [parts.join(''), own + source];
}

/** When room is short the scope gives way, and the function's own name stays. */
function functionLabel(name) {
	const [scope, own] = splitName(name);

	return el('span.function', scope && el('span.scope', el('span', scope)), el('span.own', own));
}
