#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""wan.py DELAY_MS: makes this machine look like a distant one, at 10.8.0.2.

Each packet to that address comes back late, with its addresses swapped, which leaves its checksums
right. The two ends of a connection then do not match, as if each had its peer on another machine.
"""
import asyncio
import fcntl
import os
import struct
import subprocess
import sys

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454ca, 0x1, 0x1000


def carry() -> None:
    packet = os.read(link, 65536)
    if packet[0] >> 4 == 4:
        swapped = packet[:12] + packet[16:20] + packet[12:16] + packet[20:]
        loop.call_later(int(sys.argv[1]) / 1000, os.write, link, swapped)


link = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(link, TUNSETIFF, struct.pack("16sH22x", b"wan", IFF_TUN | IFF_NO_PI))
subprocess.run("ip addr add 10.8.0.1/24 dev wan && ip link set wan up", shell=True, check=True)
loop = asyncio.new_event_loop()
loop.add_reader(link, carry)
print("up", flush=True)
loop.run_forever()
