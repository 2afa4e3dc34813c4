"""The binary interface that programs built against Intel's SCIF expect."""

import ctypes
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from support.commands import output_of

import skiff

LIBRARIES = Path(skiff.get_library_dir())
OLD_PROGRAM = Path(__file__).with_name("old_program.c")
STRICTLY = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{skiff.get_include()}"]
MPSS_3 = [
    *("open", "close", "bind", "listen", "connect", "accept", "send", "recv", "register"),
    *("unregister", "mmap", "munmap", "readfrom", "writeto", "vreadfrom", "vwriteto"),
    *("fence_mark", "fence_wait", "fence_signal", "get_nodeIDs", "poll"),
]
EXTENSIONS = ["writeto", "vwriteto", "reduce", "fetch_add", "compare_swap", "endpoint"]


def cc(*arguments):
    output_of(*shlex.split(os.environ.get("CC", "cc")), *arguments)


def readelf(option, path):
    return output_of("readelf", "--wide", option, path)


def declared_in(header):
    text = (Path(skiff.get_include()) / header).read_text()
    return sorted(re.findall(r"^\w+ \*?(\w+)\(", text, re.MULTILINE))


@pytest.mark.parametrize("name", ["libscif.so.0", "libscif.so"])
def test_exports_are_what_the_headers_declare(name):
    standard = sorted(f"scif_{call}" for call in [*MPSS_3, "get_fd"])
    ours = sorted(f"skiff_scif_{call}" for call in EXTENSIONS)
    assert (declared_in("scif.h"), declared_in("skiff_scif.h")) == (standard, ours)
    symbols = readelf("--dyn-syms", LIBRARIES / name)
    exported = re.findall(r"(?:GLOBAL|WEAK) +\w+ +\d+ (\S+)", symbols)
    assert len(standard) == 22
    assert set(exported) == {
        *(f"{function}@@SCIF_0.0" for function in standard),
        *(f"{function}@@SKIFF_1" for function in ours),
    }


def test_soname_and_no_interpreter():
    dynamic = readelf("--dynamic", LIBRARIES / "libscif.so")
    assert "soname: [libscif.so.0]" in dynamic
    assert "libpython" not in dynamic


def test_it_can_be_loaded_at_run_time():
    library = ctypes.CDLL(str(LIBRARIES / "libscif.so.0"))
    node = ctypes.c_uint16(9)
    assert library.scif_get_nodeIDs(None, 0, ctypes.byref(node)) == 2
    assert node.value == 0


@pytest.mark.parametrize(("language", "standard"), [("c", "c89"), ("c++", "c++98")])
def test_the_header_suits_an_old_compiler(tmp_path, language, standard):
    linking = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lscif"]
    program = tmp_path / "program"
    cc(*STRICTLY, f"-std={standard}", "-x", language, OLD_PROGRAM, *linking, "-o", program)
    assert output_of(program) == "done\n"


def test_the_extensions_have_c_linkage(tmp_path):
    source, program = tmp_path / "program.cpp", tmp_path / "program"
    source.write_text("""#include <skiff_scif.h>
        int main() { return skiff_scif_endpoint(-1) != nullptr || errno != EBADF; }""")
    linking = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lscif"]
    cc(*STRICTLY, "-std=c++17", source, *linking, "-o", program)
    assert output_of(program) == ""


@pytest.mark.parametrize(
    ("soname", "versioned"), [("libscif.so.0", True), ("libscif.so", True), ("libscif.so", False)]
)
def test_a_binary_linked_against_another_libscif_runs(tmp_path, monkeypatch, soname, versioned):
    """That library has MPSS 3's symbols, and stays on the loader's path. Each call traps."""
    source, script, program = tmp_path / "stub.c", tmp_path / "stub.map", tmp_path / "program"
    source.write_text("".join(f"void scif_{call}(void) {{ __builtin_trap(); }}" for call in MPSS_3))
    script.write_text(("SCIF_0.0" if versioned else "") + " { global: scif_*; local: *; };")
    naming = f"-Wl,-soname,{soname},--version-script,{script}"
    cc("-shared", "-fPIC", source, naming, "-o", tmp_path / soname)
    cc(*STRICTLY, OLD_PROGRAM, tmp_path / soname, "-Wl,-z,now", "-o", program)
    assert f"Shared library: [{soname}]" in readelf("--dynamic", program)
    imported = re.findall(r"UND (scif_\S+)", readelf("--dyn-syms", program))
    assert set(imported) == {f"scif_{call}" + "@SCIF_0.0" * versioned for call in MPSS_3}

    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert output_of(sys.executable, "-m", "skiff", "run", "--", program) == "done\n"
