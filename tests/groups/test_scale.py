"""Up to 16 ranks: what they send, and on a network."""

import importlib.util
from collections import Counter

import numpy as np
import pytest
from support import ROOT
from support.namespaces import isolate, isolate_beside, run

from groups.ranks import Ranks, try_every_collective

_spec = importlib.util.spec_from_file_location("costs", ROOT / "tools/collective_costs.py")
model = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(model)

COUNTERS = {
    "messages_sent": "messages",
    "fused": "sums",
    "reads": "reads",
    "writes": "signals",
    "bytes_written": "written",
    "bytes_read": "read",
}
# Headers, acknowledgements and the announcing of windows, for each operation.
OVERHEAD = 1024


def counted(group, kind, size):
    before = Counter(group.stats())
    getattr(group, kind)(*[np.ones(size, "uint8")] * (kind != "barrier"))
    return Counter(group.stats()) - before


@pytest.mark.parametrize("sizes", [range(2, 10), range(10, 17)], ids=["2-9", "10-16"])
def test_messages_and_bytes_are_the_models(spawn, sizes):
    processes = [spawn() for _ in range(max(sizes))]
    for ranks in sizes:
        group = Ranks(processes[:ranks]).form(transport="tcp")
        unit = 16 * ranks  # splits evenly in halves and in a ring
        small, medium, large = 64 * unit, unit * (270_000 // unit), 8192 * unit
        calls = [("barrier", 0), ("broadcast", small), ("allgather", small), ("allreduce", small)]
        calls += [(kind, medium) for kind in ("allreduce", "allgather", "broadcast")]
        calls += [("allreduce", large)] + [("broadcast", ranks << 20)] * (ranks < 6)
        for kind, size in calls:
            counts = group.each(counted, kind, size)
            if any(count["connections"] for count in counts):  # opening one takes a message too
                counts = group.each(counted, kind, size)
            costs = [model.cost(kind, ranks, rank, size) for rank in range(ranks)]
            for count, cost in zip(counts, costs, strict=True):
                measured = {ours: count[theirs] for theirs, ours in COUNTERS.items()}
                assert measured == {name: cost[name] for name in measured}, (kind, size, ranks)
            total = sum(costs, Counter())
            least = total["written"] + total["read"] + total["eager"] * (kind == "allreduce")
            operations = sum(total[name] for name in ("messages", "sums", "reads", "signals"))
            most = total["written"] + total["read"] + total["eager"] + OVERHEAD * operations
            assert least <= sum(count["link_bytes_sent"] for count in counts) <= most, (kind, size)


def test_the_docs_give_the_models_figures():
    assert model.table(1024) in (ROOT / "docs/how-to/groups.md").read_text()


def test_sixteen_ranks_in_network_namespaces(spawn):
    def attach(here, switch, rank):
        isolate_beside(here, switch)
        run(
            f"ip link add wire type veth peer port{rank} netns {switch};"
            f"ip address add 10.9.3.{rank + 1}/24 dev wire; ip link set wire up"
        )

    switch, group = spawn(), Ranks(spawn() for _ in range(16))
    switch.call(isolate)
    for rank, process in enumerate(group):
        process.start(attach, switch.pid, rank)
    group.results()
    ports = "".join(f"; ip link set port{rank} master switch up" for rank in range(16))
    switch.call(lambda here: run(f"ip link add switch up type bridge{ports}"))
    group.form("10.9.3.1:7000")
    for count in (1, 20_001):
        assert len(set(group.each(try_every_collective, count))) == 1
    far = group.each(lambda group: group.peer(group.rank ^ 15).address.partition(":")[0])
    assert far == [f"10.9.3.{16 - rank}" for rank in range(16)]
    group[11].kill()
    group.without(11).start(try_every_collective, 1)
    assert all("rank 11 is lost" in str(error) for error in group.without(11).errors())


def test_a_rank_that_leaves_waits_for_a_slow_link(spawn):
    def work(group):
        with group:
            return group.broadcast(np.full(250_000, group.rank == 0)).all()

    group = Ranks(spawn() for _ in range(2))
    group[0].call(isolate)
    group[1].call(isolate_beside, group[0].pid)
    first = group[0].pid
    group[1].call(
        lambda _: run(
            f"ip link add far type veth peer near netns {first};"
            "ip address add 10.9.4.2/24 dev far; ip link set far up"
        )
    )
    group[0].call(lambda _: run("ip address add 10.9.4.1/24 dev near; ip link set near up"))
    group.form("10.9.4.1:7000", transport="tcp").each(lambda group: group.barrier())
    group[0].call(lambda _: run("tc qdisc add dev near root tbf rate 700kbit burst 4k limit 20k"))
    assert group.each(work) == [True, True]
