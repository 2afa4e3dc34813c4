"""`skiff info HOST:PORT`."""

import json
import os
import re
import signal
import socket

from support import PATIENCE, network
from support.commands import SKIFF, outcome
from support.daemons import Served

import skiff


def info(*arguments, **variables):
    return outcome(*SKIFF, "info", *arguments, env=os.environ | variables, timeout=2 * PATIENCE)


def test_a_full_daemon_with_a_stuck_worker_shows_devices_clients_and_memory(tmp_path, connect):
    with Served(tmp_path, "--max-clients=3", "--memory-quota=1GiB") as daemon:
        private = connect(daemon, encrypt=True)
        _kept = private.zeros(3 << 20, "uint8")
        connect(daemon, workspace="[red]lab")
        connect(daemon, workspace="[red]lab")
        os.kill(daemon.newest_worker(), signal.SIGSTOP)
        shown = info(daemon.address)
        as_json = info("--json", daemon.address).stdout
        assert daemon.log.count("joined") == 3
    for line in [
        "Clients: 3 of 3",
        "Memory quota: 1,024.0 MiB per workspace",
        "cpu +yes .*",
        r"\d+ +private +3.0 MiB +[\d.]+ MiB *",
        r"\d+ +\[red]lab +no answer +[\d.]+ MiB *",
        r"127.0.0.1:\d+ +\d+ +yes +0:00:\d\d *",
    ]:
        assert re.search(f"^{line}$", shown.stdout, re.MULTILINE), shown.stdout + shown.stderr
    assert private.workspace not in shown.stdout + as_json
    report = json.loads(as_json)
    assert (report["address"], report["memory_quota"]) == (daemon.address, 1 << 30)
    assert report["devices"][0]["name"] == "cpu"
    workspaces = {each["name"]: each for each in report["workspaces"]}
    assert workspaces["private"]["clients"][0]["encrypted"] is True
    assert workspaces["private"]["allocated"] == 3 << 20
    assert workspaces["[red]lab"]["allocated"] is None


def test_what_is_no_daemon_of_ours_is_explained(tmp_path):
    with (
        Served(tmp_path, environment=os.environ | {"HOME": str(tmp_path)}) as stranger,
        socket.create_server(("127.0.0.1", 0)) as silent,
        skiff.listen() as listener,
    ):
        for address, status, cause in [
            (stranger.address, 1, "its key is not"),
            (network.address_of(silent), 1, "server_timeout"),
            (listener.address, 1, "not `skiff serve`"),
            ("nowhere", 2, "host:port"),
        ]:
            refusal = info(address, "--json", SKIFF_SERVER_TIMEOUT="2")
            assert (refusal.returncode, refusal.stdout) == (status, "")
            assert cause in refusal.stderr and refusal.stderr.count("\n") == 1


def test_at_a_unix_address(tmp_path, monkeypatch, spawn):
    monkeypatch.chdir(tmp_path)
    with Served(tmp_path, address="unix:s") as daemon, skiff.connect("unix:s") as peer:
        assert f"skiff.connect({daemon.address!r})" in daemon.output
        monkeypatch.chdir("/")
        window = peer.zeros(2)
        assert spawn().call(lambda here, reference: reference[0], window) == 0
        (workspace,) = json.loads(info("--json", daemon.address).stdout)["workspaces"]
        assert workspace["allocated"] == 4096
