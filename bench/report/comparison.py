"""This build against another, as a table and as JSON."""

import json
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rich.markup import escape
from rich.table import Table

from harness.builds import Comparison, Row
from targets import AS_FAST

from .format import duration, new_table, quartiles, spread


def _worst_first(comparison: Comparison) -> list[tuple[str, Row]]:
    return sorted(comparison.rows.items(), key=lambda item: -item[1].ratio)


def table(comparison: Comparison) -> Table:
    table = new_table("This build against the other")
    table.add_column("Row")
    for heading in ("This build", "The other", "Time ratio", "Spread", "Result"):
        table.add_column(heading, justify="right")
    for name, row in _worst_first(comparison):
        times = (duration(statistics.median(each)) for each in (row.this, row.other))
        result = "[bold red]slower" if row.ratio > AS_FAST else ""
        table.add_row(name, *times, f"{row.ratio:.3f}", spread(row.ratios), result)
    table.caption = (
        "Time ratio: this build's time over the other's; the median of the rounds. "
        "Spread: the middle half of the rounds' ratios."
    )
    return table


def notes(comparison: Comparison) -> Iterator[str]:
    slower = sum(row.ratio > AS_FAST for row in comparison.rows.values())
    yield f"Rows over {AS_FAST}: {slower} of {len(comparison.rows)}"
    yield escape(f"This build: {comparison.this.package}")
    yield escape(f"The other:  {comparison.other.package}")
    for reason, count in Counter(comparison.left_out.values()).items():
        yield escape(f"Left out {count}: {reason}")


def write_json(comparison: Comparison, path: Path) -> None:
    rows = [
        {
            "name": name,
            "ratio": row.ratio,
            "spread": quartiles(row.ratios),
            "slower": row.ratio > AS_FAST,
            "this_seconds": row.this,
            "other_seconds": row.other,
        }
        for name, row in _worst_first(comparison)
    ]
    builds = {"this": comparison.this.package, "other": comparison.other.package}
    path.write_text(json.dumps({**builds, "rows": rows, "left_out": comparison.left_out}, indent=1))
