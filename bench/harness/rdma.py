"""Measures the selected rdma cases, all in one go under tools/with-rdma.

A card's interface is outside the namespace that the other cases run in, so bench/run calls this
first. The tests write PLAN as they are collected, and later report what is in RESULTS.
"""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, astuple

import skiff
from implementations.registry import BUILD

from .measure import ROUNDS, Case, Harness, Run, Samples
from .pair import ImplementationError

PLAN, RESULTS = BUILD / "rdma-plan.json", BUILD / "rdma-results.json"
GUEST_ROUNDS = 3  # Each takes the guest some 20 seconds, and its times have no target.


def write_plan(runs: Sequence[Run], rounds: int | None) -> None:
    chosen = [(astuple(each.case), each.name) for each in runs if each.case.transport == "rdma"]
    if chosen:
        PLAN.write_text(json.dumps({"rounds": rounds, "runs": chosen}))


def device() -> str:
    return str(json.loads(RESULTS.read_text())["device"])


def recorded(case: Case) -> dict[Run, Samples]:
    result = json.loads(RESULTS.read_text())["cases"][str(case)]
    if isinstance(result, str):
        raise ImplementationError(result)
    return {each: Samples(**result[each.name]) for each in case.runs() if each.name in result}


def _measure(chosen: list[tuple[Case, str]], rounds: int) -> dict[str, object]:
    harness = Harness(rounds)
    results: dict[str, object] = {}
    for case in dict.fromkeys(case for case, _ in chosen):
        print(f"Measuring {case}", flush=True)
        runs = [each for each in case.runs() if (case, each.name) in chosen]
        try:
            measured = harness.measure(case, runs)
            results[str(case)] = {each.name: asdict(samples) for each, samples in measured.items()}
        except ImplementationError as error:
            results[str(case)] = str(error)
    harness.close()
    return results


def main() -> None:
    plan = json.loads(PLAN.read_text())
    (rdma,) = (each for each in skiff.transports() if each.name == "rdma")
    if not rdma.usable:
        sys.exit(f"rdma is unusable: {rdma.detail}")
    os.environ["BENCH_RDMA_ADDRESS"] = rdma.detail.split(", ")[2]
    guest = "Soft-RoCE in an emulated guest: " if "SOFTROCE_DEVICE" in os.environ else ""
    rounds = plan["rounds"] or (GUEST_ROUNDS if guest else ROUNDS)
    cases = _measure([(Case(*fields), name) for fields, name in plan["runs"]], rounds)
    label = f"{guest}{rdma.detail} (rounds: {rounds})"
    RESULTS.write_text(json.dumps({"device": label, "cases": cases}))


if __name__ == "__main__":
    main()
