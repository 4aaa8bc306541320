// SPDX-License-Identifier: MIT
// Finds the names that match a text or a regular expression.
'use strict';

const SEARCH_PATIENCE_MS = 2000;

/** Runs in a worker, which can be ended: a link may carry a pattern that backtracks for years. */
function searchWorker() {
	onmessage = ({ data: { pattern, names } }) => {
		postMessage(null);
		postMessage(names.filter(name => pattern.test(name)));
	};
}

/** Null for what is better taken as plain text: "malloc", "operator()(", or a whole name such as "[jit]". */
function patternOf(query, names) {
	if (!/[\\^$.|?*+()[{]/.test(query) || names.includes(query))
		return null;
	try {
		return new RegExp(query, 'i');
	} catch (error) {
		return null;
	}
}

class NameSearch {
	/** @param {() => void} onanswer called when a search that was left `busy` has ended */
	constructor(onanswer) {
		this.onanswer = onanswer;
		/** @type {Set<string>} */
		this.found = new Set();
		this.gaveUp = false;
		/** @type {Worker|null} */
		this.worker = null;
		this.timer = 0;
	}

	get busy() {
		return this.worker !== null;
	}

	stop() {
		clearTimeout(this.timer);
		this.worker?.terminate();
		this.worker = null;
	}

	/** A name matches if it holds the query as text, or as a pattern. @param {string[]} names */
	start(query, names) {
		const [text, pattern] = [query.toLowerCase(), patternOf(query, names)];
		const answer = matched => {
			this.stop();
			this.gaveUp = !matched;
			matched?.forEach(name => this.found.add(name));
			this.onanswer();
		};

		this.stop();
		this.gaveUp = false;
		this.found = new Set(names.filter(name => name.toLowerCase().includes(text)));
		if (!pattern)
			return;
		const script = URL.createObjectURL(new Blob([`(${searchWorker})()`], { type: 'text/javascript' }));
		const worker = this.worker = new Worker(script);

		worker.onerror = () => worker === this.worker && answer(null);
		worker.onmessage = ({ data }) => {
			URL.revokeObjectURL(script);
			if (worker !== this.worker)
				return;
			if (data)
				answer(data);
			else
				this.timer = setTimeout(() => answer(null), SEARCH_PATIENCE_MS);
		};
		worker.postMessage({ pattern, names });
	}
}
