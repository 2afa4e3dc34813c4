"""Who takes part on each transport, and how each is started."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

WORKER = str(Path(__file__).with_name("worker.py"))
COPIES = ("write", "read")


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    implementation: str  # a subclass of Side, as "module:Class" under contenders/
    variant: str = ""
    works: tuple[str, ...] = (*COPIES, "sum", "pingpong")
    environment: Mapping[str, str] = field(default_factory=dict)
    processes: int = 2
    mpi: str = ""  # the environment, made by bench/run, whose mpiexec starts it
    smallest_write: int = 0  # below this size a write returns before it has landed

    def can(self, work: str, size: int) -> bool:
        return work in self.works and (work != "write" or size >= self.smallest_write)

    def commands(self, driver: str) -> list[list[str]]:
        worker = [WORKER, driver, self.implementation, self.variant]
        if self.mpi:
            tools = Path(os.environ["BENCH_BUILD"], self.mpi, "bin")
            launcher = [str(tools / "mpiexec"), "-n", str(self.processes)]
            return [[*launcher, str(tools / "python"), *worker, "0"]]
        return [[sys.executable, *worker, str(rank)] for rank in range(self.processes)]


def _suffix(memory: str) -> str:
    return "_array" if memory == "array" else "_alloc"


def skiff(transport: str, memory: str, **settings: str) -> Contender:
    environment = {"SKIFF_TRANSPORT": transport, **settings}
    return Contender(f"skiff{_suffix(memory)}", "library:Skiff", memory, environment=environment)


def scif(transport: str) -> Contender:
    return Contender("scif", "native:Scif", "", COPIES, {"SKIFF_TRANSPORT": transport})


def openmpi(memory: str, **parameters: str) -> Contender:
    environment = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        # The ranks pin themselves, and get a hardware thread each where two share a core.
        "PRTE_MCA_hwloc_default_binding_policy": "none",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_mpi_yield_when_idle": "0",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_osc": "^ucx",
        "MPI4PY_RC_THREAD_LEVEL": "single",
        **{f"OMPI_MCA_{name}": value for name, value in parameters.items()},
    }
    name = f"openmpi{_suffix(memory)}"
    return Contender(name, "mpi:Mpi", memory, environment=environment, mpi="openmpi")


def mpich(memory: str, **variables: str) -> Contender:
    environment = {"MPI4PY_RC_THREAD_LEVEL": "single", **variables}
    name = f"mpich{_suffix(memory)}"
    return Contender(name, "mpi:Mpi", memory, environment=environment, mpi="mpich")


MPICH_TCP = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}

ROSTER = {
    "shm": (
        skiff("shm", "library"),
        skiff("shm", "array"),
        scif("shm"),
        openmpi("library", btl="self,sm"),
        openmpi("array", btl="self,sm"),
        mpich("library"),
        mpich("array"),
        Contender("memcpy", "native:Memcpy", works=COPIES, processes=1),
    ),
    # No allocated windows here: on one host MPI may map them, whatever transport it is told to use.
    "tcp": (
        skiff("tcp", "array"),
        scif("tcp"),
        openmpi("array", btl="self,tcp", btl_tcp_if_include="lo"),
        # libfabric completes a put of up to 128 bytes without hearing from the target.
        replace(mpich("array", **MPICH_TCP), smallest_write=129),
        # With its own active messages instead, MPICH waits for the target at every size.
        replace(mpich("array", **MPICH_TCP, MPIR_CVAR_CH4_OFI_ENABLE_RMA="0"), name="mpich_am"),
        Contender("polling", "native:Sockets", "polling", COPIES),
        Contender("blocking", "native:Sockets", "blocking", COPIES),
    ),
}
