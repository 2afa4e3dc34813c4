import pytest
from support import network

from several_gpus.stand_in import GpuNode


@pytest.fixture
def node(spawn, tmp_path, monkeypatch):
    """Starts a process at each call. Its driver may refuse only the calls in `may_refuse`."""
    monkeypatch.setenv("SKIFF_TRANSPORT", "shm")
    started = {}

    def start(visible="0,1", may_refuse=()):
        process = spawn(GpuNode, side=network.NEAR)
        process.load(tmp_path / f"calls-{len(started)}", visible)
        started[process] = may_refuse
        return process

    yield start
    for process, may_refuse in started.items():
        assert not [(name, rule) for name, rule in process.refusals() if name not in may_refuse]


@pytest.fixture
def without_peer_access(monkeypatch):
    monkeypatch.setenv("TEST_CUDA_NO_PEER_ACCESS", "1")
