"""Groups under the real mpirun, torchrun and Slurm."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import PATIENCE, ROOT
from support.compiler import built

import skiff
from groups.ranks import Ranks, free_address

TOOLS = Path(sys.executable).parent
SOLVER = ROOT / "examples/conjugate_gradients.py"
# Launchers listen on every interface, whatever they are told.
ISOLATED = [
    *("unshare", "-rnu" if os.getuid() else "-nu", "sh", "-ec"),
    'ip link set lo up; ip address add 127.0.0.2/8 dev lo; hostname localhost; exec "$@"',
    "sh",
]
TWO_GROUPS = """
import numpy, os, skiff
with skiff.Group.from_env() as one, skiff.Group.from_env() as other:
    total = other.allreduce(one.allreduce(numpy.array([one.rank])))
    os.write(1, b"%d of %d: %d\\n" % (one.rank, one.size, total[0]))
"""
EACH_OF_THREE = [f"{rank} of 3: 9" for rank in range(3)]


def lines_from(*command, folder=None, **variables):
    path = f"{TOOLS}:{os.environ['PATH']}:/usr/sbin:/sbin"
    result = subprocess.run(
        command,
        env=os.environ | {"PATH": path, "OPENBLAS_NUM_THREADS": "1", **variables},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()


@pytest.mark.parametrize(("link", "size"), [("shm", 2), ("tcp", 3)])
def test_conjugate_gradients_under_mpichs_mpirun(link, size):
    command = *ISOLATED, "mpirun", "-n", str(size), sys.executable, SOLVER
    assert lines_from(*command, SKIFF_TRANSPORT=link) == [
        f"{size} ranks solved for 10000 unknowns, and SciPy agrees"
    ]


def test_ranks_under_two_proxies_meet_and_mpi_still_starts(home):
    program = f"{TWO_GROUPS}from mpi4py import MPI\nassert MPI.COMM_WORLD.allreduce(1) == 3"
    mpirun = "mpirun", "-launcher", "fork", "-hosts", "localhost,127.0.0.1"
    command = *ISOLATED, *mpirun, "-n", "3", sys.executable, "-Pc", program
    assert sorted(lines_from(*command)) == EACH_OF_THREE
    assert not list((home / ".cache/skiff/groups").iterdir())


def test_under_open_mpis_mpirun():
    mpirun = ROOT / "build/openmpi/bin/mpirun", "--allow-run-as-root", "--oversubscribe"
    lines = lines_from(*ISOLATED, *mpirun, "-n", "3", sys.executable, "-Pc", TWO_GROUPS)
    assert sorted(lines) == EACH_OF_THREE


@pytest.mark.parametrize(
    "folder", ["~/groups", pytest.param("/dev/null/x", marks=pytest.mark.soak)]
)
def test_under_torchrun(folder):
    torchrun = "torchrun", "--nproc-per-node=3", "--no-python"
    command = *ISOLATED, *torchrun, sys.executable, "-Pc", TWO_GROUPS
    lines = lines_from(*command, SKIFF_GROUP_FOLDER=folder)
    assert sorted(lines) == EACH_OF_THREE


def on_two_nodes(program, *options, folder=None):
    """Two of torchrun's agents, with a rank each."""
    script = '"$@" & first=$!; "$@"; wait $first'
    rendezvous = "--rdzv-backend=c10d", "--rdzv-endpoint=localhost:29400", "--local-addr=127.0.0.1"
    torchrun = "torchrun", "--nnodes=2", *rendezvous, *options, "--no-python"
    command = "sh", "-ec", script, "sh", *torchrun, sys.executable, "-Pc", program
    return lines_from(*ISOLATED, *command, folder=folder)


@pytest.mark.soak
def test_torchruns_store_needs_no_derived_port_and_leaves_gloo_working():
    program = """
import os, resource, socket, numpy, skiff, torch
resource.setrlimit(resource.RLIMIT_NOFILE, 2 * resource.getrlimit(resource.RLIMIT_NOFILE)[1:])
if os.environ["RANK"] == "0":
    held = [socket.create_server(("", port)) for port in range(20000, 29000)]
with skiff.Group.from_env(60) as group:
    torch.distributed.init_process_group("gloo")
    total = torch.tensor(group.allreduce(numpy.ones(1)))
    torch.distributed.all_reduce(total)
store, _, _ = next(torch.distributed.rendezvous("env://"))
with skiff.Group.from_store(store, group.rank, 2) as group:
    os.write(1, b"%d\\n" % group.allreduce(total.numpy())[0])
"""
    assert on_two_nodes(program) == ["8", "8"]


@pytest.mark.soak
@pytest.mark.parametrize("in_c", ["0", "1"])
def test_under_torchrun_c_and_python_ranks_meet(in_c):
    program = f"""
import os, numpy, skiff
if os.environ["RANK"] == "{in_c}":
    os.execl({str(built(ROOT / "tests/c/launched_rank.c"))!r}, "rank")
with skiff.Group.from_env(60) as group:
    os.write(1, b"%d\\n" % group.allreduce(numpy.array(1)))
"""
    assert on_two_nodes(program) == ["2", "2"]


@pytest.mark.soak
def test_torchrun_restarts_while_rank_0_waits(tmp_path):
    """So the store keeps the first rank 0's entry, and only one agent counts the restart."""
    program = """
import os, time, numpy, skiff, torch
if not os.path.exists("failed") and os.environ["RANK"] == "1":
    store = torch.distributed.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    while not any(key.startswith("skiff/") for key in store.list_keys()):
        time.sleep(0.1)
    open("failed", "w").close()
    os._exit(1)
time.sleep(3 * (os.environ["RANK"] == "0"))
with skiff.Group.from_env(60) as group:
    counts = numpy.array(int(os.environ["TORCHELASTIC_RESTART_COUNT"]))
    os.write(1, b"%d\\n" % group.allreduce(counts))
"""
    assert on_two_nodes(program, "--max-restarts=1", folder=tmp_path) == ["1", "1"]


@pytest.mark.skipif(os.getuid() != 0, reason="slurmd needs root")
def test_under_srun_and_the_bench_under_sbatch(tmp_path):
    for name in ("bench.sbatch", "offloading.py"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    script = """
        srun --ntasks=3 python -Pc "$0"
        sbatch --nodes=1 bench.sbatch --largest=4KiB --seconds=0.01 >&2
        while [ "$(squeue --noheader)" ]; do sleep 0.2; done
    """
    command = Path(__file__).with_name("with-slurm"), "sh", "-ec", script, TWO_GROUPS
    assert sorted(lines_from(*command, folder=tmp_path, SKIFF_TRANSPORT="tcp")) == EACH_OF_THREE
    assert "Offloading spectrum over tcp" in (tmp_path / "skiff-bench-2.txt").read_text()
    assert json.loads((tmp_path / "skiff-bench-2.json").read_text())["offload"]["sizes"]
    assert (tmp_path / "skiff-bench-2.png").read_bytes().startswith(b"\x89PNG")


def join_as(_here, variables, settings):
    os.environ.update(variables)
    with skiff.Group.from_env(PATIENCE, **settings) as group:
        group.barrier()
        return group.rank


def test_group_address_needs_no_shared_folder(spawn, home):
    group, settings = Ranks(spawn() for _ in range(2)), {"group_address": free_address()}
    for rank, process in enumerate(group):
        variables = {"OMPI_COMM_WORLD_RANK": str(rank), "OMPI_COMM_WORLD_SIZE": "2"}
        process.start(join_as, variables, settings)
    assert group.results() == [0, 1]
    assert not (home / ".cache").exists()


def test_a_launchers_bad_variable_is_named(spawn):
    with pytest.raises(ValueError, match="RANK='first' and WORLD_SIZE='2'"):
        spawn().call(join_as, {"RANK": "first", "WORLD_SIZE": "2", "MASTER_ADDR": "localhost"}, {})
