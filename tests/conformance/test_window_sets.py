"""Windows that are registered, found and closed together."""

import asyncio
import copy

import numpy as np
import pytest
from support import PATIENCE, SHRINK
from support.arrays import assert_same, noise
from support.errors import assert_each_raises
from support.roles import Client

import skiff

once = pytest.mark.parametrize("transport", ["shm"], indirect=True)


def test_a_peer_sees_all_of_a_set_or_none(listener, spawn):
    count = 2000 // SHRINK
    arrays = {str(at): np.zeros(1) for at in range(count)}
    client = spawn(Client, address=listener.address)

    def watch(here):
        counts = []
        while not counts or counts[-1]:
            try:
                counts.append(len(here.peer.windows("set", timeout=0 if counts else PATIENCE)))
            except skiff.MissingWindowError:
                counts.append(0)
            if len(counts) == 1:
                here.peer.send(b"seen")
        return set(counts)

    client.start(watch)
    with listener.register_all(arrays, "set") as windows:
        peer = listener.accept(PATIENCE)
        assert peer.recv(PATIENCE) == b"seen"
        late = spawn(Client, address=listener.address)
        assert late.call(lambda here: [*here.peer.windows("set", timeout=PATIENCE)]) == [*arrays]
    assert client.result() == {count, 0}
    assert windows.closed and all(window.closed for window in windows.values())


@once
def test_an_endpoint_has_sets_too(listener, connect):
    peer = connect(listener)
    owner, arrays = listener.accept(PATIENCE), {"é/x": noise(3), "": noise((2, 2))}
    windows = owner.register_all(arrays, "pólicy", "rw")
    owner.register(np.zeros(1), "pólicy2/x")
    assert (windows.name, [*windows], windows["é/x"].name) == ("pólicy", [*arrays], "pólicy/é/x")
    for remote in (peer.windows("pólicy"), asyncio.run(peer.windows_async("pólicy"))):
        assert [*remote] == [*arrays]
        assert_same(remote[""].read(), arrays[""])
    asyncio.run(windows.close_async())
    with pytest.raises(skiff.MissingWindowError, match=r"pólicy/\.\.\."):
        peer.windows("pólicy")
    with pytest.raises(skiff.WindowTimeoutError):
        asyncio.run(peer.windows_async("pólicy", timeout=0.01))
    owner.close()


@pytest.mark.parametrize("order", [(1, 0, 2), (2, 0, 1), (2, 1, 0)])
@pytest.mark.parametrize("transport", ["shm", "tcp"], indirect=True)
def test_a_transposed_array_keeps_its_meaning(listener, connect, order):
    array = noise((3, 4, 5)).transpose(order)
    listener.register_all({"w": array}, "set", "rw")
    peer = connect(listener)
    window = peer.windows("set")["w"]
    assert window.shape == array.shape
    for at in (..., 1, np.s_[:, [2, 0]], np.s_[::-1, 1:, 2], (0, 1, 2)):
        assert_same(window.read(at), np.asarray(array[at]))
        assert_same(copy.copy(window)[at], np.asarray(array[at]))
        data = noise(array[at].shape, seed=1)
        window.write(data, at)
        assert_same(np.asarray(array[at]), data)
    for out in (np.zeros(array.shape, "int64"), np.zeros_like(array)):
        assert_same(peer.batch().read(window, out=out).run()[0], array)
    with pytest.raises(ValueError, match="transposed"):
        skiff.Kernel("long* x", "x[i] = i;")(window)


@once
def test_one_bad_member_registers_nothing(listener, connect):
    good = np.zeros(4)
    listener.register(good, "set/taken")
    assert_each_raises(
        *(
            (error, words, lambda bad=bad: listener.register_all({"good": good, **bad}, "set"))
            for error, words, bad in [
                (ValueError, "set/taken", {"taken": good}),
                (ValueError, "set/gaps.*gaps", {"gaps": good[::2]}),
                (ValueError, "backwards", {"reversed": good[::-1]}),
                (ValueError, "overlap", {"wide": np.broadcast_to(good, (2, 4))}),
                (ValueError, "255", {"k" * 255: good}),
                (TypeError, "'extra'", {"extra": {}}),
                (TypeError, "keys", {3: good}),
            ]
        ),
        (ValueError, "empty", lambda: listener.register_all({}, "set")),
        (TypeError, "state_dict", lambda: listener.register_all([good], "set")),
    )
    assert connect(listener).window_names() == ["set/taken"]
