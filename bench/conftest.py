"""Measures each case once for all its selected tests, and prints the tables at the end."""

import os
import socket
from collections.abc import Callable, Generator, Iterator
from importlib.util import find_spec
from pathlib import Path

import pytest
from pytest_benchmark.fixture import BenchmarkFixture
from rich.console import Console

import skiff
from harness import rdma
from harness.builds import Comparison
from harness.measure import ROUNDS, Case, Harness, Run, Samples
from harness.pair import IN_NAMESPACE
from harness.replay import replay
from implementations.registry import BUILD
from report import comparison as comparison_report
from report import plots
from report.tables import Report

REPORT = pytest.StashKey[Report]()
COMPARISON = pytest.StashKey[Comparison]()  # only with --against


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--rounds", type=int, help="interleaved rounds in each case")
    parser.addoption("--plan", action="store_true", help="tell harness/rdma.py what is selected")
    parser.addoption("--device", help="for the device and GPU cases; by default the best")
    parser.addoption("--passes", type=int, help="with --against: times to restart and repeat a row")
    parser.addoption("--json", type=Path, help="with --against: a file to write the rows to")


def pytest_configure(config: pytest.Config) -> None:
    isolated = [name for _, name in socket.if_nameindex()] == ["lo"]
    harmless = not IN_NAMESPACE or config.getoption("collectonly")
    if "BENCH_BUILD" not in os.environ or not (isolated or harmless):
        raise pytest.UsageError("the benchmarks need their set-up: use 'make bench' or bench/run")
    rounds, passes, json = map(config.getoption, ("rounds", "passes", "json"))
    if any(count is not None and count < 1 for count in (rounds, passes)):
        raise pytest.UsageError("--rounds and --passes must be at least 1")
    if json and (json.is_dir() or not os.access(json.parent, os.W_OK)):
        raise pytest.UsageError(f"--json: cannot write {json}")
    config.stash[REPORT] = Report()
    _choose_device(config)
    if "BENCH_AGAINST" in os.environ:
        config.stash[COMPARISON] = Comparison(rounds or ROUNDS, passes or 1)
    elif passes or json:
        raise pytest.UsageError("--passes and --json need bench/run --against PATH")


def _choose_device(config: pytest.Config) -> None:
    models = {each.name: each.detail for each in skiff.devices() if each.usable}
    best = next(name for name in ("cuda:0", "opencl:0", "cpu") if name in models)
    name = os.environ["BENCH_DEVICE"] = config.getoption("device") or best
    if name not in models:
        raise pytest.UsageError(f"--device must be one of {', '.join(models)}")
    config.stash[REPORT].accelerator = f"{name} is {models[name]}"


def _run_of(item: pytest.Item) -> Run | None:
    run: Run | None = item.callspec.params.get("run")  # type: ignore[attr-defined]
    return run


def _has_device_for(run: Run, config: pytest.Config) -> bool:
    device = os.environ["BENCH_DEVICE"]
    if module := run.implementation.cuda_module:
        on_host = run.implementation.has_host_form and config.getoption("device") == "cpu"
        return (on_host or device.startswith("cuda")) and find_spec(module) is not None
    if device == "cpu":
        return not run.case.transport.endswith(("gpu", "device"))
    if run.case.transport.endswith("gpu"):
        return device.startswith("cuda") or config.getoption("device") is not None
    return True


def _can_run(item: pytest.Item, config: pytest.Config) -> bool:
    run = _run_of(item)
    if (comparison := config.stash.get(COMPARISON, None)) is None:
        return run is None or _has_device_for(run, config)
    if run is None:
        comparison.left_out[item.name] = "costs and counts of round trips are not compared"
        return False
    if not run.implementation.is_skiff:
        return False
    if reason := comparison.why_not(run) if _has_device_for(run, config) else "there is no GPU":
        comparison.left_out[str(run)] = reason
    return not reason


@pytest.hookimpl(trylast=True)  # after -k, so that only selected rows are reported as left out
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    unable = [each for each in items if not _can_run(each, config)]
    config.hook.pytest_deselected(items=unable)
    items[:] = [each for each in items if each not in unable]


def _selected(session: pytest.Session) -> list[Run]:
    return list(filter(None, map(_run_of, session.items)))


def pytest_collection_finish(session: pytest.Session) -> None:
    if session.config.getoption("plan"):
        rdma.write_plan(_selected(session), session.config.getoption("rounds"))


@pytest.fixture(scope="session")
def report(pytestconfig: pytest.Config) -> Report:
    return pytestconfig.stash[REPORT]


@pytest.fixture(scope="session")
def samples_of(
    request: pytest.FixtureRequest, report: Report
) -> Iterator[Callable[[Run], Samples]]:
    selected = _selected(request.session)
    harness = Harness(request.config.getoption("rounds") or ROUNDS)
    measured: dict[Case, dict[Run, Samples]] = {}

    def measure(case: Case) -> dict[Run, Samples]:
        if case.transport == "rdma":
            report.device = rdma.device()
            return rdma.recorded(case)
        return harness.measure(case, [each for each in selected if each.case == case])

    def samples_of(run: Run) -> Samples:
        case = run.case
        if case not in measured:
            measured[case] = {}  # A case that fails is not measured again.
            measured[case] = measure(case)
        if run not in measured[case]:
            pytest.fail(f"{case} failed: see its first test", pytrace=False)
        return measured[case][run]

    yield samples_of
    harness.close()


@pytest.fixture
def measure(
    benchmark: BenchmarkFixture,
    report: Report,
    samples_of: Callable[[Run], Samples],
    pytestconfig: pytest.Config,
) -> Callable[[Run], None]:
    """Measures a run beside the rest of its case, or on two builds. Wrong data fails the test."""

    def measure(run: Run) -> None:
        samples = samples_of(run)
        benchmark.params = {"case": str(run.case), "implementation": run.name}
        benchmark.extra_info.update(bytes=run.case.size, batch=samples.batch, path=samples.path)
        if samples.requests is not None:
            benchmark.extra_info["requests"] = report.requests[run.case] = samples.requests
        replay(benchmark, str(run.case), samples.seconds)
        report.samples[run.case][run.name] = samples

    def compare(run: Run) -> None:
        comparison = pytestconfig.stash[COMPARISON]
        replay(benchmark, str(run.case), comparison.measure(run).this)
        if path := pytestconfig.getoption("json"):  # after each row, in case time runs out
            comparison_report.write_json(comparison, path)

    return compare if COMPARISON in pytestconfig.stash else measure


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
        if comparison := config.stash.get(COMPARISON, None):
            if comparison.rows:
                console.print(comparison_report.table(comparison))
            console.print(*comparison_report.notes(comparison), sep="\n", highlight=False)
            if path := config.getoption("json"):
                comparison_report.write_json(comparison, path)
        if changed := [f"{k}={v}" for k, v in os.environ.items() if k.startswith("SKIFF_")]:
            console.print("Settings from the environment:", *changed, markup=False)
    for line in capture.get().splitlines():
        terminalreporter.write_line(line.rstrip())
