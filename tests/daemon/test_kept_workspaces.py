"""`skiff serve --keep-workspace`."""

import json
import os
import signal
from pathlib import Path

import pytest
from support import eventually
from support.commands import SKIFF, output_of
from support.daemons import Served, environment_at

import skiff


@pytest.fixture(scope="module")
def shared_daemon(shared_home, tmp_path_factory):
    options = "--max-clients=1", "--memory-quota=4MiB", *(f"--keep-workspace={n}" for n in "aéc")
    folder = tmp_path_factory.mktemp("keeping")
    with Served(folder, *options, environment=environment_at(shared_home)) as served:
        yield served


def test_only_named_windows_outlast_their_client(daemon):
    with skiff.connect(daemon.address, workspace="a") as peer:
        named, _unnamed = peer.zeros(1 << 18, name="model"), peer.zeros(1 << 17)
        named[:] = 7
        peer.chain().wait(named).launch(skiff.Kernel("double* x", "x[i] = 0;"), named).leave()
    worker = daemon.newest_worker()
    # The empty workspace counts as no client, and one that is not kept still ends.
    skiff.connect(daemon.address, workspace="b").close()
    assert daemon.logs(r"'b'\) ended")
    report = json.loads(output_of(*SKIFF, "info", "--json", daemon.address))
    assert report["kept_workspaces"] == ["a", "c", "é"]
    (kept,) = (each for each in report["workspaces"] if each["name"] == "a")
    assert kept.pop("resident") > 2 << 20
    assert kept == {
        "worker": worker,
        "name": "a",
        "kept": True,
        "allocated": 2 << 20,
        "clients": [],
    }
    with skiff.connect(daemon.address, workspace="a") as peer:
        named = peer.window("model")
        named.notify()
        with pytest.raises(MemoryError, match="quota"):
            peer.zeros(3 << 17)
        assert named.reduce("min") == 7
        named.free()
        peer.zeros(3 << 17)


def test_clients_that_come_and_go_leave_nothing_in_the_worker(daemon):
    def descriptors_after(visits):
        for _ in range(visits):
            with skiff.connect(daemon.address, workspace="c") as peer:
                peer.zeros(4)[:] = 1
        return len([*Path(f"/proc/{daemon.newest_worker()}/fd").iterdir()])

    before = descriptors_after(3)
    descriptors_after(20)
    assert eventually(lambda: descriptors_after(0) <= before)


def test_a_worker_that_dies_is_logged_and_replaced(daemon):
    with skiff.connect(daemon.address, workspace="é") as peer:
        peer.zeros(1, name="lost")
    os.kill(daemon.newest_worker(), signal.SIGKILL)
    assert daemon.logs("WARNING the windows of workspace 'é' are lost")
    with skiff.connect(daemon.address, workspace="é") as peer:
        assert peer.window_names() == []
        peer.zeros(1, name="new")
    with skiff.connect(daemon.address, workspace="é") as peer:
        assert peer.window_names() == ["new"]
