"""examples/scif_copy_file.c, on one host and between two network namespaces."""

import contextlib
import os
import random
import shutil
import subprocess

import pytest
from support import PATIENCE, ROOT, SHRINK, eventually
from support.commands import SKIFF_SCRIPT
from support.compiler import built

IP = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
LARGE = 20_000_003 // SHRINK
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def program():
    return built(ROOT / "examples" / "scif_copy_file.c")


def entering(pid):
    return ["nsenter", f"--target={pid}", "--user", "--net", "--mount", "--preserve-credentials"]


@contextlib.contextmanager
def namespace(*unshare):
    """Yields the id of a process that keeps a network namespace alive."""
    script = "mount -t sysfs sysfs /sys && echo ready && cat"  # UCX finds interfaces there
    command = [*unshare, "--net", "--mount", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, **PIPES) as holder:
        assert holder.stdout.readline(), f"no network namespace: {holder.stderr.read()}"
        yield holder.pid


def has_carrier(pid):
    return "state UP" in subprocess.check_output([*entering(pid), IP, "link"], text=True)


@pytest.fixture
def two_hosts(tmp_path):
    """For each node, the prefix that runs a command on it."""
    with (
        namespace("unshare", "--user", "--map-root-user") as first,
        namespace(*entering(first), "unshare") as second,
    ):
        veth = f"link add wire type veth peer name wire netns {second}"
        subprocess.run([*entering(first), IP, *veth.split()], check=True)
        prefixes = []
        for node, pid in enumerate((first, second)):
            steps = f"address add 10.9.0.{node + 1}/24 dev wire\nlink set wire up\n"
            subprocess.run([*entering(pid), IP, "-batch", "-"], input=steps, text=True, check=True)
            config = tmp_path / f"node{node}.conf"
            config.write_text(f"nodes = 10.9.0.1, 10.9.0.2\nnode = {node}\n")
            prefixes.append([*entering(pid), SKIFF_SCRIPT, "run", "--config", config, "--"])
        # The kernel reports a carrier up to a second late, and UCX takes no interface without one.
        assert eventually(lambda: has_carrier(first) and has_carrier(second))
        yield prefixes


def check_copy(program, folder, size, on_node_0, on_node_1):
    original, copy = folder / "an input", folder / "the output"
    original.write_bytes(random.Random(size).randbytes(size))
    with subprocess.Popen([*on_node_1, program, "serve", "0"], **PIPES) as server:
        try:
            port = server.stdout.readline().removeprefix("listening on port ").strip()
            assert port, server.stderr.read()
            command = [*on_node_0, program, "copy", "1", port, original, copy]
            client = subprocess.run(command, timeout=PATIENCE, **PIPES)
            assert (client.returncode, client.stderr) == (0, "")
            assert server.communicate(timeout=PATIENCE) == (f"held {size} bytes for node 0\n", "")
            assert server.returncode == 0
        finally:
            server.kill()
    assert copy.read_bytes() == original.read_bytes()


@pytest.mark.parametrize("size", [0, 1, 4096, LARGE])
def test_on_one_host(program, tmp_path, transport, size):
    check_copy(program, tmp_path, size, [], ["env", "SKIFF_NODE=1"])


@pytest.mark.parametrize("size", [0, LARGE])
@pytest.mark.parametrize("transport", ["tcp", "ucx", "udp"], indirect=True)
def test_between_network_namespaces(program, tmp_path, transport, two_hosts, size, monkeypatch):
    monkeypatch.setenv("UCX_TLS", "tcp")
    check_copy(program, tmp_path, size, *two_hosts)


def test_auto_finds_a_transport_between_network_namespaces(program, tmp_path, two_hosts):
    check_copy(program, tmp_path, 4096, *two_hosts)


def test_a_missing_input_is_named(program, tmp_path):
    command = [program, "copy", "1", "2000", tmp_path / "absent", tmp_path / "output"]
    run = subprocess.run(command, **PIPES)
    assert run.returncode == 1
    assert "absent: No such file" in run.stderr
    assert not (tmp_path / "output").exists()
