"""A tight loop puts its link in poll mode, unarmed. The peer is served once the loop stops."""

from functools import partial

import numpy as np
from support import PATIENCE, SHRINK, eventually


def test_the_peer_is_served_after_a_tight_loop(target, peer):
    ours = np.zeros(1, "int64")
    inbox = peer.register(ours, "inbox", access="rw")
    target.register_full(1, 0)
    target.accept()
    target.keep("inbox", lambda here: here.peer.window("inbox", timeout=PATIENCE))
    grid = peer.window("grid")
    for turn in range(1, 6):
        for _ in range(400 // SHRINK):
            grid.fetch_add(1, at=0)
        # This thread now waits on a pipe, outside Skiff.
        target.call(lambda here: here.inbox.write(np.ones(1, "int64"), op="sum", notify=True))
        assert ours[0] == turn
        inbox.wait(timeout=0)


def test_a_run_of_posts_lands_though_the_poster_never_comes_back(target, peer):
    count = 2000 // SHRINK
    target.register_full(count, 0)
    grid = peer.window("grid")
    for turn in range(1, 6):
        value = np.array(turn, "int64")
        requests = [grid.post_write(value, at) for at in range(count)]
        eventually(partial(target.holds_only, turn))
        eventually(requests[-1].done)
        assert all(request.done() for request in requests)
