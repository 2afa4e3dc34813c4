"""Runs the `skiff` command and other programs."""

import subprocess
import sys
import sysconfig
from pathlib import Path

from support import PATIENCE

SKIFF = [sys.executable, "-P", "-m", "skiff"]
SKIFF_SCRIPT = Path(sysconfig.get_path("scripts")) / "skiff"


def outcome(*command, timeout=3 * PATIENCE, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


def output_of(*command, status=0, **options):
    """It must end with that status, and nothing on its standard error."""
    result = outcome(*command, **options)
    said = f"status {result.returncode}\n{result.stdout}{result.stderr}"
    assert (result.returncode, result.stderr) == (status, ""), said
    return result.stdout


def assert_quiet(*command, **options):
    """It must end well, and print nothing at all."""
    output = output_of(*command, **options)
    assert output == "", output
