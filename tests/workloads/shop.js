// SPDX-License-Identifier: MIT
// usage: shop.js MODE [ARGUMENT]. JavaScript whose stacks are known. The modes are at the end.
"use strict";
const fs = require("fs");
const v8 = require("v8");
const vm = require("vm");
const { Worker, isMainThread, workerData } = require("worker_threads");

const never = new Int32Array(new SharedArrayBuffer(4));
let napMs = 0;
let told = false;

function say(line) {
	fs.writeSync(1, `${line}\n`);
}

function readLine() {
	fs.readSync(0, Buffer.alloc(64));
}

function awaitGo() {
	say("ready");
	readLine();
}

// Calls one of V8's own functions, such as %OptimizeFunctionOnNextCall.
function intrinsic(name, target) {
	return new Function("target", `return %${name}(target)`)(target);
}

// Prints its caller's stack, once, as V8 itself sees it. Returns how long to sleep.
function tell(kind) {
	if (!told) {
		Error.stackTraceLimit = Infinity;
		Error.prepareStackTrace = (error, sites) => sites;
		const stack = new Error().stack.slice(1).reverse()
			.filter(site => site.getFileName() && !site.isAsync())
			.map(site => [site.getFunctionName(), site.getFileName(), site.getLineNumber()]);
		say(`stack ${JSON.stringify({ [kind]: stack })}`);
	}
	told = true;
	return napMs;
}

// One line, which is then the right one in whichever way V8 runs it.
function wait(kind) { for (;;) Atomics.wait(never, 0, 0, tell(kind)); }

// Each of these has a bracket or a quote that does not count.
const traps = [/[/{]'/, "\"{", `${`${{}.a}}`}{`, 4 / 2 / 1, { class: 1 }.class /* { */];

function Receipt() {}
Receipt.prototype.print = function () {
	const printer = {
		feed() {
			wait("class");
		},
	};
	printer.feed(traps);
};

class Order extends Object {
	confirm = () => {
		new Receipt().print();
	};

	static place() {
		return new Order();
	}

	constructor() {
		super();
		this.#check();
	}

	#check() {
		this.confirm();
	}
}

function* items() {
	yield 1;
	wait("generator");
}

async function serve() {
	await null;
	[...items()];
}

function calledBack() {
	[0].forEach(() => wait("callback"));
}

function inCallback() {
	global.calledBack = calledBack;
	vm.runInThisContext("calledBack()");
}

function größe() {
	合計();
}

function 合計() {
	wait("unicode");
}

function innermost(kind) {
	if (kind.length)
		kind.run(kind.name);
	return 1;
}

function inlined(kind) {
	const one = innermost(kind);
	return one + 1;
}

function optimised(kind) {
	const two = inlined(kind);
	return two + 1;
}

// The call of wait() must look like those before it, or V8 would drop the optimised code.
function optimise(name, how) {
	const callees = [Object.is, Array.isArray, Number.isNaN];

	for (const each of [optimised, inlined, innermost])
		intrinsic("PrepareFunctionForOptimization", each);
	callees.forEach(run => optimised({ length: 1, run, name }));
	intrinsic(how, optimised);
	optimised({ length: 1, run: wait, name });
}

function baseline(kind) { wait(kind); }

const KINDS = {
	class: () => Order.place(),
	generator: serve,
	callback: inCallback,
	unicode: größe,
	baseline() {
		intrinsic("CompileBaseline", baseline);
		baseline("baseline");
	},
	turbofan: () => optimise("turbofan", "OptimizeFunctionOnNextCall"),
	// Node 24 is the first to use this compiler.
	maglev: () => optimise("maglev", parseInt(process.versions.node) >= 24 ?
		"OptimizeMaglevOnNextCall" : "OptimizeFunctionOnNextCall"),
};

// A thread for each kind of call, which sleeps in it for that long at a time.
function kinds(seconds) {
	v8.setFlagsFromString("--allow-natives-syntax");
	napMs = seconds * 1000;
	for (const kind in KINDS)
		new Worker(__filename, { workerData: ["runKind", kind, napMs] });
	wait("main");
}

function runKind(kind, ms) {
	napMs = ms;
	KINDS[kind]();
}

function cpuMs() {
	const { user, system } = process.cpuUsage();
	return (user + system) / 1000;
}

function spin(ms) {
	let sum = 0;
	for (const end = cpuMs() + ms; cpuMs() < end;) {
		for (let turn = 0; turn < 100000; turn++)
			sum = (sum + turn % 7) | 0;
	}
	return sum;
}

function sleep(ms) {
	Atomics.wait(never, 0, 0, ms);
}

class Cart {
	total(spend) {
		spend(70);
	}

	tax(spend) {
		spend(30);
	}
}

// Spends 70% of a second in one method and 30% in another, and prints the true share.
function split(place) {
	const [spend, clock] = place === "on" ? [spin, cpuMs] : [sleep, Date.now];
	const spent = { total: 0, tax: 0 };

	for (let round = 0; round < 20; round++)
		spend(2);
	awaitGo();
	for (let round = 0; round < 10; round++) {
		for (const method in spent) {
			const start = clock();
			new Cart()[method](spend);
			spent[method] += clock() - start;
		}
	}
	say(`done ${spent.total / (spent.total + spent.tax)}`);
	readLine();
}

// The time goes to node's own code, by way of a package.
function price(format) {
	return format({ items: [1, 2, 3], total: 6 }).length;
}

function hot() {
	const format = vm.runInThisContext("(util => function format(x) { return util.inspect(x); })",
		"/srv/node_modules/format/index.js")(require("util"));

	say("ready");
	for (;;)
		price(format);
}

function takeOrder(count) {
	say("waiting");
	for (;;)
		Atomics.wait(count, 0, 0);
}

// It does not sleep(), which takes V8's one lock for all Atomics and so can wake the worker too.
function placeOrders(count) {
	for (let woken = 0; woken < 20; woken += Atomics.notify(count, 0))
		for (const end = Date.now() + 5; Date.now() < end;);
}

function wake() {
	const count = new Int32Array(new SharedArrayBuffer(4));

	new Worker(__filename, { workerData: ["takeOrder", count] });
	awaitGo();
	placeOrders(count);
	awaitGo();
}

// Functions that belong together have the same tag, in their names and in that of their file.
function generation(tag) {
	return vm.runInThisContext(`(function outer_${tag}(work) {
		function inner_${tag}(turn) {
			return work(turn) + 1;
		}
		let sum = 0;
		for (let turn = 0; turn < work.turns; turn++)
			sum += [turn].map(inner_${tag})[0];
		return sum;
	})`, `${tag}.js`);
}

function litter(turn) {
	litter.kept[turn % 512] = new Array(20).fill(turn);
	return turn & 1;
}

// Compiles, optimises, moves and frees functions without end. Needs --expose-gc.
function churn() {
	Object.assign(litter, { turns: 40000, kept: [] });
	awaitGo();
	for (let tag = 0; ; tag++) {
		const [outer, next] = [generation(tag), generation(tag + 1000)];

		outer(litter);
		global.gc();
		next(litter);
		outer(litter);
		say(`generation ${tag}`);
	}
}

function timesAsleep() {
	return fs.readFileSync("/proc/thread-self/status", "latin1").match(/^voluntary.*/m)[0];
}

// Again, if a stall on the way to sleep has used up the time.
function nap() {
	// A page fault counts too, so it must not be able to take the place of the first try.
	const before = timesAsleep();

	do
		sleep(2);
	while (timesAsleep() === before);
	return 0;
}
nap.turns = 1;

// One function runs before and after it is moved. Others run once and are freed, and then some
// that never run take their memory. Needs --expose-gc.
function reuse() {
	const kept = generation("kept");

	awaitGo();
	kept(nap);
	awaitGo();
	for (let round = 0; round < 20; round++) {
		generation(`freed${round}`)(nap);
		kept(nap);
		global.gc();
	}
	const others = Array.from({ length: 2000 }, (_, index) => generation(`impostor${index}`));
	global.gc();
	say(`reused ${others.length}`);
	readLine();
}

function recurse(depth) {
	return depth ? recurse(depth - 1) : wait("deep");
}

function deep(seconds) {
	napMs = seconds * 1000;
	recurse(600);
}

// The module calls the function that it imports.
function webAssembly() {
	const bytes = Buffer.from("0061736d01000000010401600000020701016d01660000030201000707010372" +
		"756e00010a070105001000010b", "hex");
	const imports = { m: { f() { wait("wasm"); } } };

	napMs = 1e9;
	new WebAssembly.Instance(new WebAssembly.Module(bytes), imports).exports.run();
}

function backtrack() {
	const pattern = /^(a+)+$/;

	pattern.test("a");
	say("ready");
	for (;;)
		pattern.test(`${"a".repeat(22)}!`);
}

const MODES = { webAssembly, backtrack, kinds, runKind, split, hot, takeOrder, wake, churn, reuse, deep };
const [mode, ...rest] = isMainThread ? process.argv.slice(2) : workerData;
MODES[mode](...rest);
