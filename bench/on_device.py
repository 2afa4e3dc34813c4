"""Plays the selected rdma matches: on this machine's card, or else in one boot of Soft-RoCE.

A card's interface is outside the namespace that the other matches run in, so bench/run calls this
first. The tests write PLAN as they are collected, and later report what is in RESULTS.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, astuple

import skiff
from measure import Arena, Entry, Match, Samples
from pair import ContenderError
from roster import BUILD, ROOT

PLAN, RESULTS = BUILD / "rdma-plan.json", BUILD / "rdma-results.json"
GUEST_SECONDS_A_TURN = 30  # a limit, far above the usual


def write_plan(entries: Sequence[Entry], rounds: int) -> None:
    chosen = [
        (astuple(each.match), each.name) for each in entries if each.match.transport == "rdma"
    ]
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


def main() -> int:
    plan = json.loads(PLAN.read_text())
    chosen = [(Match(*fields), name) for fields, name in plan["entries"]]
    if not chosen:
        return 0
    (rdma,) = (each for each in skiff.transports() if each.name == "rdma")
    in_guest = "SOFTROCE_DEVICE" in os.environ
    if rdma.usable:
        os.environ["BENCH_RDMA_ADDRESS"] = rdma.detail.split(", ")[2]
        label = f"Soft-RoCE in an emulated guest: {rdma.detail}" if in_guest else rdma.detail
        RESULTS.write_text(json.dumps({"device": label, "matches": _play(chosen, plan["rounds"])}))
        return 0
    if in_guest:
        sys.exit(f"bench: rdma is unusable even on Soft-RoCE: {rdma.detail}")
    print(f"Booting the Soft-RoCE guest, since rdma is unusable here: {rdma.detail}", flush=True)
    limit = 600 + GUEST_SECONDS_A_TURN * len(chosen) * plan["rounds"]
    command = [str(ROOT / "tools/softroce-vm"), sys.executable, __file__]
    return subprocess.call(command, cwd=ROOT, env={"SOFTROCE_VM_TIMEOUT": str(limit), **os.environ})


if __name__ == "__main__":
    sys.exit(main())
