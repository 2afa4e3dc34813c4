"""What the tables have in common."""

from rich import box
from rich.table import Table

from measure import MIB, Match


def duration(seconds: float) -> str:
    if seconds >= 1e-3:
        return f"{seconds * 1e3:.2f} ms"
    return f"{seconds * 1e6:.2f} us" if seconds >= 1e-6 else f"{seconds * 1e9:.0f} ns"


def figure(match: Match, seconds: float) -> str:
    if match.size < MIB or match.work in ("product", "launches"):
        return duration(seconds)
    rate = match.size / seconds / 1e9
    return f"{rate:.{2 if rate >= 1 else 3}f} GB/s"


def verdict(met: bool) -> str:
    return "[green]met" if met else "[bold red]missed"


def new_table(title: str) -> Table:
    return Table(title=title, box=box.SIMPLE_HEAD, title_justify="left", caption_justify="left")
