"""The functions that service.py calls."""

_calls = 0


def nothing() -> None:
    global _calls
    _calls += 1


def calls() -> int:
    return _calls
