"""Which worker a client gets, and how long it lasts."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PATIENCE, eventually, kernel, network
from support.kernel import is_running
from support.keys import new_key

import skiff


@pytest.mark.parametrize("transport", ["shm", "tcp", "ucx"], indirect=True)
def test_a_client_allocates_and_moves_data(daemon, transport):
    data = np.random.default_rng(0).random(5 << 17)
    with skiff.connect(daemon.address, tcp_streams=3) as peer:
        assert peer.transport == transport
        window = peer.zeros(data.shape, data.dtype)
        window.write(data)
        window.write(data, op="sum")
        assert np.array_equal(window.read(), data + data)
        assert (peer.stats()["striped"] > 0) == (transport == "tcp")


def test_private_clients_share_nothing_unless_one_gives_its_name_away(daemon):
    with skiff.connect(daemon.address) as first, skiff.connect(daemon.address) as second:
        first.zeros(4, name="mine")[:] = 7
        assert second.window_names() == []
        name = first.workspace
        assert name != second.workspace
        with skiff.connect(daemon.address, workspace=name) as guest:
            assert guest.window("mine").read().tolist() == [7] * 4
    with pytest.raises(ConnectionRefusedError, match="workspace has ended"):
        skiff.connect(daemon.address, workspace=name)
    assert name.removeprefix("private-") not in daemon.log + daemon.output


def test_a_workspace_lasts_until_its_last_client_leaves(daemon):
    name = "équipe %s [red] $(id)"
    with skiff.connect(daemon.address, workspace=name) as second:
        with skiff.connect(daemon.address, workspace=name) as first:
            assert first.workspace == name
            first.zeros(4, name="ours")[:] = 7
        assert second.window("ours").read().tolist() == [7] * 4
        worker = daemon.newest_worker()
    assert eventually(lambda: worker not in daemon.workers())
    assert f"worker {worker} (workspace {name!r}) ended: the workspace's last" in daemon.log
    with skiff.connect(daemon.address, workspace=name) as later:
        assert later.window_names() == []


def test_clients_that_come_at_once_get_one_worker(daemon):
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        attempts = [pool.submit(skiff.connect, daemon.address, workspace="rush") for _ in range(3)]
        peers = [stack.enter_context(attempt.result()) for attempt in attempts]
        peers[0].zeros(1, name="ours")
        assert [peer.window("ours").shape for peer in peers] == [(1,)] * 3


def test_the_client_quota(daemon):
    with (
        skiff.connect(daemon.address) as private,
        skiff.connect(daemon.address, workspace="team"),
        skiff.connect(daemon.address, workspace="team") as third,
    ):
        for workspace in ("private", "team"):
            with pytest.raises(ConnectionRefusedError, match=r"quota of clients, 3.*--max-clients"):
                skiff.connect(daemon.address, workspace=workspace)
        skiff.connect(daemon.address, workspace=private.workspace).close()
        third.close()
        skiff.connect(daemon.address, workspace="team").close()


def test_a_forwarding_node_passes_the_quota_and_keeps_nothing_alive(daemon):
    with (
        skiff.connect(daemon.address) as node,
        skiff.connect(daemon.address, workspace="team") as third,
    ):
        worker = daemon.newest_worker()
        source, target = node.zeros(2), third.zeros(2, name="inbox")
        with skiff.connect(daemon.address, workspace="team"):  # the quota is now used up
            relay = node.chain().wait(source).forward(source, target).leave()
            source.write(np.array([1.0, 2.0]), notify=True)
            assert relay.join(1, PATIENCE) == 1
        assert target.read().tolist() == [1, 2]
        third.close()
        assert eventually(lambda: not is_running(worker))


def test_the_memory_quota(daemon):
    with skiff.connect(daemon.address) as peer:
        first = peer.zeros(10 << 20, "uint8")
        with pytest.raises(MemoryError, match="quota"):
            peer.zeros(10 << 20, "uint8")
        first.free()
        assert peer.zeros(10 << 20, "uint8").reduce("max") == 0


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("x" * 96, ValueError, "96 bytes; give a name of at most 95"),
        ("a\nWARNING forged", ConnectionRefusedError, "printable"),
        ("\udcff", ConnectionRefusedError, "UTF-8"),
        ("private-beach", ConnectionRefusedError, "only the daemon gives out"),
    ],
    ids=["long", "newline", "bytes", "reserved"],
)
def test_a_bad_name_is_refused(daemon, name, error, message):
    with pytest.raises(error, match=message):
        skiff.connect(daemon.address, workspace=name)
    assert "forged" not in daemon.log


def test_without_the_key_no_process_is_used_or_started(daemon, tmp_path):
    assert eventually(lambda: len(daemon.workers()) == 1)
    before = daemon.workers(), daemon.log
    with pytest.raises(skiff.AuthenticationError):
        skiff.connect(daemon.address, key_file=new_key(tmp_path / "other"))
    with network.dial(daemon.address) as stranger:
        stranger.sendall(b"S" * 24)
        assert stranger.recv(1) == b""
    assert (daemon.workers(), daemon.log) == before


def test_a_frozen_worker_ends_when_its_client_dies(daemon, spawn):
    client = spawn()
    client.keep("peer", lambda here, address: skiff.connect(address), daemon.address)
    worker = daemon.newest_worker()
    os.kill(worker, signal.SIGSTOP)
    assert eventually(lambda: kernel.is_stopped(worker))
    client.kill()
    assert eventually(lambda: not is_running(worker))


def test_a_plain_listener_has_no_workspace():
    with skiff.listen() as listener, skiff.connect(listener.address, workspace="team") as peer:
        assert peer.workspace is None
