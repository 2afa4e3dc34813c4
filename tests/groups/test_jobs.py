"""Two jobs whose ranks start together never form one group."""

import os
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, eventually

import skiff
from groups.ranks import free_address

BY_HAND = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
ONE_HOST = BY_HAND | {"LOCAL_WORLD_SIZE": "2"}


def torchrun(job, rank):
    return ONE_HOST | {"RANK": str(rank), "TORCHELASTIC_RUN_ID": str(job)}


def srun(job, rank):
    return {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": str(rank), "SLURM_JOB_ID": str(job)}


def by_hand(_job, rank):
    return ONE_HOST | {"RANK": str(rank)}


def by_hand_under_srun(job, rank):
    return by_hand(job, rank) | srun(job, rank)


def no_launcher(_job, _rank):
    return {}


def add_up(here, launcher, job, rank, way, address, timeout=PATIENCE):
    os.environ.update(launcher(job, rank))
    if way == "address":
        here.group = skiff.Group(rank, 2, address, timeout)
    else:
        here.group = skiff.Group.from_env(timeout, group_address=address if way else "none")
    return here.group.allreduce(np.array(job)).item()


def is_waiting(home, way, address):
    """Whether a rank 0 is waiting for the others."""
    if not way:
        return any(Path(home, ".cache/skiff/groups").glob("*"))
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(address.partition(":")[2]))) == 0


@pytest.mark.parametrize("launcher", [torchrun, by_hand_under_srun])
def test_jobs_with_one_master_port_each_get_their_own_sum(spawn, launcher):
    jobs_and_ranks = [(1, 0), (100, 0), (1, 1), (100, 1)]
    processes = [spawn() for _ in jobs_and_ranks]
    for process, (job, rank) in zip(processes, jobs_and_ranks, strict=True):
        process.start(add_up, launcher, job, rank, None, None)
        time.sleep(0.1)
    assert [process.result() for process in processes] == [2, 200, 2, 200]


@pytest.mark.parametrize("way", ["address", "setting"])
def test_a_rank_of_another_job_is_refused_at_the_same_address(spawn, way):
    address, (first, foreign, second) = free_address(), (spawn() for _ in range(3))
    first.start(add_up, srun, 1, 0, way, address)
    with pytest.raises(ValueError, match="belongs to another job"):
        foreign.call(add_up, srun, 100, 1, way, address)
    assert (second.call(add_up, srun, 1, 1, way, address), first.result()) == (2, 2)


@pytest.mark.parametrize(("launcher", "way"), [(by_hand, None), (no_launcher, "address")])
def test_jobs_that_look_alike_are_refused(spawn, home, launcher, way):
    address, (first, duplicate, second) = free_address(), (spawn() for _ in range(3))
    first.start(add_up, launcher, 1, 0, way, address)
    assert eventually(lambda: is_waiting(home, way, address))
    with pytest.raises(OSError, match="cannot be told apart"):
        duplicate.call(add_up, launcher, 100, 0, way, address, 2)
    with pytest.raises(OSError, match="cannot be told apart"):
        first.result()

    first, duplicate = spawn(), spawn()
    first.start(add_up, launcher, 1, 0, way, address)
    assert (second.call(add_up, launcher, 1, 1, way, address), first.result()) == (2, 2)
    with pytest.raises(OSError, match="cannot be told apart"):
        duplicate.call(add_up, launcher, 100, 0, way, address, 2)
    second.start(lambda here: here.group.barrier())
    first.call(lambda here: here.group.barrier())


def test_one_job_may_use_an_address_for_several_groups(spawn):
    def work(_here, rank, address):
        with skiff.Group(rank, 2, address) as one, skiff.Group(rank, 2, address) as other:
            return other.allreduce(one.allreduce(np.array(1))).item()

    address, processes = free_address(), [spawn(), spawn()]
    for order in (processes, processes[::-1]):
        for rank, process in enumerate(order):
            process.start(work, rank, address)
        assert [process.result() for process in order] == [4, 4]


def test_a_launched_rank_and_a_plain_process_may_share_a_group(spawn):
    address, launched = free_address(), spawn()
    launched.start(add_up, torchrun, 1, 0, "address", address)
    assert spawn().call(add_up, no_launcher, 1, 1, "address", address) == launched.result() == 2
