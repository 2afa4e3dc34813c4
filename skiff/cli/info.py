"""`skiff info`."""

from typing import Annotated

import typer

import skiff
from skiff import _opencl
from skiff.cli.config import checked_settings, node_problem, servers
from skiff.cli.daemon_info import show_daemon
from skiff.cli.output import say, show_devices, show_table


def _show_servers() -> None:
    if not _opencl.is_built():
        say(f"\nOpenCL programs cannot use servers: {_opencl.NOT_BUILT}")
        return
    show_table(
        ["Server", "Usable", "OpenCL device"],
        [[each.address, "yes" if each.usable else "no", each.detail] for each in _opencl.survey()],
    )


def info(
    address: Annotated[
        str | None,
        typer.Argument(
            metavar="[HOST:PORT]", help="Show that daemon's devices, clients and memory."
        ),
    ] = None,
) -> None:
    """Show the version, the transports, the devices here and at `servers`, and each setting."""
    settings = checked_settings()
    if address is None:
        _show_this_machine(settings)
    else:
        timeout = next(float(each.value) for each in settings if each.name == "server_timeout")
        show_daemon(address, timeout)


def _show_this_machine(settings: list[skiff.Setting]) -> None:
    say(f"Skiff {skiff.__version__}")
    say(f"Libraries: {skiff.get_library_dir()}")
    say(f"Headers:   {skiff.get_include()}")
    show_table(
        ["Transport", "Usable", "Detail"],
        [[each.name, "yes" if each.usable else "no", each.detail] for each in skiff.transports()],
    )
    show_devices(skiff.devices())
    if servers(settings):
        _show_servers()
    show_table(
        ["Setting", "Value", "Source", "Meaning"],
        [[each.name, each.value, each.source, each.help] for each in settings],
    )
    if problem := node_problem(settings):
        say(f"\nSCIF programs cannot start. {problem}")
