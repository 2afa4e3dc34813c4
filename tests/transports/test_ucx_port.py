"""UCX's TCP port, through which anyone could write memory, opens only on request."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, namespaces
from support.variants import NEWER_UCX

import skiff

LISTEN = "0A"
both_releases = pytest.mark.parametrize("library", ["auto", NEWER_UCX], ids=["system", "newer"])


def listening_ports():
    held = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            held.add(str(descriptor.readlink()))
    tables = [Path("/proc/net", name).read_text() for name in ("tcp", "tcp6")]
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    ours = [row for row in rows if row[3] == LISTEN and f"socket:[{row[9]}]" in held]
    return {int(row[1].rpartition(":")[2], 16) for row in ours}


def ports_of_ucx(here, variables, library, host="127.0.0.1"):
    os.environ.update(variables)
    settings = {"transport": "ucx", "ucx_library": library}
    with skiff.listen(f"{host}:0", **settings) as listener:
        before = listening_ports()
        window = listener.register(np.arange(4), "grid")
        with skiff.connect(listener.address, timeout=PATIENCE, **settings) as peer:
            assert peer.window("grid")[3] == 3
            opened = listening_ports() - before
        window.close()
    return opened


@both_releases
@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"UCX_TLS": "all", "UCX_NET_DEVICES": "all"},
        {"UCX_TLS": "^tcp", "UCX_NET_DEVICES": "lo"},
        {"UCX_TLS": "^ib,cma"},
        {"UCX_TLS": "sm,self"},
    ],
    ids=lambda variables: variables.get("UCX_TLS", "unset"),
)
def test_no_port_listens(spawn, library, variables):
    process = spawn()
    process.call(namespaces.isolate)
    assert process.call(ports_of_ucx, variables, library) == set()


@both_releases
@pytest.mark.parametrize("value", ["tcp,sm", "sm,\\tcp"])
def test_the_variable_opens_it_but_a_file_does_not(spawn, home, library, value):
    assert spawn().call(ports_of_ucx, {"UCX_TLS": value}, library)
    (home / "ucx.conf").write_text(f"UCX_TLS={value}\n")
    assert spawn().call(ports_of_ucx, {}, library) == set()


def test_the_same_user_is_known_over_ipv6(spawn):
    process = spawn()
    process.call(namespaces.isolate)
    assert process.call(ports_of_ucx, {}, "auto", "[::1]") == set()


@both_releases
def test_the_rest_of_a_files_list_still_holds(spawn, home, library):
    (home / "ucx.conf").write_text("UCX_TLS=^sm,self\n")
    with pytest.raises(ConnectionError, match=r"ucx: .*UCX cannot"):
        spawn().call(ports_of_ucx, {}, library)


@pytest.mark.parametrize("named_by", ["neither", "client", "server"])
def test_between_hosts_the_error_says_what_to_set_and_the_risk(spawn, named_by):
    def listen(here, host):
        here.listener = skiff.listen(f"{host}:0", transport="ucx")
        return here.listener.address

    sides = {"client": spawn(), "server": spawn()}
    if named_by in sides:
        sides[named_by].call(lambda here: os.environ.update(UCX_TLS="tcp"))
    address = sides["server"].call(listen, namespaces.wire(*sides.values()))
    with pytest.raises(ConnectionError, match=r"UCX_TLS=tcp.*can write this process's memory"):
        sides["client"].call(lambda here: skiff.connect(address, transport="ucx"))
