"""How windows are found, how long they live, and how long their memory is held."""

import gc
import random
import weakref

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.arrays import BULK, assert_same, noise, zeros_in
from support.roles import Client
from support.waiting import blocked

import skiff


def test_a_remote_window_describes_itself(serve):
    name = "r\N{LATIN SMALL LETTER E WITH ACUTE}seau %s {0}"
    grid = serve(np.zeros((3, 5), "float32"), name)
    assert (grid.name, grid.access, grid.device) == (name, "rw", "cpu")
    assert (grid.shape, grid.dtype, grid.nbytes, len(grid)) == ((3, 5), np.float32, 60, 3)


def test_access_defaults_to_reading(listener, spawn):
    assert listener.register(np.zeros(1), "grid").access == "r"
    client = spawn(Client, address=listener.address, window="grid")
    with pytest.raises(PermissionError):
        client.call(lambda here: here.grid.write(np.ones(1)))


def test_a_missing_name_lists_the_others(target, peer):
    target.register(np.zeros(1), "alpha")
    target.register(np.zeros(1), "beta")
    with pytest.raises(KeyError, match=r"gamma.*alpha.*beta"):
        peer.window("gamma")
    assert sorted(peer.window_names()) == ["alpha", "beta"]
    with pytest.raises(KeyError) as caught:
        peer.window("gamma", timeout=0.05)
    assert isinstance(caught.value, TimeoutError)


def test_waiting_for_a_window(target, peer):
    [lookup] = blocked(lambda: peer.window("late", timeout=None))
    target.register(np.arange(3), "late")
    assert lookup.result(PATIENCE)[2] == 2


def test_a_listener_serves_every_peer_and_an_endpoint_only_its_own(memory, target, connect):
    early = connect(target)
    target.accept()
    target.register(np.zeros(2, "int64"))
    target.keep("private", lambda here: here.peer.register(np.ones(1), "private"))
    late = connect(target)
    early.window("grid")[0] = 4
    late.window("grid")[1] = 5
    assert target.contents().tolist() == [4, 5]
    assert early.window("private")[0] == 1
    with pytest.raises(KeyError):
        late.window("private")


@pytest.mark.skiff_memory_too
def test_the_connecting_side_can_be_the_target(memory, target, peer):
    local = zeros_in(memory, 1000, "int64")
    window = peer.register(local, "inbox", access="w")
    peer.send(b"registered")
    target.accept()

    def deliver(here):
        here.peer.recv()
        here.peer.window("inbox").write(noise(1000), notify=True)

    target.start(deliver)
    window.wait(PATIENCE)
    assert_same(local, noise(1000))


@pytest.mark.skiff_memory_too
def test_registering_leaves_the_array_where_it_is(memory, listener, spawn):
    whole = zeros_in(memory, 3000, "int16")
    address = whole.ctypes.data
    listener.register(whole[1001:2002], "grid", access="rw")
    client = spawn(Client, address=listener.address, window="grid")
    whole[1001] = 7
    assert client.call(lambda here: here.grid[0]) == 7
    client.call(lambda here: here.grid.write(np.ones(1001, "int16")))
    assert whole.ctypes.data == address
    assert np.flatnonzero(whole).tolist() == list(range(1001, 2002))


def test_a_window_outlives_its_handle_and_its_array(serve, target):
    grid = serve(noise(BULK // 8))
    target.call(lambda here: (here.arrays.clear(), here.windows.clear(), gc.collect()))
    assert_same(grid.read(), noise(BULK // 8))


def test_many_windows(memory, target, connect):
    def register_all(here):
        for number in range(300):
            array = zeros_in(here.memory, 1, "int64")
            array[0] = number
            here.listener.register(array, str(number))

    early = connect(target)
    target.call(register_all)
    for peer in (early, connect(target)):
        assert [peer.window(str(number))[0] for number in range(300)] == list(range(300))


@pytest.mark.soak("rdma")
def test_windows_come_and_go_in_any_order(listener, connect):
    draw, rows, windows = random.Random(0), np.arange(1500).reshape(-1, 1), {}
    early = connect(listener)
    for _ in range(2):
        for number in draw.sample(sorted(set(range(len(rows))) - set(windows)), 1000):
            windows[number] = listener.register(rows[number], str(number))
        stale = {number: early.window(str(number)) for number in draw.sample(sorted(windows), 700)}
        for number, remote in stale.items():
            windows.pop(number).close(PATIENCE)
            with pytest.raises(skiff.ClosedError):
                remote.read()
    for peer in (early, connect(listener)):
        assert peer.window_names() == [str(number) for number in windows]
        assert [peer.window(str(number))[0] for number in windows] == list(windows)


@pytest.mark.soak
def test_a_hundred_thousand_windows(connect):
    with skiff.listen(transport="tcp") as listener:
        for number, row in enumerate(np.arange(100_000).reshape(-1, 1)):
            listener.register(row, f"{number:0200}")
        peer = connect(listener)
        assert peer.window(f"{99_999:0200}")[0] == 99_999
        with pytest.raises(skiff.MissingWindowError) as caught:
            peer.window("none")
    assert len(str(caught.value)) < 600


def test_a_closed_handle_stays_dead_when_its_name_is_used_again(serve, target, peer):
    old = serve(np.zeros(4))
    target.call(lambda here: here.windows["grid"].close())
    with pytest.raises(KeyError):
        peer.window("grid")
    new = serve(np.ones(4))
    with pytest.raises(skiff.ClosedError):
        old[0] = 9
    assert new.read().tolist() == [1, 1, 1, 1]


def test_closing_waits_for_transfers_already_issued(serve, target):
    grid = serve(np.zeros(2 * BULK))
    request = grid.post_write(np.ones(2 * BULK), op="sum")
    target.call(lambda here: here.windows["grid"].close(timeout=PATIENCE))
    assert target.holds_only(1)
    request.wait()


@pytest.mark.skiff_memory_too
def test_nothing_lands_after_close_returns(memory, target, spawn):
    target.register_full(BULK // 8, 0)
    client = spawn(Client, address=target.address, window="grid")

    def write_until_refused(here):
        while True:
            here.grid.write(np.ones(BULK // 8, "int64"), notify=True)

    def close_and_clear(here):
        here.windows["grid"].wait(PATIENCE)
        here.windows["grid"].close(timeout=PATIENCE)
        here.arrays["grid"][...] = 0

    client.start(write_until_refused)
    target.call(close_and_clear)
    with pytest.raises(skiff.ClosedError):
        client.result()
    assert target.holds_only(0)


@pytest.mark.parametrize("owner", ["window", "endpoint", "listener"])
def test_closing_releases_the_array(listener, spawn, owner):
    client = spawn(Client, address=listener.address)
    with listener.accept(PATIENCE) as peer:
        array = np.zeros(10)
        held = weakref.ref(array)
        window = (peer if owner == "endpoint" else listener).register(array, "grid")
        client.keep("grid", lambda here: here.peer.window("grid"))
        del array
        assert held() is not None
        {"window": window, "endpoint": peer, "listener": listener}[owner].close()
        assert window.closed
        assert eventually(lambda: held() is None)
        with pytest.raises(ConnectionError):
            client.call(lambda here: eventually(lambda: here.grid[0] != 0, timeout=1))
