// SPDX-License-Identifier: MIT
// usage: shop_web.js PORT [WORKERS]. For express: one handler that waits and one that computes.
"use strict";
const cluster = require("cluster");
const express = require("express");

const [port, workers = 1] = process.argv.slice(2).map(Number);
const app = express();

// It blocks, as a synchronous client does. A handler that awaits is on no stack.
function askBank() {
	Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
}

app.get("/checkout", function checkout(request, response) {
	askBank();
	response.send("paid");
});

app.get("/catalog", function catalog(request, response) {
	const prices = Array.from({ length: 2000 }, (_, number) => number * 7919 % 1000);

	response.json(prices.sort((a, b) => a - b));
});

if (workers > 1 && cluster.isPrimary) {
	for (let worker = 0; worker < workers; worker++)
		cluster.fork();
} else {
	app.listen(port, "127.0.0.1", () => console.log("ready"));
}
