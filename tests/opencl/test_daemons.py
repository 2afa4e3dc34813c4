"""What the daemons' operator and `skiff info` see."""

import json
import os
import socket
import subprocess

import pytest
from support import PATIENCE, cgroups, network
from support.commands import SKIFF
from support.daemons import Served, addresses

import skiff
from opencl.running import check, two_daemons


def servers_in_info(servers, **variables):
    """Each row's address, whether it is usable, and its detail."""
    environment = os.environ | {"SKIFF_SERVERS": servers, **variables}
    output = subprocess.check_output([*SKIFF, "info", "--json"], env=environment, timeout=PATIENCE)
    return [(row["address"], row["usable"], row["detail"]) for row in json.loads(output)["servers"]]


def test_info_explains_each_daemon_that_gives_no_device(tcp_daemons, tmp_path):
    with (
        Served(tmp_path, environment=os.environ | {"HOME": str(tmp_path)}) as other_key,
        socket.create_server(("127.0.0.1", 0)) as silent,
        network.nobody_listening() as closed,
        skiff.listen("127.0.0.1:0") as listener,
    ):
        reasons = {
            other_key.address: "key",
            network.address_of(silent): "server_timeout",
            closed: "nothing is listening",
            listener.address: "skiff serve",
        }
        servers = ", ".join([*reasons, addresses(tcp_daemons)])
        rows = servers_in_info(servers, SKIFF_SERVER_TIMEOUT="4")
    assert [row[:2] for row in rows[:2]] == [(each.address, True) for each in tcp_daemons]
    assert [row[:2] for row in rows[2:]] == [(address, False) for address in reasons]
    for address, _, detail in rows[2:]:
        assert reasons[address] in detail


def test_a_daemon_that_forbids_kernels_says_so(tmp_path):
    with Served(tmp_path, environment=os.environ | {"SKIFF_ALLOW_KERNELS": "no"}) as daemon:
        ((_, usable, detail),) = servers_in_info(daemon.address)
    assert not usable
    assert "allow_kernels" in detail


def test_a_daemon_with_its_clients_settings_is_not_its_own_client(tcp_daemons, tmp_path):
    other = tcp_daemons[0].address
    variables = {"SKIFF_SERVERS": other, "OCL_ICD_VENDORS": f"{skiff.get_library_dir()}/opencl/"}
    before = tcp_daemons[0].log.count("joined")
    with Served(tmp_path, environment=os.environ | variables) as daemon:
        assert [row[1] for row in servers_in_info(daemon.address)] == [True]
    assert tcp_daemons[0].log.count("joined") == before


def test_the_memory_quota_holds_and_a_killed_daemon_is_noticed(home):
    with two_daemons(home, "--memory-quota=1MiB") as daemons:
        for case in (
            "over_quota",
            "a_failed_write_loses_nothing_and_works_once_there_is_room",
            "a_queue_works_again_only_when_its_latest_failure_is_known",
        ):
            check(daemons, "situations.c", case)
        case = "waits_end_within_a_second_of_a_death"
        check(daemons, "failures.c", case, victim=lambda daemon: daemon.process.pid)


@pytest.mark.soak
def test_the_cgroups_memory_limit_holds(spawn, home):
    def check_under_limit(here):
        cgroups.limit_memory(here, 2, 3 << 19)
        with two_daemons(home) as daemons:
            for case in ("over_quota", "staging_over_the_memory_limit"):
                check(daemons, "situations.c", case)

    spawn().call(check_under_limit)


def test_buffers_go_through_the_client_if_daemons_cannot_reach_each_other(home, monkeypatch):
    monkeypatch.setenv("SKIFF_TRANSPORT", "tcp")
    with two_daemons(home) as daemons:
        # They have read the key by now, and will need it again only to connect to each other.
        key = (home / ".config/skiff/key").rename(home / "client-key")
        check(daemons, "situations.c", "migration_through_the_client", SKIFF_KEY_FILE=str(key))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("host", "write host:port"),
        ("a:1 b:2", "put commas between"),
        ("a:1,,b:2", "empty item"),
        (",".join(65 * ["a:1"]), "at most 64"),
    ],
    ids=["no port", "no comma", "extra comma", "too many"],
)
def test_bad_servers_are_named(given, cause):
    with pytest.raises(ValueError, match=f"for servers: .*{cause}"):
        skiff.settings(servers=given)
