"""Loads the SCIF gateway, and the vendor's library that it calls."""

import ctypes
import os
import subprocess
import sys

from skiff.daemon.services import library

LOAD_TIMEOUT = 30


def load(vendor: str) -> ctypes.CDLL:
    # The vendor's library may be Skiff's own, which must not itself use a gateway.
    os.environ["SKIFF_SCIF_GATEWAY"] = "none"
    gateway = ctypes.CDLL(str(library("scif_gateway")))
    gateway.skiff_gateway_load.restype = ctypes.c_char_p
    if problem := gateway.skiff_gateway_load(os.fsencode(vendor)):
        raise OSError(os.fsdecode(problem))
    return gateway


def check(vendor: str) -> None:
    """Raises OSError unless a worker could load it. A child tries, since loading runs its code."""
    if not vendor:
        raise OSError("the path is empty")
    program = f"from {__name__} import _try; _try()"
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-c", program, vendor],
            stderr=subprocess.PIPE,
            timeout=LOAD_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise OSError(f"{vendor} had not loaded after {LOAD_TIMEOUT} s") from None
    if child.returncode:
        raise OSError(os.fsdecode(child.stderr).strip() or f"{vendor} crashed as it was loaded")


def _try() -> None:
    try:
        load(sys.argv[1])
    except OSError as error:
        sys.exit(str(error))
