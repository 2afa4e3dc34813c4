"""Timeouts as deadlines on the monotonic clock."""

import math
from time import monotonic


def deadline_after(timeout: float | None) -> float:
    """Returns when `timeout` seconds will have passed, which for None is infinity."""
    if timeout is None:
        return math.inf
    if not timeout >= 0:
        raise ValueError(f"timeout must be 0 or more seconds, or None to wait on; got {timeout}")
    return monotonic() + timeout


def time_left(deadline: float) -> float:
    """Returns the seconds until the deadline, or 0 if it has passed."""
    return max(deadline - monotonic(), 0)
