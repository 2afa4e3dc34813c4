"""The table of Skiff against the best alternative and the baseline."""

import statistics
from collections.abc import Mapping
from fnmatch import fnmatch

from rich.table import Table

from harness.measure import Case, Samples
from targets import BASELINES, HEADLINE_ROWS, SWEEP_ROWS, Comparison

from .format import duration, figure, new_table, outcome, spread

Measured = Mapping[str, Samples]

HEADINGS = (
    *("Skiff", "p99", "Best alternative", "Its median", "Its p99", "Time ratio", "Spread"),
    *("Baseline", "Time ratio", "Target", "Result"),
)


def fastest(case: Case, measured: Measured, patterns: tuple[str, ...]) -> str | None:
    """The fastest run that fits a pattern, or None unless all such runs were measured."""
    names = [each.name for each in case.runs()]
    names = [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]
    if not names or not all(name in measured for name in names):
        return None
    return min(names, key=lambda name: measured[name].median)


def _ratios(ours: Samples, theirs: Samples) -> list[float]:
    """Round by round, since a shared host changes everyone's speed from one second to the next."""
    return [our / their for our, their in zip(ours.seconds, theirs.seconds, strict=True)]


def _cells(row: Comparison, measured: Measured) -> list[str]:
    case, ours = row.case, measured[row.setup.ours]
    alternative = fastest(case, measured, row.alternatives or row.setup.alternatives)
    baseline = fastest(case, measured, row.baselines or BASELINES[case.transport])
    cells = [row.title, figure(case, ours.median), duration(ours.tail)]
    outcomes = []
    if alternative is None:
        cells += ["not all run", *"----"]
    else:
        best = measured[alternative]
        ratio = statistics.median(ratios := _ratios(ours, best))
        cells += [alternative, figure(case, best.median), duration(best.tail)]
        cells += [f"{ratio:.2f}", spread(ratios)]
        outcomes += [ratio <= row.of_alternative] if row.of_alternative else []
    if baseline is None:
        cells += "--"
    else:
        ratio = statistics.median(_ratios(ours, measured[baseline]))
        cells += [baseline, f"{ratio:.3g}" if ratio < 0.1 else f"{ratio:.2f}"]
        outcomes += [ratio <= row.of_baseline] if row.of_baseline else []
    return [*cells, row.target, outcome(any(outcomes)) if outcomes else "-"]


def summary(samples: Mapping[Case, Measured]) -> Table:
    table = new_table("Against the best alternative and the baseline")
    table.add_column("Work")
    for heading in HEADINGS:
        table.add_column(heading, justify="right")
    for rows in (HEADLINE_ROWS, SWEEP_ROWS):
        for row in rows:
            if row.setup.ours in (measured := samples.get(row.case, {})):
                table.add_row(*_cells(row, measured))
        table.add_section()
    table.caption = (
        "Nothing here is encrypted. "
        "Time ratio: Skiff's time over the other's, so lower is better; the median of the rounds. "
        "Spread: the middle half of the rounds' ratios. p99: of operations timed one at a time."
    )
    return table
