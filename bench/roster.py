"""Who takes part on each transport, and how each is started."""

import math
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/bench"
WORKER = str(ROOT / "bench/worker.py")
COPIES = ("write", "read")
POSTED = ("posted_write", "posted_read")
MESSAGES = ("message",)
COLUMNS = ("column_write", "column_read")
SCATTERS = ("scattered_write", "scattered_read")
STREAMS = ("streamed_write",)
EXAMPLES = ("triad", "matrix_product", "sparse_product", "jacobi")
LINK_RATE = 4e9 / 8
DELAY = 0.05  # seconds, each way
CLEAR, ENCRYPTED = {"SKIFF_ENCRYPT": "false"}, {"SKIFF_ENCRYPT": "true"}
SHADOWS = {"1MiB": 1 << 20, "64MiB": 64 << 20}


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    implementation: str  # a subclass of Side, as "module:Class" under contenders/
    variant: str = ""
    works: tuple[str, ...] = (*COPIES, *COLUMNS, *STREAMS, "sum", "pingpong")
    environment: Mapping[str, str] = field(default_factory=dict)
    processes: int = 2
    venv: str = ""  # its own environment, which bench/run makes
    mpi: bool = False  # started by that environment's mpiexec
    smallest_write: int = 0  # below this size a write returns before it has landed
    smallest: int = 0
    largest: float = math.inf
    cuda_module: str = ""  # it takes part only on a CUDA device, and if this is installed
    link_rate: float = 0  # if given, a veth of this many bytes a second takes loopback's place
    delay: float = 0  # or a link that holds each packet for this many seconds
    uses_network: bool = True  # in a match that has one

    @property
    def has_cable(self) -> bool:
        return bool(self.link_rate or self.delay)

    def can(self, work: str, size: int) -> bool:
        smallest = max(self.smallest, self.smallest_write if work == "write" else 0)
        return work in self.works and smallest <= size <= self.largest

    def commands(self, driver: str) -> list[list[str]]:
        worker = [WORKER, driver, self.implementation, self.variant]
        tools = BUILD / self.venv / "bin"
        python = str(tools / "python") if self.venv else sys.executable
        if self.mpi:
            return [[str(tools / "mpiexec"), "-n", str(self.processes), python, *worker, "0"]]
        apart = ["unshare", "--net"] if self.has_cable else []
        return [[*apart, python, *worker, str(rank)] for rank in range(self.processes)]


def _suffix(memory: str) -> str:
    return "_array" if memory == "array" else "_alloc"


def skiff(transport: str, memory: str, **settings: str) -> Contender:
    environment = {"SKIFF_TRANSPORT": transport, **settings}
    works = (*COPIES, *POSTED, *MESSAGES, *COLUMNS, *SCATTERS, *STREAMS, "sum", "pingpong")
    return Contender(f"skiff{_suffix(memory)}", "library:Skiff", memory, works, environment)


def encrypted(contender: Contender, *works: str) -> Contender:
    """As it runs between hosts by default."""
    environment = {**contender.environment, **ENCRYPTED}
    return replace(
        contender, name="encrypted", works=works or contender.works, environment=environment
    )


def distant(name: str, implementation: str, variant: str = "") -> Contender:
    """It names no transport, so choosing one counts too."""
    return Contender(name, f"distant:{implementation}", variant, (), ENCRYPTED, delay=DELAY)


def guarded(transport: str) -> tuple[Contender, ...]:
    plain = replace(skiff(transport, "array", **CLEAR), name="plain")
    return (
        plain,
        encrypted(plain),
        replace(plain, name="beside_stalled", implementation="crowds:BesideStalled"),
    )


def scif(transport: str, *more: str) -> Contender:
    return Contender("scif", "scif:Scif", "", (*COPIES, *more), {"SKIFF_TRANSPORT": transport})


def gateway(name: str, *works: str, shadow: int = 0) -> Contender:
    environment = {"SKIFF_TRANSPORT": "tcp", **CLEAR}
    return Contender(name, "scif:Forwarded", str(shadow), works, environment)


def sockets(waiting: str) -> Contender:
    return Contender(waiting, "native:Sockets", waiting, (*COPIES, *STREAMS, "send"))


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
    return Contender(name, "mpi:Mpi", memory, environment=environment, venv="openmpi", mpi=True)


def mpich(memory: str, **variables: str) -> Contender:
    environment = {"MPI4PY_RC_THREAD_LEVEL": "single", **variables}
    name = f"mpich{_suffix(memory)}"
    return Contender(name, "mpi:Mpi", memory, environment=environment, venv="mpich", mpi=True)


def over_ucx(**variables: str) -> tuple[Contender, ...]:
    return (
        Contender("nixl", "nixl:Nixl", "", (*COPIES, *SCATTERS), variables, venv="nixl"),
        Contender("ucxx", "ucx_python:Direct", "", (*COPIES, "sum"), variables, venv="ucxx"),
    )


def on_ucx(**variables: str) -> tuple[Contender, ...]:
    """Everyone gets the same UCX transport. UCXX needs a newer library than Debian's."""
    packages = sysconfig.get_path("purelib", "venv", {"base": BUILD / "ucxx"})
    newer = skiff(
        "ucx", "array", **variables, SKIFF_UCX_LIBRARY=f"{packages}/libucx/lib/libucp.so.0"
    )
    return (
        skiff("ucx", "array", **variables),
        replace(newer, name="skiff_wheel", works=MESSAGES),
        Contender("ucp", "native:Ucp", "", COPIES, variables),
        Contender("ucxx", "ucx_python:Direct", "", MESSAGES, variables, venv="ucxx"),
        Contender("ucxx_asyncio", "ucx_python:Awaited", "", MESSAGES, variables, venv="ucxx"),
    )


def with_device(transport: str, memory: str, *works: str, **variables: str) -> Contender:
    """`memory` is the initiator's. The window is on BENCH_DEVICE."""
    environment = {"SKIFF_TRANSPORT": transport, "SKIFF_ALLOW_KERNELS": "true", **variables}
    name = "skiff_device" if memory == "device" else f"skiff{_suffix(memory)}"
    return Contender(name, "devices:SkiffWithDevice", memory, works, environment)


def pytorch(memory: str, *works: str) -> Contender:
    name = f"torch_{memory}"
    return Contender(name, "frameworks:Torch", memory, works, processes=1, cuda_module="torch")


def examples(**variables: str) -> tuple[Contender, ...]:
    environment = {"SKIFF_TRANSPORT": "tcp", **variables}
    return tuple(
        Contender(form, "examples:Example", form, EXAMPLES, environment, processes=1)
        for form in ("fused", "unfused")
    )


def opencl(name: str, implementation: str, variant: str = "") -> Contender:
    works = (*COPIES, "launch", "launches", "product")
    environment = {"SKIFF_TRANSPORT": "tcp"}
    return Contender(name, f"opencl:{implementation}", variant, works, environment, processes=1)


def as_ranks(contender: Contender, implementation: str, *works: str) -> Contender:
    name = contender.name.removesuffix("_array")
    return replace(contender, name=name, implementation=implementation, works=works)


def group(skiff_rank: Contender, *mpis: Contender, works: tuple[str, ...]) -> list[Contender]:
    return [
        as_ranks(skiff_rank, "group:SkiffRank", *works),
        *(as_ranks(each, "mpi:MpiRank", *works) for each in mpis),
    ]


def dask(name: str, protocol: str, **settings: str) -> Contender:
    return Contender(name, "dask_workers:Workers", protocol, ("move",), settings, processes=1)


POCL_REMOTE = opencl("pocl_remote", "ThroughPoclRemote", str(BUILD / "pocl-remote"))
MEMCPY = Contender("memcpy", "native:Memcpy", works=COPIES, processes=1)
OPENSSL = Contender(
    "openssl", "openssl:Speed", "", ("write",), processes=1, smallest=1 << 20, uses_network=False
)
CUPY = Contender(
    "cupy", "frameworks:Cupy", "", ("write",), processes=1, largest=8, cuda_module="cupy"
)

# Named for the way of the data. Those that end in "gpu" are played on one, or with --device.
DEVICE_ROSTER = {
    "shm_gpu": (
        with_device("shm", "library", "write"),
        with_device("shm", "array", "write"),
        pytorch("pinned", "write"),
        pytorch("pageable", "write"),
        *([CUPY] if find_spec("cupy") else []),
    ),
    "tcp_gpu": (
        with_device("tcp", "array", "write"),
        Contender("streams", "native:Streams", "", ("write",)),
    ),
    "tls_gpu": (
        with_device("tcp", "array", "write", **CLEAR),
        encrypted(with_device("tcp", "array", "write")),
    ),
    "gpu_gpu": (
        with_device("shm", "device", "sum", "scatter"),
        pytorch("device", "sum", "scatter"),
    ),
    "tcp_device": (
        with_device("tcp", "array", "chain"),
        encrypted(with_device("tcp", "array", "chain")),
    ),
    "tcp_host": (with_device("tcp", "array", "chain", "kernel", BENCH_DEVICE="cpu"),),
    "daemon_device": examples(),
    "daemon_host": examples(BENCH_DEVICE="cpu"),
}

MOONCAKE = {
    "MC_FORCE_TCP": "1",
    "MC_TCP_ENABLE_CONNECTION_POOL": "1",
    "MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER": "8192",  # a larger batch is refused
    "MC_LOG_LEVEL": "ERROR",
}
GLOO = {"GLOO_SOCKET_IFNAME": "lo"}
MPICH_TCP = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}

ROSTER: dict[str, Sequence[Contender]] = {
    "shm": (
        skiff("shm", "library"),
        skiff("shm", "array"),
        openmpi("library", btl="self,sm"),
        openmpi("array", btl="self,sm"),
        mpich("library"),
        mpich("array"),
        *over_ucx(UCX_TLS="sm"),
        MEMCPY,
        replace(MEMCPY, name="memcpy2", variant="2", smallest=64 << 10),
    ),
    # No allocated windows here: on one host MPI may map them, whatever transport it is told to use.
    "tcp": (
        skiff("tcp", "array"),
        encrypted(skiff("tcp", "array"), "write", "streamed_write", "scattered_write"),
        openmpi("array", btl="self,tcp", btl_tcp_if_include="lo"),
        # libfabric completes a put of up to 128 bytes without hearing from the target.
        replace(mpich("array", **MPICH_TCP), smallest_write=129),
        # With its own active messages instead, MPICH waits for the target at every size.
        replace(mpich("array", **MPICH_TCP, MPIR_CVAR_CH4_OFI_ENABLE_RMA="0"), name="mpich_am"),
        *over_ucx(UCX_TLS="tcp", UCX_NET_DEVICES="lo"),
        Contender(
            "mooncake", "mooncake_engine:Mooncake", "", COPIES + SCATTERS, MOONCAKE, venv="mooncake"
        ),
        Contender("gloo", "gloo:Gloo", "", (*COPIES, "sum"), GLOO),
        sockets("polling"),
        sockets("blocking"),
        Contender(
            "iperf3", "iperf:Iperf", "", COPIES, processes=1, smallest=64 << 20, largest=64 << 20
        ),
    ),
    "shm_guarded": guarded("shm"),
    "tcp_guarded": (*guarded("tcp"), OPENSSL),
    "shm_ucx": on_ucx(UCX_TLS="sm"),
    "tcp_ucx": on_ucx(UCX_TLS="tcp", UCX_NET_DEVICES="lo"),
    "udp": (skiff("udp", "array"), replace(skiff("tcp", "array"), name="skiff_tcp")),
    "rdma": (
        skiff("rdma", "array"),
        Contender("pyverbs", "verbs:Pyverbs", "", (*COPIES, *POSTED), venv="pyverbs"),
        Contender("perftest", "perftest:Perftest", "", (*COPIES, *POSTED, "pingpong"), processes=1),
    ),
    "shm_scif": (
        scif("shm", "pingpong"),
        MEMCPY,
        Contender("cache_line", "native:CacheLine", works=("pingpong",)),
    ),
    "tcp_scif": (scif("tcp", "send"), sockets("polling"), sockets("blocking")),
    "tcp_gateway": (
        gateway("forwarded", *COPIES, *MESSAGES),
        *(gateway(f"shadow_{label}", *MESSAGES, shadow=size) for label, size in SHADOWS.items()),
        replace(scif("tcp", *MESSAGES), name="direct", implementation="scif:Changing"),
    ),
    "shaped_gateway": (
        replace(gateway("forwarded", "write"), link_rate=LINK_RATE),
        replace(sockets("blocking"), link_rate=LINK_RATE),
    ),
    "tcp_opencl": (
        opencl("driver", "ThroughSkiff"),
        opencl("native", "OpenCl"),
        *([POCL_REMOTE] if Path(POCL_REMOTE.variant, "bin/pocld").exists() else []),
        replace(skiff("tcp", "array"), name="window"),
        replace(sockets("blocking"), works=("launch",)),  # an 8-byte round trip
    ),
    "shm_group": group(
        skiff("shm", "array"),
        openmpi("array", btl="self,sm"),
        mpich("array"),
        works=("allreduce", "iterate"),
    ),
    "tcp_group": (
        *group(
            skiff("tcp", "array"),
            openmpi("array", btl="self,tcp", btl_tcp_if_include="lo"),
            mpich("array", **MPICH_TCP),
            works=("allreduce",),
        ),
        Contender("gloo", "gloo:GlooRank", "", ("allreduce",), GLOO),
    ),
    "tcp_service": (
        Contender("service", "service:Caller", "", ("call",), {"SKIFF_TRANSPORT": "tcp"}, 1),
        replace(sockets("blocking"), works=("call",)),
    ),
    "dask": (
        dask("skiff", "skiff"),
        dask("skiff_tcp", "skiff", SKIFF_TRANSPORT="tcp"),
        dask("dask_tcp", "tcp"),
    ),
    **DEVICE_ROSTER,
}
