"""Formatting that the tables share."""

import statistics

from rich import box
from rich.table import Table

from harness.measure import MIB, Case


def duration(seconds: float) -> str:
    if seconds >= 1e-3:
        return f"{seconds * 1e3:.2f} ms"
    return f"{seconds * 1e6:.2f} us" if seconds >= 1e-6 else f"{seconds * 1e9:.0f} ns"


def figure(case: Case, seconds: float) -> str:
    if case.size < MIB or case.work in ("product", "launches"):
        return duration(seconds)
    rate = case.size / seconds / 1e9
    return f"{rate:.{2 if rate >= 1 else 3}f} GB/s"


def quartiles(ratios: list[float]) -> tuple[float, float]:
    """The first and the third."""
    if len(ratios) < 2:
        return ratios[0], ratios[0]
    low, _, high = statistics.quantiles(ratios, method="inclusive")
    return low, high


def spread(ratios: list[float]) -> str:
    return "{:.2f}-{:.2f}".format(*quartiles(ratios)) if len(ratios) > 1 else "-"


def outcome(met: bool) -> str:
    return "[green]met" if met else "[bold red]missed"


def new_table(title: str) -> Table:
    return Table(title=title, box=box.SIMPLE_HEAD, title_justify="left", caption_justify="left")
