"""The implementations for each transport, and how each is started."""

import math
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/bench"
WORKER = str(ROOT / "bench/harness/worker.py")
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
# Kinds of work that need a module which may not be installed.
WORK_MODULES = {"iterate": "scipy", "sparse_product": "scipy", "move": "distributed"}
SHADOWS = {"1MiB": 1 << 20, "64MiB": 64 << 20}
SKIFF_SIDES = (
    *("skiff_python:", "load:", "delayed:", "devices:", "examples:", "scif:", "group:"),
    *("service:", "opencl:ThroughSkiff", "tensors:Skiff", "products:", "arrays:", "writers:"),
    "atomics:",
)


@dataclass(frozen=True, eq=False)
class Implementation:
    name: str
    side: str  # a subclass of Side, as "module:Class" under implementations/
    variant: str = ""
    works: tuple[str, ...] = (*COPIES, *COLUMNS, *STREAMS, "sum", "pingpong")
    environment: Mapping[str, str] = field(default_factory=dict)
    processes: int = 2
    venv: str = ""  # its own environment, which bench/run makes
    mpi: bool = False  # started by that environment's mpiexec
    min_write_size: int = 0  # below this size a write returns before it has landed
    min_size: int = 0
    max_size: float = math.inf
    cuda_module: str = ""  # it takes part only on a CUDA device, and if this is installed
    has_host_form: bool = False  # with `cuda_module`: it also takes part under --device cpu
    link_rate: float = 0  # if given, a veth of this many bytes a second takes loopback's place
    delay: float = 0  # or a link that holds each packet for this many seconds
    uses_network: bool = True  # in a case that has one
    package: str = ""  # if given, the folder that all of Skiff's libraries must come from

    @property
    def is_skiff(self) -> bool:
        if self.side == "dask_workers:Workers":
            return self.variant == "skiff"
        return self.side.startswith(SKIFF_SIDES)

    @property
    def has_link(self) -> bool:
        return bool(self.link_rate or self.delay)

    def can(self, work: str, size: int) -> bool:
        min_size = max(self.min_size, self.min_write_size if work == "write" else 0)
        return work in self.works and min_size <= size <= self.max_size

    def commands(self, harness: str) -> list[list[str]]:
        worker = [WORKER, harness, self.side, self.variant]
        tools = BUILD / self.venv / "bin"
        python = str(tools / "python") if self.venv else sys.executable
        if self.mpi:
            return [[str(tools / "mpiexec"), "-n", str(self.processes), python, *worker, "0"]]
        apart = ["unshare", "--net"] if self.has_link else []
        return [[*apart, python, *worker, str(rank)] for rank in range(self.processes)]


def _suffix(memory: str) -> str:
    return "_array" if memory == "array" else "_alloc"


def skiff(transport: str, memory: str, **settings: str) -> Implementation:
    environment = {"SKIFF_TRANSPORT": transport, **settings}
    works = (*COPIES, *POSTED, *MESSAGES, *COLUMNS, *SCATTERS, *STREAMS, "sum", "pingpong")
    return Implementation(
        f"skiff{_suffix(memory)}", "skiff_python:Skiff", memory, works, environment
    )


def encrypted(implementation: Implementation, *works: str) -> Implementation:
    """The same with encryption, which is the default between hosts."""
    environment = {**implementation.environment, **ENCRYPTED}
    return replace(
        implementation,
        name="encrypted",
        works=works or implementation.works,
        environment=environment,
    )


def delayed(name: str, side: str, variant: str = "") -> Implementation:
    """No transport is set, so the round trips that negotiate one count too."""
    return Implementation(name, f"delayed:{side}", variant, (), ENCRYPTED, delay=DELAY)


def guarded(transport: str) -> tuple[Implementation, ...]:
    plain = replace(skiff(transport, "array", **CLEAR), name="plain")
    return (
        plain,
        encrypted(plain),
        replace(plain, name="beside_stalled", side="load:BesideStalled"),
        replace(plain, name="beside_busy", side="load:BesideBusy"),
    )


def scif(transport: str, *more: str) -> Implementation:
    return Implementation("scif", "scif:Scif", "", (*COPIES, *more), {"SKIFF_TRANSPORT": transport})


def gateway(name: str, *works: str, shadow: int = 0) -> Implementation:
    environment = {"SKIFF_TRANSPORT": "tcp", **CLEAR}
    return Implementation(name, "scif:Forwarded", str(shadow), works, environment)


def sockets(waiting: str) -> Implementation:
    return Implementation(waiting, "c_loops:Sockets", waiting, (*COPIES, *STREAMS, "send"))


def openmpi(memory: str, **parameters: str) -> Implementation:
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
    return Implementation(
        name, "mpi:Mpi", memory, environment=environment, venv="openmpi", mpi=True
    )


def mpich(memory: str, **variables: str) -> Implementation:
    environment = {"MPI4PY_RC_THREAD_LEVEL": "single", **variables}
    name = f"mpich{_suffix(memory)}"
    return Implementation(name, "mpi:Mpi", memory, environment=environment, venv="mpich", mpi=True)


def over_ucx(**variables: str) -> tuple[Implementation, ...]:
    return (
        Implementation("nixl", "nixl:Nixl", "", (*COPIES, *SCATTERS), variables, venv="nixl"),
        Implementation("ucxx", "ucx_python:Direct", "", (*COPIES, "sum"), variables, venv="ucxx"),
    )


def on_ucx(**variables: str) -> tuple[Implementation, ...]:
    """All get the same UCX transport. UCXX needs a newer library than Debian's."""
    packages = sysconfig.get_path("purelib", "venv", {"base": BUILD / "ucxx"})
    newer = skiff(
        "ucx", "array", **variables, SKIFF_UCX_LIBRARY=f"{packages}/libucx/lib/libucp.so.0"
    )
    return (
        skiff("ucx", "array", **variables),
        replace(newer, name="skiff_wheel", works=MESSAGES),
        Implementation("ucp", "c_loops:Ucp", "", COPIES, variables),
        Implementation("ucxx", "ucx_python:Direct", "", MESSAGES, variables, venv="ucxx"),
        Implementation("ucxx_asyncio", "ucx_python:Awaited", "", MESSAGES, variables, venv="ucxx"),
    )


def with_device(transport: str, memory: str, *works: str, **variables: str) -> Implementation:
    """`memory` is the initiator's. The window is on BENCH_DEVICE."""
    environment = {"SKIFF_TRANSPORT": transport, "SKIFF_ALLOW_KERNELS": "true", **variables}
    name = "skiff_device" if memory == "device" else f"skiff{_suffix(memory)}"
    return Implementation(name, "devices:SkiffWithDevice", memory, works, environment)


def pytorch(memory: str, *works: str) -> Implementation:
    name = f"torch_{memory}"
    return Implementation(name, "frameworks:Torch", memory, works, processes=1, cuda_module="torch")


def on_tensors(name: str, side: str, transport: str, *works: str) -> Implementation:
    # On the host, PyTorch's threads would spin for a while after each of thousands of copies.
    environment = {"SKIFF_TRANSPORT": transport, "OMP_NUM_THREADS": "1"}
    return Implementation(
        name, side, "", works, environment, cuda_module="torch", has_host_form=True
    )


def workloads(transport: str) -> tuple[Implementation, ...]:
    environment = {"SKIFF_TRANSPORT": transport}
    with_kernels = {**environment, "SKIFF_ALLOW_KERNELS": "true"}
    writers = {"skiff_six": "each", "one_process": "single"}
    if transport == "shm":
        writers["one_window"] = "shared"
    return (
        Implementation("batch", "arrays:SkiffWithArrays", "", ("arrays",), environment),
        Implementation("flat", "arrays:SkiffWithFlatArray", "array", ("arrays",), environment),
        *(
            Implementation(name, "writers:Writers", variant, ("sum",), environment)
            for name, variant in writers.items()
        ),
        Implementation("skiff", "atomics:BesideKernel", "", ("atomic",), with_kernels),
    )


def examples(**variables: str) -> tuple[Implementation, ...]:
    environment = {"SKIFF_TRANSPORT": "tcp", **variables}
    return tuple(
        Implementation(form, "examples:Example", form, EXAMPLES, environment, processes=1)
        for form in ("fused", "unfused")
    )


def opencl(name: str, side: str, variant: str = "") -> Implementation:
    works = (*COPIES, "launch", "launches", "product")
    environment = {"SKIFF_TRANSPORT": "tcp"}
    return Implementation(name, f"opencl:{side}", variant, works, environment, processes=1)


def as_ranks(implementation: Implementation, side: str, *works: str) -> Implementation:
    name = implementation.name.removesuffix("_array")
    return replace(implementation, name=name, side=side, works=works)


def group(
    skiff_rank: Implementation, *mpis: Implementation, works: tuple[str, ...]
) -> list[Implementation]:
    return [
        as_ranks(skiff_rank, "group:SkiffRank", *works),
        *(as_ranks(each, "mpi:MpiRank", *works) for each in mpis),
    ]


def dask(name: str, protocol: str, **settings: str) -> Implementation:
    return Implementation(name, "dask_workers:Workers", protocol, ("move",), settings, processes=1)


POCL_REMOTE = opencl("pocl_remote", "ThroughPoclRemote", str(BUILD / "pocl-remote"))
MEMCPY = Implementation("memcpy", "c_loops:Memcpy", works=COPIES, processes=1)
OPENSSL = Implementation(
    "openssl", "openssl:Speed", "", ("write",), processes=1, min_size=1 << 20, uses_network=False
)
CUPY = Implementation(
    "cupy", "frameworks:Cupy", "", ("write",), processes=1, max_size=8, cuda_module="cupy"
)
BATCH = on_tensors("batch", "tensors:SkiffWithTensors", "shm", "model", "tensors", "paged")
ENQUEUED = on_tensors("skiff", "products:SkiffBetweenProducts", "shm", "products")

# Named for the path of the data. Those that end in "gpu" need one, or --device.
DEVICE_REGISTRY = {
    "shm_gpu": (
        with_device("shm", "library", "write"),
        with_device("shm", "array", "write", "sum"),
        pytorch("pinned", "write"),
        pytorch("pageable", "write"),
        *([CUPY] if find_spec("cupy") else []),
    ),
    "tcp_gpu": (
        with_device("tcp", "array", "write"),
        Implementation("streams", "c_loops:Streams", "", ("write",)),
        on_tensors("batch", "tensors:SkiffWithTensors", "tcp", "tensors"),
        on_tensors("flat", "tensors:SkiffWithFlatTensor", "tcp", "tensors"),
    ),
    "tls_gpu": (
        with_device("tcp", "array", "write", **CLEAR),
        encrypted(with_device("tcp", "array", "write")),
    ),
    "gpu_gpu": (
        with_device("shm", "device", "sum", "scatter"),
        pytorch("device", "sum", "scatter"),
        BATCH,
        replace(
            BATCH, name="expandable", variant="expandable", works=("model",), has_host_form=False
        ),
        replace(BATCH, name="torch", side="tensors:Torch", processes=1),
        ENQUEUED,
        replace(ENQUEUED, works=("graph",), has_host_form=False),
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

REGISTRY: dict[str, Sequence[Implementation]] = {
    "shm": (
        skiff("shm", "library"),
        skiff("shm", "array"),
        openmpi("library", btl="self,sm"),
        openmpi("array", btl="self,sm"),
        mpich("library"),
        mpich("array"),
        *over_ucx(UCX_TLS="sm"),
        MEMCPY,
        replace(MEMCPY, name="memcpy2", variant="2", min_size=64 << 10),
    ),
    # No allocated windows here: on one host MPI may map them, whatever transport it is told to use.
    "tcp": (
        skiff("tcp", "array"),
        encrypted(skiff("tcp", "array"), "write", "streamed_write", "scattered_write"),
        openmpi("array", btl="self,tcp", btl_tcp_if_include="lo"),
        # libfabric completes a put of up to 128 bytes without hearing from the target.
        replace(mpich("array", **MPICH_TCP), min_write_size=129),
        # With its own active messages instead, MPICH waits for the target at every size.
        replace(mpich("array", **MPICH_TCP, MPIR_CVAR_CH4_OFI_ENABLE_RMA="0"), name="mpich_am"),
        *over_ucx(UCX_TLS="tcp", UCX_NET_DEVICES="lo"),
        Implementation(
            "mooncake", "mooncake_engine:Mooncake", "", COPIES + SCATTERS, MOONCAKE, venv="mooncake"
        ),
        Implementation("gloo", "gloo:Gloo", "", (*COPIES, "sum"), GLOO),
        sockets("polling"),
        sockets("blocking"),
        Implementation(
            "iperf3", "iperf:Iperf", "", COPIES, processes=1, min_size=64 << 20, max_size=64 << 20
        ),
    ),
    "shm_guarded": guarded("shm"),
    "tcp_guarded": (*guarded("tcp"), OPENSSL),
    "shm_ucx": on_ucx(UCX_TLS="sm"),
    "tcp_ucx": on_ucx(UCX_TLS="tcp", UCX_NET_DEVICES="lo"),
    "udp": (skiff("udp", "array"), replace(skiff("tcp", "array"), name="skiff_tcp")),
    "rdma": (
        skiff("rdma", "array"),
        Implementation("pyverbs", "verbs:Pyverbs", "", (*COPIES, *POSTED), venv="pyverbs"),
        Implementation(
            "perftest", "perftest:Perftest", "", (*COPIES, *POSTED, "pingpong"), processes=1
        ),
    ),
    "shm_scif": (
        scif("shm", "pingpong"),
        MEMCPY,
        Implementation("cache_line", "c_loops:CacheLine", works=("pingpong",)),
    ),
    "tcp_scif": (scif("tcp", "send"), sockets("polling"), sockets("blocking")),
    "tcp_gateway": (
        gateway("forwarded", *COPIES, *MESSAGES),
        *(gateway(f"shadow_{label}", *MESSAGES, shadow=size) for label, size in SHADOWS.items()),
        replace(scif("tcp", *MESSAGES), name="direct", side="scif:Changing"),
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
        Implementation("gloo", "gloo:GlooRank", "", ("allreduce",), GLOO),
    ),
    "tcp_service": (
        Implementation("service", "service:Caller", "", ("call",), {"SKIFF_TRANSPORT": "tcp"}, 1),
        replace(sockets("blocking"), works=("call",)),
    ),
    "dask": (
        dask("skiff", "skiff"),
        dask("skiff_tcp", "skiff", SKIFF_TRANSPORT="tcp"),
        dask("dask_tcp", "tcp"),
    ),
    "shm_workload": workloads("shm"),
    "tcp_workload": workloads("tcp"),
    **DEVICE_REGISTRY,
}
