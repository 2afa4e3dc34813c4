"""`skiff run`."""

import os
import signal
from pathlib import Path
from typing import Annotated

import typer

import skiff
from skiff.cli.output import checked_settings, fail, node_problem

# As in a shell.
NOT_EXECUTABLE = 126
NOT_FOUND = 127


def _pin_config(name: str) -> None:
    """Names the file so that the program finds it from any folder."""
    try:
        path = Path(name).expanduser().absolute()
        is_pipe = path.is_fifo()
    except (OSError, RuntimeError) as error:
        fail(f"cannot read the settings file {name}: {error}")
    if is_pipe:
        fail(f"the settings file {name} is a pipe, which can be read only once; use a real file")
    os.environ["SKIFF_CONFIG"] = str(path)


def _prefer_our_libraries() -> None:
    folders = [skiff.get_library_dir(), os.environ.get("LD_LIBRARY_PATH")]
    # An empty entry would mean the current folder.
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))


def run(
    command: Annotated[list[str], typer.Argument(help="The program and its arguments.")],
    config: Annotated[
        str | None, typer.Option(metavar="FILE", help="The settings file for the program.")
    ] = None,
) -> None:
    """Run an unmodified program on Skiff's libscif."""
    if name := config or os.environ.get("SKIFF_CONFIG"):
        _pin_config(name)
    if problem := node_problem(checked_settings()):
        fail(problem)
    _prefer_our_libraries()
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except (FileNotFoundError, ValueError):
        fail(f"cannot find the program '{command[0]}'; check its name and PATH", NOT_FOUND)
    except OSError as error:
        fail(f"cannot run '{command[0]}': {error.strerror}; is it a program?", NOT_EXECUTABLE)
