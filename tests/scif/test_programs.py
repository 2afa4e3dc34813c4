"""Runs each case of the C programs in this folder. harness.h says how a case is declared."""

import re
from pathlib import Path

import pytest
from support import PATIENCE
from support.commands import outcome
from support.compiler import built

UNSUPPORTED = 77
SLOW = pytest.mark.soak("ucx", "udp", "rdma")


def marks_for(source, name):
    if name == "ten_thousand_cycles_leak_nothing":  # `make test` runs a thousand on shm and tcp
        return pytest.mark.soak
    return [] if "transfers" in source.stem else SLOW


def cases(macros):
    return [
        pytest.param(source, name, id=f"{source.stem}-{name}", marks=marks_for(source, name))
        for source in sorted(Path(__file__).parent.glob("*.c"))
        for name in re.findall(rf"^(?:{macros})\((\w+)\)", source.read_text(), re.MULTILINE)
    ]


def check(source, name):
    run = outcome(built(source), name, timeout=5 * PATIENCE)
    if run.returncode == UNSUPPORTED:
        pytest.skip("the kernel or its seccomp filter refuses userfaultfd, or the case needs root")
    assert (run.returncode, run.stdout, run.stderr) == (0, "", ""), run.stderr


@pytest.mark.parametrize(("source", "name"), cases("CASE|PAIR"))
def test_case(source, name, transport):
    check(source, name)


@pytest.mark.parametrize(("source", "name"), cases("CASE_ONCE|PAIR_ONCE"))
def test_case_once(source, name):
    check(source, name)
