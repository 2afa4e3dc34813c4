import os

import pytest
from support import FAILED
from support.devices import LINKS, PERMISSIVE, Node, skip_without

import skiff

POOL_SIZE = 4


@pytest.fixture(scope="package")
def pool(fork_server):
    """Processes that outlive a test, since a driver or a framework takes seconds to load."""
    nodes = [None] * POOL_SIZE
    yield nodes
    for node in filter(None, nodes):
        node.close()


@pytest.fixture(scope="package")
def kernel_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture(autouse=True)
def home(request, home, pool, kernel_cache, monkeypatch):
    """Also fills the pool, ahead of the leak check, and replaces what a test has spoiled."""
    monkeypatch.setenv("SKIFF_KERNEL_CACHE", str(kernel_cache))
    pool[:] = [node or Node() for node in pool]
    yield home
    for place, node in enumerate(pool):
        if request.node.stash[FAILED] or not node.is_alive():
            node.close()
            pool[place] = None


@pytest.fixture
def link(request, home, monkeypatch):
    name = getattr(request, "param", "tcp")
    for variable, value in LINKS[name].items():
        monkeypatch.setenv(variable, value)
    return name


@pytest.fixture
def device(request):
    name = getattr(request, "param", "cpu")
    skip_without(name)
    yield name
    if name.startswith("cuda") and request.node.stash[FAILED]:
        leave_if_cuda_is_broken(name)


def leave_if_cuda_is_broken(device):
    """A fault on the GPU fails every later call in this process. xdist then starts another."""
    try:
        skiff.zeros(1, device=device).numpy()
    except (OSError, MemoryError):
        if "PYTEST_XDIST_WORKER" in os.environ:
            os._exit(1)


@pytest.fixture
def node(request, device, link, pool, leak_check):
    """Gives another process at each call. None may hold anything once its objects are closed."""
    taken = []

    def take():
        taken.append(pool[len(taken)])
        taken[-1].adopt_environment()
        return taken[-1]

    yield take
    if not request.node.stash[FAILED]:
        living = [node for node in reversed(taken) if node.is_alive()]
        held = [node.tidy() for node in living]
        for node, leaked in zip(living, held, strict=True):
            if leaked:
                node.kill()
        assert not any(held), "leaked in another process"


@pytest.fixture
def target(node):
    """A listening process that lets its peers allocate and run kernels."""
    return node().listen(**PERMISSIVE)


@pytest.fixture
def peer(target, connect):
    return connect(target)


@pytest.fixture
def serve(device, target, peer):
    """Registers a copy of an array on the target's device, and returns our handle on it."""

    def serve(values, name="grid", access="rw", device=device):
        target.register(values, device, name, access)
        return peer.window(name)

    return serve
