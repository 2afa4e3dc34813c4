import pytest

from gateway.running import gateway


@pytest.fixture(scope="package")
def gateway_home(tmp_path_factory):
    return tmp_path_factory.mktemp("gateway")


@pytest.fixture(scope="package")
def shared_gateway(gateway_home):
    with gateway(gateway_home, SKIFF_TRANSPORT="tcp") as served:
        yield served


@pytest.fixture
def address(shared_gateway, gateway_home, home, monkeypatch):
    """One gateway serves many tests, which also shows that it survives each of them."""
    monkeypatch.setenv("HOME", str(gateway_home))
    monkeypatch.setenv("SKIFF_TRANSPORT", "tcp")
    return shared_gateway.address
