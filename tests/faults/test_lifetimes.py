"""Handles and programs end at random moments, while both sides are busy with each other."""

import contextlib
import sys
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, SOAK
from support.arrays import BULK
from support.commands import assert_quiet
from support.roles import Target

from faults.parties import Server


def write_until_it_closes(here):
    with contextlib.suppress(ConnectionError, KeyError), here.listener.accept(PATIENCE) as peer:
        peer.recv()
        theirs, ones = peer.window("ours"), np.ones(BULK // 4, "int64")
        with contextlib.suppress(ConnectionError):
            while True:
                theirs.write(ones, notify=True)
                theirs.write(ones, op="sum")
        peer.recv()


@pytest.mark.parametrize("repeat", range(5 if SOAK else 1))
@pytest.mark.parametrize("ending", ["close", "unregister", "drop", "fork", "exit"])
def test_ending_with_work_under_way(transport, spawn, draw, ending, repeat):
    target = spawn(Target)
    target.register_full(BULK // 4, 0)
    server = Server(target)
    target.start(write_until_it_closes)
    command = [sys.executable, Path(__file__).with_name("abrupt_end.py"), target.address, ending]
    assert_quiet(*command, str(draw.random()), timeout=2 * PATIENCE)
    target.result()
    server.assert_cleaned_up()
