"""Draws latency and bandwidth against size."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.measure import KIB, Case, Samples, size_label
from implementations.registry import COPIES
from targets import SIZES

Results = Mapping[Case, Mapping[str, Samples]]

TRANSPORTS = ("shm", "tcp")
MAX_LATENCY_SIZE, MIN_BANDWIDTH_SIZE = 64 * KIB, 16 * KIB
# Each line shows the fastest of the implementations whose names start so.
LINES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "Skiff, its own memory": (("skiff_alloc",), {"color": "#08306b", "linewidth": 2.5}),
    "Skiff, user's array": (("skiff_array",), {"color": "#2b8cff", "linewidth": 2.5}),
    "MPI, its own memory": (("openmpi_alloc", "mpich_alloc"), {"color": "#8c2d04"}),
    "MPI, user's array": (("openmpi_array", "mpich_array", "mpich_am"), {"color": "#f16913"}),
    "NIXL": (("nixl",), {"color": "#41ab5d"}),
    "UCXX": (("ucxx",), {"color": "#9e5fc9"}),
    "Mooncake": (("mooncake",), {"color": "#d4b106"}),
    "Gloo": (("gloo",), {"color": "#e7298a"}),
    "Baseline, in C": (("memcpy", "polling", "blocking"), {"color": "grey", "linestyle": ":"}),
}


def _times(results: Results, transport: str, work: str, names: tuple[str, ...]) -> dict[int, float]:
    times = {}
    for size in SIZES:
        measured = results.get(Case(transport, work, size), {})
        if medians := [each.median for name, each in measured.items() if name.startswith(names)]:
            times[size] = min(medians)
    return times


def _draw_row(axes: Any, results: Results, transport: str, work: str) -> None:
    latency, bandwidth = axes
    for label, (names, style) in LINES.items():
        times = _times(results, transport, work, names)
        small = [size for size in times if size <= MAX_LATENCY_SIZE]
        large = [size for size in times if size >= MIN_BANDWIDTH_SIZE]
        if not (transport == "shm" and label.startswith("Baseline")):  # a few nanoseconds
            latency.plot(small, [times[size] * 1e6 for size in small], **style)
        bandwidth.plot(large, [size / times[size] / 1e9 for size in large], label=label, **style)
    latency.set(title=f"{transport}: time of a {work}", ylabel="µs (lower is better)")
    bandwidth.set(title=f"{transport}: bandwidth", ylabel="GB/s (higher is better)")
    for each, ticks in ((latency, SIZES[:6]), (bandwidth, SIZES[4:])):
        each.set_xscale("log", base=2)
        each.set_yscale("log", subs=())
        low, high = each.get_ylim()
        marks = [step * 10.0**power for power in range(-2, 4) for step in (1, 2, 5)]
        marks = [mark for mark in marks if low <= mark <= high]
        each.set_yticks(marks, [f"{mark:g}" for mark in marks])
        each.set_xticks(ticks, [size_label(size, " ") for size in ticks], fontsize=8)
        each.grid(alpha=0.25)


def draw(results: Results, folder: Path) -> Iterator[Path]:
    """Yields a picture for each kind of work that was measured at every size."""
    for work in COPIES:
        if all(Case(each, work, size) in results for each in TRANSPORTS for size in SIZES):
            from matplotlib.figure import Figure  # The device cases run without it.

            picture = Figure((10, 6.5), layout="constrained")
            for transport, axes in zip(TRANSPORTS, picture.subplots(2, 2), strict=True):
                _draw_row(axes, results, transport, work)
            legend = axes[1].get_legend_handles_labels()
            picture.legend(*legend, loc="outside lower center", ncols=5, frameon=False)
            picture.savefig(path := folder / f"{work}.png", dpi=100)
            yield path
