#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""wiki.py PORT [BACKGROUND_TASK]: a wiki that needs only the standard library."""
import fcntl
import hashlib
import itertools
import mmap
import os
import random
import sys
import threading
import time

import web

WORDS = [f"word{number}" for number in range(5000)]
settings_lock = threading.Lock()
invitations = itertools.count()


def show_page() -> str:
    with settings_lock:
        return " ".join(WORDS[:50])


def show_history() -> str:
    with open("pages.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        return show_page()


def send_mail(invitation: int, attempt: int) -> bool:
    """The mail server turns every fifth message away twice."""
    return invitation % 5 > 0 or attempt >= 2


def send_with_backoff() -> str:
    invitation, attempt = next(invitations), 0
    while not send_mail(invitation, attempt):
        time.sleep(float(os.environ["BACKOFF_SECONDS"]) * 2**attempt)
        attempt += 1
    return "sent"


def append_to_journal() -> str:
    with open("disk/journal", "a") as journal:
        print(show_page(), file=journal, flush=True)
        os.fsync(journal.fileno())
    return "saved"


def search_archive() -> str:
    with open("archive", "rb") as file:
        size = file.seek(0, os.SEEK_END)
        with mmap.mmap(file.fileno(), size, prot=mmap.PROT_READ) as archive:
            archive.madvise(mmap.MADV_RANDOM)
            return str(sum(archive[random.randrange(size)] for _ in range(4)))


def render_preview() -> str:
    """Takes 5 ms of CPU time on any machine."""
    digest, done = hashlib.sha256(), time.thread_time() + 0.005
    while time.thread_time() < done:
        for word in WORDS[:500]:
            digest.update(word.encode())
    return digest.hexdigest()


def rebuild_index() -> None:
    while True:
        index: dict[str, list[int]] = {}
        for position, word in enumerate(WORDS):
            index.setdefault(word[:6], []).append(position)


def reload_settings() -> None:
    for _ in sys.stdin:
        with settings_lock:
            while not os.path.exists("settings.new"):
                time.sleep(60)


for task in sys.argv[2:]:
    threading.Thread(target={"index": rebuild_index, "reload": reload_settings}[task]).start()
web.serve(int(sys.argv[1]), {
    "/page": show_page, "/history": show_history, "/invite": send_with_backoff,
    "/save": append_to_journal, "/search": search_archive, "/preview": render_preview})
