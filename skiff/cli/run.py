"""`skiff run`."""

import ctypes
import os
import signal
from pathlib import Path
from typing import Annotated

import typer

import skiff
from skiff import _opencl
from skiff.cli.config import checked_settings, node_problem, option, pin_config, unless_none
from skiff.cli.output import FAILED, fail

# Exit statuses, as in a shell.
NOT_EXECUTABLE = 126
NOT_FOUND = 127


def _prepend_library_path() -> None:
    folders = [skiff.get_library_dir(), os.environ.get("LD_LIBRARY_PATH")]
    # An empty entry would mean the current folder.
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))


def _check_gateway(gateway: skiff.Setting) -> None:
    """Fails with a clear message, where the program would get only an errno value."""
    library = ctypes.CDLL(str(Path(skiff.get_library_dir(), "libscif.so.0")), use_errno=True)
    library.skiff_last_error.restype = ctypes.c_char_p
    if library.scif_get_nodeIDs(None, 0, ctypes.byref(ctypes.c_uint16())) < 0:
        cause = os.fsdecode(library.skiff_last_error()) or (
            f"{os.strerror(ctypes.get_errno())}; is it `skiff serve --scif-library PATH`, on a"
            " machine whose card is up?"
        )
        fail(f"{gateway.source}: cannot use the scif_gateway {gateway.value}: {cause}", FAILED)


def run(
    command: Annotated[list[str], typer.Argument(help="The program and its arguments.")],
    config: Annotated[str | None, option("FILE", "The settings file for the program.")] = None,
) -> None:
    """Run an unmodified SCIF or OpenCL program on Skiff's libraries."""
    pin_config(config)
    settings = checked_settings()
    if problem := node_problem(settings):
        fail(problem)
    if gateway := unless_none(settings, "scif_gateway"):
        _check_gateway(gateway)
    if named := unless_none(settings, "servers"):
        if not _opencl.is_built():
            fail(f"{named.source}: servers is set, but {_opencl.NOT_BUILT}", FAILED)
        _opencl.show_only_driver()
    _prepend_library_path()
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except (FileNotFoundError, ValueError):
        fail(f"cannot find the program '{command[0]}'; check its name and PATH", NOT_FOUND)
    except OSError as error:
        fail(f"cannot run '{command[0]}': {error.strerror}; is it a program?", NOT_EXECUTABLE)
