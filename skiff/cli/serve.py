"""`skiff serve`."""

import logging
import math
import os
import subprocess
from pathlib import Path
from typing import Annotated

import typer

import skiff
from skiff import _opencl
from skiff.cli.config import pin_config, setting_values
from skiff.cli.directions import directions
from skiff.cli.output import FAILED, fail, say, show_devices
from skiff.daemon import gateway
from skiff.daemon.child import ask_child, list_devices
from skiff.daemon.server import Daemon, Limits
from skiff.daemon.workspace import IMPORT_TIMEOUT

DEFAULTS = Limits()


def _signatures(modules: list[str]) -> list[str]:
    try:
        problem, found = ask_child("skiff.service.published", "survey", IMPORT_TIMEOUT, *modules)
    except (OSError, ValueError, IndexError, subprocess.SubprocessError):
        problem = f"importing {', '.join(modules)} crashed, or took over {IMPORT_TIMEOUT:g} s"
    if problem:
        fail(f"--service {problem}")
    return list(found)


def _show_devices(devices: list[skiff.Device] | None) -> None:
    if devices is None:
        say("The devices could not be listed; try `skiff info`.")
    else:
        show_devices(devices)


def _set_memory_quota(size: str) -> None:
    try:
        skiff.settings(memory_quota=size)
    except ValueError as error:
        fail(f"--memory-quota: {error}")
    os.environ["SKIFF_MEMORY_QUOTA"] = size


def _checked_scif_library(given: str) -> str:
    # A bare name that is no file here is left to the loader's search.
    path = str(Path(given).absolute()) if Path(given).is_file() else given
    try:
        gateway.check(path)
    except OSError as error:
        fail(f"--scif-library: {error}")
    return path


def serve(
    address: Annotated[
        str, typer.Argument(metavar="[HOST:PORT]", help="0.0.0.0:PORT serves other machines.")
    ] = "127.0.0.1:7543",
    max_clients: Annotated[
        int, typer.Option(metavar="N", help="How many clients may be connected at once.")
    ] = DEFAULTS.max_clients,
    memory_quota: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="What each workspace may allocate, such as 8GiB."),
    ] = None,
    kernel_timeout: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="End a worker whose kernel runs longer; 0 is never."),
    ] = DEFAULTS.kernel_timeout,
    scif_library: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Carry out clients' SCIF calls with this libscif."),
    ] = None,
    service: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE", help="Publish the functions of this module or .py file."),
    ] = None,
    config: Annotated[str | None, typer.Option(metavar="FILE", help="The settings file.")] = None,
) -> None:
    """Let clients allocate memory and run kernels on this machine's devices."""
    if max_clients < 1:
        fail(f"--max-clients must be at least 1, not {max_clients}")
    if not kernel_timeout >= 0:
        fail(f"--kernel-timeout must be a number of seconds, or 0 for none, not {kernel_timeout}")
    pin_config(config)
    settings = setting_values()
    _opencl.hide_driver()
    if memory_quota is not None:
        _set_memory_quota(memory_quota)
    library = "" if scif_library is None else _checked_scif_library(scif_library)
    signatures = _signatures(service) if service else []
    limits = Limits(max_clients, kernel_timeout or math.inf)
    try:
        daemon = Daemon(address, limits, library, service or ())
    except ValueError as error:
        fail(str(error))
    except OSError as error:
        fail(error.strerror or str(error), FAILED)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    with daemon:
        say(f"Skiff {skiff.__version__} is serving on {daemon.address}")
        if library:
            say(f"It is a SCIF gateway to {library}; clients name it in their scif_gateway setting")
        for signature in signatures:
            say(f"It publishes {signature}")
        daemon.inquiries.devices = list_devices()
        _show_devices(daemon.inquiries.devices)
        say("\n" + directions(daemon.address, settings["key_file"], settings["encrypt"] == "true"))
        daemon.loop.run()
