// SPDX-License-Identifier: MIT
// node accounts.js PORT: user accounts, on express.
const crypto = require("crypto");
const http = require("http");
const express = require("express");

const app = express();
const listeners = new Set();

function hashPassword(password) {
  return crypto.pbkdf2Sync(password, "salt", 150000, 64, "sha512").toString("hex");
}

function fetchStock() {
  return new Promise((resolve, reject) => {
    http.get("http://127.0.0.1:8001/stock", (reply) => reply.on("data", resolve))
      .on("error", reject);
  });
}

app.get("/profile", (request, response) => response.json({ name: "Ada" }));

app.get("/login", (request, response) => response.send(hashPassword("secret")));

app.get("/wishlist", async (request, response) => response.send(await fetchStock()));

// A long poll: answers with the next message, or with none after a while.
app.get("/inbox", (request, response) => {
  const timer = setTimeout(deliver, 1000, []);

  function deliver(messages) {
    clearTimeout(timer);
    listeners.delete(deliver);
    response.json(messages);
  }
  listeners.add(deliver);
});

app.get("/announce", (request, response) => {
  listeners.forEach((deliver) => deliver(["news"]));
  response.send("sent");
});

app.listen(Number(process.argv[2]));
