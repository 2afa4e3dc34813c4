"""A triggered chain sees each notified write exactly once."""

import contextlib

import numpy as np
import pytest
from support import PATIENCE, PEER_TIMEOUT, SHRINK, eventually
from support.roles import Client, Target

import skiff

ADD = ("int64_t* total, const int64_t* x", "total[i] += x[i];")
COPY = ("int64_t* y, const int64_t* x", "y[i] = x[i];")
TURNS = 200 // SHRINK


@pytest.fixture(scope="module")
def kernel_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture
def node(transport, spawn, kernel_cache):
    return lambda memory="user": spawn(
        Target, memory=memory, allow_kernels=True, kernel_cache=str(kernel_cache)
    )


def windows(target, peer, names, count=3):
    for name in names.split():
        target.register_full(count, 0, name=name)
    return [peer.window(name, PATIENCE) for name in names.split()]


def send(inbox, numbers, way="blocking"):
    for number in numbers:
        values = np.full(inbox.size, number)
        if way == "in parts":
            inbox[:1] = number
            inbox.write(values[1:], at=np.s_[1:])
            inbox.notify()
        else:
            (inbox.post_write if way == "posted" else inbox.write)(values, notify=True)


@pytest.mark.not_in_guest
@pytest.mark.skiff_memory_too
@pytest.mark.parametrize(
    ("way", "count"), [("blocking", 3), ("posted", 3), ("posted", 40_000), ("in parts", 3)]
)
def test_one_writer(memory, node, connect, way, count):
    target = node(memory)
    peer = connect(target)
    inbox, total = windows(target, peer, "inbox total", count)
    chain = peer.chain().wait(inbox).launch(skiff.Kernel(*ADD), total, inbox).leave(times=TURNS)
    send(inbox, range(TURNS), way)
    assert chain.join(timeout=PATIENCE) == TURNS
    assert target.holds_only(sum(range(TURNS)), "total")


def test_writers_that_came_before_and_after_it(node, connect, spawn):
    """A forward needs no compiler, and sums as well."""
    target = node("skiff")
    peer, total = connect(target), np.zeros(3, "int64")
    (inbox,) = windows(target, peer, "inbox")
    writers = [spawn(Client, address=target.address, window="inbox")]
    chain = peer.chain().wait(inbox).forward(inbox, peer.register(total, "total", "rw"), op="sum")
    chain.leave(times=3 * TURNS)
    writers.append(spawn(Client, address=target.address, window="inbox"))
    for writer in writers:
        writer.start(lambda here: send(here.grid, range(TURNS)))
    send(inbox, range(TURNS), "posted")
    assert chain.join(timeout=3 * PATIENCE) == 3 * TURNS
    assert (total == 3 * sum(range(TURNS))).all()


@pytest.mark.not_in_guest
def test_chains_and_kernels_that_feed_it(node, connect):
    target, copy = node(), skiff.Kernel(*COPY)
    peer, other = connect(target), connect(target)
    first, second, middle, total = windows(target, peer, "first second middle total")
    chain = peer.chain().wait(middle).launch(skiff.Kernel(*ADD), total, middle)
    chain.leave(times=3 * TURNS)
    for inbox in (first, second):
        peer.chain().wait(inbox).launch(copy, middle, inbox).notify(middle).leave(times=TURNS)
    ones, far_middle = windows(target, other, "ones")[0], other.window("middle")
    ones[...] = 1
    posted = other.chain().launch(copy, far_middle, ones).notify(far_middle)
    for turn in range(TURNS):
        posted.post()
        send(first, [turn], "posted")
        send(second, [10 * turn], "posted")
    assert chain.join(timeout=PATIENCE) == 3 * TURNS
    assert target.holds_only(11 * sum(range(TURNS)) + TURNS, "total")


def test_a_ring_in_which_every_window_is_full(node, connect):
    targets = [node() for _ in range(3)]
    peers = [connect(target) for target in targets]
    slots = [windows(*pair, "slot")[0] for pair in zip(targets, peers, strict=True)]
    triggers = [windows(*pair, "trigger")[0] for pair in zip(targets, peers, strict=True)]
    chains = []
    for rank, (peer, slot, trigger) in enumerate(zip(peers, slots, triggers, strict=True)):
        send(slot, [rank])
        chains.append(peer.chain().wait(trigger).wait(slot).forward(slot, slots[(rank + 1) % 3]))
        chains[-1].leave(times=5)
    for trigger in triggers * 4:
        trigger.notify()
    assert [chain.join(4, PATIENCE) for chain in chains] == [4] * 3
    assert [slot[0] for slot in slots] == [2, 0, 1]


def test_a_chain_that_waits_for_two_halves(node, connect):
    target = node()
    peer, total = connect(target), np.zeros(2, "int64")
    (inbox,) = windows(target, peer, "inbox", 2)
    chain = peer.chain().wait(inbox).wait(inbox)
    chain.forward(inbox, peer.register(total, "total", "rw"), op="sum").leave(times=TURNS)
    for number in range(2 * TURNS):
        inbox.post_write(np.array(number), at=number % 2, notify=True)
    chain.join(timeout=PATIENCE)
    assert total.tolist() == [sum(range(half, 2 * TURNS, 2)) for half in (0, 1)]


@pytest.mark.parametrize("ending", ["chain", "endpoint", "reinstalled"])
def test_an_ending_loses_no_write_that_has_landed(node, connect, ending):
    target, third = node(), node()
    total = windows(third, connect(third), "total")[0]
    target.register_full(3, 0, name="inbox")
    for _ in range(5):
        peer = connect(target)
        inbox = peer.window("inbox", PATIENCE)
        chain = peer.chain().wait(inbox).forward(inbox, total, op="sum").leave()
        send(inbox, [1, 10], "posted")
        if ending == "reinstalled":
            chain.leave()
        send(inbox, [100])
        (peer if ending == "endpoint" else chain).close()
    assert third.holds_only(5 * 111, "total")


def test_a_chain_that_uses_the_memory_through_another_window(node, connect):
    target = node()
    peer, total = connect(target), np.zeros(3, "int64")
    (whole,) = windows(target, peer, "whole")
    target.keep("part", lambda here: here.listener.register(here.arrays["whole"][:2], "part", "w"))
    part = peer.window("part", PATIENCE)
    chain = peer.chain().wait(part).forward(whole, peer.register(total, "total", "rw"), op="sum")
    chain.leave(times=TURNS)
    send(part, range(TURNS), "posted")
    chain.join(timeout=PATIENCE)
    assert total[0] == sum(range(TURNS))


@pytest.fixture
def stuck(node, connect):
    """A chain that has a write to `inbox`, and does not use it until `trigger` is notified."""
    target = node("skiff")
    peer = connect(target)
    inbox, trigger = windows(target, peer, "inbox trigger")
    ours = peer.register(np.zeros(3, "int64"), "ours", "w")
    chain = peer.chain().wait(inbox).wait(trigger).forward(inbox, ours).leave()
    send(inbox, [1])
    return target, inbox, trigger, chain


def test_a_write_that_is_held_back_can_time_out(stuck):
    target, inbox, trigger, chain = stuck
    with pytest.raises(TimeoutError, match="held back until a triggered chain"):
        inbox.write(np.full(3, 2), notify=True, timeout=0.05)
    assert inbox[0] == 1
    trigger.notify()
    assert chain.join(1, PATIENCE) == 1
    send(inbox, [3])
    assert target.holds_only(3, "inbox")


@pytest.mark.parametrize("ending", ["chain", "window"])
def test_closing_lets_a_write_that_is_held_back_go(stuck, ending):
    target, inbox, _, chain = stuck
    request = inbox.post_write(np.full(3, 2))
    with pytest.raises(TimeoutError):
        request.wait(0.05)
    if ending == "chain":
        chain.close(PATIENCE)
    else:
        target.call(lambda here: here.windows["inbox"].close(PATIENCE))
    request.wait(PATIENCE)
    assert target.holds_only(2, "inbox")


def test_a_writer_that_dies_while_it_waits_holds_nobody_up(stuck, spawn):
    target, inbox, trigger, chain = stuck
    writer = spawn(Client, address=target.address, window="inbox")

    def post(here):
        with contextlib.suppress(TimeoutError):
            here.grid.post_write(np.full(3, 2), notify=True).wait(0.05)

    writer.call(post)
    writer.freeze()
    trigger.notify()
    assert chain.join(1, PATIENCE) == 1  # so the frozen writer has the lock
    request = inbox.post_write(np.full(3, 3))
    writer.kill()
    request.wait(PATIENCE)
    assert eventually(lambda: target.holds_only(3, "inbox"))


def test_closing_an_endpoint_gives_up_on_a_write_that_stays_held_back(stuck, connect):
    peer = connect(stuck[0], peer_timeout=PEER_TIMEOUT)
    peer.window("inbox", PATIENCE).post_write(np.full(3, 2))
    with pytest.raises(TimeoutError, match="held back until a triggered chain"):
        peer.close()
