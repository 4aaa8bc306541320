// SPDX-License-Identifier: MIT
// node quotes.js PORT: /quote?ms=N backs off for that long, and /stream sends its headers early.
const http = require('http');

function backOff(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

http.createServer(async (request, response) => {
  const url = new URL(request.url, 'http://localhost');
  if (url.pathname === '/stream') response.flushHeaders();
  if (url.searchParams.has('ms')) await backOff(Number(url.searchParams.get('ms')));
  response.end('42');
}).listen(Number(process.argv[2]));
