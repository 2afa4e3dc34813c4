"""Tools that the tests share."""

import os
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Whether a test has failed so far, in its stash.
FAILED = pytest.StashKey[bool]()

# Those that work on any machine.
TRANSPORTS = ["shm", "ucx", "tcp", "udp", "fabric"]

# Whether this is the emulated machine of tools/softroce-vm.
IN_GUEST = "SOFTROCE_DEVICE" in os.environ
# Whether this is `make soak`, a run of tools/instrumented, or one of tools/own-network.
SOAK = "TEST_SOAK" in os.environ
SANITIZED = "TEST_SANITIZER" in os.environ
OWN_NETWORK = "TEST_OWN_NETWORK" in os.environ
# Bounds on time are multiplied by this.
SLOWNESS = 8 if IN_GUEST else 1
# A peer_timeout that is quick to wait out. It bounds the handshake too.
PEER_TIMEOUT = 6.0 if IN_GUEST else 2.0
# The sizes of bulk transfers and the lengths of long loops are divided by this.
SHRINK = int(os.environ.setdefault("TEST_SHRINK", str(SLOWNESS)))

# The timeout in seconds for something that should be prompt, on a machine that may be very busy.
PATIENCE = 20.0
# The second within which the loss of a peer must be noticed.
A_SECOND = 1.0 * SLOWNESS


def eventually(condition, timeout=PATIENCE):
    """Whether the condition comes to hold in time."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True
