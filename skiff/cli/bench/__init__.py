"""`skiff bench`."""

import ast
import importlib.util
import json
from pathlib import Path
from typing import Annotated, Any

import typer

import skiff
from skiff.cli.bench import offload, report, transports
from skiff.cli.config import option, pin_config, setting_values
from skiff.cli.output import FAILED, fail

MAX_SIZE = 1 << 40


def _parse_arg(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return text


def _parse_size(size: str) -> int:
    try:
        found = {each.name: each.value for each in skiff.settings(memory_quota=size)}
    except ValueError:
        fail(f"--largest must be a size such as 64MiB, not {size!r}")
    return int(found["memory_quota"])


def _check_outputs(json_file: Path | None, plot: Path | None) -> None:
    for flag, path in [("--json", json_file), ("--plot", plot)]:
        if path and (path.is_dir() or not path.parent.is_dir()):
            fail(f"{flag}: {path} is a folder, or its folder does not exist")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        fail(f"--plot: {plot} must end in .png, .svg or .pdf")
    if plot and not importlib.util.find_spec("matplotlib"):
        fail("--plot needs Matplotlib; install it, or Skiff's plot extra")


def _work(kernel: str | None, service: str | None, numbers: list[str]) -> offload.Work | None:
    if kernel and service:
        fail("give --kernel or --service, not both")
    if not (given := kernel or service):
        return fail("--arg needs --kernel or --service") if numbers else None
    try:
        kind = offload.KernelWork if kernel else offload.ServiceWork
        return kind(given, [*map(_parse_arg, numbers)])
    except (TypeError, ValueError) as error:
        fail(f"{'--kernel' if kernel else '--service'} {error}")


def bench(
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="The daemon's address.")],
    kernel: Annotated[
        str | None, option("MODULE:NAME", "Time this skiff.Kernel locally and at the daemon.")
    ] = None,
    service: Annotated[
        str | None, option("MODULE:NAME", "Time this function locally and as the daemon's service.")
    ] = None,
    arg: Annotated[
        list[str] | None,
        option("VALUE", "A scalar argument of the kernel or function. Repeat it, in order."),
    ] = None,
    device: Annotated[
        str, option("NAME", "The daemon's device to use for windows and the kernel.")
    ] = "cpu",
    largest: Annotated[str, option("SIZE", "The largest array size to try.")] = "64MiB",
    seconds: Annotated[float, option("S", "How long to spend on each measurement.")] = 0.2,
    json_file: Annotated[
        Path | None, option("FILE", "Write all results to this file as JSON.", "--json")
    ] = None,
    plot: Annotated[
        Path | None, option("FILE", "Plot the results in this .png, .svg or .pdf file.")
    ] = None,
    config: Annotated[str | None, option("FILE", "The settings file.")] = None,
) -> None:
    """Measure latency and bandwidth to a daemon, and whether offloading work to it is faster."""
    pin_config(config)
    settings = setting_values()
    if not 0 < seconds <= 3600:
        fail(f"--seconds must be above 0 and at most 3600, not {seconds}")
    if not 8 <= (max_size := _parse_size(largest)) <= MAX_SIZE:
        fail(f"--largest must be from 8 bytes to 1 TiB, not {largest!r}")
    _check_outputs(json_file, plot)
    work = _work(kernel, service, arg or [])
    plan = transports.Plan(address, device, max_size, seconds, float(settings["server_timeout"]))
    try:
        figures: dict[str, Any] = {"address": address, "device": device}
        figures["transports"] = transports.measure_all(plan, settings["transport"])
        report.show_transports(figures["transports"])
        if work:
            figures["offload"] = offload.compare(work, plan)
            report.show_offload(figures["offload"])
        if json_file:
            json_file.write_text(json.dumps(figures, indent=2) + "\n")
        if plot:
            report.draw(figures, plot)
    except (TypeError, ValueError, AttributeError) as error:
        fail(getattr(error, "strerror", None) or str(error))
    except (OSError, MemoryError, RuntimeError) as error:
        fail(str(error), FAILED)
