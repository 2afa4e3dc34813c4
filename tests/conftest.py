"""What every test gets: a private home and key, a leak check, and the transports to run on."""

import contextlib
import os
import re
from pathlib import Path

import pytest
from support import FAILED, PATIENCE, ROOT, kernel, leaks, namespaces, processes
from support.timer import sitecustomize as timer
from support.variants import VARIANTS, flaky_transport

import skiff

# Each test has a new home, where these compilers would start from nothing.
CACHES = ROOT / "build" / "caches"
# These measure the wake-ups that --signals would cause.
AT_REST = re.compile("no_cpu|idle.*sleep")


def hide_the_machines_settings():
    """Another user would need a user namespace, which a process with threads cannot make."""
    if Path("/etc/skiff/skiff.conf").exists() and os.geteuid() == 0:
        namespaces.own_mounts()
        namespaces.run("mount -t tmpfs tmpfs /etc/skiff")


def pytest_configure():
    hide_the_machines_settings()
    kernel.drop_ptrace_capability()
    os.environ.setdefault("POCL_CACHE_DIR", str(CACHES / "pocl"))
    os.environ.setdefault("CUDA_CACHE_PATH", str(CACHES / "cuda"))
    # OpenBLAS's threads spin when they start, which is over a third of the CPU of `import numpy`.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    item.stash[FAILED] = item.stash.get(FAILED, False) or report.failed
    return report


@pytest.fixture(scope="session", autouse=True)
def fork_server():
    """Started ahead of the first leak check, which would count its descriptors."""
    processes.start_fork_server()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty home, so the test has a key of its own and the default settings."""
    for name in list(os.environ):
        if name.startswith("SKIFF_") or name == "XDG_CONFIG_HOME":
            monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture(autouse=True)
def handled_signals(request, monkeypatch):
    if request.config.option.signals and not AT_REST.search(request.node.name):
        monkeypatch.setenv("TEST_SIGNALS", "1")
        monkeypatch.setenv("PYTHONPATH", str(Path(timer.__file__).parent), prepend=os.pathsep)
        running = timer.start()
        request.addfinalizer(lambda: timer.stop(running))


@pytest.fixture(autouse=True)
def leak_check(request, home):
    before = leaks.Snapshot.take()
    yield
    # A failure's traceback keeps the test's objects alive.
    if not request.node.stash[FAILED]:
        request.node.funcargs.clear()  # a closed handle counts until nothing refers to it
        leaks.expect_none_since(before)


@pytest.fixture
def transport(request, home, monkeypatch):
    """Names the transport in the environment, so that one that is missing fails the test."""
    variant = VARIANTS[request.param]
    entry = flaky_transport() if variant.transport == "flaky" else variant.transport
    for name, value in {"SKIFF_TRANSPORT": entry, **variant.environment}.items():
        monkeypatch.setenv(name, value)
    return variant.transport


@pytest.fixture(params=["skiff", "user", "unattachable"])
def memory(request):
    """Whose memory a window is: Skiff's, the user's, or the user's where attach is refused."""
    return request.param


@pytest.fixture
def spawn(leak_check):
    """Starts Python processes with the present environment, and reaps them after the test."""
    started = []

    def start(kind=processes.Process, **options):
        started.append(kind(**options))
        return started[-1]

    yield start
    for process in started:
        process.close()


@pytest.fixture
def connect(leak_check):
    """Connects this process, and disconnects it after the test whatever state the peer is in."""
    peers = []

    def connect(target, **settings):
        peers.append(skiff.connect(target.address, timeout=PATIENCE, **settings))
        return peers[-1]

    yield connect
    while peers:
        with contextlib.suppress(ConnectionError, TimeoutError):
            peers.pop().close(timeout=0)
