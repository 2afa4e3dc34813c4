"""Operations on an endpoint take effect in the order issued, whatever path each one takes."""

import numpy as np
import pytest
from support import PATIENCE, SHRINK
from support.arrays import BULK, MIB, assert_same, noise, zeros_in

SIZES = [1, 5000, BULK]


@pytest.mark.parametrize("count", SIZES)
def test_writes_fused_operations_and_reads(serve, target, peer, count):
    grid = serve(np.zeros(count, "int64"))
    three, reads = np.full(count, 3), []
    for turn in range(4):
        grid.post_write(np.full(count, turn))
        grid.post_write(three, op="sum")
        reads.append((grid.post_read(), turn + 3))
        grid.post_write(three, op="prod")
        reads.append((grid.post_read(), (turn + 3) * 3))
    grid.post_write(three)
    peer.fence()
    for request, expected in reads:
        assert (request.wait(timeout=0) == expected).all()
    assert target.holds_only(3)


@pytest.mark.skiff_memory_too
def test_a_small_operation_does_not_overtake_a_large_one(serve, target):
    grid, ones = serve(np.zeros(2 * BULK, "int64")), np.ones(2 * BULK, "int64")
    for op in (None, "sum"):
        grid.post_write(ones, op=op)
        grid[-1] = 10
        assert target.call(lambda here: here.arrays["grid"][-2:].tolist()) == [2 if op else 1, 10]
    grid.post_write(ones, op="sum")
    assert grid[-1] == 11
    grid.post_write(ones)
    assert grid.fetch_add(5, at=-1) == 1
    grid.post_write(ones)
    assert grid.reduce("sum") == ones.size


def test_a_write_does_not_overtake_a_read(serve):
    data = noise(2 * BULK)
    grid = serve(data)
    request = grid.post_read()
    grid[-1] = 0
    assert_same(request.wait(), data)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("signal_by", ["message", "notification", "flag"])
def test_data_is_there_when_the_signal_after_it_arrives(serve, target, peer, count, signal_by):
    turns = 4
    grid = serve(np.zeros((turns, count), "int64"))
    flag = serve(np.zeros(1, "int64"), "flag")
    target.accept()

    def watch(here):
        seen = []
        for turn in range(turns):
            if signal_by == "message":
                here.peer.recv(PATIENCE)
            elif signal_by == "notification":
                here.windows["flag"].wait(PATIENCE)
            else:
                while here.arrays["flag"][0] <= turn:
                    pass
            row = here.arrays["grid"][turn]
            seen.append(row[-1] == 1 and (row == 1).all())
        return seen

    target.start(watch)
    ones = np.ones(count, "int64")
    for turn in range(turns):
        grid.post_write(ones, at=turn, op="sum" if turn % 2 else None)
        if signal_by == "message":
            peer.send(b"look")
        else:
            flag.post_write(np.array([turn + 1]), notify=signal_by == "notification")
    assert target.result() == [True] * turns


def test_a_message_is_there_before_a_later_write(serve, target, peer):
    flag = serve(np.zeros(1, "int64"))
    target.accept()

    def watch(here):
        while not here.arrays["grid"][0]:
            pass
        return here.peer.recv(timeout=0)

    target.start(watch)
    peer.send(bytes(MIB))
    flag[0] = 1
    assert target.result() == bytes(MIB)


@pytest.mark.skiff_memory_too
def test_both_sides_post_large_transfers_at_each_other(memory, target, peer):
    count, turns = 2 * BULK, 3

    def exchange(endpoint, seed):
        endpoint.register(zeros_in(memory, count, "int64"), "mine", access="rw")
        theirs, data = endpoint.window("mine", timeout=PATIENCE), noise(count, seed=seed)
        reads = []
        for _ in range(turns):
            theirs.post_write(data, op="sum")
            reads.append(theirs.post_read())
            theirs.post_write(data)
        endpoint.fence()
        endpoint.send(b"done")
        endpoint.recv(PATIENCE)
        expected = [data] + [data + data] * (turns - 1)
        return [np.array_equal(read.wait(), e) for read, e in zip(reads, expected, strict=True)]

    target.accept()
    target.start(lambda here: exchange(here.peer, 1))
    assert exchange(peer, 2) == [True] * turns
    assert target.result() == [True] * turns


@pytest.mark.parametrize("count", [1, 254, 255])
def test_a_burst_of_small_operations(serve, target, count):
    """Long enough to wake the owner's thread, which then makes some of the copies."""
    grid, out, turns = serve(np.zeros(count, "int64")), np.empty(count, "int64"), 3000 // SHRINK
    values = np.arange(turns)[:, None] + np.arange(count)
    for turn in range(turns):
        grid.write(values[turn], notify=True)
        if turn % 100 == 0:
            grid.post_write(values[turn], op="sum")
        grid.read(out=out)
        assert out[-1] == values[turn, -1] * (1 if turn % 100 else 2)
    assert_same(target.contents(), values[-1])

    def take_notifications(here):
        for _ in range(turns):
            here.windows["grid"].wait(timeout=0)
        with pytest.raises(TimeoutError):
            here.windows["grid"].wait(timeout=0)

    target.call(take_notifications)


def test_a_freeze_in_a_burst_brings_no_old_value_back(serve, target):
    grid = serve(np.zeros(1, "int64"))
    for turn in range(10):
        for value in range(200):
            grid[0] = value
        target.freeze()
        last = grid.post_write(np.array([-turn]))
        target.thaw()
        last.wait(timeout=PATIENCE)
        assert grid.reduce("sum") == -turn


def test_a_long_run_of_small_posts_takes_effect_in_order(target, peer):
    shapes = {"narrow": (64, 1), "wide": (64, 100)}
    models = {name: np.zeros(shape, "int64") for name, shape in shapes.items()}
    for name, model in models.items():
        target.register(model, name)
    grids = {name: peer.window(name) for name in shapes}
    random = np.random.default_rng(0)
    name, reads = "narrow", []
    for step, (choice, at) in enumerate(random.integers(64, size=(4000 // SHRINK, 2)).tolist()):
        row = np.full(shapes[name][1], step)
        if choice == 0:
            name = "wide" if name == "narrow" else "narrow"
        elif choice == 1:
            reads.append((grids[name].post_read(at), models[name][at].tolist()))
        elif choice == 2:
            grids[name].post_write(row, at, op="sum")
            models[name][at] += row
        else:
            grids[name].post_write(row, at)
            models[name][at] = row
    peer.fence()
    assert all(read.wait().tolist() == expected for read, expected in reads)
    for name, model in models.items():
        assert_same(target.contents(name), model)


def count_up(here):
    """Stores ever higher numbers in `grid`, each of them in `version` first."""
    grid, version, stop = (here.arrays[name] for name in ("grid", "version", "stop"))
    while not stop[0]:
        version[0] += 1
        grid[...] = version[0]


@pytest.mark.parametrize("count", [40_000, BULK, 2 * BULK])
@pytest.mark.parametrize("way", ["chain", "posted"])
def test_a_small_read_does_not_overtake_a_large_one(serve, target, peer, count, way):
    grid = serve(np.zeros(count, "int64"))
    version, stop = (serve(np.zeros(1, "int64"), name) for name in ("version", "stop"))
    chain = peer.chain().read(version).read(grid).read(version)
    target.start(count_up)
    seen = set()
    while len(seen) < 20 // SHRINK + 1:
        if way == "chain":
            before, values, after = chain.run()
        else:
            requests = [window.post_read() for window in (version, grid, version)]
            before, values, after = (request.wait() for request in requests)
        # An element that was torn between two numbers is told by its lowest byte.
        if before[0] >> 8 == after[0] >> 8 and before[0] & 255:
            assert before[0] - 1 <= values.min() and values.max() <= after[0]
        seen.add(int(after[0]))
    stop[0] = 1
    target.result()
