"""A pickled RemoteWindow, which connects at its first use."""

import asyncio
import multiprocessing
import pickle
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, PEER_TIMEOUT, eventually, network
from support.commands import assert_quiet
from support.daemons import Served
from support.roles import Target

import skiff

DOUBLE = skiff.Kernel("double* x", "x[i] *= 2;")
ADD = skiff.Kernel("double* x, const double* y", "x[i] += y[i];")
ADD_BY = skiff.Kernel("double* x, const double* y, const double* z", "x[i] += y[i] * z[i];")


def travelled(window):
    return pickle.loads(pickle.dumps(window))


@pytest.fixture
def listener(leak_check):
    with skiff.listen(allow_kernels=True) as listener:
        yield listener


@pytest.fixture
def array(listener):
    array = np.arange(4.0)
    listener.register(array, "grid", "rw")
    return array


@pytest.fixture
def grid(array, listener, connect):
    return connect(listener).window("grid")


def test_it_describes_itself_without_connecting_and_holds_no_key(listener, connect, home):
    dtype = np.dtype([("when", ">M8[s]"), ("where", "f4", 2)])
    listener.register(np.zeros((2, 3), dtype), "é")
    window = connect(listener).window("é")
    data = pickle.dumps(window)
    key = Path.home().joinpath(".config/skiff/key").read_text().strip()
    assert key.encode() not in data and bytes.fromhex(key) not in data
    reference = travelled(pickle.loads(data))
    for name in "name", "shape", "dtype", "nbytes", "size", "device", "access":
        assert getattr(reference, name) == getattr(window, name)
    assert len(reference) == 2 and "not connected" in repr(reference)
    assert listener.stats()["total_peers"] == 1


@pytest.mark.parametrize(("shape", "dtype"), [((), "int8"), ((0, 3), ">f4"), ((2,), "bfloat16")])
def test_unusual_windows(connect, shape, dtype):
    with skiff.listen(allow_allocation=True) as listener:
        window = connect(listener).zeros(shape, dtype)
        reference = travelled(window)
        assert (reference.shape, reference.dtype) == (shape, window.dtype)
        reference.free()
        with pytest.raises(skiff.ClosedError):
            window.notify()


def test_each_use_may_be_the_first(grid, array):
    ones = np.ones(4)
    for use, expected in [
        (lambda w: w[1], 1),
        (lambda w: w.read(2), 2),
        (lambda w: w.post_read(2).wait(), 2),
        (lambda w: np.asarray(w).sum(), 6),
        (lambda w: w.reduce("max"), 3),
        (lambda w: w.path, grid.path),
        (lambda w: w.fetch_add(0, 3), 3),
        (lambda w: w.compare_swap(9, 9, 3), 3),
        (lambda w: w.notify(), None),
        (lambda w: asyncio.run(w.read_async(2)), 2),
        (lambda w: asyncio.run(w.reduce_async("max")), 3),
        (lambda w: asyncio.run(w.fetch_add_async(0, 3)), 3),
        (lambda w: asyncio.run(w.notify_async()), None),
    ]:
        assert use(travelled(grid)) == expected
    for change, expected in [
        (lambda w: w.__setitem__(..., 1), 1),
        (lambda w: w.write(ones), 1),
        (lambda w: w.post_write(ones).wait(), 1),
        (lambda w: asyncio.run(w.write_async(ones)), 1),
        (DOUBLE, 6),
        (lambda w: DOUBLE.post(w).wait(), 6),
        (lambda w: asyncio.run(DOUBLE.call_async(w)), 6),
        (lambda w: ADD(w, travelled(w)), 6),
        (lambda w: w.write(ones, op=ADD_BY, args=(travelled(w),)), 6),
    ]:
        array[:] = 3
        change(travelled(grid))
        assert array.tolist() == [expected] * 4


def test_a_chain_forwards_to_one(grid, array, connect):
    with skiff.listen(allow_kernels=True) as node:
        node.register(np.full(4, 9.0), "source", "rw")
        peer = connect(node)
        source = peer.window("source")
        relay = peer.chain().wait(source).forward(source, travelled(grid)).leave(1)
        source.notify()
        assert relay.join(1, PATIENCE) == 1
    assert array.tolist() == [9] * 4


def test_references_share_a_connection_which_ends_with_the_last(grid, listener):
    references = [travelled(grid) for _ in range(16)]
    with ThreadPoolExecutor(8) as pool:
        assert [*pool.map(lambda each: each[3], references)] == [3] * 16
    assert listener.stats()["total_peers"] == 2
    references.clear()
    assert eventually(lambda: listener.stats()["peers"] == 1)


def test_it_never_reaches_a_later_window_of_the_same_name(listener, connect):
    first = listener.register(np.zeros(4), "reused")
    window = connect(listener).window("reused")
    first.close()
    listener.register(np.ones(4), "reused")
    with pytest.raises(skiff.ClosedError, match="'reused' is no longer at"):
        travelled(window).read()


def test_a_listener_that_has_restarted(grid, listener, connect):
    used, unused = travelled(grid), travelled(grid)
    assert used[1] == 1
    listener.close()
    with skiff.listen(listener.address) as second:
        second.register(np.ones(4), "grid", "rw")
        for stale in used, unused:
            with pytest.raises(ConnectionError):
                stale.read()
        assert travelled(connect(second).window("grid"))[0] == 1


def test_a_window_that_no_other_connection_can_reach(listener, connect):
    peer = connect(listener)
    with listener.accept(PATIENCE) as accepted:
        peer.register(np.zeros(1), "the client's")
        accepted.register(np.zeros(1), "for one")
        with pytest.raises(TypeError, match="no address"):
            pickle.dumps(accepted.window("the client's", PATIENCE))
        with pytest.raises(TypeError, match="this one connection"):
            pickle.dumps(peer.window("for one", PATIENCE))


def test_the_timeout_covers_connecting(grid, listener):
    listener.close()
    host, _, port = listener.address.rpartition(":")
    with socket.create_server((host, int(port))):
        with pytest.raises(TimeoutError):
            travelled(grid).read(timeout=0.05)
        with pytest.raises(TimeoutError):
            asyncio.run(travelled(grid).read_async(timeout=0.05))


@pytest.mark.parametrize(
    ("sender", "receiver", "path"),
    [("true", "false", "tls"), ("false", "true", "tls"), ("false", "false", "stream")],
)
def test_neither_sides_encryption_is_weakened(array, listener, monkeypatch, sender, receiver, path):
    monkeypatch.setenv("SKIFF_ENCRYPT", sender)
    with skiff.connect(listener.address, transport="tcp") as peer:
        data = pickle.dumps(peer.window("grid"))
    monkeypatch.setenv("SKIFF_ENCRYPT", receiver)
    assert pickle.loads(data).path == path


def test_a_key_file_goes_as_its_path(tmp_path, monkeypatch, spawn):
    (key := tmp_path / "key").write_text("7" * 64)
    key.chmod(0o600)
    monkeypatch.chdir(tmp_path)
    with (
        skiff.listen(network.any_port(), key_file=key) as listener,
        skiff.connect(listener.address, key_file="key") as peer,
    ):
        listener.register(np.ones(1), "one")
        monkeypatch.chdir("/")
        assert spawn().call(lambda here, window: window[0], peer.window("one")) == 1


def test_a_daemons_workspaces(tmp_path):
    with Served(tmp_path) as daemon:
        with (
            skiff.connect(daemon.address) as private,
            skiff.connect(daemon.address, workspace="team") as team,
        ):
            unnamed, named = private.zeros(2), team.zeros(2, name="ours")
            for window in unnamed, named:
                travelled(window)[:] = 5
                assert window.read().tolist() == [5, 5]
            dropped = travelled(private.zeros(2))
            private.fence()
            with pytest.raises(skiff.ClosedError, match="closed or freed"):
                dropped.read()
        assert daemon.logs(r"\(private\) ended") and daemon.logs(r"'team'\) ended")
        with pytest.raises(ConnectionRefusedError, match="workspace has ended"):
            travelled(unnamed).read()
        with skiff.connect(daemon.address, workspace="team") as team:
            team.zeros(2, name="ours")
            with pytest.raises(skiff.ClosedError, match="workspace has ended"):
                travelled(named).read()


def test_a_forked_child_can_use_a_reference_but_not_the_window(grid, listener, spawn):
    def fork(here, reference, address):
        def in_child():
            reference.post_write(np.full(4, 8.0))  # the child's exit sees it through
            with pytest.raises(skiff.ClosedError, match=r"copy\.copy"):
                window.read()

        assert reference[1] == 1
        with skiff.connect(address) as peer:
            window = peer.window("grid")
            child = multiprocessing.get_context("fork").Process(target=in_child)
            child.start()
            child.join(PATIENCE)
        return child.exitcode, reference[1]

    assert spawn().call(fork, grid, listener.address) == (0, 8)


LOADING = """
import copy, sys, numpy as np, skiff, torch

class Rows(torch.utils.data.Dataset):
    def __init__(self, window):
        self.window = window
    def __len__(self):
        return len(self.window)
    def __getitem__(self, at):
        return self.window.read(at)

if __name__ == "__main__":
    rows = np.arange(24.0).reshape(8, 3)
    with skiff.listen() as listener, skiff.connect(listener.address) as peer:
        listener.register(rows, "rows")
        for method in "fork", "spawn", "forkserver":
            window = peer.window("rows")
            loader = torch.utils.data.DataLoader(
                Rows(copy.copy(window) if method == "fork" else window),
                2, num_workers=1, multiprocessing_context=method)
            assert np.array_equal(torch.cat([*loader]), rows)
"""

TASKS = """
import numpy as np, skiff
from distributed import Client

if __name__ == "__main__":
    counts = np.zeros(4, "int64")
    with skiff.listen() as listener, skiff.connect(listener.address) as peer:
        listener.register(counts, "counts", "rw")
        window = peer.window("counts")
        with Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
            client.gather(client.map(lambda at, w: w.fetch_add(at, at), range(4), w=window))
            assert client.submit(lambda w: w.reduce("sum"), client.scatter(window)).result() == 6
    assert counts.tolist() == [0, 1, 2, 3]
"""


@pytest.mark.soak
@pytest.mark.parametrize("program", [LOADING, TASKS], ids=["DataLoader", "Dask"])
def test_with_a_framework(tmp_path, program):
    (script := tmp_path / "program.py").write_text(program)
    assert_quiet(sys.executable, script, timeout=10 * PATIENCE)


def test_it_connects_again_after_a_stall(spawn, connect):
    target = spawn(Target, transport="tcp")
    target.register(np.arange(4))
    reference = travelled(connect(target, peer_timeout=PEER_TIMEOUT).window("grid"))
    assert reference.reduce("sum") == 6
    target.freeze()
    with pytest.raises(ConnectionError, match="frozen"):
        reference.reduce("sum")
    target.thaw()
    assert reference.reduce("sum") == 6
