"""Tools that the tests share."""

import time

# A transport joins the whole suite by joining this list.
TRANSPORTS = ["shm", "tcp"]

# Seconds allowed for something that should be prompt, on a machine that may be very busy.
PATIENCE = 20.0


def eventually(condition, timeout=PATIENCE):
    """Whether the condition comes to hold in time."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True
