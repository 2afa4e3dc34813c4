"""`skiff prefix`."""

import os
from pathlib import Path

import typer

import skiff


def prefix() -> None:
    """Print the folder that holds Skiff's include/ and lib/, for pkg-config and CMake."""
    # As bytes, so that the shell gets the exact name, whatever its encoding.
    typer.echo(os.fsencode(Path(skiff.get_library_dir()).parent))
