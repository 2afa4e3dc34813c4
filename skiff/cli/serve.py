"""`skiff serve`."""

import importlib.util
import logging
import math
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import skiff
from skiff import _opencl
from skiff.cli.config import option, pin_config, setting_values
from skiff.cli.hints import setup_hints
from skiff.cli.output import FAILED, fail, say, show_devices
from skiff.daemon import gateway
from skiff.daemon.child import list_devices, run_in_child
from skiff.daemon.server import Daemon, Limits, check_kept_name
from skiff.daemon.workspace import IMPORT_TIMEOUT

if TYPE_CHECKING:
    from skiff.daemon.metrics import MetricsServer

DEFAULTS = Limits()


def _signatures(modules: list[str]) -> list[str]:
    try:
        problem, found = run_in_child("skiff.service.registry", "survey", IMPORT_TIMEOUT, *modules)
    except (OSError, ValueError, IndexError, subprocess.SubprocessError):
        problem = f"importing {', '.join(modules)} crashed, or took over {IMPORT_TIMEOUT:g} s"
    if problem:
        fail(f"--service {problem}")
    return list(found)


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


def _check_kept_names(names: list[str]) -> None:
    for name in names:
        try:
            check_kept_name(name)
        except ValueError as error:
            fail(f"--keep-workspace {name!r}: {error}")


def _bind_metrics(address: str) -> "MetricsServer":
    if not importlib.util.find_spec("prometheus_client"):
        fail("--metrics needs prometheus-client; install it, or Skiff's metrics extra")
    from skiff.daemon.metrics import MetricsServer

    try:
        return MetricsServer(address)
    except ValueError as error:
        fail(f"--metrics {address!r}: {error}")
    except OSError as error:
        fail(f"--metrics: cannot listen on {address}: {error.strerror}", FAILED)


def serve(
    address: Annotated[
        str,
        typer.Argument(
            metavar="[HOST:PORT]", help="Where to listen. Use 0.0.0.0:PORT to serve other machines."
        ),
    ] = "127.0.0.1:7543",
    max_clients: Annotated[
        int, option("N", "How many clients may be connected at once.")
    ] = DEFAULTS.max_clients,
    memory_quota: Annotated[
        str | None, option("SIZE", "The most that a workspace may allocate, such as 8GiB.")
    ] = None,
    kernel_timeout: Annotated[
        float,
        option(
            "SECONDS", "Kill a worker process whose kernel runs longer than this. 0 means no limit."
        ),
    ] = DEFAULTS.kernel_timeout,
    scif_library: Annotated[
        str | None, option("PATH", "Be a SCIF gateway: run clients' SCIF calls on this libscif.")
    ] = None,
    service: Annotated[
        list[str] | None,
        option("MODULE", "Let clients call the functions of this module or .py file."),
    ] = None,
    keep_workspace: Annotated[
        list[str] | None,
        option("NAME", "Keep this workspace's named windows after its last client leaves."),
    ] = None,
    metrics: Annotated[
        str | None, option("HOST:PORT", "Serve Prometheus metrics at this address.")
    ] = None,
    config: Annotated[str | None, option("FILE", "The settings file.")] = None,
) -> None:
    """Run the daemon, which lets clients allocate memory and run kernels on this machine."""
    if max_clients < 1:
        fail(f"--max-clients must be at least 1, not {max_clients}")
    if not kernel_timeout >= 0:
        fail(f"--kernel-timeout must be a number of seconds, or 0 for none, not {kernel_timeout}")
    _check_kept_names(keep_workspace or [])
    pin_config(config)
    settings = setting_values()
    _opencl.hide_driver()
    if memory_quota is not None:
        _set_memory_quota(memory_quota)
    metrics_server = None if metrics is None else _bind_metrics(metrics)
    if os.getpid() == 1:
        # A container's first process ignores a signal that has no handler, and imports may be slow.
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())
    library = "" if scif_library is None else _checked_scif_library(scif_library)
    signatures = _signatures(service) if service else []
    limits = Limits(max_clients, kernel_timeout or math.inf)
    try:
        daemon = Daemon(address, limits, library, service or (), keep_workspace or ())
    except ValueError as error:
        fail(str(error))
    except OSError as error:
        fail(error.strerror or str(error), FAILED)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    with daemon:
        say(f"Skiff {skiff.__version__} is serving on {daemon.address}")
        if metrics_server:
            metrics_server.start(daemon)
            say(f"Its metrics are at {metrics_server.url}")
        for name in dict.fromkeys(keep_workspace or ()):
            say(f"It keeps workspace {name!r}")
        if library:
            say(f"It is a SCIF gateway to {library}; clients name it in their scif_gateway setting")
        for signature in signatures:
            say(f"It publishes {signature}")
        devices = daemon.status_server.devices = list_devices()
        if devices is None:
            say("The devices could not be listed; try `skiff info`.")
        else:
            show_devices(devices)
        say("\n" + setup_hints(daemon.address, settings["key_file"], settings["encrypt"]))
        daemon.loop.run()
