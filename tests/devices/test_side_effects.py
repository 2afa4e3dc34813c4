"""Devices, kernels and chains load nothing unasked, and survive a fork and an exit."""

import sys

from support.commands import output_of
from support.compiler import compile_c
from support.devices import on

PRELUDE = """
import ctypes, os, sys
import numpy as np
import skiff

listener = skiff.listen(allow_kernels=True, allow_allocation=True)
peer = skiff.connect(listener.address)
"""


def run(script, *arguments):
    return output_of(sys.executable, "-P", "-W", "ignore", "-c", PRELUDE + script, *arguments)


def test_host_work_loads_no_driver_and_no_framework(link):
    loaded = run("""
grid = peer.zeros(4, "float32")
peer.chain().launch(skiff.Kernel("float* x", "x[i] = 1;"), grid).read(grid).run()
print(open("/proc/self/maps").read(), *sys.modules)
""")
    assert "libskiff" in loaded
    for name in ("libcuda", "libnvrtc", "libOpenCL", " torch", " cupy", " jax", " pyopencl"):
        assert name not in loaded


@on(opencl="shm", cuda="shm")
def test_a_fork_and_an_exit_with_everything_open(device, link, tmp_path):
    # Not a ctypes callback: in Python 3.11 a child can hang if it is forked while one starts.
    source = tmp_path / "idle.c"
    source.write_text("long idle(void *context, void *all, long first, long n) { return n; }")
    library = compile_c(source, tmp_path, flags=["-shared", "-Wno-unused-parameter"])
    output = run(
        """
array = skiff.zeros(4, "float32", device=sys.argv[1])
copy = skiff.zeros(4, "float32", device=sys.argv[1])
listener.register(array, "grid", access="rw")
grid, host = peer.window("grid"), peer.zeros(4, "int64")
skiff.install("idle", "long* x", ctypes.CDLL(sys.argv[2]).idle)
idle = skiff.Kernel.installed("idle", "long* x")
chain = peer.chain().write(grid, np.ones(4, "float32")).read(grid, out=copy)
relay = peer.chain().wait(host).launch(idle, host).notify(host).leave()
host.notify()  # it now runs for ever
relay.join(10)

if os.fork() == 0:
    for call in (array.numpy, chain.run, relay.join, lambda: idle(host), lambda: peer.zeros(1)):
        try:
            call()
        except skiff.ClosedError:
            print("closed")
    relay.close()
    del array, chain, relay, idle
    sys.exit()
print(os.wait()[1], chain.run()[0].numpy().sum())
""",
        device,
        library,
    )
    assert output.split() == ["closed"] * 5 + ["0", "4.0"]
