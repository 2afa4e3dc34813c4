"""Addresses, keys, and unauthenticated clients on a listener's port."""

import contextlib
import socket
import ssl
import stat
import struct
from types import SimpleNamespace

import numpy as np
import pytest
from support import IN_GUEST, PATIENCE, SLOWNESS, network
from support.arrays import noise
from support.keys import new_key
from support.network import dial
from support.roles import Target
from support.waiting import in_thread

import skiff


def assert_serves(target, connect):
    assert connect(target).window("grid").reduce("sum") == 6


@pytest.fixture
def serving(target):
    target.register(np.arange(4))
    return target


@pytest.mark.parametrize("address", ["127.0.0.1:0", "127.0.0.2:0", "[::1]:0", "localhost:0"])
def test_a_listeners_address_can_be_dialled(transport, spawn, connect, address):
    target = spawn(Target, address=address)
    data = noise(1 << 19)
    target.register(np.zeros_like(data))
    peer = connect(target)
    peer.window("grid").write(data)
    assert peer.transport == transport
    assert np.array_equal(target.contents(), data)
    assert target.address.startswith(address[:-1]) or address == "localhost:0"


def test_listeners_bind_loopback_unless_told_otherwise():
    for arguments in ((), (":0",)):
        with skiff.listen(*arguments) as listener:
            assert listener.address.startswith("127.0.0.1:")


def test_a_port_in_use_and_free_again(listener, connect):
    address = listener.address
    with pytest.raises(OSError, match=address):
        skiff.listen(address)
    connect(listener)
    listener.close()
    with skiff.listen(address) as again:
        connect(again).send(b"hello")
        with again.accept(PATIENCE) as peer:
            assert peer.recv(PATIENCE) == b"hello"


def test_nobody_listening(transport):
    with (
        network.nobody_listening() as address,
        pytest.raises(ConnectionRefusedError, match=address),
    ):
        skiff.connect(address)


def test_a_server_that_is_not_skiff(transport):
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempt = in_thread(skiff.connect, network.address_of(server))
        with server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            with pytest.raises(ConnectionError):
                attempt.result(PATIENCE)


def test_accept_takes_clients_in_turn(listener, connect):
    with pytest.raises(TimeoutError):
        listener.accept(timeout=0)
    for number in range(5):
        client = connect(listener)
        client.send(bytes([number]))
        client.fence()
    for number in range(5):
        with listener.accept(PATIENCE) as peer:
            assert peer.recv(PATIENCE) == bytes([number])


def test_an_accepted_endpoint_outlives_its_listener(target, peer):
    target.accept()
    target.call(lambda here: (here.listener.close(), here.peer.send(b"still open")))
    assert peer.recv(PATIENCE) == b"still open"


def test_many_clients_at_once(serving, connect):
    count = 8 if IN_GUEST else 24  # the guest has no memory for more UCX contexts
    attempts = [in_thread(assert_serves, serving, connect) for _ in range(count)]
    for attempt in attempts:
        attempt.result(PATIENCE * SLOWNESS)


def test_processes_that_start_together_agree_on_a_private_key(transport, home, spawn, connect):
    processes = [spawn(side=network.NEAR) for _ in range(4)]
    for process in processes:
        process.start(lambda here: vars(here).setdefault("listener", skiff.listen()).address)
    for process in processes:
        assert connect(SimpleNamespace(address=process.result())).transport == transport
    [key] = (home / ".config/skiff").iterdir()
    assert (key.name, stat.S_IMODE(key.stat().st_mode)) == ("key", 0o600)


def test_a_wrong_key_is_refused_with_the_remedy(serving, connect, tmp_path):
    other = new_key(tmp_path / "other-key")
    for _ in range(3):
        with pytest.raises(skiff.AuthenticationError, match=r"(?i)copy") as caught:
            connect(serving, key_file=other)
    assert str(other) in str(caught.value)
    assert isinstance(caught.value, PermissionError) and isinstance(caught.value, ConnectionError)
    with pytest.raises(TimeoutError):
        serving.call(lambda here: here.listener.accept(timeout=0))
    assert_serves(serving, connect)


def test_there_is_no_way_in_without_a_key(serving, connect):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with dial(serving.address) as raw, pytest.raises((ssl.SSLError, ConnectionError)):
        context.wrap_socket(raw)
    assert_serves(serving, connect)


JUNK = [
    b"",
    b"GET / HTTP/1.1\r\n\r\n",
    b"\x16",
    b"\x16\x03\x01\xff\xff" + bytes(100),
    bytes(24),
    *(noise(size, "uint8", size).tobytes() for size in (23, 24, 25, 100_000)),
]


@pytest.mark.parametrize("leaving", ["stays", "closes", "resets"])
def test_junk_never_stops_the_next_client(serving, connect, leaving):
    with contextlib.ExitStack() as stack:
        for junk in JUNK:
            raw = stack.enter_context(dial(serving.address))
            with contextlib.suppress(ConnectionError):
                raw.sendall(junk)
            if leaving == "resets":
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if leaving != "stays":
                raw.close()
            assert_serves(serving, connect)


def test_silence_never_stops_the_next_client(serving, connect):
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(dial(serving.address))
        assert_serves(serving, connect)


def test_a_silent_unauthenticated_client_is_dropped(transport, spawn):
    with dial(spawn(Target, peer_timeout=0.2).address) as raw:
        assert raw.recv(1) == b""
