"""Runs each case of the C programs in this folder, on every transport."""

import re
import subprocess
from pathlib import Path

import pytest
from support import PATIENCE
from support.compiler import built

UNSUPPORTED = 77
CASES = [
    pytest.param(source, name, id=f"{source.stem}-{name}")
    for source in sorted(Path(__file__).parent.glob("*.c"))
    for name in re.findall(r"^(?:CASE|PAIR)\((\w+)\)", source.read_text(), re.MULTILINE)
]


@pytest.mark.parametrize(("source", "name"), CASES)
def test_case(source, name, transport):
    run = subprocess.run(
        [built(source), name], capture_output=True, text=True, timeout=5 * PATIENCE
    )
    if run.returncode == UNSUPPORTED:
        pytest.skip("the kernel or its seccomp filter refuses userfaultfd")
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
