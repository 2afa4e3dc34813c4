"""The figures as tables, and as a plot."""

from pathlib import Path
from typing import Any

from skiff.cli.bench.transports import COSTS, PERCENTILES
from skiff.cli.output import say_wrapped, show_table

_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"]


def _size(count: int) -> str:
    power = (count.bit_length() - 1) // 10
    return f"{count / (1 << 10 * power):.4g} {_UNITS[power]}"


def _time(seconds: float) -> str:
    scale, unit = (1e6, "us") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.1f} {unit}"


def _usable(transports: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [each for each in transports if "unusable" not in each]


def show_transports(transports: list[dict[str, Any]]) -> None:
    rows = []
    for each in _usable(transports):
        largest = each["bytes_per_second"][-1]
        for operation, latencies in each["latency_seconds"].items():
            bandwidth = f"{largest[operation] / 1e9:.3g} GB/s at {_size(largest['size'])}"
            rows.append([each["name"], operation, *map(_time, latencies.values()), bandwidth])
    percentiles = [f"8 B latency\np{each}" for each in PERCENTILES]
    show_table(["Transport", "Operation", *percentiles, "Bandwidth"], rows)
    costs = [
        [each["name"], cost["operation"], _size(cost["size"]), *(str(cost[key]) for key in COSTS)]
        for each in transports
        for cost in each.get("costs", [])
    ]
    if costs:
        show_table(["Transport", "Operation", "Size", "Registrations", "Work requests"], costs)
    for each in transports:
        if "unusable" in each:
            say_wrapped(f"\n{each['name']} was not measured: {each['unusable']}")


def show_offload(offload: dict[str, Any]) -> None:
    rows = []
    for row in offload["sizes"]:
        here, there = row["local_seconds"], row["remote_seconds"]
        rows.append([_size(row["size"]), _time(here), _time(there), f"{here / there:.2f}"])
    show_table(["Array size", "Local time", "Offloaded time", "Speed-up"], rows)
    subject = f"\nOffloading {offload['name']} over {offload['transport']}"
    if offload["pays_from"]:
        say_wrapped(f"{subject} is faster for arrays of {_size(offload['pays_from'])} and more.")
    else:
        say_wrapped(f"{subject} is not faster at {rows[-1][0]}, the largest size tried.")


def draw(figures: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure  # without pyplot, which would look for a display

    offload = figures.get("offload")
    figure = Figure(figsize=(15 if offload else 10, 4.2), layout="constrained")
    latency, bandwidth, *last = figure.subplots(1, 3 if offload else 2)
    for index, each in enumerate(_usable(figures["transports"])):
        sizes = [row["size"] for row in each["bytes_per_second"]]
        for operation, line in [("write", "-o"), ("read", "--x")]:
            style = {"color": f"C{index}", "label": f"{each['name']} {operation}"}
            times = each["latency_seconds"][operation]
            latency.semilogy([*times], [1e6 * value for value in times.values()], line, **style)
            rates = [row[operation] / 1e9 for row in each["bytes_per_second"]]
            bandwidth.loglog(sizes, rates, line, **style)
    latency.set(title="Latency of 8 bytes", xlabel="percentile", ylabel="µs")
    bandwidth.set(title="Bandwidth", xlabel="bytes", ylabel="GB/s")
    bandwidth.legend()
    if offload:
        sizes = [row["size"] for row in offload["sizes"]]
        for key, label in [("local_seconds", "local"), ("remote_seconds", "offloaded")]:
            last[0].loglog(sizes, [row[key] for row in offload["sizes"]], "-o", label=label)
        if offload["pays_from"]:
            last[0].axvline(offload["pays_from"], color="grey", ls=":", label="break-even")
        last[0].set(title=offload["name"], xlabel="bytes in each array", ylabel="seconds")
        last[0].legend()
    figure.savefig(path)
