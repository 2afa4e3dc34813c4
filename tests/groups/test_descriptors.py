"""Large groups under a low `ulimit -n`."""

import os
import re
import resource
import subprocess

import pytest
from support import PATIENCE, ROOT
from support.compiler import built

import skiff
from groups.ranks import free_address

LINKS = {
    "shm": {"SKIFF_TRANSPORT": "shm"},
    "tcp": {"SKIFF_TRANSPORT": "tcp", "SKIFF_TCP_STREAMS": "8"},
    "encrypted": {"SKIFF_TRANSPORT": "tcp", "SKIFF_TCP_STREAMS": "8", "SKIFF_ENCRYPT": "true"},
}


def run_ranks(link, ranks, limit, size=1 << 19):
    program = built(ROOT / "tests/c/many_ranks.c")
    command = [program, str(ranks), str(limit), free_address(), str(size)]
    environment = os.environ | LINKS[link]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=15 * PATIENCE
    )


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("ranks", [11, pytest.param(100, marks=pytest.mark.soak)])
def test_the_descriptors_that_rank_0_asks_for_are_enough(link, ranks):
    refusal = run_ranks(link, ranks, 64).stderr
    needed = sum(
        map(int, re.search(r"needs (\d+) descriptors besides the (\d+)", refusal).groups())
    )
    result = run_ranks(link, ranks, needed)
    assert result.returncode == 0, result.stderr


@pytest.mark.soak
@pytest.mark.parametrize("link", LINKS)
def test_200_ranks_under_the_usual_limit(link):
    result = run_ranks(link, 200, 1024)
    assert result.returncode == 0, result.stderr


def test_the_programs_own_descriptors_count(spawn):
    def be_rank_0(here, own):
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        here.held = [os.dup(2) for _ in range(own)]
        skiff.Group(0, 400, free_address(), 0)

    process = spawn()
    with pytest.raises(TimeoutError, match="399 of 400 ranks missing"):
        process.call(be_rank_0, 0)
    with pytest.raises(OSError, match="may have 1024 in all; raise `ulimit -n`"):
        process.call(be_rank_0, 200)
