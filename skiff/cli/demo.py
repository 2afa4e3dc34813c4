"""`skiff demo`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import skiff
from skiff.cli.config import setting_values
from skiff.cli.kernel_trial import run_kernel_trial
from skiff.cli.output import FAILED, fail, say, show_table
from skiff.cli.target import MEMORIES, Target, start_target
from skiff.cli.trial import Trial, can_sum, run_trial


def _load(file: Path) -> NDArray[Any]:
    try:
        with file.open("rb") as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except OSError as error:
        fail(f"cannot read {file}: {error.strerror or error}")
    except Exception as error:  # NumPy's header parser lets many kinds through
        fail(f"cannot load {file}: {error}; save one array of plain values with numpy.save")
    if not array.dtype.isnative:
        say("Converted to this machine's byte order.")
        return array.astype(array.dtype.newbyteorder("="))
    return array


def _transports(chosen: str) -> list[str]:
    if chosen != "auto":
        return chosen.split(",")
    usable: dict[str, str] = {}
    for transport in skiff.transports():
        if transport.usable:
            usable.setdefault(transport.detail, transport.name)  # fabric may be udp again
        else:
            say(f"Skipping {transport.name}: {transport.detail}")
    if not usable:
        fail("no transport is usable; see `skiff info`", FAILED)
    return list(usable.values())


def _run_trials(
    target: Target, array: NDArray[Any], transports: list[str]
) -> dict[tuple[str, str], Trial]:
    trials = {}
    for transport in transports:
        with skiff.connect(target.address, transport=transport) as peer:
            for memory in MEMORIES:
                trials[peer.transport, memory] = run_trial(target, peer, memory, array)
    return trials


def _report(trials: dict[tuple[str, str], Trial], nbytes: int) -> None:
    def rate(seconds: float | None) -> str:
        return f"{nbytes / seconds / 1e9:.3g}" if seconds and nbytes else "-"

    rows = [
        [
            *key,
            each.path,
            f"{each.latency * 1e6:.2f}",
            *map(rate, (each.write, each.read, each.sum)),
        ]
        for key, each in trials.items()
    ]
    show_table(
        ["Transport", "Memory", "Path", "8 B write\nus", "Write\nGB/s", "Read\nGB/s", "Sum\nGB/s"],
        rows,
    )
    say("")
    for (transport, memory), trial in trials.items():
        if trial.path_reason:
            say(f"{transport}, {memory}: {trial.path_reason}")


def _mismatches(trials: dict[tuple[str, str], Trial]) -> list[str]:
    return [
        f"{operation} over {transport} on {memory}"
        for (transport, memory), trial in trials.items()
        for operation in trial.mismatches
    ]


def demo(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE.npy]", readable=False, help="Your own array to move."),
    ] = None,
) -> None:
    """Write, read and sum an array in a second process, over each transport; then run a kernel."""
    settings = setting_values()
    array = _load(file) if file else np.random.default_rng(0).random((2048, 2048), np.float32)
    say(f"{file or 'Random array'}: {array.dtype}, shape {array.shape}, {array.nbytes:,} bytes")
    if not can_sum(array):
        say(f"{array.dtype} cannot be summed (integers and float16 to float64 can); copying only.")
    try:
        transports = _transports(settings["transport"])
        with start_target(array) as target:
            trials = _run_trials(target, array, transports)
            _report(trials, array.nbytes)
            with skiff.connect(target.address) as peer:
                mismatches = _mismatches(trials) + run_kernel_trial(peer)
    except (OSError, MemoryError, TypeError, ValueError) as error:
        fail(str(error), FAILED)
    if mismatches:
        fail(f"results differ from NumPy's: {', '.join(mismatches)}", FAILED)
    say("Every result matches NumPy.")
