"""Builds C programs against the installed headers and libraries.

Run as a module, it builds all that the tests use, which spares the emulated guest the work.
"""

import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import skiff
from support import ROOT

# The folders of programs, and the library that each links to.
LIBRARIES = {
    "examples": "skiff",
    "tests/c": "skiff",
    "tests/faults": "skiff",
    "tests/faults/libraries": "skiff",
    "tests/opencl": "OpenCL",
    "tests/scif": "scif",
    "tests/scif/gateway": "scif",
    "tests/transports/libraries": "skiff",
}


def name_for(source):
    return f"{source.stem}.so" if source.stem.startswith("libskiff_") else source.stem


def compile_c(source, folder, *, library="skiff", flags=()):
    """Returns the path of the program, which finds the library with no help."""
    program = folder / name_for(source)
    libraries = skiff.get_library_dir()
    command = [
        *shlex.split(os.environ.get("CC", "cc")),
        *("-std=gnu11", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"),
        *(f"-I{skiff.get_include()}", str(source), *flags, "-o", str(program)),
        *(f"-L{libraries}", f"-Wl,-rpath,{libraries}", f"-l{library}"),
        *(["-lskiff"] if "<skiff_scif.h>" in source.read_text() else []),
    ]
    build = subprocess.run(command, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    return program


def built(source):
    """The program from a file of this repository, compiled again only if its inputs change."""
    folders = (source.parent, source.parent.parent, Path(skiff.get_include()))
    headers = sorted(header for folder in folders for header in folder.glob("*.h"))
    inputs = [file.read_bytes() for file in (source, *headers, Path(__file__))]
    digest = hashlib.sha256(repr([inputs, skiff.get_library_dir(), os.getenv("CC")]).encode())
    program = ROOT / "build" / "programs" / digest.hexdigest()[:16] / name_for(source)
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        home = str(source.parent.relative_to(ROOT))
        library = "scif" if source.name.startswith("scif_") else LIBRARIES[home]
        # Another run of the tests may be building it too.
        with tempfile.TemporaryDirectory(dir=program.parent) as folder:
            flags = ["-O2", *(["-shared", "-fPIC"] if program.suffix else [])]
            compile_c(source, Path(folder), library=library, flags=flags).replace(program)
    return program


if __name__ == "__main__":
    for folder in LIBRARIES:
        for source in (ROOT / folder).glob("*.c"):
            built(source)


def cuda_headers():
    """The folder with cuda.h, from NVIDIA's wheel or else from the toolkit. None without one."""
    folders = [Path(each, "nvidia/cuda_runtime/include") for each in sys.path]
    folders.append(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include"))
    return next((each for each in folders if (each / "cuda.h").exists()), None)
