"""How many stripes a tcp link has, when they open, and the pipes of its zero-copy sends."""

import fcntl
import os
import resource
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, eventually, leaks, namespaces
from support.balancer import Balancer
from support.compiler import built

import skiff

CORES = skiff._core.core_count()
BY_CORES = min(8, CORES, max(2, CORES // 2))


def count_sockets():
    return sum(kind.startswith("socket:") for kind in leaks.descriptors())


def listen(here, streams):
    here.listener = skiff.listen(transport="tcp", tcp_streams=streams)
    here.listener.register(np.zeros(5 << 20, "uint8"), "data", access="rw")
    return here.listener.address


def leave_descriptors(here, spare):
    limit = max(map(int, os.listdir("/proc/self/fd"))) + spare  # noqa: PTH208
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))


def stripes_of_a_working_link(here, address, streams):
    before = count_sockets()
    with skiff.connect(address, transport="tcp", tcp_streams=streams) as peer:
        assert peer.window("data").read(np.s_[: 1 << 20]).size == 1 << 20
        assert count_sockets() - before == 1
        data = np.random.default_rng(0).integers(0, 256, 5 << 20, "uint8")
        peer.window("data").write(data)
        assert np.array_equal(peer.window("data").read(), data)
        return count_sockets() - before - 1


@pytest.mark.parametrize(
    ("listener", "client", "stripes"),
    [
        (0, 0, BY_CORES if BY_CORES > 1 else 0),
        (3, 0, 3),
        (0, 2, 2),
        (5, 3, 3),
        (1, 4, 0),
        (32, 32, 32),
    ],
)
def test_the_two_sides_agree_on_the_stripe_count(spawn, listener, client, stripes):
    address = spawn().call(listen, listener)
    assert stripes_of_a_working_link(None, address, client) == stripes


@pytest.mark.parametrize("short_side", ["listener", "client"])
def test_a_side_that_is_short_of_descriptors_gets_fewer_stripes(spawn, short_side):
    sides = {"listener": spawn(), "client": spawn()}
    address = sides["listener"].call(listen, 32)
    sides[short_side].call(leave_descriptors, 32)
    assert 0 <= sides["client"].call(stripes_of_a_working_link, address, 32) <= 4


@pytest.mark.parametrize("streams", [1, 3])
@pytest.mark.parametrize("block", [(8 << 10) - 1, (8 << 10) + 1, 100_000])
def test_scattered_blocks_on_either_side_of_the_zerocopy_threshold(spawn, streams, block):
    count = (5 << 20) // block

    def listen_with_rows(here):
        here.listener = skiff.listen(transport="tcp", tcp_streams=streams)
        here.listener.register(np.zeros((count, block), "uint8"), "data", access="rw")
        return here.listener.address

    random = np.random.default_rng(0)
    data = random.integers(0, 256, (count, block), "uint8")
    ours, theirs = random.permutation(count), random.permutation(count)
    address = spawn().call(listen_with_rows)
    with skiff.connect(address, transport="tcp", tcp_streams=streams) as peer:
        rows = peer.window("data")
        rows.write(data, theirs, local_at=ours)
        assert np.array_equal(rows.read()[theirs], data[ours])
        assert np.array_equal(rows.read(theirs), data[ours])


def test_the_listening_side_can_be_the_first_to_need_stripes(spawn):
    def write_back(here):
        with here.listener.accept(PATIENCE) as client:
            client.window("theirs", timeout=PATIENCE).write(np.ones(16 << 20, "uint8"))
            return client.stats()["striped"]

    server, ours = spawn(), np.zeros(16 << 20, "uint8")
    with skiff.connect(server.call(listen, 3), transport="tcp") as peer:
        peer.register(ours, "theirs", access="rw")
        assert server.call(write_back) == 1
    assert ours.all()


def test_a_peer_that_is_slow_to_accept_stripes_still_gets_them(spawn):
    server = spawn()
    with skiff.connect(server.call(listen, 3), transport="tcp") as peer:
        data = peer.window("data")
        server.freeze()
        request = data.post_read()
        assert eventually(lambda: peer.stats()["frames_sent"] >= 2)  # it has stopped waiting
        server.thaw()
        request.wait(PATIENCE)
        assert peer.stats()["striped"] == 0
        assert eventually(lambda: data.read().size and peer.stats()["striped"])


def test_a_link_whose_listener_has_closed_works_without_stripes(spawn):
    def accept_and_close(here):
        here.peer = here.listener.accept(PATIENCE)
        here.listener.close()
        here.window = here.peer.register(np.ones(5 << 20, "uint8"), "own")

    server = spawn()
    with skiff.connect(server.call(listen, 3), transport="tcp") as peer:
        server.call(accept_and_close)
        assert peer.window("own", timeout=PATIENCE).read().all()
        assert peer.stats()["striped"] == 0


@pytest.mark.parametrize("encrypt", [False, True])
@pytest.mark.parametrize(("replicas", "stripes"), [(1, 4), (2, 2), (5, 0)])
def test_behind_a_balancer_stripes_that_reach_the_same_replica_are_used(
    spawn, monkeypatch, encrypt, replicas, stripes
):
    def listen_often(here):
        here.listeners = [listen(here, 4) and here.listener for _ in range(replicas)]
        return [each.address for each in here.listeners]

    monkeypatch.setenv("SKIFF_ENCRYPT", str(encrypt))
    with Balancer(spawn().call(listen_often)) as balancer:
        client = spawn()
        for _ in range(2):
            assert client.call(stripes_of_a_working_link, balancer.address, 4) == stripes


@pytest.mark.parametrize("encrypt", [False, True])
def test_a_stripe_that_ends_while_it_is_idle_costs_only_speed(spawn, encrypt):
    with (
        Balancer([spawn().call(listen, 3)]) as balancer,
        skiff.connect(balancer.address, transport="tcp", encrypt=encrypt) as peer,
    ):
        data = peer.window("data")
        data.write(np.ones(5 << 20, "uint8"), op="sum")
        balancer.end_newest()
        data.write(np.ones(5 << 20, "uint8"), op="sum")
        assert (data.read() == 2).all() and peer.stats()["striped"] == 1


def test_behind_source_nat(spawn):
    def listen_outside(here, host):
        here.listener = skiff.listen(f"{host}:0", tcp_streams=3)
        here.listener.register(np.zeros(5 << 20, "uint8"), "data", access="rw")
        return here.listener.address

    client, server = spawn(), spawn()
    address = server.call(listen_outside, namespaces.wire(client, server))
    client.call(
        lambda here: namespaces.run("""
            ip address add 10.9.2.77/24 dev wire
            nft add table ip nat
            nft 'add chain ip nat out { type nat hook postrouting priority 100; }'
            nft add rule ip nat out snat to 10.9.2.77 random
        """)
    )
    assert client.call(stripes_of_a_working_link, address, 3) == 3


@pytest.mark.parametrize("encrypt", [False, True])
def test_a_plug_in_that_opens_its_own_streams(spawn, monkeypatch, connect, encrypt):
    def listen_with_it(here):
        here.listener = skiff.listen(encrypt=encrypt)
        here.listener.register(np.zeros(16 << 20, "uint8"), "data", access="rw")
        return here.listener.address

    library = built(Path(__file__).parent / "libraries/libskiff_striped.c")
    monkeypatch.setenv("SKIFF_TRANSPORT", str(library))
    data = np.random.default_rng(0).integers(0, 256, 16 << 20, "uint8")
    with skiff.connect(spawn().call(listen_with_it), timeout=PATIENCE) as peer:
        peer.window("data").write(data)
        assert np.array_equal(peer.window("data").read(), data)
        assert (peer.transport, peer.encrypted) == ("striped", encrypt)
        assert peer.stats()["striped"] == 2


def count_pipes(here=None):
    return sum(kind.startswith("pipe:") for kind in leaks.descriptors()) // 2


def test_links_share_a_few_pipes_and_keep_none_when_idle(spawn):
    server = spawn()
    address, before = server.call(listen, 4), server.call(count_pipes)
    peers = [skiff.connect(address, transport="tcp") for _ in range(12)]
    for peer in peers:
        peer.window("data").read()
    assert 0 < server.call(count_pipes) - before <= 8
    assert eventually(lambda: server.call(count_pipes) == before)
    for peer in peers:
        peer.close()


@pytest.mark.skipif(os.geteuid() != 0, reason="it fills the pipe quota of an unused user id")
def test_the_last_of_a_users_pipe_quota_is_left_alone(spawn):
    def read_near_the_quota(here):
        address = listen(here, 4)
        peer = skiff.connect(address, transport="tcp")
        resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
        os.setuid(54_321 + os.getpid() % 1000)
        pipes = []
        with pytest.raises(PermissionError):
            while len(pipes) < 2000:
                pipes.append(os.pipe())
                fcntl.fcntl(pipes[-1][0], fcntl.F_SETPIPE_SZ, 1 << 20)
        for pipe in pipes[-3:]:
            os.close(pipe[0]), os.close(pipe[1])
        before = count_pipes()
        assert not peer.window("data").read().any()
        return count_pipes() - before, fcntl.fcntl(os.pipe()[0], fcntl.F_GETPIPE_SZ)

    assert spawn().call(read_near_the_quota) == (0, 16 * resource.getpagesize())
