"""The command's options, and what it prints."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys

import pytest
from support import PATIENCE, eventually, kernel
from support.daemons import SERVE, Served
from typer.testing import CliRunner

import skiff
from skiff.cli import app
from skiff.cli.hints import setup_hints


def test_it_prints_its_devices_and_commands_that_work(daemon, shared_home):
    key = shared_home / ".config/skiff/key"
    assert re.search(r"(?m)^cpu +yes", daemon.output)
    assert "loopback only" in daemon.output
    assert f":{key} ~/.config/skiff/key" in daemon.output
    assert key.read_text().strip() not in daemon.output + daemon.log
    program = shlex.split(re.search(r"python -c (.*)", daemon.output)[1])[0]
    program = program.replace(f'"{socket.gethostname()}:', '"127.0.0.1:')
    output = subprocess.check_output([sys.executable, "-P", "-c", program], timeout=PATIENCE)
    assert output == b"[0. 0. 0. 0.]\n"


@pytest.mark.parametrize("dialled", ["192.0.2.1:9", "[2001:db8::1]:9"])
def test_hints_name_the_host_and_quote_the_key(dialled):
    text = setup_hints(dialled, "/keys/it's $mine", "auto")
    assert "loopback" not in text
    assert f'connect("{dialled}")' in text
    source = shlex.split(re.search("scp -p (.*)", text)[1])[0]
    assert source.endswith(f"{dialled.removesuffix('9')}/keys/it's $mine")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("nonsense", "not an address"),
        ("--max-clients=0", "at least 1"),
        ("--kernel-timeout=nan", "number of seconds"),
        ("--memory-quota=lots", "--memory-quota: .*lots"),
        ("--config=/missing.conf", "/missing.conf"),
        ("--keep-workspace=", "printable"),
        ("--keep-workspace=a\nb", "printable"),
        ("--keep-workspace=team ", "no space"),
        ("--keep-workspace=private", "ends with its client"),
        ("--keep-workspace=private-beach", "ends with its client"),
        (f"--keep-workspace={'é' * 48}", "95 bytes, not 96"),
        ("--metrics=9100", "HOST:PORT"),
        ("--metrics=::1:9100", "for IPv6"),
        ("--metrics=127.0.0.1:65536", "HOST:PORT"),
    ],
)
def test_bad_input_is_refused(option, message):
    result = CliRunner().invoke(app, ["serve", option], env={"SKIFF_CONFIG": None})
    assert result.exit_code == 2
    assert re.fullmatch(f"skiff: .*{message}.*\n", result.output)


def test_a_port_that_is_taken(daemon):
    result = CliRunner().invoke(app, ["serve", daemon.address])
    assert result.exit_code == 1
    assert "choose another port" in result.output


def test_workers_obey_the_config_and_one_that_cannot_start_is_explained(tmp_path):
    config = tmp_path / "daemon.conf"
    config.write_bytes(b"\xef\xbb\xbftransport = tcp\r\nallow_kernels = false\r\n")
    good = config.read_bytes()
    with (
        Served(tmp_path, "--config", config) as served,
        skiff.connect(served.address) as peer,
    ):
        assert peer.transport == "tcp"
        with pytest.raises(PermissionError, match="allow_kernels"):
            skiff.Kernel("double* x", "x[i] = 1;")(peer.zeros(1))
        config.write_text("transprot = tcp\n")
        with pytest.raises(ConnectionRefusedError, match=r"cannot start a worker: .*transprot"):
            for _ in range(2):  # the one that was started ahead may have read the good file
                skiff.connect(served.address).close()
        config.write_bytes(good)
        skiff.connect(served.address).close()


# Services' modules.
SLOW_IMPORT = "import sys, time; print('now', file=sys.stderr, flush=True); time.sleep(60)"
ORPHANING = """
import os
os.system("sleep 0.1 &")
def answer() -> int:
    return 42
"""


def first_process(*options):
    """Starts `skiff serve` as a container's runtime does."""
    isolating = ["unshare", "--user", "--map-root-user", "--pid", "--kill-child"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*isolating, *SERVE, "127.0.0.1:0", *options], **pipes)


@pytest.mark.parametrize("is_starting", [True, False])
def test_as_a_containers_first_process(tmp_path, is_starting):
    (module := tmp_path / "module.py").write_text(SLOW_IMPORT if is_starting else ORPHANING)
    with first_process("--service", module) as runtime:
        try:
            assert (runtime.stderr if is_starting else runtime.stdout).readline()
            (daemon,) = kernel.children(runtime.pid)
            if not is_starting:
                assert any("in the clear" in line for line in runtime.stdout)
                assert eventually(lambda: len(kernel.children(daemon)) == 1)  # no orphan is left
            os.kill(daemon, signal.SIGTERM)
            assert runtime.wait(PATIENCE) == 0
        finally:
            runtime.kill()
