"""Plays each match once for all its selected tests, and prints the tables at the end."""

import os
import socket
from collections.abc import Callable, Generator, Iterator
from importlib.util import find_spec

import pytest
from pytest_benchmark.fixture import BenchmarkFixture
from rich.console import Console

import on_device
import plots
import skiff
from measure import ROUNDS, Arena, Entry, Match, Samples
from replay import replay
from report import Report
from roster import BUILD

REPORT = pytest.StashKey[Report]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--rounds", type=int, help="interleaved rounds in each match")
    parser.addoption("--plan", action="store_true", help="tell on_device.py what is selected")
    parser.addoption("--device", help="for the device and GPU matches; by default the best")


def pytest_configure(config: pytest.Config) -> None:
    isolated = [name for _, name in socket.if_nameindex()] == ["lo"]
    harmless = "BENCH_LOOPBACK_ONLY" in os.environ or config.getoption("collectonly")
    if "BENCH_BUILD" not in os.environ or not (isolated or harmless):
        raise pytest.UsageError("the benchmarks need their set-up: use 'make bench' or bench/run")
    if (rounds := config.getoption("rounds")) is not None and rounds < 1:
        raise pytest.UsageError("--rounds must be at least 1")
    config.stash[REPORT] = Report()
    _choose_device(config)


def _choose_device(config: pytest.Config) -> None:
    models = {each.name: each.detail for each in skiff.devices() if each.usable}
    best = next(name for name in ("cuda:0", "opencl:0", "cpu") if name in models)
    name = os.environ["BENCH_DEVICE"] = config.getoption("device") or best
    if name not in models:
        raise pytest.UsageError(f"--device must be one of {', '.join(models)}")
    config.stash[REPORT].accelerator = f"{name} is {models[name]}"


def _entry_of(item: pytest.Item) -> Entry | None:
    entry: Entry | None = item.callspec.params.get("entry")  # type: ignore[attr-defined]
    return entry


def _can_play(entry: Entry, config: pytest.Config) -> bool:
    device = os.environ["BENCH_DEVICE"]
    if module := entry.contender.cuda_module:
        return device.startswith("cuda") and find_spec(module) is not None
    if device == "cpu":
        return not entry.match.transport.endswith(("gpu", "device"))
    if entry.match.transport.endswith("gpu"):
        return device.startswith("cuda") or config.getoption("device") is not None
    return True


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    unable = [each for each in items if (entry := _entry_of(each)) and not _can_play(entry, config)]
    config.hook.pytest_deselected(items=unable)
    items[:] = [each for each in items if each not in unable]


def _selected(session: pytest.Session) -> list[Entry]:
    return list(filter(None, map(_entry_of, session.items)))


def pytest_collection_finish(session: pytest.Session) -> None:
    if session.config.getoption("plan"):
        on_device.write_plan(_selected(session), session.config.getoption("rounds"))


@pytest.fixture(scope="session")
def report(pytestconfig: pytest.Config) -> Report:
    return pytestconfig.stash[REPORT]


@pytest.fixture(scope="session")
def samples_of(
    request: pytest.FixtureRequest, report: Report
) -> Iterator[Callable[[Entry], Samples]]:
    selected = _selected(request.session)
    arena = Arena(request.config.getoption("rounds") or ROUNDS)
    played: dict[Match, dict[Entry, Samples]] = {}

    def play(match: Match) -> dict[Entry, Samples]:
        if match.transport == "rdma":
            report.device = on_device.device()
            return on_device.recorded(match)
        return arena.play(match, [each for each in selected if each.match == match])

    def samples_of(entry: Entry) -> Samples:
        match = entry.match
        if match not in played:
            played[match] = {}  # A match that fails is not played again.
            played[match] = play(match)
        if entry not in played[match]:
            pytest.fail(f"{match} failed: see its first test", pytrace=False)
        return played[match][entry]

    yield samples_of
    arena.close()


@pytest.fixture
def measure(
    benchmark: BenchmarkFixture, report: Report, samples_of: Callable[[Entry], Samples]
) -> Callable[[Entry], None]:
    """Measures an entry beside the rest of its match. Wrong data fails the test."""

    def measure(entry: Entry) -> None:
        samples = samples_of(entry)
        benchmark.params = {"match": str(entry.match), "contender": entry.name}
        benchmark.extra_info.update(bytes=entry.match.size, batch=samples.batch, path=samples.path)
        if samples.requests is not None:
            benchmark.extra_info["requests"] = report.requests[entry.match] = samples.requests
        replay(benchmark, str(entry.match), samples.seconds)
        report.samples[entry.match][entry.name] = samples

    return measure


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> Generator[None]:
    yield
    console = Console(width=180, force_terminal=terminalreporter.hasmarkup)
    with console.capture() as capture:
        report = config.stash[REPORT]
        console.print("", *report.tables())
        for picture in plots.draw(report.samples, BUILD):
            console.print(f"Drew {picture}", markup=False)
        if changed := [f"{k}={v}" for k, v in os.environ.items() if k.startswith("SKIFF_")]:
            console.print("Settings from the environment:", *changed, markup=False)
    for line in capture.get().splitlines():
        terminalreporter.write_line(line.rstrip())
