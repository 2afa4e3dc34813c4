"""Dask's scheduler and workers bind and advertise on skiff:// as on tcp://, and scale as far."""

import asyncio
import logging
import resource
import socket
import warnings
from concurrent.futures import Future

import pytest
from support import PATIENCE, network
from support.waiting import in_thread

pytestmark = pytest.mark.not_in_guest

LARGE = 16 << 20
WORKERS = 150


def hosts_of(here, protocol, host, scheduler_at):
    """What each server binds and advertises, and the families in which the worker answers."""
    import distributed
    from distributed.comm import get_address_host

    def answers(host, port):
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            return probe.connect_ex((host, port)) == 0

    async def start():
        options = {"protocol": protocol, "dashboard_address": ":0"}
        async with distributed.Scheduler(host=host, port=0, **options) as scheduler:
            address = f"{protocol}://{scheduler_at}:{scheduler.port}"
            async with distributed.Worker(address, nthreads=1) as worker:
                return [
                    get_address_host(address)
                    for server in (scheduler, worker)
                    for address in (server.listen_address, server.address)
                ] + [answers(host, worker.port) for host in ("10.9.2.2", "fd09::2")]

    warnings.simplefilter("ignore")
    logging.disable()
    return asyncio.run(start())


def test_as_on_tcp(machines):
    hosts = "127.0.1.1 alpha\nfd09::2 both\n10.9.2.2 both\n"
    alpha, _ = machines((hosts, "ip address add fd09::2/64 dev wire nodad"))
    for host, scheduler_at in [
        ("10.9.2.2", "10.9.2.2"),
        ("[fd09::2]", "[fd09::2]"),
        ("both", "10.9.2.2"),
        ("localhost", "localhost"),
    ]:
        ours, theirs = (alpha.call(hosts_of, each, host, scheduler_at) for each in ("skiff", "tcp"))
        assert ours == theirs, host

    # With no default route, tcp:// gives out 127.0.1.1.
    assert alpha.call(hosts_of, "skiff", "0.0.0.0", "10.9.2.2")[:2] == ["0.0.0.0", "10.9.2.2"]
    assert alpha.call(hosts_of, "skiff", "alpha", "10.9.2.2")[1] == "10.9.2.2"
    assert alpha.call(hosts_of, "skiff", None, "[fd09::2]")[3] == "fd09::2"


def serve_large_frames(here):
    import numpy as np
    from distributed.comm import listen
    from distributed.protocol import to_serialize

    async def answer(comm):
        await comm.read()
        await comm.write({"data": to_serialize(np.ones(LARGE, "uint8"))})
        await asyncio.Future()

    async def serve():
        async with listen("skiff://127.0.0.1", answer) as listener:
            address.set_result(listener.contact_address)
            await asyncio.Future()

    address = Future()
    in_thread(asyncio.run, serve())
    return address.result(PATIENCE)


def fetch_over_many_comms(here, address, count):
    from distributed.comm import connect

    async def fetch():
        comms, total = [], 0
        for _ in range(count):
            comms.append(await connect(address))
            await comms[-1].write("fetch")
            total += int((await comms[-1].read())["data"].sum())
        return total

    return asyncio.run(fetch())


@pytest.mark.soak
@pytest.mark.parametrize("link", ["shm", "tcp"])
def test_a_comm_for_each_of_many_workers_under_the_usual_limit(spawn, monkeypatch, link):
    monkeypatch.setenv("SKIFF_TRANSPORT", link)
    monkeypatch.setenv("SKIFF_TCP_STREAMS", "8")
    server, client = spawn(side=network.NEAR), spawn(side=network.NEAR)
    for process in (server, client):
        process.call(lambda here: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)))
    address = server.call(serve_large_frames)
    assert client.call(fetch_over_many_comms, address, WORKERS) == WORKERS * LARGE


def test_a_listener_outlasts_a_lack_of_descriptors(spawn):
    async def start_without_descriptors():
        from distributed.comm import connect, listen

        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        async with listen("skiff://127.0.0.1", lambda comm: comm.write("here")) as listener:
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
            await asyncio.sleep(0.01)  # in which it begins to accept
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
            return await (await connect(listener.contact_address)).read()

    def run(here):
        return asyncio.run(asyncio.wait_for(start_without_descriptors(), PATIENCE))

    assert spawn().call(run) == "here"
