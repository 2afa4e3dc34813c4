"""The lint for code that would need module initialisation."""

import re
import subprocess
import sys

from support import ROOT

TOOL = ROOT / "tools" / "check_bare_cython.py"

SOURCE = '''\
"""A docstring."""
from libc.stdint cimport int64_t
include "other.pxi"
cdef enum:
    LIMIT = 5
cdef const int FIXED = 5
cdef int plain
cdef int first, second = 5  # flagged
cdef const char* name = "x"  # flagged
cdef int[2] pair = [1, 2]  # flagged
cdef const int COMPUTED = plain + 1  # flagged
cdef:
    double grouped = 0.5  # flagged
plain = 3  # flagged
cdef int function() noexcept nogil:
    cdef int local = 5
    return local
'''


def test_flags_exactly_what_never_runs(tmp_path):
    (tmp_path / "sample.pyx").write_text(SOURCE)
    result = subprocess.run([sys.executable, TOOL, tmp_path], capture_output=True, text=True)
    flagged = [str(at) for at, line in enumerate(SOURCE.splitlines(), 1) if "flagged" in line]
    assert re.findall(r"sample\.pyx:(\d+):", result.stdout) == flagged
    assert result.returncode == 1
