"""What someone on the network sees of a connection, and can do to it."""

import os
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from opencl.running import check
from support import PATIENCE, namespaces
from support.arrays import MIB, assert_same
from support.balancer import Balancer
from support.daemons import Served
from support.roles import Target

import skiff
from security.wiretap import Wiretap

MARK = b"attack at dawn!!"
TOKEN_LENGTH = 24
TLS_RECORD_TYPES = {20, 22, 23}


def marked(size):
    return np.frombuffer(MARK * (size // len(MARK)), "uint8")


def is_all_tls(seen):
    at = TOKEN_LENGTH if seen.startswith(b"S") else 0
    while at < len(seen):
        if seen[at] == ord("A"):  # a stripe has been accepted
            at += 1
            continue
        kind, major, _, length = struct.unpack_from(">BBBH", seen, at)
        if kind not in TLS_RECORD_TYPES or major != 3:
            return False
        at += 5 + length
    return True


@pytest.mark.parametrize("streams", [1, 3])
@pytest.mark.parametrize("side", ["neither", "listening", "connecting"])
def test_a_capture_shows_no_payload_name_or_key(tap, spawn, connect, home, side, streams):
    target = spawn(Target, encrypt=side == "listening")
    target.register(np.zeros(8 * MIB, "uint8"), name=MARK.decode())
    wire = tap(target.address)
    peer = connect(wire, encrypt=side == "connecting", tcp_streams=streams, peer_timeout=4)
    grid = peer.window(MARK.decode())
    for size in (16, 8 * MIB):
        grid.write(marked(size), at=np.s_[:size])
        assert_same(grid.read(np.s_[:size]), marked(size))
    peer.send(MARK)
    with pytest.raises(TimeoutError):
        peer.recv(0.5)  # long enough for a probe
    captures = [bytes(flow.seen) for flow in wire.up + wire.down]
    key = (home / ".config/skiff/key").read_text().strip()
    assert not any(bytes.fromhex(key) in each or key.encode() in each for each in captures)
    assert len(captures) == (2 if streams == 1 else 8)
    if side == "neither":
        assert all(MARK in each for each in captures)
    else:
        assert not any(MARK[:8] in each for each in captures)
        assert all(map(is_all_tls, captures))
    assert (peer.encrypted, grid.path == "tls") == 2 * (side != "neither",)


def listen_at(here, host, settings):
    here.listener = skiff.listen(f"{host}:0", **settings)
    here.listener.register(np.zeros(8 * MIB, "uint8"), MARK.decode(), access="rw")
    return here.listener.address


def write_through_a_tap(here, address, settings):
    wire = Wiretap(address)
    with skiff.connect(wire.address, timeout=PATIENCE, **settings) as peer:
        peer.window(MARK.decode()).write(marked(8 * MIB))
        encrypted = peer.encrypted
    wire.close()
    return encrypted, any(MARK in flow.seen for flow in wire.up + wire.down)


def test_between_hosts_only_both_sides_together_turn_encryption_off(spawn):
    """The client dials its own loopback, as behind a forwarded port."""
    client, server = spawn(), spawn()
    host = namespaces.wire(client, server)
    off = {"encrypt": False}
    for theirs, ours, encrypted in (
        ({}, {}, True),
        (off, {}, True),
        ({}, off, True),
        (off, off, False),
    ):
        address = server.call(listen_at, host, theirs)
        assert client.call(write_through_a_tap, address, ours) == (encrypted, not encrypted)


def test_a_tunnel_between_two_machines_loopbacks_is_encrypted(spawn, tmp_path):
    def be_another_machine(here):
        namespaces.own_mounts()
        (tmp_path / "boot_id").write_text("another\n")
        subprocess.run(
            ["mount", "--bind", tmp_path / "boot_id", "/proc/sys/kernel/random/boot_id"], check=True
        )

    here, elsewhere = spawn(), spawn()
    elsewhere.call(be_another_machine)
    for server, encrypted in (here, False), (elsewhere, True):
        address = server.call(listen_at, "127.0.0.1", {"transport": "tcp"})
        assert write_through_a_tap(None, address, {}) == (encrypted, not encrypted)


@pytest.mark.parametrize("groups", ["P-256", "P-384:P-256"])
def test_the_handshake_needs_nothing_that_fips_forbids(tap, spawn, connect, home, groups):
    """With the second, the listener must ask for another key share before it can say hello."""
    target = spawn(Target, peer_timeout=0.5)
    wire = tap(target.address)
    key = Path(home, ".config/skiff/key").read_text().strip()
    options = ["-tls1_3", "-groups", groups, "-psk_identity", "skiff", "-psk", key, "-quiet"]
    heard = subprocess.run(
        ["openssl", "s_client", "-connect", wire.address, *options], capture_output=True
    ).stdout
    assert len(heard) == 5712 and b"\0tcp\0" in heard
    assert is_all_tls(bytes(wire.down[0].seen)) and bytes(64) not in wire.down[0].seen
    connect(wire)
    p256_key_share = struct.pack(">5H", 51, 71, 69, 23, 65)
    assert p256_key_share in wire.up[1].seen


@pytest.mark.parametrize("direction", ["up", "down"])
def test_an_altered_byte_ends_the_connection_and_never_lands(tap, spawn, connect, direction):
    target = spawn(Target, encrypt=True)
    target.register(np.zeros(MIB, "uint8"))
    wire = tap(target.address)
    grid, out = connect(wire).window("grid"), np.zeros(MIB, "uint8")
    link = getattr(wire, direction)[0]
    link.flip_at = len(link.seen) + MIB // 2
    with pytest.raises(ConnectionError):
        grid.write(np.full(MIB, 4, "uint8"))
        grid.read(out=out)
    assert {*np.unique(target.contents()), *np.unique(out)} == {0, 4}


@pytest.mark.parametrize("side", ["listening", "connecting"])
def test_a_transport_that_cannot_encrypt_refuses_and_is_passed_over(spawn, connect, side):
    target, ours = spawn(Target, encrypt=side == "listening"), {"encrypt": side == "connecting"}
    for name in ("rdma", "ucx", "udp", "fabric"):
        if side == "connecting" or name != "rdma":  # which the client finds unusable first
            with pytest.raises(ConnectionError, match=f"{name}: .*cannot encrypt"):
                connect(target, transport=name, **ours)
    peer = connect(target, transport="udp,tcp", **ours)
    assert (peer.transport, peer.encrypted, [*peer.refused]) == ("tcp", True, ["udp"])
    assert connect(target, **ours).transport == "shm"


def test_a_stream_outlives_its_first_key(spawn, connect):
    target = spawn(Target, transport="tcp", tcp_streams=1, encrypt=True)
    target.register_full(4 * MIB, 0)
    grid, ones = connect(target).window("grid"), np.ones(4 * MIB, "int64")
    for _ in range(33):  # it changes after 1 GiB at most
        grid.write(ones, op="sum")
    assert target.holds_only(33)


def test_a_chain_forwards_encrypted_for_a_client_that_is(tap, spawn, connect):
    node, third = spawn(Target, allow_kernels=True), spawn(Target, tcp_streams=1)
    node.register(marked(64))
    third.register(np.zeros(64, "uint8"))
    wire = tap(third.address)
    peer = connect(node, encrypt=True)
    source, destination = peer.window("grid"), connect(wire, encrypt=True).window("grid")
    with peer.chain().wait(source).forward(source, destination) as relay:
        relay.leave(times=1)
        source.notify()
        relay.join(timeout=PATIENCE)
    assert_same(third.contents(), marked(64))
    assert len(wire.up) == 2 and all(is_all_tls(bytes(flow.seen)) for flow in wire.up)


@pytest.mark.soak
def test_daemons_pass_an_encrypting_programs_buffers_encrypted(tap, tmp_path_factory):
    with (
        Served(tmp_path_factory.mktemp("first")) as first,
        Served(tmp_path_factory.mktemp("second")) as second,
    ):
        wires = [tap(each.address) for each in (first, second)]
        check(wires, "daemons.c", SKIFF_ENCRYPT="true")
        assert "(forwarding)" in first.log + second.log
    assert all(is_all_tls(bytes(flow.seen)) for wire in wires for flow in wire.up + wire.down)


def test_a_daemon_says_why_a_worker_ended_but_not_in_the_clear(tap, tmp_path, connect):
    with Served(tmp_path, environment=os.environ | {"SKIFF_ENCRYPT": "true"}) as daemon:
        wire = tap(daemon.address)
        peer = connect(wire)
        os.kill(daemon.newest_worker(), signal.SIGKILL)
        with pytest.raises(ConnectionError, match="ended by SIGKILL"):
            peer.recv(PATIENCE)
    assert all(is_all_tls(bytes(flow.seen)) for flow in wire.down)


def test_two_pods_that_each_talk_to_a_proxy_on_loopback_are_encrypted(spawn):
    def relay_from(here, host, address):
        here.relay = Balancer([address], host)
        return here.relay.address

    client, server = spawn(), spawn()
    host = namespaces.wire(client, server)
    inside = server.call(listen_at, "127.0.0.1", {})
    outside = server.call(relay_from, host, inside)
    assert client.call(write_through_a_tap, outside, {}) == (True, False)
