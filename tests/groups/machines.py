"""Processes that each have a network, a name and an /etc/hosts of their own, on one switch."""

import os
import socket
from pathlib import Path

import numpy as np
from support import PATIENCE, kernel
from support.namespaces import isolate, isolate_beside, run

import skiff
from groups.ranks import Ranks

CLONE_NEWUTS = 0x4000000


def _attach(here, switch, number, addresses, folder):
    isolate_beside(here, switch)
    assert kernel.LIBC.unshare(CLONE_NEWUTS) == 0
    socket.sethostname(f"host{number}")
    here.hosts, resolvers = folder / f"hosts{number}", folder / f"resolvers{number}"
    here.hosts.write_text("127.0.0.1 localhost\n")
    resolvers.write_text("hosts: files\n")
    wire = f"wire{number}"
    run(
        f"mount --bind {here.hosts} /etc/hosts; mount --bind {resolvers} /etc/nsswitch.conf;"
        # An interface that leads nowhere comes first.
        "ip link add idle type veth peer idler; ip link set idle addrgenmode none up;"
        "ip link set idler addrgenmode none up; ip address add fe80::99/64 dev idle nodad;"
        f"ip link add {wire} type veth peer port{number} netns {switch};"
        f"ip link set {wire} addrgenmode none up"
        + "".join(f"; ip address add {a} dev {wire}" + " nodad" * (":" in a) for a in addresses)
    )


def _enter_namespaces(_here, pid):
    for kind in ["user"] * bool(os.getuid()) + ["net", "uts", "mnt"]:
        with Path(f"/proc/{pid}/ns/{kind}").open() as file:
            kernel.enter_namespace(file.fileno())


class Machines(Ranks):
    """Machine n is called hostn, and its interface wiren."""

    def __init__(self, spawn, folder, *addresses):
        super().__init__(spawn() for _ in addresses)
        self._spawn, switch = spawn, spawn()
        switch.call(isolate)
        for number, process in enumerate(self):
            process.start(_attach, switch.pid, number, addresses[number].split(), folder)
        self.results()
        ports = "".join(f"; ip link set port{n} master switch up" for n in range(len(self)))
        switch.call(lambda _: run(f"ip link add switch up type bridge mcast_snooping 0{ports}"))

    def another_on(self, number):
        process = self._spawn()
        process.call(_enter_namespaces, self[number].pid)
        return process

    def add_host(self, number, line):
        """Adds a line to that machine's /etc/hosts."""
        self[number].call(lambda here: here.hosts.write_text(f"{here.hosts.read_text()}{line}\n"))


def exchange_with_all(group):
    """Uses a connection between each pair of ranks, and gives the sum of the ranks."""
    with group:
        others = [rank for rank in range(group.size) if rank != group.rank]
        for rank in others:
            group.peer(rank, PATIENCE).send(bytes([group.rank]))
        assert [bytes(group.peer(rank).recv(timeout=PATIENCE))[0] for rank in others] == others
        return group.allreduce(np.array(group.rank), timeout=PATIENCE).item()


def launched(_here, variables, timeout=PATIENCE):
    os.environ.update({name: str(value) for name, value in variables.items()})
    return exchange_with_all(skiff.Group.from_env(timeout, transport="tcp"))


def at_address(_here, rank, size, address):
    return exchange_with_all(skiff.Group(rank, size, address, PATIENCE, transport="tcp"))
