"""Runs a function in a short-lived process, so that the daemon loads no driver or user's code."""

import json
import subprocess
import sys
from typing import Any

import skiff

LISTING_TIMEOUT = 30


def run_in_child(module: str, function: str, timeout: float | None, *arguments: str) -> Any:
    # Its answer is the last line, since a driver or a module may print too.
    program = (
        f"import json, os, sys, {module}; answer = {module}.{function}(*sys.argv[1:]);"
        "print('\\n' + json.dumps(answer), flush=True); os._exit(0)"
    )
    output = subprocess.check_output(
        [sys.executable, "-P", "-c", program, *arguments], timeout=timeout, process_group=0
    )
    return json.loads(output.splitlines()[-1])


def list_devices() -> list[skiff.Device] | None:
    try:
        return [skiff.Device(*row) for row in run_in_child("skiff", "devices", LISTING_TIMEOUT)]
    except (OSError, ValueError, IndexError, subprocess.SubprocessError):
        return None
