"""A gateway that is missing, set up wrongly or killed, a killed client, and refused calls."""

import errno

import pytest
from support import PATIENCE, cgroups, network
from support.commands import SKIFF, outcome
from support.daemons import SERVE, Served

import skiff
from gateway.running import check_case, gateway, shared_library


@pytest.fixture
def check_refusal(monkeypatch):
    def check(address, code, explanation):
        monkeypatch.setenv("SKIFF_SCIF_GATEWAY", address)
        check_case("failures.c", "open_fails", TEST_ERRNO=code)
        run = outcome(*SKIFF, "run", "--", "echo", "started", timeout=PATIENCE)
        assert run.returncode != 0
        assert run.stdout == ""
        assert address in run.stderr
        assert explanation in " ".join(run.stderr.split())

    return check


def test_no_daemon(check_refusal):
    with network.nobody_listening() as address:
        check_refusal(address, errno.ECONNREFUSED, "nothing is listening")


def test_another_key(check_refusal, shared_gateway):
    check_refusal(shared_gateway.address, errno.EKEYREJECTED, "key")


def test_a_daemon_without_a_library(check_refusal, home):
    with Served(home) as served:
        check_refusal(served.address, errno.ECONNREFUSED, "--scif-library")


@pytest.mark.parametrize(
    ("name", "explanation"), [("libabsent.so", "No such file"), ("libskiff.so", "scif_open")]
)
def test_serve_refuses_an_unusable_library(name, explanation):
    option = f"--scif-library={skiff.get_library_dir()}/{name}"
    run = outcome(*SERVE, "127.0.0.1:0", option, timeout=PATIENCE)
    assert run.returncode != 0
    assert run.stdout == ""
    assert name in run.stderr
    assert explanation in " ".join(run.stderr.split())
    assert "Traceback" not in run.stderr


def test_the_vendors_errno_comes_back(home):
    with gateway(home, shared_library("faulty_vendor", home)) as served:
        check_case("failures.c", "the_vendors_errno_comes_back", SKIFF_SCIF_GATEWAY=served.address)


@pytest.mark.parametrize("name", ["mmap_is_unsupported", "fused_operations_are_unsupported"])
def test_unsupported_calls(address, name):
    check_case("failures.c", name, SKIFF_SCIF_GATEWAY=address)


def test_a_killed_client(address):
    name = "a_killed_client_frees_its_ports_and_disconnects_the_card"
    check_case("failures.c", name, TEST_CHILD_GATEWAY=address)


def test_a_killed_gateway(home):
    with gateway(home, SKIFF_TRANSPORT="tcp") as served:
        victim = {"SKIFF_SCIF_GATEWAY": served.address, "TEST_GATEWAY_PID": served.process.pid}
        check_case("failures.c", "a_killed_gateway_is_a_lost_node", **victim)


@pytest.mark.soak
def test_the_gateways_memory_limit(spawn, home):
    def check(here):
        cgroups.limit_memory(here, 2, 64 << 20)
        with gateway(home) as served:
            name = "windows_stop_short_of_the_memory_limit"
            check_case("failures.c", name, SKIFF_SCIF_GATEWAY=served.address)

    spawn().call(check)
