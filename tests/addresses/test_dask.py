"""Dask's scheduler and workers bind and advertise on skiff:// as on tcp://."""

import asyncio
import logging
import socket
import warnings

import pytest

pytestmark = pytest.mark.not_in_guest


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
