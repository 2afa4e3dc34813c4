"""`skiff info`."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import skiff
from skiff import _opencl
from skiff.cli.config import checked_settings, differs_from_default, node_problem, unless_none
from skiff.cli.daemon_info import show_daemon, show_daemon_as_json
from skiff.cli.output import FAILED, fail, say_wrapped, show_devices, show_json, show_table
from skiff.daemon.child import run_in_child

NO_OPENCL = f"OpenCL programs cannot use servers: {_opencl.NOT_BUILT}"


def _show_servers() -> None:
    if not _opencl.is_built():
        say_wrapped(f"\n{NO_OPENCL}")
        return
    show_table(
        ["Server", "Usable", "OpenCL device, or why there is none"],
        [[each.address, "yes" if each.usable else "no", each.detail] for each in _opencl.survey()],
    )


def info(
    address: Annotated[
        str | None,
        typer.Argument(
            metavar="[HOST:PORT]", help="Show this daemon's devices, clients and memory instead."
        ),
    ] = None,
    show_all: Annotated[
        bool, typer.Option("--all", help="Also list the settings that have their default values.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object, with every setting.")
    ] = False,
) -> None:
    """Show the transports, the devices, and the settings that differ from their defaults."""
    settings = checked_settings()
    if address is not None:
        timeout = next(float(each.value) for each in settings if each.name == "server_timeout")
        (show_daemon_as_json if as_json else show_daemon)(address, timeout)
    elif as_json:
        _show_this_machine_as_json()
    else:
        _show_this_machine(settings, show_all)


def _key_problem(settings: list[skiff.Setting]) -> str | None:
    setting = next(each for each in settings if each.name == "key_file")
    if setting.source == "default" and not Path(setting.value).exists():
        return None  # the first connection makes it
    try:
        skiff.listen("127.0.0.1:0", log_level="off").close()
    except (OSError, ValueError) as error:
        return f"No connection can be made: {error}"
    return None


def _problems(settings: list[skiff.Setting]) -> Iterator[str]:
    if problem := node_problem(settings):
        yield f"SCIF programs cannot start. {problem}"
    if problem := _key_problem(settings):
        yield problem


def json_report() -> dict[str, Any]:
    settings = skiff.settings()
    servers = unless_none(settings, "servers")
    has_servers = servers and _opencl.is_built()
    warnings = [NO_OPENCL] if servers and not has_servers else []
    warnings += _problems(settings)
    return {
        "version": skiff.__version__,
        "library_dir": skiff.get_library_dir(),
        "include_dir": skiff.get_include(),
        "transports": [each._asdict() for each in skiff.transports()],
        "devices": [each._asdict() for each in skiff.devices()],
        "servers": [each._asdict() for each in _opencl.survey()] if has_servers else [],
        "settings": [each._asdict() for each in settings],
        "warnings": warnings,
    }


def _show_this_machine_as_json() -> None:
    # In a child, since UCX and some drivers print on standard output.
    try:
        report = run_in_child(__name__, json_report.__name__, None)
    except (OSError, ValueError, IndexError, subprocess.SubprocessError):
        fail("listing the transports and devices failed; try `skiff info` without --json", FAILED)
    show_json(report)


def _show_settings(settings: list[skiff.Setting], show_all: bool) -> None:
    shown = [each for each in settings if show_all or differs_from_default(each)]
    if shown:
        show_table(
            ["Setting", "Value", "Source", "Meaning"],
            [[each.name, each.value, each.source, each.help] for each in shown],
        )
    if not show_all:
        subject = "Every other setting" if shown else "Every setting"
        say_wrapped(f"\n{subject} has its default value. `skiff info --all` lists them.")


def _show_this_machine(settings: list[skiff.Setting], show_all: bool) -> None:
    say_wrapped(f"Skiff {skiff.__version__}")
    say_wrapped(f"Libraries: {skiff.get_library_dir()}")
    say_wrapped(f"Headers:   {skiff.get_include()}")
    show_table(
        ["Transport", "Usable", "Detail"],
        [[each.name, "yes" if each.usable else "no", each.detail] for each in skiff.transports()],
    )
    show_devices(skiff.devices())
    if unless_none(settings, "servers"):
        _show_servers()
    _show_settings(settings, show_all)
    for problem in _problems(settings):
        say_wrapped(f"\n{problem}")
