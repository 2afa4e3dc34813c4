"""A program that ends its handles, or itself, with transfers under way and threads waiting.

Usage: abrupt_end.py ADDRESS ENDING SEED
"""

import contextlib
import gc
import os
import random
import sys
import threading
import time
import warnings

import numpy as np

import skiff

address, ending, seed = sys.argv[1:]
draw = random.Random(seed)


def until_closed(function):
    def run():
        with contextlib.suppress(ConnectionError):
            while True:
                function()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def post_some(grid):
    for _ in range(draw.randrange(1, 20)):
        at = np.s_[: draw.randrange(1, len(grid) >> draw.randrange(12))]
        grid.post_write(np.ones(len(grid), "int64")[at], at=at, op=draw.choice([None, "max"]))
        grid.post_read(at)


def fork():
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        with contextlib.suppress(skiff.ClosedError):
            grid.read()
            os._exit(1)
        sys.exit()  # which drops every inherited handle
    assert os.waitpid(child, 0)[1] == 0
    assert grid.reduce("max") <= 1


peer = skiff.connect(address)
grid = peer.window("grid")
ours = peer.register(draw.choice([np, skiff]).zeros(len(grid), "int64"), "ours", "rw")
peer.send(b"write to it")
ours.wait()
if ending != "drop":
    threads = [*map(until_closed, [ours.wait, peer.recv, grid.read, lambda: grid.reduce("sum")])]
time.sleep(draw.uniform(0, 0.01))
post_some(grid)
if ending == "fork":
    fork()
if ending in ("unregister", "fork"):
    ours.close()
    threads[0].join()
if ending == "drop":
    del peer, grid, ours
elif ending != "exit":
    with contextlib.suppress(skiff.ClosedError):
        peer.close()
    for thread in threads:
        thread.join()
    del peer, grid, ours, threads, thread
while ending != "exit" and any(skiff.live_resources().values()):
    gc.collect()
    time.sleep(0.002)
