"""`skiff serve --metrics`."""

import contextlib
import os
import re
import signal
import socket
import struct
import sys
import urllib.request

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import PATIENCE, eventually, network
from support.daemons import Served, environment_at
from support.kernel import is_running
from typer.testing import CliRunner

import skiff
from skiff.cli import app
from skiff.daemon.metrics import MAX_SCRAPERS, MetricsServer


@pytest.fixture(scope="module")
def shared_daemon(shared_home, tmp_path_factory):
    options = "--max-clients=2", "--metrics=127.0.0.1:0"
    folder = tmp_path_factory.mktemp("metrics")
    with Served(folder, *options, environment=environment_at(shared_home)) as served:
        yield served


def metrics_address(daemon):
    return re.search(r"metrics are at http://(\S+)/metrics", daemon.output)[1]


def scrape(daemon):
    """Each value by its name and its labels' values, joined by spaces."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{metrics_address(daemon)}/metrics", timeout=PATIENCE) as reply:
        families = text_string_to_metric_families(reply.read().decode())
    samples = (sample for family in families for sample in family.samples)
    return {" ".join([each.name, *each.labels.values()]): each.value for each in samples}


def test_clients_memory_and_refusals(daemon, tmp_path):
    before, name = scrape(daemon), 'a "lab" \\'
    with skiff.connect(daemon.address) as one, skiff.connect(daemon.address, workspace=name) as two:
        _windows = one.zeros(1 << 20, "uint8"), two.zeros(2 << 20, "uint8")
        with pytest.raises(ConnectionRefusedError):
            skiff.connect(daemon.address)
        (other := tmp_path / "other").write_text("0" * 64)
        other.chmod(0o600)
        with pytest.raises(skiff.AuthenticationError):
            skiff.connect(daemon.address, key_file=other)
        now = scrape(daemon)
        assert one.workspace.removeprefix("private-") not in str(now)
    assert now["skiff_clients"] == now["skiff_max_clients"] == now["skiff_workers serving"] == 2
    assert now["skiff_allocated_bytes private"] == 1 << 20
    assert now[f"skiff_allocated_bytes {name}"] == 2 << 20
    assert now["skiff_resident_bytes private"] > 1 << 20
    for key, more in [
        ("skiff_clients_admitted_total", 2),
        ("skiff_refusals_total max_clients", 1),
        ("skiff_refusals_total handshake", 1),
    ]:
        assert now[key] == before[key] + more, key


def test_traffic_outlasts_the_workers(daemon):
    def traffic_once_ended(cause):
        key = f"skiff_worker_ends_total {cause}"
        assert eventually(lambda: scrape(daemon)[key] > before[key])
        now = scrape(daemon)
        keys = "skiff_received_bytes_total", "skiff_sent_bytes_total"
        return [(now[key] - before[key]) // 2**20 for key in keys]

    assert eventually(lambda: len(daemon.workers()) == 1)
    before = scrape(daemon)
    with skiff.connect(daemon.address, transport="tcp") as peer:  # between two scrapes
        window = peer.zeros(16 << 20, "uint8")
        window.write(np.ones(16 << 20, "uint8"))
        window.read(np.s_[: 1 << 20])
    assert traffic_once_ended("clients_left") == [16, 1]
    with skiff.connect(daemon.address, transport="tcp") as peer:
        peer.zeros(1 << 20, "uint8").read()
        scrape(daemon)
        os.kill(daemon.newest_worker(), signal.SIGKILL)
        assert traffic_once_ended("killed") == [16, 2]


def test_a_stuck_worker_is_counted_and_still_ends(daemon, spawn):
    client = spawn()
    client.keep("peer", lambda here, address: skiff.connect(address), daemon.address)
    worker = daemon.newest_worker()
    os.kill(worker, signal.SIGSTOP)
    assert scrape(daemon)["skiff_unresponsive_workers"] == 1
    client.kill()
    assert eventually(lambda: not is_running(worker))


def test_stuck_scrapers_hold_up_no_client(daemon):
    def can_scrape():
        with contextlib.suppress(OSError):
            return scrape(daemon)

    with contextlib.ExitStack() as stack:
        for _ in range(MAX_SCRAPERS + 1):
            last = stack.enter_context(network.dial(metrics_address(daemon)))
        assert last.recv(1) == b""
        with skiff.connect(daemon.address) as peer:
            assert peer.zeros(1)[0] == 0
    assert eventually(can_scrape)


def test_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6 on loopback")
    with MetricsServer("[::1]:0") as server:
        socket.create_connection(
            ("::1", re.fullmatch(r"http://\[::1]:(\d+)/.*", server.url)[1])
        ).close()


def test_a_port_that_is_taken(daemon):
    result = CliRunner().invoke(app, ["serve", "127.0.0.1:0", "--metrics", metrics_address(daemon)])
    assert result.exit_code == 1
    assert re.fullmatch("skiff: --metrics: .* in use\n", result.output)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    result = CliRunner().invoke(app, ["serve", "127.0.0.1:0", "--metrics=127.0.0.1:0"])
    assert result.exit_code == 2
    assert "metrics extra" in result.output


def test_a_health_check_is_neither_logged_nor_counted(tmp_path):
    environment = os.environ | {"SKIFF_LOG_LEVEL": "warning"}
    with Served(tmp_path, "--metrics=127.0.0.1:0", environment=environment) as daemon:
        for address in daemon.address, metrics_address(daemon):
            for resets in True, False:
                with network.dial(address) as probe:
                    linger = struct.pack("ii", resets, 0)
                    probe.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        skiff.connect(daemon.address).close()
        assert scrape(daemon)["skiff_refusals_total handshake"] == 0
        assert "turned away" not in daemon.log
