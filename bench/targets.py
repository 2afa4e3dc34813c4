"""The speed targets. Implementations are named as in registry.py, with shell wildcards."""

import math
from dataclasses import dataclass

from harness.measure import KIB, MIB, Case, size_label
from implementations.delayed import PAIRS
from implementations.layouts import BLOCK, DEVICE_BLOCK, SIDE, STREAMED
from implementations.products import PRODUCTS, WRITE_BYTES
from implementations.registry import (
    COLUMNS,
    COPIES,
    EXAMPLES,
    LINK_RATE,
    POSTED,
    SCATTERS,
    SHADOWS,
    Implementation,
    delayed,
)
from implementations.shapes import MANY, SHAPES, moved_bytes
from implementations.writers import WRITERS

AS_FAST = 1.05
LARGE, SCATTERED = 256 * MIB, 3000 * DEVICE_BLOCK
EXAMPLE_SIZES = dict(zip(EXAMPLES, (16 * MIB, 64 * KIB, 16 * KIB, 64 * KIB), strict=True))
PLACES = ("device", "host")
SCIF_CALLS = {"write": "scif_writeto", "read": "scif_readfrom", "send": "scif_send"}
FORWARDED_SIZES = (4 * KIB, 64 * KIB, MIB, 8 * MIB, 64 * MIB)
MATRIX = 4 * 1024 * 1024  # of float32
MODEL = 2400 * MIB  # 2.5 GB
MANY_BLOCKS, STREAM = 3000 * BLOCK, 1000 * STREAMED
UNKNOWNS = 8 * 10_000  # of float64


@dataclass(frozen=True)
class SpeedRow:
    title: str
    case: Case
    ours: str
    references: tuple[str, ...]  # the fastest counts
    target: str = ""  # none, for a row that is only reported
    max_ratio: float = math.inf  # Skiff's time over the reference's may be this at most
    min_rate: float = 0  # bytes a second
    link_rate: float = 0  # bytes a second, for a row whose reference is the link itself
    round_trips: int = 0  # how many times of the case's "blocking" to add to the reference


@dataclass(frozen=True)
class CostRow:
    title: str
    cost: str  # as test_cost.py names it; the worst figure counts
    transport: str
    unit: str
    limit: float


@dataclass(frozen=True)
class TripRow:
    title: str
    case: Case
    implementation: Implementation
    max_trips: int = 0  # round trips; none, for a row that is only reported


ANY_MPI = ("*mpi*",)
SMALL_AND_LARGE = {8: "8 B", MIB: "1 MiB"}
UCX = {"shm_ucx": "ucx over shared memory", "tcp_ucx": "ucx over tcp"}

ON_ONE_GPU = {work: Case("gpu_gpu", work, moved_bytes(work)) for work in SHAPES}
SUMS = {name: Case(f"{name}_workload", "sum", WRITERS * 16 * MIB) for name in ("shm", "tcp")}

# fmt: off
WORKLOAD_ROWS = (
    SpeedRow("GPU to GPU, a 2.5 GB model of 146 tensors", ON_ONE_GPU["model"],
             "batch", ("torch",), "within 1.2x", 1.2),
    SpeedRow("The same, from expandable segments", ON_ONE_GPU["model"],
             "expandable", ("torch",), "within 1.2x", 1.2),
    SpeedRow("GPU to GPU, 4,096 tensors of 256 KiB", ON_ONE_GPU["tensors"],
             "batch", ("torch",), "within 1.5x", 1.5),
    SpeedRow("The same over tcp", Case("tcp_gpu", "tensors", moved_bytes("tensors")),
             "batch", ("flat",), "80% of its rate", 1 / 0.8),
    SpeedRow("GPU to GPU, 64 blocks in each of 32 layers", ON_ONE_GPU["paged"],
             "batch", ("torch",), "within 3x", 3),
    *(SpeedRow(f"{transport}, 4,096 arrays of 16 KiB",
               Case(f"{transport}_workload", "arrays", MANY * 16 * KIB),
               "batch", ("flat",), "within 1.5x", 1.5)
      for transport in ("shm", "tcp")),
    *(SpeedRow(title, Case("gpu_gpu", work, PRODUCTS * WRITE_BYTES),
               "skiff", ("skiff_alone",), "within 1.12x", 1.12)
      for work, title in [("products", "100 products, each with an enqueued write"),
                          ("graph", "The same, replayed as a graph")]),
    SpeedRow("shm, six processes sum into a window each", SUMS["shm"],
             "skiff_six", ("one_process",), "3.5x faster", 1 / 3.5),
    SpeedRow("The same, against their plain writes", SUMS["shm"],
             "skiff_six", ("skiff_six_write",)),
    SpeedRow("tcp, six processes sum into a window each", SUMS["tcp"],
             "skiff_six", ("one_process",)),
    SpeedRow("The same, against their plain writes", SUMS["tcp"],
             "skiff_six", ("skiff_six_write",), "70% of its rate", 1 / 0.7),
    SpeedRow("shm, six processes sum into one window", SUMS["shm"],
             "one_window", ("one_process",), "2x faster", 1 / 2),
    *(SpeedRow(f"{transport}, an atomic beside another window's kernel",
               Case(f"{transport}_workload", "atomic", 8),
               "skiff", ("skiff_alone",), "within 2x", 2)
      for transport in ("shm", "tcp")),
)

SPEED_ROWS = (
    SpeedRow("shm, 8 B write, Skiff's memory", Case("shm", "write", 8),
             "skiff_alloc", ANY_MPI, "3x faster", 1 / 3),
    SpeedRow("shm, 8 B write, user's array", Case("shm", "write", 8),
             "skiff_array", ("*mpi*_array",), "as fast", AS_FAST),
    SpeedRow("shm, 8 B ping-pong, Skiff's memory", Case("shm", "pingpong", 8),
             "skiff_alloc", ANY_MPI, "as fast", AS_FAST),
    SpeedRow("shm, 8 B ping-pong, user's array", Case("shm", "pingpong", 8),
             "skiff_array", ANY_MPI, "as fast", AS_FAST),
    SpeedRow("shm, 64 MiB write, Skiff's memory", Case("shm", "write", 64 * MIB),
             "skiff_alloc", ("memcpy",), "as fast", AS_FAST),
    SpeedRow("shm, 64 MiB write, user's array", Case("shm", "write", 64 * MIB),
             "skiff_array", ("memcpy",), "as fast", AS_FAST),
    SpeedRow("tcp, 8 B write", Case("tcp", "write", 8),
             "skiff_array", ("polling",), "within 1.4x", 1.4),
    SpeedRow("tcp, 8 B read", Case("tcp", "read", 8),
             "skiff_array", ("polling",), "within 1.4x", 1.4),
    SpeedRow("tcp, 64 MiB write", Case("tcp", "write", 64 * MIB),
             "skiff_array", ANY_MPI, "as fast", AS_FAST),
    SpeedRow("tcp, 64 MiB read", Case("tcp", "read", 64 * MIB),
             "skiff_array", ANY_MPI, "as fast", AS_FAST),
    SpeedRow("tcp, 16 MiB fused sum", Case("tcp", "sum", 16 * MIB),
             "skiff_array", ("skiff_array_write",), "within 1.25x", 1.25),
    SpeedRow("shm, 8 B ping-pong by scif_writeto", Case("shm_scif", "pingpong", 8),
             "scif", ("cache_line",), "within 2x", 2),
    SpeedRow("shm, 64 MiB scif_writeto", Case("shm_scif", "write", 64 * MIB),
             "scif", ("memcpy",), "as fast", AS_FAST),
    SpeedRow("tcp, 8 B scif_writeto", Case("tcp_scif", "write", 8),
             "scif", ("polling",), "within 1.3x", 1.3),
    *(SpeedRow(f"tcp, {size // MIB} MiB {call}", Case("tcp_scif", work, size),
               "scif", ("polling", "blocking"), "within 10%", 1.1)
      for size in (MIB, 64 * MIB) for work, call in SCIF_CALLS.items()),
    SpeedRow("Gateway at 4 Gbit/s, 64 MiB scif_writeto", Case("shaped_gateway", "write", 64 * MIB),
             "forwarded", (), "within 10%", 1.1, link_rate=LINK_RATE),
    SpeedRow("The same, against sockets on that link", Case("shaped_gateway", "write", 64 * MIB),
             "forwarded", ("blocking",)),
    *(SpeedRow(f"Gateway, {size_label(size, ' ')} {SCIF_CALLS[work]}",
               Case("tcp_gateway", work, size), "forwarded", ("direct",))
      for work in COPIES for size in FORWARDED_SIZES),
    SpeedRow("Gateway, 8 B message round trip, no window", Case("tcp_gateway", "message", 8),
             "forwarded", ("direct",)),
    *(SpeedRow(f"The same with a window of {size_label(size, ' ')}",
               Case("tcp_gateway", "message", 8), f"shadow_{label}", ("forwarded",))
      for label, size in SHADOWS.items()),
    *(SpeedRow(f"{title}, {size // MIB} MiB {work}", Case(transport, work, size),
               "skiff_array", ("ucp",), "within 10%", 1.1)
      for transport, title in UCX.items() for size in (MIB, 64 * MIB) for work in COPIES),
    SpeedRow("ucx over tcp, 8 B write", Case("tcp_ucx", "write", 8),
             "skiff_array", ("ucp",), "within 1.25x", 1.25),
    *(SpeedRow(f"{title}, 8 B message round trip", Case(transport, "message", 8),
               "skiff_array", ("ucxx*",), "2x faster", 1 / 2)
      for transport, title in UCX.items()),
    *(SpeedRow(f"udp, {label} {work}", Case("udp", work, size), "skiff_array", ("skiff_tcp",))
      for size, label in SMALL_AND_LARGE.items() for work in COPIES),
    *(SpeedRow(f"rdma, {label} {work.replace('_', ' ')}", Case("rdma", work, size),
               "skiff_array", ("perftest", "pyverbs"))
      for size, label in SMALL_AND_LARGE.items() for work in (*COPIES, *POSTED)),
    SpeedRow("To a GPU, 256 MiB, Skiff's memory", Case("shm_gpu", "write", LARGE),
             "skiff_alloc", ("torch_pinned",), "within 10%", 1.1),
    SpeedRow("To a GPU, 256 MiB, user's array", Case("shm_gpu", "write", LARGE),
             "skiff_array", ("torch_pageable",), "2x faster", 1 / 2),
    SpeedRow("To a GPU, 256 MiB over tcp", Case("tcp_gpu", "write", LARGE),
             "skiff_array", ("streams",), "12 GB/s, within 10%", 1.1, min_rate=12e9),
    SpeedRow("GPU to GPU, 256 MiB fused sum", Case("gpu_gpu", "sum", LARGE),
             "skiff_device", ("torch_device",), "1.4x faster", 1 / 1.4),
    SpeedRow("GPU to GPU, 3,000 blocks of 64 KiB", Case("gpu_gpu", "scatter", SCATTERED),
             "skiff_device", ("torch_device",), "within 2x", 2),
    SpeedRow("To a GPU, 8 B", Case("shm_gpu", "write", 8),
             "skiff_array", ("torch*", "cupy"), "within 2x", 2),
    *(SpeedRow(f"tcp, 4 KiB chain on the {place}", Case(f"tcp_{place}", "chain", 4 * KIB),
               "skiff_array", ("skiff_array_calls",), "2x faster", 1 / 2)
      for place in PLACES),
    SpeedRow("tcp, 16 MiB with a user's kernel", Case("tcp_host", "kernel", 16 * MIB),
             "skiff_array", ("skiff_array_write",), "within 1.2x", 1.2),
    *(SpeedRow(f"{name}.py on the {place}", Case(f"daemon_{place}", name, size),
               "fused", ("unfused",))
      for place in PLACES for name, size in EXAMPLE_SIZES.items()),
    SpeedRow("OpenCL, empty kernel and finish", Case("tcp_opencl", "launch", 8),
             "driver", ("native",), "as fast", 1, round_trips=2),
    SpeedRow("The same", Case("tcp_opencl", "launch", 8),
             "driver", ("pocl_remote",), "faster", 1),
    SpeedRow("OpenCL, 1000 enqueues and finish", Case("tcp_opencl", "launches", 8),
             "driver", ("native",), "within 2x", 2),
    SpeedRow("The same", Case("tcp_opencl", "launches", 8),
             "driver", ("pocl_remote",), "10x faster", 1 / 10),
    *(SpeedRow(f"OpenCL, 64 MiB {work}", Case("tcp_opencl", work, 64 * MIB), "driver", *reference)
      for work in COPIES
      for reference in ((("window",), "within 20%", 1.2), (("pocl_remote",), "3x faster", 1 / 3))),
    SpeedRow("OpenCL, matrix product with transfers", Case("tcp_opencl", "product", MATRIX),
             "driver", ("native",), "within 10%", 1.1),
    SpeedRow("Allreduce, same host, 8 B", Case("shm_group", "allreduce", 8),
             "skiff", ANY_MPI, "2x faster", 1 / 2),
    SpeedRow("Allreduce, same host, 16 MiB", Case("shm_group", "allreduce", 16 * MIB),
             "skiff", ANY_MPI, "1.5x faster", 1 / 1.5),
    SpeedRow("Allreduce, tcp, 16 MiB", Case("tcp_group", "allreduce", 16 * MIB),
             "skiff", ANY_MPI, "1.2x faster", 1 / 1.2),
    SpeedRow("The same", Case("tcp_group", "allreduce", 16 * MIB),
             "skiff", ("gloo",), "1.7x faster", 1 / 1.7),
    SpeedRow("Conjugate gradients, an iteration", Case("shm_group", "iterate", UNKNOWNS),
             "skiff", ANY_MPI, "faster", 1),
    SpeedRow("tcp, an empty service call", Case("tcp_service", "call", 8),
             "service", ("blocking",), "within 3x", 3),
    SpeedRow("Dask, 256 MiB between workers", Case("dask", "move", LARGE),
             "skiff", ("dask_tcp",), "1.5x faster", 1 / 1.5),
    SpeedRow("The same on Skiff's tcp", Case("dask", "move", LARGE), "skiff_tcp", ("dask_tcp",)),
    SpeedRow("tcp, encrypted write of 8 B", Case("tcp_guarded", "write", 8),
             "encrypted", ("plain",), "within 1.25x", 1.25),
    SpeedRow("tcp, encrypted write of 16 MiB", Case("tcp_guarded", "write", 16 * MIB),
             "encrypted", ("plain",)),
    SpeedRow("The same, against the cipher alone", Case("tcp_guarded", "write", 16 * MIB),
             "encrypted", ("openssl",), "55% of its rate", 1 / 0.55),
    SpeedRow("To a GPU, 2.5 GB over tcp, encrypted", Case("tls_gpu", "write", MODEL),
             "encrypted", ("skiff_array",), "80% of its rate", 1 / 0.8),
    *(SpeedRow(f"Encrypted, as between hosts: {title}", case, "encrypted", ("skiff_array",))
      for title, case in [
          ("8 B write", Case("tcp", "write", 8)),
          ("1,000 posted 8 B writes", Case("tcp", "streamed_write", STREAM)),
          ("64 MiB write", Case("tcp", "write", 64 * MIB)),
          ("write of 3,000 blocks", Case("tcp", "scattered_write", MANY_BLOCKS)),
          ("4 KiB chain on the device", Case("tcp_device", "chain", 4 * KIB)),
      ]),
    *(SpeedRow(f"{transport}, sum of {size_label(size, ' ')} beside a stalled client",
               Case(f"{transport}_guarded", "sum", size), "beside_stalled", ("plain",))
      for transport in ("shm", "tcp") for size in (8, 16 * MIB)),
    *WORKLOAD_ROWS,
)

CALLS = {"argument": "argument", "result": "result", "both": "argument and result"}
CLIENTS = {"Python": delayed("python", "Calling"), "C": delayed("c", "CallingFromC")}

TRIP_ROWS = (
    *(TripRow(f"Connecting to a {server}, encrypted", Case("delayed", "dial", 8),
              delayed(server, "Connecting", server), max_trips)
      for server, max_trips in (("listener", 3), ("daemon", 4))),
    TripRow(f"{PAIRS} posted pairs of an 8 B read and write", Case("delayed", "pairs", 8),
            delayed("skiff", "Alternating", "array"), 2),
    *(TripRow(f"A call from {language}, {label} {what}", Case("delayed", work, size),
              client, max_trips)
      for label, size, max_trips in (("67 KB", 67_000, 3), ("2 MiB", 2 * MIB, 0))
      for work, what in CALLS.items() for language, client in CLIENTS.items()),
)
# fmt: on

COST_ROWS = (
    CostRow("shm, extra memory moving 1 GiB", "memory", "shm", " MiB", 32),
    CostRow("tcp, extra memory moving 1 GiB", "memory", "tcp", " MiB", 32),
    CostRow("shm, CPU idle or blocked", "cpu", "shm", "%", 1),
    CostRow("tcp, CPU idle or blocked", "cpu", "tcp", "%", 1),
    CostRow("ucx, CPU idle or blocked", "cpu", "ucx", "%", 1),
    CostRow("udp, CPU idle or blocked", "cpu", "udp", "%", 1),
    *(
        CostRow(f"{transport}, {title}", cost, transport, unit, limit)
        for transport in ("shm", "tcp")
        for title, cost, unit, limit in [
            ("time for each, at ten times as many", "time growth", "x", 1.25),
            ("memory for each, at ten times as many", "memory growth", "x", 1.25),
            ("memory of an idle endpoint", "endpoint", " KiB", 256),
        ]
    ),
)

# Each write of these cases must be exactly one work request.
REQUEST_ROWS = {
    f"rdma, work requests for a write of {label}": Case("rdma", "write", size)
    for size, label in SMALL_AND_LARGE.items()
}

# The targets on shm and tcp against other libraries, which report/summary.py shows.
SIZES = (8, 64, 512, *(4**power * KIB for power in range(1, 10)))  # to 256 MiB
COLUMN = 4 * SIDE

MPI_ON_ARRAYS = ("*mpi*_array", "mpich_am")
ON_ARRAYS = (*MPI_ON_ARRAYS, "nixl*", "ucxx", "mooncake*", "gloo")
ANY_LIBRARY = (*ON_ARRAYS, *ANY_MPI)
BASELINES = {"shm": ("memcpy*",), "tcp": ("polling", "blocking")}


@dataclass(frozen=True)
class Setup:
    """Skiff on a transport and a kind of memory, and the alternatives that have the same."""

    title: str
    transport: str
    ours: str
    alternatives: tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    """Met if Skiff's time is within its bound over the best alternative, or the baseline."""

    setup: Setup
    work: str
    size: int
    target: str
    of_alternative: float = 0
    of_baseline: float = 0
    alternatives: tuple[str, ...] = ()  # fewer than the setup's
    baselines: tuple[str, ...] = ()  # in place of the transport's
    label: str = ""  # in place of the size and the work

    @property
    def case(self) -> Case:
        return Case(self.setup.transport, self.work, self.size)

    @property
    def title(self) -> str:
        return f"{self.setup.title}, {self.label or size_label(self.size, ' ') + ' ' + self.work}"


MAPPED = Setup("shm, Skiff's memory", "shm", "skiff_alloc", ANY_LIBRARY)
ARRAY = Setup("shm, user's array", "shm", "skiff_array", ON_ARRAYS)
TCP = Setup("tcp", "tcp", "skiff_array", ANY_LIBRARY)
SETUPS = (MAPPED, ARRAY, TCP)

# fmt: off
HEADLINE_ROWS = (
    Comparison(MAPPED, "write", 8, "5x faster", 1 / 5),
    Comparison(ARRAY, "write", 8, "1.5x faster", 1 / 1.5),
    *(Comparison(setup, "write", 64 * MIB, "1.4x, or 90% of baseline", 1 / 1.4, 1 / 0.9,
              baselines=("memcpy2",))
      for setup in (MAPPED, ARRAY)),
    Comparison(ARRAY, "sum", 16 * MIB, "2x faster", 1 / 2),
    *(Comparison(TCP, work, 8, "within 1.2x of baseline", of_baseline=1.2, baselines=("polling",))
      for work in COPIES),
    Comparison(TCP, "streamed_write", STREAM, "20x the baseline", of_baseline=1 / 20,
            baselines=("polling",), label="1,000 posted 8 B writes"),
    *(Comparison(TCP, work, 64 * MIB, "1.25x, or 95% of baseline", 1 / 1.25, 1 / 0.95,
              baselines=("iperf3",))
      for work in COPIES),
    *(Comparison(TCP, work, MANY_BLOCKS, "1.5x faster", 1 / 1.5,
              label=f"{work.removeprefix('scattered_')} of 3,000 blocks")
      for work in SCATTERS),
    Comparison(TCP, "sum", 16 * MIB, "within 1.1x of baseline", of_baseline=1.1,
            baselines=("skiff_array_write",)),
    Comparison(TCP, "sum", 16 * MIB, "1.4x faster", 1 / 1.4, baselines=("skiff_array_write",)),
    *(Comparison(setup, work, COLUMN, "as fast", AS_FAST, label=work.replace("_", " "),
              alternatives=MPI_ON_ARRAYS if setup is ARRAY else ANY_MPI)
      for setup in SETUPS for work in COLUMNS),
)
# fmt: on

SWEEP_ROWS = tuple(
    Comparison(setup, work, size, "within 10%", 1.1)
    for setup in SETUPS
    for work in COPIES
    for size in SIZES
)
