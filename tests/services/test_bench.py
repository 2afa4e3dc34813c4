"""`skiff bench`."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import PATIENCE
from typer.testing import CliRunner

from services.conftest import FUNCTIONS
from skiff.cli import app
from skiff.cli.bench.offload import break_even

RELAX = f"{Path(__file__).parents[2]}/examples/offloading.py:relax"
QUICKLY = "--largest=64KiB", "--seconds=0.01"


def bench(*arguments, folder):
    command = [
        sys.executable,
        "-P",
        "-m",
        "skiff",
        "bench",
        *arguments,
        *QUICKLY,
        "--json=out.json",
    ]
    result = subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout, json.loads((folder / "out.json").read_text())


def test_each_transport_and_a_kernel(daemon, tmp_path):
    output, figures = bench(daemon.address, f"--kernel={RELAX}", "--arg=3", folder=tmp_path)
    rows = {row["name"]: row for row in figures["transports"]}
    for name in ("shm", "ucx", "tcp", "udp"):
        assert re.search(rf"(?m)^{name} +write +[\d.]+ [um]s .* GB/s at 64 KiB", output)
        latency = rows[name]["latency_seconds"]["read"]
        assert 0 < latency["p50"] <= latency["p90"] <= latency["p99"]
    assert ("unusable" in rows["rdma"]) == ("rdma was not measured" in output)
    assert [row["size"] for row in figures["offload"]["sizes"]] == [4**n for n in range(2, 9)]
    assert re.search("Offloading relax over shm (pays from|does not pay)", output)


def test_a_service_with_arguments(daemon, tmp_path, monkeypatch):
    monkeypatch.setenv("SKIFF_TRANSPORT", "tcp")
    _, figures = bench(daemon.address, f"--service={FUNCTIONS}:scale", "--arg=3", folder=tmp_path)
    assert [row["name"] for row in figures["transports"]] == ["tcp"]
    assert figures["offload"]["pays_from"] == break_even(figures["offload"]["sizes"])


@pytest.mark.parametrize(
    ("remote", "size"), [("2222", None), ("0000", 0), ("0200", 2), ("0002", None)]
)
def test_offloading_pays_from_where_it_always_wins(remote, size):
    rows = [
        {"size": at, "local_seconds": 1, "remote_seconds": int(each)}
        for at, each in enumerate(remote)
    ]
    assert break_even(rows) == size


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ([], 1, "nothing is listening"),
        (["--largest=big"], 2, "--largest must be a size"),
        (["--seconds=0"], 2, "--seconds"),
        (["--plot=figure.doc"], 2, "must end in"),
        (["--json=/absent/out.json"], 2, "does not exist"),
        (["--arg=1"], 2, "--arg needs"),
        (["--kernel=relax"], 2, "MODULE:NAME"),
        ([f"--kernel={FUNCTIONS}:nap"], 2, "is no skiff.Kernel"),
        ([f"--service={FUNCTIONS}:nap"], 2, "takes no array"),
        ([f"--service={FUNCTIONS}:absent"], 2, "absent"),
    ],
)
def test_bad_input_is_named(monkeypatch, options, status, cause):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = CliRunner().invoke(
            app, ["bench", f"127.0.0.1:{closed.getsockname()[1]}", *options]
        )
    assert (result.exit_code, cause in result.output) == (status, True), result.output
