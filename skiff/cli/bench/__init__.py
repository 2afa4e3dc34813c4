"""`skiff bench`."""

import ast
import importlib.util
import json
from pathlib import Path
from typing import Annotated, Any

import typer

import skiff
from skiff.cli.bench import links, offload, report
from skiff.cli.config import pin_config, setting_values
from skiff.cli.output import FAILED, fail

LARGEST_SIZE = 1 << 40


def _number(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return text


def _bytes_in(size: str) -> int:
    try:
        found = {each.name: each.value for each in skiff.settings(memory_quota=size)}
    except ValueError:
        fail(f"--largest must be a size such as 64MiB, not {size!r}")
    return int(found["memory_quota"])


def _check_outputs(json_file: Path | None, plot: Path | None) -> None:
    for option, path in [("--json", json_file), ("--plot", plot)]:
        if path and (path.is_dir() or not path.parent.is_dir()):
            fail(f"{option}: {path} is a folder, or its folder does not exist")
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
        return kind(given, [*map(_number, numbers)])
    except (TypeError, ValueError) as error:
        fail(f"{'--kernel' if kernel else '--service'} {error}")


def bench(
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="The daemon.")],
    kernel: Annotated[
        str | None,
        typer.Option(metavar="MODULE:NAME", help="Compare this skiff.Kernel here and there."),
    ] = None,
    service: Annotated[
        str | None,
        typer.Option(metavar="MODULE:NAME", help="Compare this published function here and there."),
    ] = None,
    arg: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VALUE", help="For each of its parameters that is no array, in order."
        ),
    ] = None,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="The daemon's device, for windows and the kernel.")
    ] = "cpu",
    largest: Annotated[str, typer.Option(metavar="SIZE", help="The largest array.")] = "64MiB",
    seconds: Annotated[
        float, typer.Option(metavar="S", help="How long to spend on each measurement.")
    ] = 0.2,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Write every figure there.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw them, as .png, .svg or .pdf.")
    ] = None,
    config: Annotated[str | None, typer.Option(metavar="FILE", help="The settings file.")] = None,
) -> None:
    """Measure the way to a daemon, and find the size from which offloading pays."""
    pin_config(config)
    settings = setting_values()
    if not 0 < seconds <= 3600:
        fail(f"--seconds must be above 0 and at most 3600, not {seconds}")
    if not 8 <= (most := _bytes_in(largest)) <= LARGEST_SIZE:
        fail(f"--largest must be from 8 bytes to 1 TiB, not {largest!r}")
    _check_outputs(json_file, plot)
    work = _work(kernel, service, arg or [])
    plan = links.Plan(address, device, most, seconds, float(settings["server_timeout"]))
    try:
        figures: dict[str, Any] = {"address": address, "device": device}
        figures["transports"] = links.measure_all(plan, settings["transport"])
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
