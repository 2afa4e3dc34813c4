"""Builds C programs against the installed headers and libraries."""

import os
import shlex
import subprocess

import skiff


def compile_c(source, folder, *, library="skiff", flags=()):
    """Returns the path of the program, which finds the library with no help."""
    program = folder / source.stem
    libraries = skiff.get_library_dir()
    command = [
        *shlex.split(os.environ.get("CC", "cc")),
        *("-std=gnu11", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"),
        *(f"-I{skiff.get_include()}", str(source), *flags, "-o", str(program)),
        *(f"-L{libraries}", f"-Wl,-rpath,{libraries}", f"-l{library}"),
    ]
    build = subprocess.run(command, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    return program
