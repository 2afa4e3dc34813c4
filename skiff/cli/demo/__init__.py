"""`skiff demo`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import skiff
from skiff.cli.config import setting_values
from skiff.cli.demo.kernel import run_kernel
from skiff.cli.demo.target import ALLOCATORS, Target, start_target
from skiff.cli.demo.transfers import Result, can_sum, measure_window
from skiff.cli.output import FAILED, fail, say_wrapped, show_table


def _load(file: Path) -> NDArray[Any]:
    try:
        with file.open("rb") as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except OSError as error:
        fail(f"cannot read {file}: {error.strerror or error}")
    except Exception as error:  # NumPy's header parser raises many types
        fail(f"cannot load {file}: {error}; save one array of plain values with numpy.save")
    if not array.dtype.isnative:
        say_wrapped("The array was converted to this machine's byte order.")
        return array.astype(array.dtype.newbyteorder("="))
    return array


def _transports(chosen: str) -> list[str]:
    if chosen != "auto":
        return chosen.split(",")
    usable: dict[str, str] = {}
    for transport in skiff.transports():
        if transport.usable:
            usable.setdefault(transport.detail, transport.name)  # fabric may be the same as udp
        else:
            say_wrapped(f"Skipping {transport.name}: {transport.detail}")
    if not usable:
        fail("no transport is usable; see `skiff info`", FAILED)
    return list(usable.values())


def _measure_all(
    target: Target, array: NDArray[Any], transports: list[str]
) -> dict[tuple[str, str], Result]:
    results = {}
    for transport in transports:
        with skiff.connect(target.address, transport=transport) as peer:
            for memory in ALLOCATORS:
                results[peer.transport, memory] = measure_window(target, peer, memory, array)
    return results


def _show_results(results: dict[tuple[str, str], Result], nbytes: int) -> None:
    def rate(seconds: float | None) -> str:
        return f"{nbytes / seconds / 1e9:.3g}" if seconds and nbytes else "-"

    rows = []
    for key, each in results.items():
        rates = map(rate, (each.write, each.read, each.sum))
        rows.append([*key, each.path, f"{each.latency * 1e6:.2f}", *rates])
    figures = ["8 B write\n(us)", "Write\n(GB/s)", "Read\n(GB/s)", "Write with sum\n(GB/s)"]
    show_table(["Transport", "Remote memory", "Path", *figures], rows)
    for (transport, memory), result in results.items():
        if result.path_reason:
            say_wrapped(
                f"\nWhy {transport} took the {result.path} path to {memory} memory, and not a"
                f" faster one:\n{result.path_reason}"
            )


def _mismatches(results: dict[tuple[str, str], Result]) -> list[str]:
    return [
        f"{operation} over {transport} on {memory}"
        for (transport, memory), result in results.items()
        for operation in result.mismatches
    ]


def demo(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE.npy]",
            readable=False,
            help="The array to use. By default it is 16 MiB of random floats.",
        ),
    ] = None,
) -> None:
    """Write, read and sum an array in a second process over each transport, then run a kernel."""
    settings = setting_values()
    array = _load(file) if file else np.random.default_rng(0).random((2048, 2048), np.float32)
    say_wrapped(
        f"{file or 'Random array'}: {array.dtype}, shape {array.shape}, {array.nbytes:,} bytes"
    )
    if not can_sum(array):
        say_wrapped(f"{array.dtype} cannot be summed, so the demo only writes and reads it.")
    try:
        transports = _transports(settings["transport"])
        with start_target(array) as target:
            results = _measure_all(target, array, transports)
            _show_results(results, array.nbytes)
            with skiff.connect(target.address) as peer:
                mismatches = _mismatches(results) + run_kernel(peer)
    except (OSError, MemoryError, TypeError, ValueError) as error:
        fail(str(error), FAILED)
    if mismatches:
        fail(f"results differ from NumPy's: {', '.join(mismatches)}", FAILED)
    say_wrapped("\nEvery result matches NumPy.")
