"""Text, tables and errors, as the commands print them."""

import json
import textwrap
from typing import NoReturn

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

import skiff

FAILED = 1
BAD_INPUT = 2
PIPE_WIDTH = 100


def _printable(text: str) -> str:
    """Escapes the bytes of a file name that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _console() -> Console:
    # Paths and values are the user's text, so nothing in them is markup.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    return console


def say(text: str) -> None:
    """Prints the lines as they are, for text that is copied or logged."""
    _console().print(_printable(text), soft_wrap=True)


def say_wrapped(text: str) -> None:
    """Breaks lines only between words, so that a path stays whole."""
    width = _console().width
    for line in _printable(text).split("\n"):
        say(textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False))


def show_json(report: object) -> None:
    typer.echo(json.dumps(report, indent=2))


def show_table(headings: list[str], rows: list[list[str]]) -> None:
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(_printable, row))
    console = _console()
    console.print()
    console.print(table)


def show_devices(devices: list[skiff.Device]) -> None:
    def row(device: skiff.Device) -> list[str]:
        memory = f"{device.memory / 2**30:.1f} GiB" if device.memory else "-"
        return [device.name, "yes" if device.usable else "no", memory, device.detail]

    show_table(["Device", "Usable", "Memory", "Detail"], [*map(row, devices)])


def fail(message: str, status: int = BAD_INPUT) -> NoReturn:
    typer.echo("skiff: " + "; ".join(message.splitlines()), err=True)
    raise typer.Exit(status)
