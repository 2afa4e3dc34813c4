import pytest

from security.wiretap import Wiretap


@pytest.fixture
def tap(leak_check, monkeypatch):
    """Puts a wiretap in front of an address. Everything then goes over tcp."""
    monkeypatch.setenv("SKIFF_TRANSPORT", "tcp")
    taps = []
    yield lambda address: taps.append(Wiretap(address)) or taps[-1]
    for each in taps:
        each.close()
