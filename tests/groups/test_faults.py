"""Ranks that die, freeze, leave, disagree or never come."""

import asyncio
import os
import signal
import time

import numpy as np
import pytest
from support import A_SECOND, PATIENCE, PEER_TIMEOUT
from support.waiting import ended_by_ctrl_c, in_thread

import skiff
from groups.ranks import Ranks, free_address, try_every_collective


def sum_for_ever(group, count):
    while True:
        assert (group.allreduce(np.ones(count)) == group.size).all()


def assert_all_name(errors, text, kind=ConnectionError):
    assert all(isinstance(error, kind) and text in str(error) for error in errors), errors


@pytest.mark.parametrize(
    ("link", "victim", "count"),
    [("shm", 0, 1), ("shm", 3, 500_000), ("tcp", 1, 1), ("tcp", 4, 500_000)],
)
def test_every_survivor_names_the_rank_that_died(ranks, link, victim, count):
    group = ranks(5, transport=link)
    group.start(sum_for_ever, count)
    time.sleep(0.3)
    group[victim].kill()
    survivors = group.without(victim)
    assert all(process.finished(3 * A_SECOND) for process in survivors)
    assert_all_name(survivors.errors(), f"rank {victim} is lost")
    survivors.start(skiff.Group.barrier)
    assert_all_name(survivors.errors(), f"rank {victim} is lost")


def test_a_rank_that_dies_before_its_first_connection(ranks):
    group = ranks(4)
    group[2].kill()
    group.without(2).start(skiff.Group.barrier)
    assert_all_name(group.without(2).errors(), "rank 2 is lost")


@pytest.mark.parametrize(("link", "victim"), [("shm", 0), ("tcp", 2)])
def test_a_frozen_rank_is_named_after_peer_timeout(ranks, link, victim):
    group = ranks(4, transport=link, peer_timeout=PEER_TIMEOUT)
    group.each(skiff.Group.barrier)
    group[victim].freeze()
    group.without(victim).start(skiff.Group.barrier)
    assert_all_name(group.without(victim).errors(), f"rank {victim} is lost")


def test_a_slow_rank_is_not_a_lost_one(ranks):
    def work(group):
        time.sleep(1.5 * PEER_TIMEOUT * (group.rank == 1))
        return group.allreduce(np.ones(1))[0]

    assert ranks(3, peer_timeout=PEER_TIMEOUT).each(work) == 3 * [3]


@pytest.mark.parametrize("leaver", [0, 2])
def test_a_rank_may_leave_as_soon_as_it_has_finished(ranks, leaver):
    def work(group):
        total = group.allreduce(np.ones(200_000))
        if group.rank == leaver:
            group.close()
        return total.min()

    group = ranks(4)
    assert group.each(work) == 4 * [4]
    group.without(leaver).start(skiff.Group.barrier)
    assert_all_name(group.without(leaver).errors(), f"rank {leaver} has left")


def test_a_mismatch_names_the_ranks_and_changes_nothing(ranks):
    def work(group, other_call):
        array = np.ones((2, 30_000))
        try:
            other_call(group, array) if group.rank == 3 else group.allreduce(array)
        finally:
            assert (array == 1).all()

    group = ranks(5)
    for other_call, text in [
        (lambda group, array: group.allreduce(array, "max"), "allreduce by max"),
        (lambda group, array: group.allreduce(array.reshape(-1, 2)), "float64 [30000, 2]"),
        (lambda group, array: group.allreduce(array[0, :1]), "float64 [1]"),
        (lambda group, array: group.allreduce(array.view("int64")), "int64 [2, 30000]"),
        (lambda group, array: group.broadcast(array, 1), "broadcast from rank 1"),
        (lambda group, array: group.barrier(), "barrier"),
    ]:
        group.start(work, other_call)
        errors = group.errors()
        assert_all_name(errors, "rank 3 called", ValueError)
        assert_all_name(errors, text, ValueError)
    assert len(set(group.each(try_every_collective, 40_001))) == 1


@pytest.fixture
def with_one_other(spawn):
    """This process as rank 0, and the process of rank 1."""
    address, other = free_address(), spawn()
    other.start(lambda here: setattr(here, "group", skiff.Group(1, 2, address)))
    with skiff.Group(0, 2, address, PATIENCE) as group:
        other.result()
        yield group, Ranks([other])


def test_a_timeout_names_the_late_rank_and_ends_the_group(with_one_other):
    group, other = with_one_other
    with pytest.raises(TimeoutError, match="waiting for rank 1"):
        group.barrier(timeout=0.2)
    other.start(sum_for_ever, 1)
    assert_all_name(other.errors(), "rank 0 timed out in barrier")


@pytest.mark.soak
def test_what_is_stored_after_a_timeout_is_nobodys_result(ranks):
    def time_out_and_overwrite(here):
        array = np.ones(40_000)
        with pytest.raises(TimeoutError):
            here.group.broadcast(array, timeout=1)
        array[:] = 2
        here.array = array

    group = ranks(2, transport="tcp")
    group.each(skiff.Group.barrier)
    root, reader = group
    reader.start(lambda here: here.group.broadcast(np.zeros(40_000)).max())
    # They take turns, until the reader has asked for the array and the root has answered.
    for turn in range(5):
        time.sleep(0.1)
        group[1 - turn % 2].freeze()
        group[turn % 2].thaw() if turn else root.start(time_out_and_overwrite)
    root.result()
    reader.thaw()
    assert_all_name(group.without(0).errors(), "rank 0 timed out in broadcast")


def test_a_rank_succeeds_only_if_all_have_finished_reading(ranks):
    def work(here):
        return here.group.broadcast(np.zeros(40_000), timeout=1 if here.group.rank == 0 else None)

    group = ranks(3, transport="tcp")
    group.each(try_every_collective, 40_000)
    group[1].start(work)
    time.sleep(0.2)
    group[1].freeze()
    for process in group.without(1):
        process.start(work)
    assert_all_name(group.without(1).errors(), "rank 0 timed out in broadcast", OSError)


def keep_signalling(_here):
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)


@pytest.mark.parametrize("link", ["shm", "tcp"])
def test_handled_signals_change_nothing(spawn, link):
    group = Ranks(spawn() for _ in range(3))
    for process in group:
        process.call(keep_signalling)
    for count in (1, 200_001):
        assert len(set(group.form(transport=link).each(try_every_collective, count))) == 1
    group.form(transport=link)[2].kill()
    group.without(2).start(skiff.Group.barrier)
    assert_all_name(group.without(2).errors(), "rank 2 is lost")


def test_handled_signals_do_not_hide_a_rank_that_never_connects(spawn):
    group = Ranks(spawn() for _ in range(2)).form()
    group[0].call(keep_signalling)
    group[0].start(lambda here: here.group.barrier())
    time.sleep(0.1)
    group[1].kill()
    assert_all_name(group.without(1).errors(), "rank 1 is lost")


def test_ctrl_c_ends_a_collective(with_one_other):
    with ended_by_ctrl_c():
        with_one_other[0].allreduce(np.ones(100_000))


def test_a_cancelled_task_ends_its_collective(with_one_other):
    group, _ = with_one_other

    async def cancel_twice():
        task = asyncio.create_task(group.barrier_async())
        for _ in range(2):
            await asyncio.sleep(0.02)
            task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_twice())
    with pytest.raises(ConnectionError, match="rank 0 was interrupted"):
        group.barrier()


def test_one_call_at_a_time_and_closing_ends_it(with_one_other):
    group, _ = with_one_other
    waiting = in_thread(group.barrier)
    time.sleep(0.3)
    with pytest.raises(OSError, match="one call at a time"):
        group.barrier()
    group.close()
    with pytest.raises(skiff.ClosedError):
        waiting.result(PATIENCE)


def test_a_forked_child_cannot_harm_the_group(ranks):
    def work(group):
        if (child := os.fork()) == 0:
            try:
                group.barrier()
            except skiff.ClosedError:
                group.close()
                os._exit(0)
            os._exit(1)
        return os.waitpid(child, 0)[1], group.allreduce(np.ones(1))[0]

    assert ranks(2).each(work) == 2 * [(0, 2)]


@pytest.mark.parametrize(
    ("joiners", "kind", "text"),
    [
        ([(0, 3), (1, 3)], TimeoutError, "the first is rank 2"),
        ([(0, 3), (1, 2)], ValueError, "rank 1 says that the group has 2 ranks"),
        ([(0, 3), (1, 3), (1, 3)], ValueError, "two processes have joined as rank 1"),
        ([(1, 2)], TimeoutError, "waiting for rank 0"),
    ],
)
def test_a_group_that_cannot_form_says_why(spawn, joiners, kind, text):
    address, group = free_address(), Ranks(spawn() for _ in joiners)
    for process, (rank, size) in zip(group, joiners, strict=True):
        limit = 2 if kind is TimeoutError and joiners[0][0] == rank else PATIENCE
        process.start(
            lambda _, *arguments: skiff.Group(*arguments).rank, rank, size, address, limit
        )
    assert_all_name(group.errors(), text, kind)


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda group: group.allreduce(np.ones(4)[::2]), ValueError, "contiguous"),
        (lambda group: group.allreduce(np.frombuffer(bytes(8))), ValueError, "read-only"),
        (lambda group: group.allreduce(np.ones(1, complex)), TypeError, "not complex128"),
        (lambda group: group.allreduce(np.ones(1), "mean"), ValueError, "mean"),
        (lambda group: group.allreduce(1.5), TypeError, "float"),
        (lambda group: group.broadcast(np.ones(1), 1), ValueError, "root"),
        (lambda group: group.allgather(np.ones(())), ValueError, "first axis"),
        (lambda group: group.peer(0), ValueError, "no peer of rank 0"),
        (lambda _: skiff.Group(2, 2, "127.0.0.1:1"), ValueError, "rank"),
        (lambda _: skiff.Group(0, 2, "nowhere"), ValueError, "host:port"),
        (lambda _: skiff.Group(0, 2, "127.0.0.1:0"), ValueError, "port 0"),
        (lambda _: skiff.Group(0, 2, "unix:/tmp/a"), ValueError, "host:port"),
        (lambda _: skiff.Group.from_store({}, 0, 2), TypeError, "set, get and check"),
        (lambda _: skiff.Group.from_env(), ValueError, "mpirun, srun or torchrun"),
    ],
)
def test_bad_input_is_named(call, kind, text):
    with skiff.Group(0, 1, "127.0.0.1:1") as group, pytest.raises(kind, match=text):
        call(group)
