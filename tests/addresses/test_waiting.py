"""connect(wait=True)."""

import asyncio
import socket
from pathlib import Path

import pytest
from support import PATIENCE, network
from support.commands import assert_quiet
from support.compiler import built
from support.waiting import blocked, ended_by_ctrl_c

import skiff


@pytest.fixture(params=["blocking", "asyncio"])
def waiting(request):
    def connect(address, timeout=PATIENCE, **settings):
        if request.param == "blocking":
            return skiff.connect(address, timeout, wait=True, **settings)
        return asyncio.run(skiff.connect_async(address, timeout, wait=True, **settings))

    return connect


def test_a_socket_file_that_comes_late(waiting, socket_address):
    [attempt] = blocked(lambda: waiting(socket_address))
    with skiff.listen(socket_address) as listener, attempt.result(PATIENCE):
        assert listener.stats()["total_peers"] == 1


def test_a_proxy_that_hangs_up_until_the_listener_is_there(waiting):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = network.address_of(proxy)
        [attempt] = blocked(lambda: waiting(address))
        proxy.accept()[0].close()
    with skiff.listen(address) as listener, attempt.result(PATIENCE):
        assert listener.stats()["total_peers"] == 1


def test_the_timeout_gives_the_last_cause(waiting):
    with network.nobody_listening() as address:
        with pytest.raises(TimeoutError, match=f"{address}: nothing is listening"):
            waiting(address, 0.3)
        with pytest.raises(TimeoutError):
            waiting(address, 0)


def test_a_wrong_key_is_not_waited_out(waiting, tmp_path, monkeypatch):
    with skiff.listen() as listener:
        monkeypatch.setenv("HOME", str(tmp_path))
        with pytest.raises(skiff.AuthenticationError):
            waiting(listener.address, None)


def test_ctrl_c(waiting):
    with network.nobody_listening() as address, ended_by_ctrl_c():
        waiting(address.replace("127.0.0.1", "localhost"), None)


def test_in_c(socket_address):
    assert_quiet(built(Path(__file__).parents[1] / "c/late_listener.c"), socket_address)
