"""Plays the selected rdma matches, all in one go under tools/with-rdma.

A card's interface is outside the namespace that the other matches run in, so bench/run calls this
first. The tests write PLAN as they are collected, and later report what is in RESULTS.
"""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, astuple

import skiff
from measure import ROUNDS, Arena, Entry, Match, Samples
from pair import ContenderError
from roster import BUILD

PLAN, RESULTS = BUILD / "rdma-plan.json", BUILD / "rdma-results.json"
GUEST_ROUNDS = 3  # Each takes the guest some 20 seconds, and its times have no target.


def write_plan(entries: Sequence[Entry], rounds: int | None) -> None:
    chosen = [
        (astuple(each.match), each.name) for each in entries if each.match.transport == "rdma"
    ]
    if chosen:
        PLAN.write_text(json.dumps({"rounds": rounds, "entries": chosen}))


def device() -> str:
    return str(json.loads(RESULTS.read_text())["device"])


def recorded(match: Match) -> dict[Entry, Samples]:
    result = json.loads(RESULTS.read_text())["matches"][str(match)]
    if isinstance(result, str):
        raise ContenderError(result)
    return {each: Samples(**result[each.name]) for each in match.entries() if each.name in result}


def _play(chosen: list[tuple[Match, str]], rounds: int) -> dict[str, object]:
    arena = Arena(rounds)
    results: dict[str, object] = {}
    for match in dict.fromkeys(match for match, _ in chosen):
        print(f"Playing {match}", flush=True)
        entries = [each for each in match.entries() if (match, each.name) in chosen]
        try:
            played = arena.play(match, entries)
            results[str(match)] = {each.name: asdict(samples) for each, samples in played.items()}
        except ContenderError as error:
            results[str(match)] = str(error)
    arena.close()
    return results


def main() -> None:
    plan = json.loads(PLAN.read_text())
    (rdma,) = (each for each in skiff.transports() if each.name == "rdma")
    if not rdma.usable:
        sys.exit(f"rdma is unusable: {rdma.detail}")
    os.environ["BENCH_RDMA_ADDRESS"] = rdma.detail.split(", ")[2]
    guest = "Soft-RoCE in an emulated guest: " if "SOFTROCE_DEVICE" in os.environ else ""
    rounds = plan["rounds"] or (GUEST_ROUNDS if guest else ROUNDS)
    matches = _play([(Match(*fields), name) for fields, name in plan["entries"]], rounds)
    label = f"{guest}{rdma.detail} (rounds: {rounds})"
    RESULTS.write_text(json.dumps({"device": label, "matches": matches}))


if __name__ == "__main__":
    main()
