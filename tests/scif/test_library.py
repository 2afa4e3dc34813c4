"""The binary interface that programs built against Intel's SCIF expect."""

import ctypes
import re
import subprocess
from pathlib import Path

import pytest

import skiff


def readelf(option, name):
    command = ["readelf", "--wide", option, Path(skiff.get_library_dir()) / name]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", ["libscif.so.0", "libscif.so"])
def test_exports_are_what_the_header_declares(name):
    header = (Path(skiff.get_include()) / "scif.h").read_text()
    declared = re.findall(r"^\w+ (scif_\w+)\(", header, re.MULTILINE)
    exported = re.findall(r"FUNC +GLOBAL +DEFAULT +\d+ (\S+)", readelf("--dyn-syms", name))
    assert "scif_open" in declared
    assert sorted(exported) == sorted(f"{function}@@SCIF_0.0" for function in declared)


def test_soname_and_no_interpreter():
    dynamic = readelf("--dynamic", "libscif.so")
    assert "soname: [libscif.so.0]" in dynamic
    assert "libpython" not in dynamic


def test_it_can_be_loaded_at_run_time():
    library = ctypes.CDLL(str(Path(skiff.get_library_dir()) / "libscif.so.0"))
    node = ctypes.c_uint16(9)
    assert library.scif_get_nodeIDs(None, 0, ctypes.byref(node)) == 2
    assert node.value == 0
