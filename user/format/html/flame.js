// SPDX-License-Identifier: MIT
// A flame graph's card: its controls, and what they keep in the address under the card's id.
'use strict';

/**
 * by, leaves, widths: the menus. hide, drop: functions whose frames, or whose stacks, are left out.
 * focus: the function at the root. callers: set if its callers are drawn too. zoom, callers-zoom: paths.
 * list, sort: the table of functions.
 */
const FLAME_KEYS = ['by', 'leaves', 'widths', 'hide', 'drop', 'focus', 'callers', 'zoom', 'callers-zoom', 'search',
	'list', 'sort'];
const NO_ZOOM = { zoom: null, 'callers-zoom': null };
const NO_FOCUS = { focus: null, callers: null };
/** What Escape undoes, first things first. */
const ESCAPES = [NO_ZOOM, { search: null }, NO_FOCUS, { hide: null, drop: null }];

/** Calls `make` again only when its arguments have changed. */
function memoized(make) {
	let last = null, value;

	return (...args) => {
		if (!last || args.some((arg, nth) => arg !== last[nth]))
			value = make(...last = args);
		return value;
	};
}

class FlameGraph {
	/**
	 * @param {Context} context @param {Source[]} sources @param {string} unit
	 * @param {{id: string, title: string}} options
	 */
	constructor({ run, timeline }, sources, unit, { id, title }) {
		const pane = (key, upward) => new FlameFrames(this.style, {
			zoom: path => this.set({ [key]: path }),
			select: call => this.select(call),
		}, upward);

		this.run = run;
		this.timeline = timeline;
		this.id = id;
		this.waiting = Boolean(sources[0].waiting);
		this.style = new FlameStyle(run, sources[0], unit);
		this.callees = pane('zoom', false);
		this.callers = pane('callers-zoom', true);
		this.search = new NameSearch(() => this.draw());
		this.list = new FunctionList(this.style, {
			show: func => this.showFunction(func),
			callers: func => this.focusOn(func, true),
		});
		this.stacksOf = memoized((range, by) => stacksWithin(run, sources, range, by === 'pid'));
		this.viewOf = memoized((stacks, hide, drop, focus) => this.filter(stacks, hide, drop, focus));
		this.treeOf = memoized(callTree);
		this.callerTreeOf = memoized(callTree);
		this.sumsOf = memoized(sumFunctions);
		this.namesOf = memoized(namesIn);
		this.find = memoized((stacks, query) =>
			query ? this.search.start(query, this.namesOf(stacks)) : this.search.stop());
		this.card = this.drawCard(title, sources[0].table);

		/* One step may change both the time and the keys. */
		const drawOnce = memoized(() => this.draw());
		const update = () => drawOnce(timeline.range, ...FLAME_KEYS.map(key => this.get(key)));
		const isAddressed = () => FLAME_KEYS.some(key => this.get(key));

		/* A link into the graph draws it at once, so that the page can scroll to it. */
		address.follow(FLAME_KEYS.map(key => this.keyOf(key)), () => (this.view || isAddressed()) && update());
		timeline.follow(() => this.view && update());
		fillCard(this.card, run.tables.some(isLarge), update);
	}

	keyOf(name) {
		return `${this.id}.${name}`;
	}

	get(name) {
		return address.get(this.keyOf(name));
	}

	/** @param {Keys} changes @returns {Keys} */
	keysOf(changes) {
		return Object.fromEntries(Object.entries(changes).map(([name, value]) => [this.keyOf(name), value]));
	}

	/** @param {Keys} changes */
	set(changes, gradual = false) {
		address.set(this.keysOf(changes), { place: this.id, gradual });
	}

	/**
	 * The keys that show a row's stack, zoomed to its innermost user frame, whatever was chosen before.
	 * @param {Table} table @param {boolean} ofProcess keeps its process apart from any namesakes
	 */
	keysAt(table, row, ofProcess) {
		const [pid, comm] = [columnOf(table, 'pid'), columnOf(table, 'comm')];
		const byId = ofProcess && table.intervals.some(({ rows }) =>
			rows.some(other => other[comm] === row[comm] && other[pid] !== row[pid]));
		const frames = frameReader(this.run, table, byId)(row);
		const own = frames.includes(WAKER_MARK) ? frames.slice(0, frames.indexOf(WAKER_MARK)) : frames;
		const lastUser = own.map(({ kind }) => kind).lastIndexOf('user');

		return this.keysOf({ ...Object.fromEntries(FLAME_KEYS.map(key => [key, null])), by: byId ? 'pid' : null,
			zoom: pathText((lastUser < 0 ? own : own.slice(0, lastUser + 1)).map(functionOf)) });
	}

	/** @param {Stack[]} all */
	filter(all, ...tokens) {
		const [hidden, dropped, [focus]] = tokens.map(text => functionsOfTokens(this.run, text));
		const kept = filterStacks(all, hidden.filter(func => func !== focus), dropped);
		const { callers, callees } = focus ? splitStacks(kept, focus) : { callers: [], callees: kept };

		return { hidden, dropped, focus, callers, callees };
	}

	/** @param {Func} func */
	focusOn(func, withCallers) {
		this.set({ ...NO_ZOOM, focus: func.token, callers: withCallers ? '1' : null, leaves: null });
		this.callees.window.focus();
	}

	/** @param {'hide'|'drop'} key @param {Func} func */
	leaveOut(key, func) {
		const kept = this.callees.zoomed.path.map(call => call.func).filter(other => other !== func);
		const keepsZoom = key === 'hide' && func !== this.callees.zoomed.func && func !== this.view.focus;

		this.set({ ...NO_ZOOM, ...func === this.view.focus && NO_FOCUS, zoom: keepsZoom ? pathText(kept) : null,
			[key]: [this.get(key), func.token].filter(Boolean).join('.') });
		this.callees.window.focus({ preventScroll: true });
	}

	/** The outermost, heaviest first. @param {(call: Call) => boolean} wanted @returns {Call[]} */
	callsWhere(wanted) {
		return this.callees.root.outermost(wanted).filter(call => this.style.widthOf(call))
			.sort((a, b) => this.style.widthOf(b) - this.style.widthOf(a));
	}

	/** Zooms to the call of `calls` that is `step` after the present one. @param {Call[]} calls */
	stepThrough(calls, step) {
		const at = calls.indexOf(this.callees.zoomed);

		if (calls.length)
			this.callees.zoomTo(calls[at < 0 ? 0 : (at + step + calls.length) % calls.length]);
	}

	/** @param {Func} func */
	showFunction(func) {
		const calls = () => this.callsWhere(call => call.func === func);

		/* Only the other side of a comparison has it. */
		if (this.style.compares && !calls().length)
			this.set({ widths: this.style.measure === 'before' ? null : 'before' });
		this.stepThrough(calls(), 1);
		this.callees.window.scrollIntoView({ block: 'nearest' });
	}

	/** Names the frame that the buttons beside it act on. @param {Call} call */
	select(call) {
		const isFunction = call.func.kind !== 'root';

		this.selected = isFunction ? call.func : null;
		this.selection.title = isFunction ? call.func.name : '';
		this.selection.replaceChildren(...isFunction ? [functionLabel(call.func.name),
			el('span.muted', this.style.total(call, true)), el('span.muted.place', placesOf(call)[0])] :
			[el('span.muted.place', 'Click a frame to zoom, or use the arrows, Enter and Escape')]);
		this.actions.forEach(action => action.toggleAttribute('disabled', !isFunction));
	}

	draw() {
		const { style, callees, callers } = this;
		const all = this.stacksOf(this.timeline.range, this.get('by'));
		const view = this.view = this.viewOf(all, this.get('hide'), this.get('drop'), this.get('focus'));
		const [query, leafFirst] = [this.get('search'), this.get('leaves') === '1'];
		const withCallers = Boolean(view.focus) && this.get('callers') === '1' && !leafFirst;

		style.measure = style.compares && this.get('widths') === 'before' ? 'before' : 'weight';
		style.whole = all.reduce(addWeights, noWeights());
		this.find(all, query);
		const isMatch = ({ func }) => query !== '' && func.kind !== 'root' && this.search.found.has(func.name);

		callees.show(this.treeOf(view.callees, leafFirst ? null : view.focus, leafFirst),
			this.get('zoom'), isMatch);
		if (withCallers)
			callers.show(this.callerTreeOf(view.callers, view.focus), this.get('callers-zoom'), isMatch);
		else
			callers.clear();
		this.above.hidden = !withCallers;
		this.matches = query ? this.callsWhere(isMatch) : [];
		this.select((withCallers && callers.zoomed !== callers.root ? callers : callees).cursor);
		this.drawControls(query);
		this.drawList(query);
		this.key.replaceChildren(style.key([...callees.drawn.values(), ...callers.drawn.values()]));
	}

	searchText() {
		const { search, matches, style } = this;
		const at = matches.indexOf(this.callees.zoomed);

		if (search.busy || search.gaveUp)
			return search.busy ? 'searching…' : 'the pattern takes too long; simplify it';
		if (!matches.length)
			return this.above.hidden ? 'no match' : 'no callee matches';
		return `${style.share(matches.reduce(addWeights, noWeights()))} match` +
			(at < 0 ? '' : ` · ${at + 1} of ${quantity(matches.length, 'count')}`);
	}

	drawControls(query) {
		const { style, callees, view: { hidden, dropped, focus } } = this;
		const isPart = callees.zoomed !== callees.root || Boolean(focus) || dropped.length > 0;
		const chip = (label, func, changes) => {
			const element = button(label, () => {
				this.set({ ...NO_ZOOM, ...changes });
				callees.window.focus({ preventScroll: true });
			});

			element.append(functionLabel(func.name), '×');
			return Object.assign(element, { title: `Undo: ${label} ${func.name}` });
		};
		const chips = (label, key, funcs) => funcs.map(func =>
			chip(label, func, { [key]: pathText(funcs.filter(other => other !== func)) }));

		this.status.textContent = !style.widthOf(style.whole) ? 'No stacks in this time' :
			[style.total(callees.zoomed, isPart), callees.zoomIsCut && 'the zoomed frame is not here',
				query && this.searchText()].filter(Boolean).join(' · ');
		this.filters.replaceChildren(...focus ? [chip('Focus:', focus, NO_FOCUS)] : [],
			...chips('Frame hidden:', 'hide', hidden), ...chips('Stacks hidden:', 'drop', dropped));
		this.unzoom.toggleAttribute('disabled', !this.get('zoom') && !this.get('callers-zoom'));
		this.card.classList.toggle('searching', this.matches.length > 0);
		this.card.setAttribute('aria-busy', String(this.search.busy));
		if (this.input.value !== query)
			this.input.value = query;
	}

	drawList(query) {
		const [isListed, usual] = [this.get('list') === '1', query ? 'total' : 'self'];
		const order = ['self', 'total'].includes(this.get('sort')) ? this.get('sort') : usual;
		const isWanted = ({ func, self }) => query ? this.search.found.has(func.name) :
			func.language || this.style.widthOf(self);

		this.listButton.setAttribute('aria-pressed', String(isListed));
		this.list.show(query || isListed ? this.sumsOf(this.view.callees).filter(isWanted) : [], order,
			sort => this.set({ sort }));
	}

	/** @param {KeyboardEvent} event */
	onKey(event) {
		const typing = event.target === this.input;
		const isSet = changes => Object.keys(changes).some(key => this.get(key));
		const action = this.actions.find(({ dataset }) => dataset.key === event.key);

		if (event.altKey || event.ctrlKey || event.metaKey || event.target instanceof HTMLSelectElement)
			return;
		if (event.key === 'Escape') {
			this.set(typing ? { search: null } : ESCAPES.find(isSet) || {});
			this.callees.window.focus({ preventScroll: true });
		} else if (typing && event.key === 'Enter') {
			this.stepThrough(this.matches, event.shiftKey ? -1 : 1);
		} else if (!typing && event.key === '/') {
			this.input.focus();
		} else if (!typing && action) {
			action.click();
		} else {
			return;
		}
		event.preventDefault();
	}

	/** @param {Table} table */
	drawCard(title, table) {
		const action = (label, key, hint, act) => {
			const element = button(label, () => act(this.selected));

			element.dataset.key = key;
			return Object.assign(element, { title: `${hint} (key: ${key})` });
		};
		const choice = (name, key, value, labels, also) => {
			const select = menu(name, labels, nth => this.set({ ...also, [key]: nth ? value : null }));

			address.follow([this.keyOf(key)], () => select.selectedIndex = Number(this.get(key) === value));
			return select;
		};
		const byId = columnOf(table, 'tid') < 0 ? 'By PID' : 'By PID and TID';

		this.status = el('span.status');
		this.selection = el('div.selection');
		this.selection.setAttribute('aria-live', 'polite');
		this.filters = el('div.filters');
		this.key = el('div');
		this.above = el('div.callers', el('h4', 'Callers'), this.callers.window, el('h4', 'Callees'));
		this.input = Object.assign(document.createElement('input'), {
			type: 'search',
			placeholder: 'Search: text or regex',
			title: 'Enter goes to the next match (key: /)',
			oninput: () => this.set({ search: this.input.value }, true),
		});
		this.unzoom = button('Reset zoom', () => this.set(NO_ZOOM));
		this.listButton = button('Functions', () => this.set({ list: this.get('list') === '1' ? null : '1' }));
		this.actions = [
			action('Callers and callees', 'c', 'Sum all its calls, and show where they come from',
				func => this.focusOn(func, true)),
			action('Focus', 'f', 'Sum all its calls at the root', func => this.focusOn(func, false)),
			action('Hide frame', 'h', 'Join its callees to its callers',
				func => this.leaveOut('hide', func)),
			action('Hide stacks', 'd', 'Leave out every stack through it',
				func => this.leaveOut('drop', func)),
		];
		const box = card(title, this.status, this.input,
			this.style.compares &&
				choice('Widths', 'widths', 'before', ['Widths: after', 'Widths: before'], {}),
			columnOf(table, 'pid') >= 0 && choice('Grouping', 'by', 'pid', ['By name', byId], NO_ZOOM),
			choice('Direction', 'leaves', '1', ['Callers first', 'Leaves first'], NO_ZOOM),
			this.listButton, this.unzoom);

		box.id = this.id;
		box.classList.add('wide', 'flame');
		box.onkeydown = event => this.onKey(event);
		box.append(this.list.element, el('div.frame-bar', this.selection, ...this.actions), this.filters,
			this.above, this.callees.window, this.key);
		return box;
	}
}

/** @param {Context} context @param {Table} table @param {Panel} panel */
function flameView(context, table, panel) {
	const source = { ...sourceOf(table), waiting: panel.waiting };

	if (panel.columns?.[0]) {
		source.weight = columnOf(table, panel.columns[0]);
		if (!table.intervals.some(({ rows }) => rows.some(row => row[source.weight] > 0)))
			return [];
	}
	const { name: weight, unit } = table.columns[source.weight];
	/* The same stacks may be weighed by the bytes allocated, or by those still held. */
	const title = ((unit === 'ns' && panel.timedTitle) || panel.title || titleOf(table)) +
		(weight.endsWith('_bytes') ? `: bytes ${plainName(weight)}` : '');
	const name = panel.id || `${table.command}-${table.table}`;
	const id = context.flames.some(flame => flame.id === name) ? `${name}-${context.flames.length}` : name;
	const graph = new FlameGraph(context, [source], unit,
		{ id, title: source.before === undefined ? title : `${title}: what changed` });

	context.flames.push({ id, table, graph });
	return [graph.card];
}

/** The CPU time that a sample stands for: a clock's period, or else its share of the time run. */
function sampleNs(run, { command }, runTimes) {
	const [sampling] = recordsOf(run.table(`${command}.sampling`));

	if (!sampling || /^(cpu|task)-clock/.test(sampling.event))
		return sampling && sampling.period;
	return recordsOf(run.table(runTimes)).reduce((sum, thread) => sum + thread.executing_ns, 0) /
		sampling.samples;
}

/**
 * Running and waiting stacks in one graph, in time.
 * @param {Context} context
 * @param {Panel} panel
 */
function wallView(context, table, panel) {
	const waits = context.run.table(panel.waits);
	const running = sourceOf(table);
	const scale = table.columns[running.weight].name === 'samples' && sampleNs(context.run, table, panel.runTimes);

	if (!waits || !scale)
		return [];
	return [new FlameGraph(context, [{ ...running, scale }, { ...sourceOf(waits), waiting: true }], 'ns',
		{ id: panel.id, title: panel.title }).card];
}
