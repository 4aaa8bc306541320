# SPDX-License-Identifier: MIT
"""Leaks 1 MB/s through an extension, behind 100 times as much that is freed."""
import time

import thumbnails  # type: ignore[import]

IMAGE_BYTES = 2000
IMAGES_PER_SECOND = 500


def render_page() -> list[bytes]:
    return [bytes(IMAGE_BYTES) for _ in range(100)]


def make_thumbnail() -> object:
    return thumbnails.scale(IMAGE_BYTES)


def main() -> None:
    start, made = time.monotonic(), 0
    print("ready", flush=True)
    while True:
        while (behind := (time.monotonic() - start) * IMAGES_PER_SECOND - made) > 0:
            make_thumbnail()
            made += 1
            if behind < 10:
                render_page()
        time.sleep(0.001)


main()
