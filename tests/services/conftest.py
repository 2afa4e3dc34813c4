from pathlib import Path

import pytest
from support import PATIENCE, ROOT
from support.daemons import Served, environment_at

import skiff

FUNCTIONS = Path(__file__).with_name("functions.py")


@pytest.fixture(scope="package")
def daemon_and_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("services")
    modules = FUNCTIONS, ROOT / "examples/particles.py"
    options = (f"--service={each}" for each in modules)
    with Served(home, *options, environment=environment_at(home)) as served:
        yield served, home


@pytest.fixture
def daemon(daemon_and_home, home, monkeypatch):
    monkeypatch.setenv("HOME", str(daemon_and_home[1]))
    return daemon_and_home[0]


@pytest.fixture
def service(request, daemon, leak_check):
    transport = getattr(request, "param", "tcp")
    with skiff.connect_service(daemon.address, PATIENCE, transport=transport) as service:
        yield service
