// SPDX-License-Identifier: MIT
// What the reader has chosen, kept in the URL's fragment: "#PLACE?KEY=VALUE&KEY=VALUE".
// A control sets its key, and redraws only as a follower, so Back and a reload need no code of their own.
// Anyone can write a fragment: compare a value with what the page has, and ignore one that matches nothing.
'use strict';

/** @typedef {Object<string, string|null>} Keys an empty or null value removes its key */

class Address {
	constructor() {
		/** The id of the section or card in view. */
		this.place = '';
		/** @type {Map<string, string>} */
		this.values = new Map();
		/** @type {{keys: string[], follower: () => void}[]} */
		this.followers = [];
		/** The keys of the last step, while the next may still replace it. */
		this.adjusting = '';
		this.read();
	}

	read() {
		const [place, ...query] = location.hash.slice(1).split('?');

		this.place = place;
		this.values = new Map(new URLSearchParams(query.join('?')));
	}

	/** Empty if the key is not set. */
	get(key) {
		return this.values.get(key) || '';
	}

	/** @param {string[]} keys @param {() => void} follower called now, and when any of them changes */
	follow(keys, follower) {
		this.followers.push({ keys, follower });
		follower();
	}

	/** @param {Keys} keys */
	valuesWith(keys) {
		return new Map([...new Map([...this.values, ...Object.entries(keys)])].filter(([, value]) => value));
	}

	/** The fragment that go() would lead to. @param {Keys} keys */
	fragment(place = this.place, keys = {}) {
		const query = String(new URLSearchParams([...this.valuesWith(keys)]));

		return `#${place}${query && `?${query}`}`;
	}

	/** @param {Map<string, string>} old */
	notify(old) {
		for (const { keys, follower } of [...this.followers]) {
			if (keys.some(key => (old.get(key) || '') !== this.get(key)))
				follower();
		}
	}

	/**
	 * Takes one step, which Back undoes. Steps that are `gradual`, as in typing, add up to one.
	 * @param {Keys} keys
	 */
	set(keys, { place = this.place, gradual = false } = {}) {
		const [old, fragment] = [this.values, this.fragment(place, keys)];
		const adjusting = gradual ? Object.keys(keys).join() : '';

		if (fragment === this.fragment())
			return;
		if (adjusting && adjusting === this.adjusting) {
			history.replaceState(null, '', fragment);
		} else {
			history.replaceState({ scrollY }, '');
			history.pushState(null, '', fragment);
		}
		this.adjusting = adjusting;
		this.place = place;
		this.values = this.valuesWith(keys);
		this.notify(old);
	}

	/** As set(), and scrolls to `place`. @param {Keys} keys */
	go(place, keys = {}) {
		this.set(keys, { place });
		this.showPlace();
	}

	/** Also takes the keyboard there. */
	showPlace() {
		const element = document.getElementById(this.place);

		document.querySelectorAll('.target').forEach(other => other.classList.remove('target'));
		if (!element)
			return;
		element.classList.add('target');
		element.tabIndex = -1;
		element.scrollIntoView();
		element.focus({ preventScroll: true });
	}

	/** Scrolling is no step. It changes the place only once that is out of sight. */
	scrolledTo(place) {
		const box = document.getElementById(this.place)?.getBoundingClientRect();

		if (place === this.place || (box ? box.bottom > 0 && box.top < innerHeight : !scrollY))
			return;
		this.place = place;
		history.replaceState(null, '', this.fragment());
	}

	/** Call it once the page is drawn: only then is there a place to scroll to. */
	start() {
		history.scrollRestoration = 'manual';
		addEventListener('popstate', ({ state }) => {
			const old = this.values;

			this.adjusting = '';
			this.read();
			this.notify(old);
			if (state)
				scrollTo(0, state.scrollY);
			else
				this.showPlace();
		});
		this.showPlace();
	}
}

const address = new Address();

/**
 * Leads to the element `id`, changes `keys`, and keeps the rest of the address.
 * @param {string} id @param {string} label @param {Keys} keys
 */
function link(id, label, keys = {}) {
	const anchor = el('a', label);
	/* For "Copy link" and "Open in new tab". */
	const refresh = () => anchor.setAttribute('href', address.fragment(id, keys));

	refresh();
	anchor.onpointerenter = anchor.onfocus = refresh;
	anchor.onclick = event => {
		if (event.ctrlKey || event.metaKey || event.shiftKey)
			return;
		event.preventDefault();
		address.go(id, keys);
	};
	return anchor;
}

/**
 * As menu(), with the choice kept under `key`. The first is the default.
 * @param {[string, string][]} choices the value and the label of each
 */
function addressMenu(title, key, choices) {
	const select = menu(title, choices.map(([, label]) => label),
		nth => address.set({ [key]: nth ? choices[nth][0] : null }));

	if (select)
		address.follow([key], () =>
			select.selectedIndex = Math.max(0, choices.findIndex(([value]) => value === address.get(key))));
	return select;
}
