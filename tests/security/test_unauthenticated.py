"""What a client without the key can do with a recorded handshake, and where the key shows."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import eventually
from support.commands import SKIFF
from support.daemons import Served
from support.network import dial
from support.roles import Target

import skiff


def is_hung_up_on(address, data):
    with dial(address) as raw, contextlib.suppress(ConnectionError):
        raw.sendall(data)
        while raw.recv(1 << 16):
            pass
    return True


@pytest.mark.parametrize("encrypt", [False, True])
def test_a_replayed_handshake_or_token_does_nothing(tap, spawn, connect, tmp_path, encrypt):
    log = tmp_path / "log"
    target = spawn(Target, encrypt=encrypt, tcp_streams=2, log_level="warning", log_file=log)
    target.register_full(1 << 20, 0)
    wire = tap(target.address)
    grid = connect(wire).window("grid")
    grid.write(np.ones(1 << 20, "int64"), op="sum")
    for flow in wire.up:
        assert is_hung_up_on(target.address, bytes(flow.seen))
    reasons = re.findall("was turned away: (.*)", log.read_text())
    assert len(reasons) == 3 and "TLS: " in reasons[0] and "token" in reasons[2]
    assert target.holds("endpoints") == 1
    assert grid[0] == 1


def test_a_recording_gets_nothing_allocated_or_run_at_a_daemon(tap, tmp_path, connect):
    with Served(tmp_path) as daemon:
        wire = tap(daemon.address)
        peer = connect(wire)
        skiff.Kernel("float* x", "x[i] = 1;")(peer.zeros(4, "float32"))
        for flow in wire.up:
            assert is_hung_up_on(daemon.address, bytes(flow.seen))
        assert daemon.log.count("joined") == 1
        assert peer.stats()["refused"] == 0


def test_the_key_is_in_no_log_error_or_process_listing(home, tmp_path, connect):
    verbose = os.environ | {"SKIFF_LOG_LEVEL": "debug"}
    key_file, other = home / ".config/skiff/key", tmp_path / "other"
    with Served(tmp_path, environment=verbose) as daemon:
        connect(daemon).zeros(1)
        key = key_file.read_text().strip()
        texts = [
            Path(f"/proc/{pid}/{part}").read_text(errors="replace")
            for pid in (daemon.process.pid, *daemon.workers())
            for part in ("cmdline", "environ")
        ]
        for command in (["info"], ["info", daemon.address]):
            texts.append(subprocess.check_output([*SKIFF, *command], env=verbose, text=True))
        for content, mode in [(key[::-1], 0o600), (key, 0o644), (key + "z", 0o600)]:
            other.write_text(content)
            other.chmod(mode)
            with pytest.raises((OSError, ValueError)) as refusal:
                connect(daemon, key_file=other)
            texts.append(str(refusal.value))
        assert eventually(lambda: "it has another key" in daemon.log)
        texts += [daemon.output, daemon.log]
    pieces = [each[at : at + 8].lower() for each in (key, key[::-1]) for at in range(0, 64, 8)]
    assert not [text for text in texts for piece in pieces if piece in text.lower()]
