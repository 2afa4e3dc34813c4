"""A daemon among replicas, and one whose secret changes."""

import os
import secrets
import signal

import pytest
from support import PATIENCE
from support.balancer import Balancer
from support.daemons import Served

import skiff


def test_it_keeps_the_key_that_it_started_with(tmp_path, home):
    key_file, old = home / ".config/skiff/key", tmp_path / "old"
    with Served(tmp_path) as daemon:
        key_file.rename(old)
        key_file.touch(0o600)
        key_file.write_text(secrets.token_hex(32))
        for _ in range(2):  # the second one's worker starts after the change
            with skiff.connect(daemon.address, timeout=PATIENCE, key_file=old) as peer:
                assert peer.zeros(4).reduce("sum") == 0
        with pytest.raises(skiff.AuthenticationError):
            skiff.connect(daemon.address, timeout=PATIENCE)


def test_behind_a_balancer_a_client_still_learns_why_its_worker_ended(tmp_path):
    with (
        Served(tmp_path) as daemon,
        skiff.listen() as replica,
        Balancer([daemon.address, replica.address, replica.address]) as balancer,
        skiff.connect(balancer.address, timeout=PATIENCE, transport="tcp") as peer,
    ):
        os.kill(daemon.newest_worker(), signal.SIGKILL)
        with pytest.raises(ConnectionError, match="ended by SIGKILL"):
            peer.recv(PATIENCE)
