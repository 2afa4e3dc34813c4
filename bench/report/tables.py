"""The tables that are printed at the end."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatch
from itertools import starmap

from rich.markup import escape
from rich.table import Table

from harness.measure import MIB, Case, Samples, size_label
from implementations.base import DEPTH
from implementations.registry import DELAY, DEVICE_REGISTRY, REGISTRY
from targets import COST_ROWS, REQUEST_ROWS, SPEED_ROWS, CostRow, SpeedRow, TripRow

from .format import figure, new_table, outcome
from .summary import summary


class Report:
    def __init__(self) -> None:
        self.samples: dict[Case, dict[str, Samples]] = defaultdict(dict)
        # For each cost and transport, the figure under each condition.
        self.costs: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        self.requests: dict[Case, float] = {}
        self.trips: dict[TripRow, float] = {}
        self.device = ""  # what the rdma cases ran on
        self.accelerator = ""  # and the device cases

    def tables(self) -> Iterator[Table]:
        sweeps = (
            self._sweep(transport) for transport in REGISTRY if transport not in DEVICE_REGISTRY
        )
        tables = (*sweeps, self._devices(), self._targets(), self._trips(), summary(self.samples))
        return (table for table in tables if table.row_count)

    def _medians(self, case: Case) -> dict[str, float]:
        return {name: each.median for name, each in self.samples.get(case, {}).items()}

    def _devices(self) -> Table:
        table = new_table(escape(f"Devices: median of the rounds; {self.accelerator}"))
        for heading in ("Case", "Implementation", "us", "GB/s", "Path"):
            table.add_column(heading, justify="right" if heading in ("us", "GB/s") else "left")
        for case in (each for each in self.samples if each.transport in DEVICE_REGISTRY):
            for name, samples in self.samples[case].items():
                seconds, path = samples.median, samples.path
                rate = f"{case.size / seconds / 1e9:.1f}" if case.size >= MIB else ""
                table.add_row(str(case), name, f"{seconds * 1e6:.1f}", rate, escape(path))
        return table

    def _sweep(self, transport: str) -> Table:
        table = new_table(f"{transport}: median of the rounds")
        if transport == "rdma":
            table.caption = escape(f"On {self.device}. Posted work has a queue depth of {DEPTH}.")
        cases = sorted(
            (case for case in self.samples if case.transport == transport),
            key=lambda case: (case.after_idle, case.work, case.size),
        )
        names = [implementation.name for implementation in REGISTRY[transport]]
        table.add_column("Work")
        for name in names:
            table.add_column(name, justify="right")
        for case in cases:
            medians = self._medians(case)
            table.add_row(
                f"{case.work} {size_label(case.size)}{' after idle' if case.after_idle else ''}",
                *(figure(case, medians[name]) if name in medians else "-" for name in names),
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
            result = (
                (str(row.max_trips), outcome(round(trips) <= row.max_trips))
                if row.max_trips
                else "--"
            )
            table.add_row(row.title, f"{trips:.1f}", *result)
        table.caption = "The fraction is the processors' time, so the nearest whole number counts."
        return table

    def _speed_cells(self, row: SpeedRow) -> tuple[str, ...]:
        medians = self._medians(row.case)
        if row.ours not in medians:
            return ()
        ours = row.title, figure(row.case, medians[row.ours])
        target = f"{row.target} (<= {row.max_ratio:.2f})" if row.target else "-"
        references = [
            run.name
            for run in row.case.runs()
            if any(fnmatch(run.name, pattern) for pattern in row.references)
        ]
        needed = [*references, *(["blocking"] if row.round_trips else [])]
        if not (references or row.link_rate) or not all(name in medians for name in needed):
            return *ours, "-", "not all run", "-", target, "-"
        times = {name: medians[name] for name in references}
        if row.round_trips:
            extra = row.round_trips * medians["blocking"]
            times = {f"{name} + {row.round_trips} trips": times[name] + extra for name in times}
        if row.link_rate:
            times["the link"] = row.case.size / row.link_rate
        best = min(times, key=times.__getitem__)
        ratio = medians[row.ours] / times[best]
        reference = figure(row.case, times[best])
        met = ratio <= row.max_ratio and row.case.size / medians[row.ours] >= row.min_rate
        return *ours, reference, best, f"{ratio:.2f}", target, outcome(met) if row.target else "-"

    def _request_cells(self, title: str, case: Case) -> tuple[str, ...]:
        if (requests := self.requests.get(case)) is None:
            return ()
        return title, f"{requests:g}", "-", "-", "-", "exactly 1", outcome(requests == 1)

    def _cost_cells(self, row: CostRow) -> tuple[str, ...]:
        conditions = self.costs.get((row.cost, row.transport))
        if not conditions:
            return ()
        condition = max(conditions, key=conditions.__getitem__)
        figure, target = f"{conditions[condition]:.2f}{row.unit}", f"under {row.limit}{row.unit}"
        return (
            row.title,
            figure,
            "-",
            condition,
            "-",
            target,
            outcome(conditions[condition] < row.limit),
        )
