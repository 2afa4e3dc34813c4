"""Groups form across machines, whatever their names and addresses are like."""

import socket
import time
from pathlib import Path

import pytest
from support import eventually
from support.namespaces import run

import skiff
from groups.machines import Machines, at_address, launched
from groups.ranks import Ranks, try_every_collective

THREE = "10.9.5.1/24", "10.9.5.2/24", "10.9.5.3/24"
LINK_LOCAL = "fe80::1/64", "fe80::2/64", "fe80::3/64"


def in_soak(*values):
    return [pytest.param(value, marks=pytest.mark.soak) for value in values]


@pytest.fixture
def machines(spawn, tmp_path):
    return lambda *addresses: Machines(spawn, tmp_path, *addresses)


def by_hand(rank, size, master):
    return {"RANK": rank, "WORLD_SIZE": size, "MASTER_ADDR": master, "MASTER_PORT": 29500}


def srun(rank, size, nodes, **more):
    step = {"SLURM_JOB_ID": 7, "SLURM_STEP_NUM_NODES": size, "SLURM_STEP_NODELIST": nodes}
    return step | {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": size} | more


def mpirun(rank, size):
    return {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": size}


def assert_forms(processes, variables):
    for rank, process in enumerate(processes):
        process.start(launched, variables(rank))
    assert Ranks(processes).results() == len(processes) * [sum(range(len(processes)))]


def listening_ports(pid):
    rows = [row.split() for row in Path(f"/proc/{pid}/net/tcp6").read_text().splitlines()]
    return sorted(int(row[1].partition(":")[2], 16) for row in rows if row[3] == "0A")


@pytest.mark.parametrize("master", ["localhost", *in_soak("127.0.0.1", "host0")])
def test_master_addr_is_loopback_on_the_first_machine(machines, master):
    hosts = machines(*THREE[:2])
    hosts.add_host(0, "127.0.1.1 host0")
    group = [hosts[0], hosts.another_on(0), hosts[1]]
    assert_forms(group, lambda rank: by_hand(rank, 3, master if rank < 2 else "10.9.5.1"))


@pytest.mark.parametrize("addresses", [THREE, ("fd00::1/64", "fd00::2/64")], ids=["4", "6"])
def test_a_name_that_resolves_late_and_never_at_rank_0(machines, addresses):
    hosts = machines(*addresses[:2])
    file = hosts[1].call(lambda here: here.hosts)
    for rank, process in enumerate(hosts):
        process.start(at_address, rank, 2, "first:7000")
    assert not hosts[0].finished(0.3)
    file.write_text(f"{addresses[0].partition('/')[0]} first\n")
    assert hosts.results() == [1, 1]


@pytest.mark.parametrize("wildcard", ["[::0]", *in_soak("[::]", "0.0.0.0")])
def test_rank_0_listens_on_a_wildcard_however_it_is_written(machines, wildcard):
    hosts = machines(*THREE[:2])
    for rank, host in enumerate([wildcard, "10.9.5.1"]):
        hosts[rank].start(at_address, rank, 2, f"{host}:7000")
    assert hosts.results() == [1, 1]


@pytest.mark.parametrize("known_as", [None, *in_soak("127.0.1.1", "10.9.5.77")])
def test_mpiruns_ranks_need_not_know_rank_0s_name(machines, known_as):
    hosts = machines(*THREE[:2])
    if known_as:
        hosts.add_host(1, f"{known_as} host0")
    assert_forms([hosts[0], hosts.another_on(0), hosts[1]], lambda rank: mpirun(rank, 3))


@pytest.mark.parametrize("home_kind", ["shared", "own", *in_soak("unwritable")])
def test_slurm_puts_rank_0_on_the_last_node(machines, tmp_path, home_kind):
    hosts = machines(*THREE)
    for number in range(3):
        hosts.add_host(number, "10.9.5.1 a\n10.9.5.2 r1n09\n10.9.5.3 r2n10")

    def variables(rank):
        folder = {"shared": tmp_path, "own": tmp_path / str(rank), "unwritable": "/dev/null/x"}
        return srun(rank, 3, "a,r[1-2]n[07,09-10]", SKIFF_GROUP_FOLDER=folder[home_kind])

    assert_forms(hosts[::-1], variables)


def test_a_shared_folder_does_without_slurms_names(machines):
    assert_forms(machines(*THREE[:2]), lambda rank: srun(rank, 2, "cloud[1-2]"))


def test_a_malformed_node_list_is_survived(machines):
    (host,) = machines(THREE[0])
    for nodes in ["n[", "n[1-", "n[]", "n[3-1],", ",", "n" * 300, "[1-99999999999]"]:
        with pytest.raises(TimeoutError, match="waiting for rank 0"):
            host.call(launched, srun(1, 2, nodes), 0)


@pytest.mark.parametrize("launcher", ["by hand", *in_soak("srun")])
def test_a_derived_port_that_is_taken(machines, tmp_path, launcher):
    def variables(rank):
        if launcher == "srun":
            return srun(rank, 2, "10.9.5.[1-2]", SKIFF_GROUP_FOLDER=tmp_path / str(rank))
        return by_hand(rank, 2, "10.9.5.1")

    hosts = machines(*THREE[:2])
    probe = hosts.another_on(0)
    probe.start(launched, variables(0))
    assert eventually(lambda: listening_ports(probe.pid))
    port = listening_ports(probe.pid)[0]
    probe.kill()
    hosts.another_on(0).keep("silent", lambda _: socket.create_server(("", port)))
    assert_forms(hosts, variables)


@pytest.mark.parametrize(
    "given",
    ["[fe80::1%wire{}]", *in_soak("[fe80::1%wire0]", "[fe80::1%idle]", "[fe80::1]", "first")],
)
def test_link_local_addresses(machines, given):
    hosts = machines(*LINK_LOCAL)
    for number in range(3):
        hosts.add_host(number, "fe80::1 first")
    hosts.append(hosts.another_on(0))
    for rank, process in enumerate(hosts):
        process.start(at_address, rank, 4, f"{given.format(rank % 3)}:7000")
    assert hosts.results() == 4 * [6]


@pytest.mark.soak
def test_link_local_addresses_beside_others(machines):
    hosts = machines("fe80::1/64 10.9.5.1/24", "fe80::2/64 10.9.5.2/24", "fe80::3/64 10.9.5.3/24")
    masters = ["localhost", "fe80::1%wire1", "10.9.5.1", "localhost"]
    assert_forms([*hosts, hosts.another_on(0)], lambda rank: by_hand(rank, 4, masters[rank]))


@pytest.mark.soak
def test_mpiruns_ranks_with_only_link_local_addresses(machines):
    assert_forms(machines(*LINK_LOCAL), lambda rank: mpirun(rank, 3))


def translate_source(_here, rule):
    run(
        "nft add table ip t; nft 'add chain ip t out { type nat hook postrouting priority 100; }';"
        f"nft add rule ip t out {rule}"
    )


def test_rank_0_sees_a_translated_address(machines):
    hosts = machines(*THREE)
    hosts[1].call(translate_source, "ip daddr 10.9.5.1 snat to 192.0.2.77")
    hosts[0].call(lambda _: run("ip route add 192.0.2.77 via 10.9.5.2"))
    for rank, process in enumerate(hosts):
        process.start(at_address, rank, 3, "10.9.5.1:7000")
    assert hosts.results() == 3 * [3]


def test_collectives_with_a_late_rank_that_accepts_no_connections(machines):
    def work(group):
        time.sleep(0.5 * group.rank)
        return try_every_collective(group, 40_000)

    hosts = machines(THREE[0], "172.17.0.2/24")
    hosts[1].call(lambda _: run("ip route add 10.9.5.1 dev wire1"))
    hosts[1].call(translate_source, "snat to 10.9.5.2")
    hosts[1].call(lambda _: run("ip route add local 10.9.5.2 dev lo"))
    hosts[0].call(lambda _: run("echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter >/dev/null"))
    assert len(set(hosts.form("10.9.5.1:7000", transport="tcp").each(work))) == 1


def test_jobs_that_differ_only_in_the_name_of_rank_0s_host_are_refused(machines):
    hosts = machines(THREE[0])
    hosts[0].start(launched, by_hand(0, 2, "localhost"))
    assert eventually(lambda: listening_ports(hosts[0].pid))
    with pytest.raises(OSError, match="cannot be told apart"):
        hosts.another_on(0).call(launched, by_hand(0, 2, "10.9.5.1"))
    with pytest.raises(OSError, match="cannot be told apart"):
        hosts[0].result()


def test_another_key_is_named_at_once(machines, tmp_path):
    hosts = machines(*THREE[:2])
    hosts[0].start(launched, by_hand(0, 2, "10.9.5.1"))
    with pytest.raises(skiff.AuthenticationError, match="cannot reach rank 0"):
        hosts[1].call(launched, by_hand(1, 2, "10.9.5.1") | {"HOME": tmp_path})
