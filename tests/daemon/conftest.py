import pytest
from support.daemons import Served, environment_at


@pytest.fixture(scope="package")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("daemon")


@pytest.fixture(scope="package")
def shared_daemon(shared_home):
    options = "--max-clients=3", "--memory-quota=16MiB"
    with Served(shared_home, *options, environment=environment_at(shared_home)) as served:
        yield served


@pytest.fixture
def daemon(shared_daemon, shared_home, home, monkeypatch):
    """One daemon for many tests, which also shows that it outlives what each does to it."""
    monkeypatch.setenv("HOME", str(shared_home))
    return shared_daemon
