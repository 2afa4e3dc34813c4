"""Kills, freezes or cuts off one party at a random moment, through each API."""

import contextlib
import os
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from groups.ranks import Ranks
from scif.gateway.running import OUR_LIBRARY
from services.conftest import FUNCTIONS
from support import A_SECOND, OWN_NETWORK, PATIENCE, PEER_TIMEOUT, SOAK
from support.commands import SKIFF
from support.compiler import built
from support.daemons import Served, addresses
from support.roles import Client, Target

import skiff
from faults import workloads
from faults.parties import Looper, Program, Server, Worker, network_cut

HERE = Path(__file__).parent
REPEATS = 5 if SOAK else 1


@pytest.fixture(scope="module")
def daemon_pairs(tmp_path_factory):
    """Two daemons for each variant. They outlive all that is done to their workers."""
    known = {}
    with contextlib.ExitStack() as stack:

        def pair(variant):
            if variant not in known:
                home = tmp_path_factory.mktemp("daemons")
                options = f"--service={FUNCTIONS}", f"--scif-library={OUR_LIBRARY}"
                environment = os.environ | {"HOME": str(home)}
                folders = (tmp_path_factory.mktemp("daemon") for _ in range(2))
                served = (Served(each, *options, environment=environment) for each in folders)
                known[variant] = home, [*map(stack.enter_context, served)]
            return known[variant]

        yield pair


@pytest.fixture
def context(request, transport, spawn, draw, daemon_pairs, monkeypatch):
    def daemons():
        home, pair = daemon_pairs(request.node.callspec.params["transport"])
        monkeypatch.setenv("HOME", str(home))
        return pair

    monkeypatch.setenv("SKIFF_PEER_TIMEOUT", str(PEER_TIMEOUT))
    with contextlib.ExitStack() as stack:
        seed = draw.randrange(1 << 30)
        yield SimpleNamespace(spawn=spawn, stack=stack, daemons=daemons, draw=draw, seed=seed)


def sleeping_target(context):
    on_shm = os.environ["SKIFF_TRANSPORT"] == "shm"
    memory = context.draw.choice(["skiff", "user", "unattachable" if on_shm else "user"])
    target = context.spawn(Target, memory=memory)
    target.register_full(workloads.COUNT, 0)
    return Server(target)


class WindowUser(Looper):
    def __init__(self, context, target, step):
        self.target = target
        super().__init__(context.spawn(Client, address=target.address, window="grid"), "peer")
        self.process.start(workloads.use_a_window, step, context.seed)

    def notices(self, timeout):
        super().notices(timeout)
        self.process.call(lambda here: here.out.fill(-1))

    def assert_cleaned_up(self):
        model, unsure, out = self.process.call(lambda here: (here.model, here.unsure, here.out))
        assert (out == -1).all(), "a peer that resumed has changed the caller's buffer"
        if self.target.is_alive():
            assert not np.delete(self.target.contents() - model, unsure).any()
        super().assert_cleaned_up()


def from_python(step):
    def scenario(context):
        server = sleeping_target(context)
        return [server, WindowUser(context, server.target, step)]

    return scenario


def from_c(context):
    server = sleeping_target(context)
    client = Program(context.stack, [built(HERE / "c_client.c"), server.target.address])
    assert client.says() == "ready"
    return [server, client]


def scif_pair(context, **clients_variables):
    program = built(HERE / "scif_side.c")
    listening = Program(context.stack, [program])
    connecting = Program(context.stack, [program, listening.says()], **clients_variables)
    assert (listening.says(), connecting.says()) == ("ready", "ready")
    return [listening, connecting]


def through_a_gateway(context):
    gateway = context.daemons()[0]
    return [
        *scif_pair(context, SKIFF_SCIF_GATEWAY=gateway.address),
        Worker(gateway.newest_worker()),
    ]


def opencl(context):
    daemons = context.daemons()
    command = [*SKIFF, "run", "--", built(HERE.parent / "opencl/situations.c"), "until_lost"]
    client = Program(context.stack, command, SKIFF_SERVERS=addresses(daemons))
    assert client.says() == "ready"
    return [client, *(Worker(each.newest_worker()) for each in daemons)]


def collectives(context):
    group = Ranks(context.spawn() for _ in range(3)).form()
    group.each(skiff.Group.barrier)
    for rank in group:
        rank.start(workloads.collectives, context.seed)
    return [Looper(rank, "group") for rank in group]


def service(context):
    daemon = context.daemons()[0]
    client, address = context.spawn(), daemon.address
    client.keep("service", lambda here: skiff.connect_service(address))
    client.start(workloads.service_calls, context.seed)
    return [Looper(client, "service"), Worker(daemon.newest_worker())]


def cluster(context):
    daemons = context.daemons()
    client, servers = context.spawn(), addresses(daemons)
    client.keep("cluster", lambda here: skiff.Cluster(servers.split(",")))
    client.keep("array", lambda here: here.cluster.zeros(workloads.COUNT, "int64"))
    client.start(workloads.sharded_array, context.seed)
    return [Looper(client, "cluster"), *(Worker(each.newest_worker()) for each in daemons)]


SCENARIOS = {
    "transfer": from_python(workloads.transfer),
    "fused": from_python(workloads.fused),
    "posted": from_python(workloads.posted),
    "chain": from_python(workloads.chained),
    "c": from_c,
    "scif": scif_pair,
    "collective": collectives,
}
WITH_DAEMONS = {
    "gateway": through_a_gateway,
    "opencl": opencl,
    "service": service,
    "cluster": cluster,
}


@contextlib.contextmanager
def injected(victim, fault):
    if fault != "cut":
        victim.signal(signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
    try:
        with network_cut() if fault == "cut" else contextlib.nullcontext():
            yield
    finally:
        victim.signal(signal.SIGCONT)


def cases():
    for name, scenario in (SCENARIOS | WITH_DAEMONS).items():
        for fault in ["kill", "freeze", "cut"] if OWN_NETWORK else ["kill", "freeze"]:
            marks = [pytest.mark.not_in_guest] if name in WITH_DAEMONS else []
            if fault != "kill" and name != "chain":
                marks.append(pytest.mark.soak)
            elif name in WITH_DAEMONS:
                marks.append(pytest.mark.soak("shm"))
            for repeat in range(REPEATS):
                yield pytest.param(scenario, fault, id=f"{name}-{fault}-{repeat}", marks=marks)


@pytest.mark.parametrize(("scenario", "fault"), [*cases()])
def test_the_survivors(transport, context, scenario, fault):
    if (transport, fault) == ("shm", "cut"):
        fault = "freeze"  # there is no network to cut
    parties = scenario(context)
    victim = context.draw.choice(parties)
    survivors = [party for party in parties if party is not victim or fault == "cut"]
    time.sleep(context.draw.uniform(0, 0.05))
    with injected(victim, fault):
        for party in survivors:
            party.notices(3 * A_SECOND if fault == "kill" else PATIENCE)
    if fault != "cut":
        time.sleep(0.05)  # for one that resumes to do its worst
        victim.signal(signal.SIGKILL)
        if isinstance(victim, Server):
            victim.target.kill()
    for party in sorted(survivors, key=lambda party: not isinstance(party, Looper)):
        party.assert_cleaned_up()
