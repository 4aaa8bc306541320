# SPDX-License-Identifier: MIT
"""A web framework out of the standard library: a thread for each connection."""
from collections.abc import Callable
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def serve(port: int, routes: dict[str, Callable[[], str]]) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1  # one packet for a reply, or its body would wait for a delayed ACK

        def do_GET(self) -> None:
            body = routes[self.path]().encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    Server(("", port), Handler).serve_forever()


def get(host: str, port: int, path: str) -> str:
    connection = HTTPConnection(host, port)
    try:
        connection.request("GET", path)
        return connection.getresponse().read().decode()
    finally:
        connection.close()
