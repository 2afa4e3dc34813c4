"""A peer that has the key and breaks a limit is cut off, in bounded memory, and harms no other."""

import contextlib
import functools
import itertools
import random
import re
import socket
import struct

import numpy as np
import pytest
from support import PATIENCE, eventually, kernel
from support.arrays import MIB
from support.roles import Target

import skiff

WRITE, READ, REDUCE = 1, 2, 3
RESPONSE, FRAGMENT, CREDIT, ANNOUNCE, DEREGISTER = 32, 34, 36, 37, 38
FENCE_PEER, DEFINE, CANCEL_CHAIN, STRIPES = 40, 42, 43, 50
SUM, INT64 = 1, 4


def frame(kind, offset=0, length=0, extension=b"", op=0, element=0, claimed=None):
    size = len(extension) if claimed is None else claimed
    return struct.pack("<BBBBIQQQ", kind, 0, op, element, size, offset, length, 0) + extension


def announcement(offset, padding=0):
    fixed_part = struct.pack("<6IQQq", 3, 1, 1, 1, 1, 0, 0, 0, 1)
    return frame(ANNOUNCE, offset, 0, fixed_part + bytes(2 + padding))


def repeating(times):
    """A layout that covers one element again and again."""
    return struct.pack("<QIIQq", 8, 1, 0, times, 0)


def scattered(blocks):
    return struct.pack("<QII", 8, 0, blocks) + bytes(8 * blocks)


def kernel_definition(size):
    parts = [b"int* x\0", b"big\0", b"", b" " * size + b"\0"]
    return struct.pack("<5I", 4, *map(len, parts)) + b"".join(parts)


# Each gives the nth piece of an endless stream, and the reason for which it must be cut off.
ABUSES = {
    "extension": (lambda grid, n: frame(WRITE, claimed=258 * MIB), "an oversized frame"),
    "reason": (lambda grid, n: frame(RESPONSE, claimed=8193), "an oversized frame"),
    "dimensions": (
        lambda grid, n: frame(READ, grid, 8, struct.pack("<QII", 8, 33, 0) + bytes(16 * 33)),
        "a malformed layout",
    ),
    "message": (lambda grid, n: frame(FRAGMENT, 1 << 40), "1 TiB"),
    "credit": (lambda grid, n: frame(FRAGMENT, 1024, 1024) + bytes(1024), "beyond its credit"),
    "unanswered": (lambda grid, n: frame(READ, grid, MIB), "too many requests"),
    "slot": (lambda grid, n: frame(DEFINE, 257, extension=b"x"), "a malformed kernel"),
    "windows": (lambda grid, n: announcement(n, 4000), "peer_memory"),
    "releases": (lambda grid, n: announcement(n) + frame(DEREGISTER, n), "peer_memory"),
    "fences": (lambda grid, n: frame(FENCE_PEER), "peer_memory"),
    "cancellations": (lambda grid, n: frame(CANCEL_CHAIN, n), "peer_memory"),
    "layouts": (lambda grid, n: frame(READ, grid, 8 << 14, scattered(1 << 14)), "peer_memory"),
    "kernels": (
        lambda grid, n: frame(DEFINE, 1 + n, extension=kernel_definition(MIB)),
        "peer_memory",
    ),
}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def target(tap, spawn, log, request):
    peer_memory = getattr(request, "param", "8MiB")
    target = spawn(Target, peer_memory=peer_memory, log_level="error", log_file=log)
    target.register_full(MIB // 8, 1)
    return target


@pytest.fixture
def wire(tap, target, connect):
    """Whose client has been let in, and whose link is now ours to write."""
    wire = tap(target.address)
    connect(wire).window("grid")
    return wire


def grid_at(wire):
    """The offset in the listener's announcement."""
    found = re.search(rb"%c\0{3}..\0\0(.{7}[\x60-\x7f])" % ANNOUNCE, wire.down[0].seen, re.DOTALL)
    return int.from_bytes(found[1], "little")


def flood(wire, piece):
    with contextlib.suppress(ConnectionError):
        for first in range(0, 300_000, 50):
            wire.inject(b"".join(map(piece, range(first, first + 50))))


@pytest.mark.not_sanitized
@pytest.mark.parametrize("abuse", ABUSES)
def test_past_a_limit(target, wire, log, connect, abuse):
    (piece, reason), grid = ABUSES[abuse], grid_at(wire)
    before = target.call(lambda here: kernel.peak_memory())
    wire.down[0].flowing.clear()
    wire.inject(frame(READ, grid, 1 << 40, repeating(1 << 37)))  # so responses pile up
    flood(wire, functools.partial(piece, grid))
    assert eventually(lambda: reason in log.read_text()), log.read_text()
    assert target.call(lambda here: kernel.peak_memory()) - before < 32 * MIB
    assert connect(target).window("grid").reduce("sum") == MIB // 8


def test_an_oversized_control_record(wire, log):
    wire.up[0].sink.sendall(struct.pack("<I", (1 << 30) + 65) + bytes(65))
    assert eventually(lambda: "a malformed record" in log.read_text())


def test_stripes_that_were_never_opened(wire, log):
    wire.inject(frame(STRIPES, 0b11))
    assert eventually(lambda: "stripes that it has not opened" in log.read_text())


@pytest.mark.parametrize("target", ["1GiB"], indirect=True)
def test_too_many_windows_from_the_peer(wire, log):
    wire.inject(b"".join(map(announcement, range((1 << 18) + 1))))
    assert eventually(lambda: "too many windows" in log.read_text())


@pytest.mark.soak
def test_too_many_windows_of_our_own():
    with skiff.listen() as listener, pytest.raises(MemoryError, match="131072 windows"):
        for count in itertools.count():
            listener.register(b"x", f"{count:06}")
    assert count == 1 << 17


def test_an_endless_reduction_starves_nobody_and_ends_with_its_peer(target, wire, connect):
    wire.inject(frame(REDUCE, grid_at(wire), 1 << 60, repeating(1 << 57), SUM, INT64))
    with connect(target) as other:
        assert other.window("grid").reduce("sum", timeout=PATIENCE) == MIB // 8
    wire.close()
    assert eventually(lambda: not target.holds("endpoints"))


def test_memory_held_for_a_correct_peer_is_counted_and_freed(target, connect):
    peer = connect(target)
    target.accept()
    windows = [peer.register(np.zeros(1), str(at)) for at in range(10)]
    peer.window("grid").read(np.arange(100_000)[::-1])
    assert 0 < target.call(lambda here: here.peer.stats()["kept"]) < MIB
    for window in windows:
        window.close()
    assert eventually(lambda: target.call(lambda here: here.peer.stats()["kept"]) == 0)


def test_a_bad_frame_after_the_peer_has_hung_up_is_still_the_last(target, wire):
    target.freeze()
    wire.inject(20_000 * frame(CREDIT) + frame(RESPONSE, 1, 8) + bytes(8))
    wire.up[0].sink.shutdown(socket.SHUT_WR)
    target.thaw()
    assert eventually(lambda: not target.holds("endpoints"))


def test_random_frames_harm_nobody(tap, spawn, connect):
    """tools/fuzz does this at length."""
    target = spawn(Target)
    target.register(np.arange(64), access="r")
    for seed in range(40):
        draw, wire = random.Random(seed), tap(target.address)
        connect(wire).window("grid")
        grid = grid_at(wire)
        wire.down[0].flowing.clear()
        with contextlib.suppress(ConnectionError):
            for _ in range(50):
                kind = draw.choice([*range(1, 8), *range(1, 8), *range(11, 16), *range(32, 45)])
                extension = draw.choice(
                    [b"", b"", repeating(draw.randrange(9)), draw.randbytes(48)]
                )
                length, op = draw.choice([0, 8, 64, 1 << 63]), draw.randrange(3)
                header = frame(kind, grid + draw.randrange(-8, 600), length, extension, op, INT64)
                wire.inject(header + bytes(length % 100 * (kind == WRITE)))
        wire.close()
    assert eventually(lambda: not target.holds("endpoints"))
    assert connect(target).window("grid").read().tolist() == [*range(64)]
