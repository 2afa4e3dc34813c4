"""The transport in examples/transport, built against the installed header as a user builds it."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import PATIENCE, ROOT
from support.roles import Target
from support.waiting import assert_all_raise, blocked

import skiff

EXAMPLES = ROOT / "examples"
SOURCE = EXAMPLES / "transport/unix.c"

# The example's table, with spare space after it, to imitate a plug-in from another release.
ALTERED = """
#define skiff_transport_open open_example
#include "unix.c"
#undef skiff_transport_open
#include <stddef.h>

const skiff_transport *skiff_transport_open(const skiff_host *engine, const char *name)
{
    static skiff_transport table[2];
    *table = *open_example(engine, name);
    %s;
    return table;
}
"""
# Anything that the engine took from beyond the table's size would be a wild pointer.
RESIZE = "table->size = {0}; memset((char *)table + {1}, 0xff, sizeof table - {1})"


def build(folder, source=SOURCE, *flags):
    library = folder / "libskiff_unix.so"
    command = [
        *shlex.split(os.environ.get("CC", "cc")),
        *("-shared", "-fPIC", "-std=c11", "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror"),
        *(f"-I{skiff.get_include()}", "-Wl,-z,defs", *flags, source, "-o", library),
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return str(library)


def build_altered(folder, statement):
    source = folder / "altered.c"
    source.write_text(ALTERED % statement)
    return build(folder, source, f"-I{SOURCE.parent}")


def run_python(*arguments, **variables):
    return subprocess.check_output(
        [sys.executable, *arguments], env=os.environ | variables, text=True, timeout=3 * PATIENCE
    )


def assert_carries_data(target, **settings):
    target.register(np.zeros(8))
    with skiff.connect(target.address, timeout=PATIENCE, **settings) as peer:
        assert peer.transport == "unix"
        peer.window("grid").write(np.arange(8.0))
    assert target.contents().tolist() == list(range(8))


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return build(tmp_path_factory.mktemp("My Plug-ins"))


@pytest.fixture
def target(plugin, spawn):
    return spawn(Target, transport=plugin)


@pytest.fixture
def peer(plugin, target):
    with skiff.connect(target.address, timeout=PATIENCE, transport=plugin) as peer:
        assert peer.transport == "unix"
        yield peer


@pytest.fixture
def assert_refused(spawn):
    """Checks that `skiff.transports` and `connect` both name the file and the cause."""

    def assert_refused(library, cause):
        (row,) = (each for each in skiff.transports(transport=library) if each.name == "unix")
        assert not row.usable
        with pytest.raises(ConnectionError) as raised:
            skiff.connect(spawn(Target).address, timeout=PATIENCE, transport=library)
        for message in (row.detail, str(raised.value)):
            assert library in message
            assert re.search(cause, message.replace(library, ""))

    return assert_refused


@pytest.mark.parametrize("length", [1, 3_000_001])
def test_write_read_and_sum(target, peer, length):
    values = np.arange(length, dtype="float64") + 1
    target.register_full((length,), 0, "float64")
    grid = peer.window("grid")
    assert grid.path == "socket"
    grid.write(values)
    np.testing.assert_array_equal(target.contents(), values)
    grid.write(values, op="sum", scale=0.5)
    np.testing.assert_array_equal(target.contents(), 1.5 * values)
    np.testing.assert_array_equal(grid.read(), 1.5 * values)


def test_messages(target, peer):
    target.accept()
    for message in (b"", b"hello", np.random.default_rng(0).bytes(1 << 20)):
        target.start(lambda here: here.peer.send(here.peer.recv(timeout=PATIENCE)[::-1]))
        peer.send(message)
        assert peer.recv(timeout=PATIENCE) == message[::-1]
        target.result()


def test_killed_peer_ends_waits(target, peer):
    target.register(np.zeros(8))
    grid = peer.window("grid")
    target.freeze()
    waits = blocked(peer.recv, grid.read)
    target.kill()
    assert_all_raise(waits, ConnectionError, PATIENCE)
    with pytest.raises(ConnectionError):
        grid.write(np.ones(8))
    with pytest.raises(ConnectionError):
        peer.fence()


def test_info_lists_it(plugin):
    output = run_python("-m", "skiff", "info", SKIFF_TRANSPORT=plugin)
    assert re.search(r"(?m)^unix +yes +Unix stream sockets", output)


def test_unchanged_program_runs_on_it(plugin):
    assert "worker 1 used unix" in run_python(EXAMPLES / "fused_sum.py", SKIFF_TRANSPORT=plugin)


def test_path_in_a_file_starts_at_the_file(plugin, spawn, tmp_path, monkeypatch):
    (tmp_path / "Plug-ins").mkdir()
    shutil.copy(plugin, tmp_path / "Plug-ins")
    (tmp_path / "site.conf").write_text("transport = Plug-ins/libskiff_unix.so, tcp\n")
    monkeypatch.setenv("SKIFF_CONFIG", str(tmp_path / "site.conf"))
    assert_carries_data(spawn(Target))


def test_each_side_may_have_its_own_copy(plugin, target, tmp_path):
    assert_carries_data(target, transport=shutil.copy(plugin, tmp_path))


@pytest.mark.parametrize(
    "resize",
    [
        RESIZE.format(*["offsetof(skiff_transport, waker_core)"] * 2),
        RESIZE.format("sizeof table", "sizeof *table"),
    ],
    ids=["older", "newer"],
)
def test_table_of_another_size_loads(spawn, tmp_path, resize):
    library = build_altered(tmp_path, resize)
    assert_carries_data(spawn(Target, transport=library), transport=library)


def test_missing_file_is_a_bad_setting(tmp_path):
    library = str(tmp_path / "libskiff_unix.so")
    with pytest.raises(ValueError, match=f"transport.*{re.escape(library)}: No such file"):
        skiff.listen(transport=library)


def test_file_that_is_no_library(assert_refused, tmp_path):
    assert_refused(str(shutil.copy(SOURCE, tmp_path / "libskiff_unix.so")), "invalid ELF header")


def test_library_without_the_entry_point(assert_refused, tmp_path):
    library = build(tmp_path, SOURCE, "-Dskiff_transport_open=another_name")
    assert_refused(library, "skiff_transport_open")


def test_wrong_version(assert_refused, tmp_path):
    assert_refused(build_altered(tmp_path, "table->version = 99"), r"version 99\b")


@pytest.mark.parametrize(
    "function", ["probe", "offer", "connect", "establish", "send", "recv", "arm", "close"]
)
def test_table_without_a_required_function(assert_refused, tmp_path, function):
    lacking = "a way to receive" if function == "recv" else function  # view would do as well
    assert_refused(build_altered(tmp_path, f"table->{function} = NULL"), f"lacks .*{lacking}")


def test_listener_must_name_it_too(plugin, spawn):
    address = spawn(Target).address
    reason = "at the listener.*transport setting"
    with pytest.raises(ConnectionError, match=f"unix: {reason}"):
        skiff.connect(address, timeout=PATIENCE, transport=plugin)
    with skiff.connect(address, timeout=PATIENCE, transport=[plugin, "tcp"]) as peer:
        assert peer.transport == "tcp"
        assert re.search(reason, peer.refused["unix"])
