"""Steps for the tests of enqueued calls. A stream that hangs ends its process, and not the run."""

import faulthandler
import importlib
import itertools
import os

import numpy as np
import pytest
from support import PATIENCE

A_MOMENT = 3 * 10**8  # GPU cycles
serials = itertools.count()


def torch():
    return importlib.import_module("torch")


@pytest.fixture(autouse=True)
def watchdog(device):
    """No signal handler runs while the driver waits."""
    pytest.importorskip("torch")
    faulthandler.dump_traceback_later(2 * PATIENCE, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()


def gpu(values):
    return torch().from_numpy(np.ascontiguousarray(values)).cuda()


def host(tensor):
    return tensor.cpu().numpy()


def keep_busy():
    """Queues work that lasts a tenth of a second or more."""
    torch().cuda._sleep(A_MOMENT)


def is_busy():
    return not torch().cuda.current_stream().query()


def load_kernels():
    """A kernel's first launch waits for the whole device."""
    tensor = torch().zeros(4096, device="cuda")
    torch().cuda._sleep(1)
    tensor.add_(1).fill_(1).add_(tensor).mul_(2).clone()
    torch().cuda.synchronize()


def load_a_new_kernel():
    """Returns only when no stream waits. Until then the driver blocks the context's other calls."""
    cupy = importlib.import_module("cupy")
    name = f"new_{os.getpid()}_{next(serials)}"
    cupy.RawKernel(f'extern "C" __global__ void {name}() {{}}', name)((1,), (1,), ())


def register(here, shape, name="grid", **options):
    load_kernels()
    here.arrays[name] = torch().zeros(shape, device="cuda")
    here.windows[name] = here.listener.register(here.arrays[name], name, "rw", **options)


def contents(target, name="grid"):
    return target.call(lambda here: host(here.arrays[name]))


def capture(launch):
    graph = torch().cuda.CUDAGraph()
    with torch().cuda.graph(graph):
        launch()
    return graph
