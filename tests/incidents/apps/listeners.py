#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""listeners.py PORT: 20 clients of chat.py, whose heartbeats need no reply."""
import itertools
import socket
import sys
import time

clients = [socket.create_connection(("127.0.0.1", int(sys.argv[1]))) for _ in range(20)]
for client in clients:
    client.sendall(b"GET /listen\r\n")
print("listening", flush=True)
for client in itertools.cycle(clients):
    time.sleep(0.06)
    client.sendall(b"still here\n")
    client.recv(4096)
