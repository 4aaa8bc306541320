#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""resolver.py ADDRESS DELAY_MS: a slow DNS server, to which every name is 127.0.0.1."""
import socket
import socketserver
import struct
import sys
import time

TYPE_A = b"\0\1"
LOCALHOST = struct.pack("!HHHIH4s", 0xc00c, 1, 1, 0, 4, socket.inet_aton("127.0.0.1"))


class Handler(socketserver.DatagramRequestHandler):
    def handle(self) -> None:
        query = self.rfile.read()
        question = query[12:query.index(0, 12) + 5]
        answers = [LOCALHOST] if question[-4:-2] == TYPE_A else []
        time.sleep(int(sys.argv[2]) / 1000)
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(answers), 0, 0)
        self.wfile.write(b"".join([header, question, *answers]))


server = socketserver.ThreadingUDPServer((sys.argv[1], 53), Handler)
print("listening", flush=True)
server.serve_forever()
