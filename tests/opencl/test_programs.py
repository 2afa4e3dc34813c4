"""Unmodified OpenCL programs, on two daemons."""

import contextlib

import pytest

from opencl.running import cases_in, check, started

pytestmark = pytest.mark.not_in_guest
slow = pytest.mark.soak("shm", "ucx")


@pytest.mark.parametrize(
    "topic",
    [*(pytest.param(each, marks=slow) for each in ("buffers", "images", "events")), "daemons"],
)
def test_commands(daemons, topic):
    check(daemons, f"{topic}.c")


@slow
@pytest.mark.parametrize("topic", ["devices", "programs"])
def test_objects(daemons, topic, tmp_path):
    # The daemons run in another folder, where the headers' relative paths mean nothing.
    check(daemons, f"{topic}.c", folder=tmp_path)


@slow
@pytest.mark.parametrize("case", cases_in("failures.c"))
def test_failure(daemons, case):
    check(daemons, "failures.c", case)


# The first leaves its kernels in the compiler's cache, where the eight find them.
@pytest.mark.parametrize("count", [1, 8])
def test_each_client_sees_only_its_own_objects_and_output(tcp_daemons, count):
    with contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(started(tcp_daemons, "situations.c", "client", CLIENT=str(number)))
            for number in range(count)
        ]
        assert [client.stdout.readline() for client in clients] == count * ["ready\n"]
        for client in clients:
            client.stdin.write("\n")
        for number, client in enumerate(clients):
            assert client.stdout.read() == 2 * f"I am {number}\nfinished\n"


def test_a_forked_child_gets_errors_and_harms_nothing(tcp_daemons):
    check(tcp_daemons, "situations.c", "forked")


def test_a_frozen_daemon_is_given_up_after_peer_timeout(tcp_daemons):
    check(tcp_daemons, "situations.c", "frozen_for_good", SKIFF_PEER_TIMEOUT="3")
