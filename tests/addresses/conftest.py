import socket
import tempfile
from pathlib import Path

import pytest
from support import kernel, namespaces

CLONE_NEWUTS = 0x4000000


def _set_up(here, name, hosts, file, commands):
    Path(file).write_text(f"127.0.0.1 localhost\n{hosts}")
    Path(f"{file}.order").write_text("hosts: files\n")
    namespaces.run(f"mount --bind {file} /etc/hosts; mount --bind {file}.order /etc/nsswitch.conf")
    assert kernel.LIBC.unshare(CLONE_NEWUTS) == 0
    socket.sethostname(name)
    namespaces.run(commands)


@pytest.fixture
def machines(spawn, tmp_path):
    """Makes beta at 10.9.2.1 and alpha at 10.9.2.2, from each one's hosts file and commands."""

    def make(alpha=("", ":"), beta=("", ":")):
        near, far = spawn(), spawn()
        namespaces.wire(near, far)
        for process, name, (hosts, commands) in ((far, "alpha", alpha), (near, "beta", beta)):
            process.call(_set_up, name, hosts, str(tmp_path / name), commands)
        return far, near

    return make


@pytest.fixture
def folder():
    """Unlike tmp_path it is short, and open to other users."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def socket_address(folder):
    return f"unix:{folder}/socket"
