"""Builds the stand-in driver, and starts processes that use it."""

import contextlib
import ctypes
import functools
import hashlib
import json
import os
import re
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import PATIENCE, ROOT
from support.compiler import compile_c, cuda_headers
from support.processes import Process

import skiff

SOURCES = Path(__file__).with_name("driver")
# It is weak, so a definition in driver/ takes its place.
STUB = """
__attribute__((weak)) void {0}(void) {{
    fputs("{0} is missing from tests/several_gpus/driver/\\n", stderr);
    abort();
}}
"""


def stubs():
    """C for each symbol of the driver and of NVRTC that Skiff binds."""
    loaders = "".join(map(Path.read_text, sorted(ROOT.glob("pyx/memory/cuda/*.pyx"))))
    symbols = dict.fromkeys(re.findall(r'library_bind\([^"]*"((?:cu|nvrtc)\w+)"', loaders))
    return "#include <stdio.h>\n#include <stdlib.h>\n" + "".join(map(STUB.format, symbols))


@functools.cache
def library():
    """The stand-in for both libraries, compiled again only if its inputs change."""
    inputs = [file.read_bytes() for file in (*sorted(SOURCES.iterdir()), Path(__file__))]
    digest = hashlib.sha256(repr([inputs, stubs(), os.getenv("CC")]).encode())
    path = ROOT / "build" / "programs" / digest.hexdigest()[:16] / "libcuda.so.1"
    if not path.exists():
        headers = cuda_headers() or pytest.fail("needs cuda.h; install nvidia-cuda-runtime-cu12")
        path.parent.mkdir(parents=True, exist_ok=True)
        # Another run of the tests may be building it too.
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            source = Path(folder, "stubs.c")
            source.write_text(stubs())
            flags = [
                *("-std=gnu2x", "-D_GNU_SOURCE", "-isystem", headers, *SOURCES.glob("*.c")),
                *("-shared", "-fPIC", "-Wl,-Bsymbolic", f"-Wl,-soname,{path.name}"),
            ]
            compile_c(source, Path(folder), library="c", flags=flags).replace(path)
    return path


def _load(here, path, environment):
    os.environ.update(environment, SKIFF_NVRTC_LIBRARY=path)
    here.driver = ctypes.CDLL(path)  # Skiff's dlopen then finds it by its soname


def _listen(here):
    here.listener, here.arrays, here.windows = skiff.listen(), {}, {}
    return here.listener.address


class GpuNode(Process):
    """A fresh process that uses the stand-in."""

    def load(self, log, visible):
        """Leaves `here.driver`, which records its calls in that file."""
        self.log = log
        log.touch()
        environment = {"TEST_CUDA_CALLS": str(log), "CUDA_VISIBLE_DEVICES": visible}
        self.call(_load, str(library()), environment)

    def listen(self):
        """Leaves `here.listener`, and empty `here.arrays` and `here.windows`."""
        self.address = self.call(_listen)
        return self

    def connect(self, owner):
        """Leaves `here.peer`, and its window `here.grid`."""
        address = owner.address
        self.keep("peer", lambda here: skiff.connect(address, timeout=PATIENCE))
        self.keep("grid", lambda here: here.peer.window("grid", timeout=PATIENCE))
        return self

    def _records(self):
        lines = self.log.read_text().split("\n")[:-1]  # the last may be unfinished
        return [SimpleNamespace(**json.loads(line.replace('_v2"', '"'))) for line in lines]

    def calls(self, name):
        """The calls that succeeded and whose names begin so. `gpu` is the current context's."""
        records = self._records()
        return [each for each in records if each.name.startswith(name) and "rule" not in vars(each)]

    def refusals(self):
        return [(each.name, each.rule) for each in self._records() if "rule" in vars(each)]

    def contexts(self):
        """The GPUs whose primary contexts it has retained."""
        return {call.retained for call in self.calls("cuDevicePrimaryCtxRetain")}

    @contextlib.contextmanager
    def watching(self, name):
        """Gives a list, and fills it afterwards with those calls that were made in the block."""
        before, made = len(self.calls(name)), []
        yield made
        made += self.calls(name)[before:]
