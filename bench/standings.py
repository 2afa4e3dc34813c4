"""The table of Skiff against the best peer and the floor."""

import statistics
from collections.abc import Mapping
from fnmatch import fnmatch

from rich.table import Table

from cells import duration, figure, new_table, verdict
from measure import Match, Samples
from peer_rows import FLOORS, HEADLINE_ROWS, SWEEP_ROWS, PeerRow

Played = Mapping[str, Samples]

HEADINGS = (
    *("Skiff", "p99", "Best peer", "Its median", "Its p99", "Time ratio", "Spread"),
    *("Floor", "Time ratio", "Target", "Result"),
)


def fastest(match: Match, played: Played, patterns: tuple[str, ...]) -> str | None:
    """None unless all who could take part did."""
    names = [each.name for each in match.entries()]
    names = [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]
    if not names or not all(name in played for name in names):
        return None
    return min(names, key=lambda name: played[name].median)


def _ratios(ours: Samples, theirs: Samples) -> list[float]:
    """Round by round, since a shared host changes everyone's speed from one second to the next."""
    return [our / their for our, their in zip(ours.seconds, theirs.seconds, strict=True)]


def _spread(ratios: list[float]) -> str:
    if len(ratios) < 2:
        return "-"
    low, _, high = statistics.quantiles(ratios, method="inclusive")
    return f"{low:.2f}-{high:.2f}"


def _cells(row: PeerRow, played: Played) -> list[str]:
    match, ours = row.match, played[row.way.ours]
    peer = fastest(match, played, row.peers or row.way.peers)
    floor = fastest(match, played, row.floors or FLOORS[match.transport])
    cells = [row.title, figure(match, ours.median), duration(ours.tail)]
    outcomes = []
    if peer is None:
        cells += ["not all run", *"----"]
    else:
        best = played[peer]
        ratio = statistics.median(ratios := _ratios(ours, best))
        cells += [peer, figure(match, best.median), duration(best.tail)]
        cells += [f"{ratio:.2f}", _spread(ratios)]
        outcomes += [ratio <= row.of_peer] if row.of_peer else []
    if floor is None:
        cells += "--"
    else:
        ratio = statistics.median(_ratios(ours, played[floor]))
        cells += [floor, f"{ratio:.3g}" if ratio < 0.1 else f"{ratio:.2f}"]
        outcomes += [ratio <= row.of_floor] if row.of_floor else []
    return [*cells, row.target, verdict(any(outcomes)) if outcomes else "-"]


def standings(samples: Mapping[Match, Played]) -> Table:
    table = new_table("Against the best peer and the floor")
    table.add_column("Work")
    for heading in HEADINGS:
        table.add_column(heading, justify="right")
    for rows in (HEADLINE_ROWS, SWEEP_ROWS):
        for row in rows:
            if row.way.ours in (played := samples.get(row.match, {})):
                table.add_row(*_cells(row, played))
        table.add_section()
    table.caption = (
        "All are in the clear. "
        "Time ratio: Skiff's time over the other's, so lower is better; the median of the rounds. "
        "Spread: the middle half of the rounds' ratios. p99: of operations timed one at a time."
    )
    return table
