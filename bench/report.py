"""The tables that end a run."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatch
from itertools import starmap

from rich.markup import escape
from rich.table import Table

from cells import figure, new_table, verdict
from contenders.base import DEPTH
from measure import MIB, Match, Samples, size_label
from roster import DELAY, DEVICE_ROSTER, ROSTER
from rows import COST_ROWS, REQUEST_ROWS, SPEED_ROWS, CostRow, SpeedRow, TripRow
from standings import standings


class Report:
    def __init__(self) -> None:
        self.samples: dict[Match, dict[str, Samples]] = defaultdict(dict)
        # For each cost and transport, the figure in each case.
        self.costs: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        self.requests: dict[Match, float] = {}
        self.trips: dict[TripRow, float] = {}
        self.device = ""  # what the rdma matches ran on
        self.accelerator = ""  # and the device matches

    def tables(self) -> Iterator[Table]:
        sweeps = (self._sweep(transport) for transport in ROSTER if transport not in DEVICE_ROSTER)
        tables = (*sweeps, self._devices(), self._targets(), self._trips(), standings(self.samples))
        return (table for table in tables if table.row_count)

    def _medians(self, match: Match) -> dict[str, float]:
        return {name: each.median for name, each in self.samples.get(match, {}).items()}

    def _devices(self) -> Table:
        table = new_table(escape(f"Devices: median of the rounds; {self.accelerator}"))
        for heading in ("Match", "Contender", "us", "GB/s", "Path"):
            table.add_column(heading, justify="right" if heading in ("us", "GB/s") else "left")
        for match in (each for each in self.samples if each.transport in DEVICE_ROSTER):
            for name, samples in self.samples[match].items():
                seconds, path = samples.median, samples.path
                rate = f"{match.size / seconds / 1e9:.1f}" if match.size >= MIB else ""
                table.add_row(str(match), name, f"{seconds * 1e6:.1f}", rate, escape(path))
        return table

    def _sweep(self, transport: str) -> Table:
        table = new_table(f"{transport}: median of the rounds")
        if transport == "rdma":
            table.caption = escape(f"On {self.device}. Posted work has a queue depth of {DEPTH}.")
        matches = sorted(
            (match for match in self.samples if match.transport == transport),
            key=lambda match: (match.after_idle, match.work, match.size),
        )
        names = [contender.name for contender in ROSTER[transport]]
        table.add_column("Work")
        for name in names:
            table.add_column(name, justify="right")
        for match in matches:
            medians = self._medians(match)
            table.add_row(
                f"{match.work} {size_label(match.size)}{' after idle' if match.after_idle else ''}",
                *(figure(match, medians[name]) if name in medians else "-" for name in names),
            )
        return table

    def _targets(self) -> Table:
        table = new_table("Targets")
        table.add_column("Work")
        for heading in ("Skiff", "Reference", "Which", "Time ratio", "Target", "Result"):
            table.add_column(heading, justify="right")
        rows = (
            *map(self._speed_cells, SPEED_ROWS),
            *starmap(self._request_cells, REQUEST_ROWS.items()),
            *map(self._cost_cells, COST_ROWS),
        )
        for cells in filter(None, rows):
            table.add_row(*cells)
        table.caption = "Time ratio: Skiff's time over the reference's, so lower is better."
        if absent := len(rows) - table.row_count:
            table.caption += f" {absent} rows were not selected, or failed."
        if self.device:
            table.caption += escape(f" rdma ran on {self.device}.")
        return table

    def _trips(self) -> Table:
        table = new_table(f"Round trips, with {DELAY * 1e3:.0f} ms of delay each way")
        table.add_column("Work")
        for heading in ("Round trips", "Target", "Result"):
            table.add_column(heading, justify="right")
        for row, trips in self.trips.items():
            outcome = (str(row.most), verdict(round(trips) <= row.most)) if row.most else "--"
            table.add_row(row.title, f"{trips:.1f}", *outcome)
        table.caption = "The fraction is the processors' time, so the nearest whole number counts."
        return table

    def _speed_cells(self, row: SpeedRow) -> tuple[str, ...]:
        medians = self._medians(row.match)
        if row.ours not in medians:
            return ()
        ours = row.title, figure(row.match, medians[row.ours])
        target = f"{row.target} (<= {row.most_time:.2f})" if row.target else "-"
        references = [
            entry.name
            for entry in row.match.entries()
            if any(fnmatch(entry.name, pattern) for pattern in row.references)
        ]
        needed = [*references, *(["blocking"] if row.round_trips else [])]
        if not (references or row.link_rate) or not all(name in medians for name in needed):
            return *ours, "-", "not all run", "-", target, "-"
        times = {name: medians[name] for name in references}
        if row.round_trips:
            extra = row.round_trips * medians["blocking"]
            times = {f"{name} + {row.round_trips} trips": times[name] + extra for name in times}
        if row.link_rate:
            times["the link"] = row.match.size / row.link_rate
        best = min(times, key=times.__getitem__)
        ratio = medians[row.ours] / times[best]
        reference = figure(row.match, times[best])
        met = ratio <= row.most_time and row.match.size / medians[row.ours] >= row.least_rate
        return *ours, reference, best, f"{ratio:.2f}", target, verdict(met) if row.target else "-"

    def _request_cells(self, title: str, match: Match) -> tuple[str, ...]:
        if (requests := self.requests.get(match)) is None:
            return ()
        return title, f"{requests:g}", "-", "-", "-", "exactly 1", verdict(requests == 1)

    def _cost_cells(self, row: CostRow) -> tuple[str, ...]:
        cases = self.costs.get((row.cost, row.transport))
        if not cases:
            return ()
        case = max(cases, key=cases.__getitem__)
        figure, target = f"{cases[case]:.2f}{row.unit}", f"under {row.limit}{row.unit}"
        return row.title, figure, "-", case, "-", target, verdict(cases[case] < row.limit)
