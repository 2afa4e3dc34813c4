"""Ranks that meet through a key-value store, and entries that an earlier rank 0 has left."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.waiting import ended_by_ctrl_c

import skiff
from groups.ranks import Ranks


class FolderStore:
    def __init__(self, folder):
        self.file = folder / "only key"
        folder.mkdir()

    def set(self, _key, value):
        self.file.with_name("draft").write_text(value)
        self.file.with_name("draft").replace(self.file)

    def get(self, _key):
        return self.file.read_bytes()

    def check(self, _keys):
        return self.file.exists()

    def has_entry(self):
        return self.file.exists() and self.file.read_text()


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path / "store")


def add_up(_here, store, rank, value=1, timeout=PATIENCE):
    with skiff.Group.from_store(store, rank, 2, timeout, address="127.0.0.1:0") as group:
        return group.allreduce(np.array(value)).item()


def test_one_store_forms_groups_one_after_another(spawn, store):
    processes = Ranks([spawn(), spawn()])
    for turn in range(6):
        for number, process in enumerate(processes):
            process.start(add_up, store, (number + turn // 2) % 2, turn)
    assert [processes.results() for _ in range(6)] == [[2 * turn] * 2 for turn in range(6)]
    assert not store.has_entry()


@pytest.mark.parametrize("new_owner", ["nobody", "silent", "listener", "another job"])
def test_a_dead_rank_0s_port_has_a_new_owner(spawn, store, tmp_path, new_owner):
    dead, successor, other_store = spawn(), spawn(), FolderStore(tmp_path / "other")
    dead.start(add_up, store, 0)
    assert eventually(store.has_entry)
    dead.kill()
    address = store.has_entry().split()[1]
    if new_owner == "silent":
        port = int(address.partition(":")[2])
        successor.keep("new_owner", lambda _: socket.create_server(("127.0.0.1", port)))
    elif new_owner == "listener":
        successor.keep("new_owner", lambda _: skiff.listen(address))
    elif new_owner == "another job":
        successor.start(
            lambda _: (
                skiff.Group.from_store(other_store, 0, 2, address=address)
                .allreduce(np.array(100))
                .item()
            )
        )
        assert eventually(other_store.has_entry)
    rank_1 = spawn()
    rank_1.start(add_up, store, 1)
    assert not rank_1.finished(0.3)
    assert (spawn().call(add_up, store, 0), rank_1.result()) == (2, 2)
    if new_owner == "another job":
        assert (rank_1.call(add_up, other_store, 1, 100), successor.result()) == (200, 200)


def test_a_rank_that_connects_to_two_of_rank_0s_addresses_joins_once(spawn, store):
    def join(_here, rank):
        with skiff.Group.from_store(store, rank, 3, PATIENCE, address="127.0.0.1:0") as group:
            return group.allreduce(np.array(1)).item()

    group = Ranks(spawn() for _ in range(3))
    group[0].start(join, 0)
    assert eventually(store.has_entry)
    store.set("", f"{store.has_entry()} localhost:{store.has_entry().rpartition(':')[2]}")
    group[0].freeze()
    group[1].start(join, 1)
    assert not group[1].finished(0.8)
    group[0].thaw()
    group[2].start(join, 2)
    assert group.results() == [3, 3, 3]


@pytest.mark.parametrize("entry", ["", "nonsense", "1 nowhere", "1 " + "x" * 5000, "0 :1"])
def test_a_broken_entry_is_waited_out(store, entry):
    store.set("", entry)
    with pytest.raises(TimeoutError, match="waiting for rank 0"):
        add_up(None, store, 1, timeout=0.05)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_stores_exception_reaches_the_caller(store, rank):
    store.set = store.check = lambda *_: 1 / 0
    with pytest.raises(ZeroDivisionError):
        add_up(None, store, rank)


@pytest.mark.parametrize("rank", [0, 1])
def test_ctrl_c_ends_the_wait(store, rank):
    with ended_by_ctrl_c():
        add_up(None, store, rank)


def srun(rank, size):
    step = {"SLURM_STEP_NUM_TASKS": str(size), "SLURM_STEP_NUM_NODES": "1"}
    os.environ.update(step | {"SLURM_PROCID": str(rank)})


def join_job(_here, rank, size, timeout=PATIENCE):
    srun(rank, size)
    with skiff.Group.from_env(timeout) as group:
        return group.allreduce(np.array(1)).item()


def test_a_rank_that_timed_out_may_try_again(spawn, home):
    group = Ranks(spawn() for _ in range(3))
    group[0].start(join_job, 0, 3)
    assert eventually(lambda: any(home.glob(".cache/skiff/groups/*")))
    with pytest.raises(TimeoutError):
        group[1].call(join_job, 1, 3, 0.3)
    group[1].start(join_job, 1, 3)
    assert not group[1].finished(0.5)
    group[2].start(join_job, 2, 3)
    assert group.results() == [3, 3, 3]


def test_threads_form_a_group_each(spawn):
    def work(here, rank):
        with ThreadPoolExecutor(3) as threads:
            return list(threads.map(lambda _: join_job(here, rank, 2), range(3)))

    group = Ranks([spawn(), spawn()])
    for rank, process in enumerate(group):
        process.start(work, rank)
    assert group.results() == 2 * [[2, 2, 2]]
