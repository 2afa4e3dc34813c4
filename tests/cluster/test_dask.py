"""The skiff:// back end, under Dask's own checks and in real clusters."""

import ast
import asyncio
import logging
import subprocess
import sys
import types

import numpy as np
import pytest
from support import PATIENCE, ROOT, eventually, network

# tools/setup takes them from Debian's package, since Dask's wheel has no tests.
CHECKS = ROOT / "build/dask-checks"
ADDRESS = "skiff://127.0.0.1"


@pytest.fixture(scope="module")
def checks():
    """The check functions of Dask's test_comms.py, without its tests and their imports."""
    found = next(CHECKS.rglob("comm/tests/test_comms.py"), None)
    if found is None:
        pytest.skip("Dask's checks come from a Debian package")
    module = sys.modules["dask_checks"] = types.ModuleType("dask_checks")  # for pickle to find
    namespace = vars(module)
    exec(
        "import asyncio, os, sys, threading, dask, pytest\nfrom functools import partial\n"
        "from distributed.comm import *\nfrom distributed.comm.registry import backends\n"
        "from distributed.metrics import time\nfrom distributed.protocol import *",
        namespace,
    )
    tree = ast.parse(found.read_text())
    tree.body = [
        node
        for node in tree.body
        if getattr(node, "name", "").startswith(("check_", "get_comm_pair", "_raise_eof", "_EOF"))
    ]
    exec(compile(tree, found, "exec"), namespace)
    return namespace


def run(work):
    logging.disable()  # a captured traceback would keep its comm from the leak check
    try:
        return asyncio.run(asyncio.wait_for(work, 2 * PATIENCE))
    finally:
        logging.disable(logging.NOTSET)


@pytest.mark.parametrize("link", ["shm", "tcp"])
@pytest.mark.parametrize(
    "name",
    [
        *("client_server", "comm_closed_implicit", "comm_closed_explicit", "many_listeners"),
        *("deserialize", "deserialize_roundtrip", "deserialize_eoferror"),
    ],
)
def test_dasks_check(checks, monkeypatch, link, name):
    monkeypatch.setenv("SKIFF_TRANSPORT", link)
    run(checks[f"check_{name}"](ADDRESS))


@pytest.mark.parametrize("name", ["repr", "addresses"])
def test_dasks_check_of_a_pair(checks, name):
    async def check():
        await checks[f"check_{name}"](*await checks["get_comm_pair"](ADDRESS))

    run(check())


def test_dasks_check_of_a_timeout(checks):
    with network.nobody_listening() as address:
        run(checks["check_connect_timeout"](f"skiff://{address}"))


@pytest.mark.parametrize("link", ["shm", "tcp", "ucx", "udp"])
def test_large_arrays_outlive_the_writers_close(checks, monkeypatch, link):
    monkeypatch.setenv("SKIFF_TRANSPORT", link)
    arrays = [np.random.default_rng(n).random(size) for n, size in enumerate([5, 9000, 300_000])]

    async def move():
        one, other = await checks["get_comm_pair"](ADDRESS)
        for array in arrays:
            await one.write({"x": checks["to_serialize"](array)})
        closing = asyncio.create_task(one.close())
        received = [(await other.read())["x"] for _ in arrays]
        await asyncio.gather(closing, other.close())
        return other.extra_info["transport"], received

    transport, received = run(move())
    assert transport == link
    assert all(map(np.array_equal, received, arrays))
    assert all(array.flags.writeable for array in received)


@pytest.mark.parametrize("link", ["shm", "tcp"])
@pytest.mark.parametrize("size", [10_000, 1_000_000])
def test_arrays_may_change_once_write_returns(checks, monkeypatch, link, size):
    monkeypatch.setenv("SKIFF_TRANSPORT", link)

    async def write(comm, value):
        data = np.full(size, value)
        await comm.write({"x": checks["to_serialize"](data)})
        data[:] = -1

    async def read(comm):
        return np.unique((await comm.read())["x"]).tolist()

    async def check():
        one, other = await checks["get_comm_pair"](ADDRESS)
        await asyncio.gather(write(one, 1), write(other, 2), write(one, 3))  # nobody reads yet
        assert sorted([await read(other), await read(other), await read(one)]) == [[1], [2], [3]]
        assert (await asyncio.gather(read(other), write(one, 4)))[0] == [4]
        await asyncio.gather(one.close(), other.close())

    run(check())


@pytest.mark.parametrize("link", ["shm", "tcp"])
def test_a_waiting_reader_gets_the_array_without_a_copy(checks, monkeypatch, link):
    monkeypatch.setenv("SKIFF_TRANSPORT", link)
    monkeypatch.setattr("skiff.dask.COPY_RATE", 1)
    monkeypatch.delattr("skiff.dask._copies")

    async def read_and_abort(comm):
        message = await comm.read()
        comm.abort()
        return message["x"]

    async def check():
        one, other = await checks["get_comm_pair"](ADDRESS)
        reading, data = asyncio.create_task(read_and_abort(other)), np.ones(1_000_000)
        await one.write({"x": checks["to_serialize"](data)})
        data[:] = 2
        assert (await reading).max() == 1
        await one.close()

    run(check())


WRITER = """
import asyncio, sys, numpy
from distributed.comm import connect
from distributed.protocol import to_serialize

async def write():
    comm = await connect(sys.argv[1])
    for size in (10_000, 1_000_000):
        await comm.write(to_serialize(numpy.ones(size)))
    return comm

comms = [asyncio.run(write()) for _ in range(2)]
print("written", flush=True)
"""


def test_an_exit_delivers_what_was_written_or_reports_it():
    from distributed.comm import listen

    async def check():
        comms = asyncio.Queue()
        async with listen(ADDRESS, comms.put) as listener:
            command = sys.executable, "-Pc", WRITER, listener.contact_address
            writer = await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=-1)
            await writer.stdout.readline()
            reading, leaving = await comms.get(), await comms.get()
            leaving.abort()
            sums = [(await reading.read()).sum() for _ in range(2)]
            errors = (await writer.communicate())[1].decode()
            await reading.close()
        return sums, errors

    sums, errors = run(check())
    assert sums == [10_000, 1_000_000]
    assert errors.count("skiff:") == 1, errors


@pytest.mark.parametrize("link", ["shm", "tcp"])
@pytest.mark.parametrize("reader", ["leaves", "never reads"])
def test_closing_raises_if_a_message_cannot_arrive(checks, monkeypatch, link, reader):
    monkeypatch.setenv("SKIFF_TRANSPORT", link)
    monkeypatch.setenv("SKIFF_PEER_TIMEOUT", "1")

    async def check():
        one, other = await checks["get_comm_pair"](ADDRESS)
        await one.write(checks["to_serialize"](np.ones(1_000_000)))
        if reader == "leaves":
            other.abort()
            assert eventually(one.closed)
        with pytest.raises(checks["CommClosedError"], match="did not arrive"):
            await one.close()
        other.abort()

    run(check())


def test_a_comm_is_closed_once_its_peer_is_and_all_is_read(checks):
    async def check():
        one, other = await checks["get_comm_pair"](ADDRESS)
        await one.write("last")
        await one.close()
        await asyncio.sleep(0.1)
        assert not other.closed()
        assert await other.read() == "last"
        assert eventually(other.closed)

    run(check())


CLUSTER = """
import subprocess, sys, numpy
from distributed import Client, LocalCluster

with LocalCluster(
    protocol="skiff", host="127.0.0.1", n_workers=1, dashboard_address="127.0.0.1:0"
) as cluster, Client(cluster) as client:
    command = "-m", "dask", "worker", cluster.scheduler_address, "--no-nanny", "--no-dashboard"
    with subprocess.Popen([sys.executable, *command, "--host=127.0.0.1"]) as extra:
        try:
            client.wait_for_workers(2, timeout=60)
            one, other = client.scheduler_info()["workers"]
            made = client.submit(numpy.arange, 10_000_000, workers=[one])
            total = client.submit(numpy.sum, made, workers=[other]).result()
            print(total, one.partition(":")[0], other.partition(":")[0])
        finally:
            extra.terminate()
"""


@pytest.mark.soak
def test_a_local_cluster_and_a_worker_from_the_command_line(tmp_path):
    result = subprocess.run(
        [sys.executable, "-Pc", CLUSTER], cwd=tmp_path, capture_output=True, text=True, timeout=100
    )
    assert (result.returncode, result.stdout) == (0, "49999995000000 skiff skiff\n"), result.stderr
    assert "Traceback" not in result.stderr


def test_require_encryption_turns_encrypt_on():
    from distributed.comm import connect, listen

    async def check():
        async def respond(comm):
            await comm.write(comm.extra_info["encrypted"])
            await comm.close()

        async with listen(ADDRESS, respond, require_encryption=True) as listener:
            comm = await connect(listener.contact_address)
            try:
                return await comm.read()
            finally:
                await comm.close()

    assert asyncio.run(check()) is True
