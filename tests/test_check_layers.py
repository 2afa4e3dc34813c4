"""The lint for the layers of the Cython source, on small trees with one fault each."""

import runpy

import pytest
from support import ROOT

TYPES = """\
cdef struct Endpoint:
    int error
    LinkState link

cdef struct Listener:
    int backlog
"""
# It cimports, calls and writes in each way that is allowed.
SOUND = {
    "pyx/engine/core/types.pxd": TYPES,
    "pyx/engine/core/upcalls.pxd": "cdef extern from *:\n    void skiff_fail()\n",
    "pyx/engine/core/endpoint.pyx": "from pyx.base.log cimport log\nep.error = 1\nskiff_fail()\n",
    "pyx/engine/link/state.pxi": "cdef struct LinkState:\n    int sent\n",
    "pyx/engine/link/tx.pyx": "from pyx.engine.core.types cimport Endpoint\nep.link.sent += 1\n",
    "pyx/engine/api/calls.pyx": (
        "cdef public int skiff_post():\n    return ep.link.sent == 1  # not ep.link.sent = 1\n"
        "cdef public void skiff_fail():\n    pass\n"
    ),
    "pyx/group/barrier.pyx": "skiff_post()\n",
    "pyx/base/log.pyx": '"""Not skiff_post()."""\n',
    "transports/tcp/tcp.pyx": "from pyx.includes.api cimport skiff_post\n",
}


@pytest.fixture(scope="module")
def tool():
    return runpy.run_path(ROOT / "tools/check_layers.py")


@pytest.fixture
def check(tool, tmp_path, capsys):
    """Adds files to the sound tree, and returns the lines that the tool prints."""

    def check(files):
        for name, text in (SOUND | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        status = tool["main"](tmp_path)
        lines = capsys.readouterr().out.splitlines()
        assert status == bool(lines)
        return lines

    return check


def test_a_sound_tree_passes(check):
    assert check({}) == []


@pytest.mark.parametrize(
    ("module", "used"),
    [
        ("pyx/base/text", "pyx/memory/span"),
        ("pyx/engine/core/op", "pyx/engine/link/tx"),
        ("pyx/binding/core", "pyx/base/log"),
        ("transports/shm/ring", "pyx/engine/core/types"),
        ("forwarder/scif/gateway/server", "forwarder/scif/core/ports"),
        ("forwarder/opencl/client/api/queue", "forwarder/opencl/server/session"),
        ("pyx/unlisted/module", "pyx/base/log"),
    ],
)
@pytest.mark.parametrize("suffix", [".pyx", ".pxd", ".pxi"])
def test_a_cimport_from_above_or_beside(check, module, used, suffix):
    lines = check({module + suffix: f"from {used.replace('/', '.')} cimport name\n"})
    assert lines == [f"{module}: it cimports {used}, which is not below it"]


def test_a_cycle_that_is_too_large(check, tool):
    def cycle(size):
        return {f"pyx/base/m{n}.pyx": f"cimport pyx.base.m{(n + 1) % size}\n" for n in range(size)}

    limit = tool["MAX_CYCLE"]
    assert check(cycle(limit)) == []
    [line] = check(cycle(limit + 1))
    assert f"more than {limit} modules" in line
    assert line.count("pyx/base/m") == limit + 1


def test_a_call_upwards_without_a_cimport(check):
    [line] = check({"pyx/memory/span.pyx": "skiff_post()\n"})
    assert line.startswith("pyx/memory/span.pyx: it calls skiff_post of pyx/engine/api/calls.pyx")


@pytest.mark.parametrize(
    ("statement", "owner"),
    [
        ("ep.link.sent = 1", "link"),
        ("endpoint.link.sent += 1", "link"),
        ("ep.link.sent, other = 1, 2", "link"),
        ("atomic_set(&ep.link.sent, 1)", "link"),
        ("memset(&ep.link, 0, size)", "link"),
        ("ep.error = 1", "core"),
    ],
)
def test_a_write_to_another_folders_part_of_the_endpoint(check, statement, owner):
    [line] = check({"pyx/engine/target/serve.pyx": f"# A comment.\n{statement}\n"})
    assert line.startswith(f"pyx/engine/target/serve.pyx:2: only pyx/engine/{owner} may write")
