from pathlib import Path

import pytest
from support import SHRINK, SLOWNESS, TRANSPORTS
from support.commands import assert_quiet, output_of
from support.compiler import built
from support.roles import Target

import skiff

HERE = Path(__file__).parent
PAIRS = sorted(source.stem for source in HERE.glob("pair_*.c"))


def program(name):
    return built(HERE / f"{name}.c")


@pytest.mark.soak("rdma")
@pytest.mark.parametrize("name", PAIRS)
def test_between_two_processes(transport, memory, monkeypatch, name):
    monkeypatch.setenv("SKIFF_QUEUE_DEPTH", "8")
    assert_quiet(program(name), memory)


def test_deferred_accept_and_exact_backlog(transport):
    assert_quiet(program("deferred_accept"))


@pytest.mark.soak("rdma")
def test_exit_during_a_background_handshake(transport):
    for microseconds in range(0, 10_000, 500)[::SHRINK]:
        assert_quiet(program("exit_in_handshake"), str(microseconds * SLOWNESS))


@pytest.mark.parametrize("source", ["file", "named file", "environment", "argument"])
@pytest.mark.parametrize("chosen", TRANSPORTS)
def test_the_strongest_setting_picks_the_transport(spawn, home, monkeypatch, source, chosen):
    command = [program("print_transport"), spawn(Target).address]
    other = next(name for name in TRANSPORTS if name != chosen)

    def name_in(place):
        return chosen if place == source else other

    (home / ".config/skiff/skiff.conf").write_text(f"# Mine\ntransport = {name_in('file')}\n")
    if source == "named file":
        (home / "named.conf").write_text(f"transport = {chosen}\n")
        monkeypatch.setenv("SKIFF_CONFIG", str(home / "named.conf"))
    if source in ("environment", "argument"):
        monkeypatch.setenv("SKIFF_TRANSPORT", name_in("environment"))
    if source == "argument":
        command.append(chosen)
    assert output_of(*command).strip() == chosen


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [("SKIFF_TRASNPORT", "tcp", "SKIFF_TRASNPORT"), ("SKIFF_TRANSPORT", "pigeon", "pigeon")],
)
def test_a_bad_setting_is_named(spawn, monkeypatch, name, value, named):
    address = spawn(Target).address
    monkeypatch.setenv(name, value)
    assert named in output_of(program("print_transport"), address, status=2)


def test_nothing_needs_python():
    libraries = list(Path(skiff.get_library_dir()).glob("*.so*"))
    assert len(libraries) > len(TRANSPORTS)
    for binary in (program("print_transport"), *libraries):
        assert "libpython" not in output_of("ldd", binary)
        symbols = output_of("nm", "--dynamic", "--format=just-symbols", binary).split()
        assert not [symbol for symbol in symbols if symbol.startswith(("Py", "_Py", "__pyx"))]
