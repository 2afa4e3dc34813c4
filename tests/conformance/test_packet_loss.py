"""tools/lossy-link does lose Skiff's packets, and the data survives it."""

import json
import subprocess

import numpy as np
import pytest
from support.arrays import MIB, assert_same, noise


def packets(side, counter):
    command = f"ip netns exec {side} nft --json list counter inet loss {counter}"
    return json.loads(subprocess.check_output(command.split()))["nftables"][1]["counter"]["packets"]


def counts():
    return np.array([[packets(s, c) for s in ("near", "far")] for c in ("dropped", "arrived")])


@pytest.mark.parametrize("transport", ["udp-lossy"], indirect=True)
def test_data_crosses_a_wire_that_drops_packets_each_way(transport, serve, target):
    data = noise(MIB)
    grid = serve(np.zeros_like(data))
    before = counts()
    grid.write(data)
    assert_same(grid.read(), data)
    assert_same(target.contents(), data)
    dropped, arrived = counts() - before
    assert all(arrived * 0.01 < dropped) and all(dropped < arrived * 0.03), (dropped, arrived)
