"""`skiff bench`."""

import json
import re
import subprocess
import sys

import pytest
from support import PATIENCE, ROOT, network
from support.commands import SKIFF, output_of
from typer.testing import CliRunner

from services.conftest import FUNCTIONS
from skiff.cli import app
from skiff.cli.bench.offload import break_even

RELAX = f"{ROOT}/examples/offloading.py:relax"
QUICKLY = "--largest=64KiB", "--seconds=0.01"


def bench(*arguments, folder):
    command = *SKIFF, "bench", *arguments, *QUICKLY, "--json=out.json"
    output = output_of(*command, cwd=folder, stdin=subprocess.DEVNULL, timeout=5 * PATIENCE)
    return output, json.loads((folder / "out.json").read_text())


def test_each_transport_and_a_kernel(daemon, tmp_path):
    output, figures = bench(daemon.address, f"--kernel={RELAX}", "--arg=3", folder=tmp_path)
    rows = {row["name"]: row for row in figures["transports"]}
    for name in ("shm", "ucx", "tcp", "udp"):
        assert re.search(rf"(?m)^{name} +write +[\d.]+ [um]s .* GB/s at 64 KiB", output)
        latency = rows[name]["latency_seconds"]["read"]
        assert 0 < latency["p50"] <= latency["p90"] <= latency["p99"]
    assert ("unusable" in rows["rdma"]) == ("rdma was not measured" in output)
    assert [row["size"] for row in figures["offload"]["sizes"]] == [4**n for n in range(2, 9)]
    assert re.search("Offloading relax over shm is (faster for|not faster at)", output)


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
        ([f"--kernel={FUNCTIONS}:nap"], 2, "is not a skiff.Kernel"),
        ([f"--service={FUNCTIONS}:nap"], 2, "takes no array"),
        ([f"--service={FUNCTIONS}:absent"], 2, "absent"),
    ],
)
def test_bad_input_is_named(monkeypatch, options, status, cause):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with network.nobody_listening() as address:
        result = CliRunner().invoke(app, ["bench", address, *options])
    assert (result.exit_code, cause in result.output) == (status, True), result.output
