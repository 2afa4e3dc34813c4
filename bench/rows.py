"""The speed targets. Contenders are named as in roster.py, with shell wildcards."""

from dataclasses import dataclass

from measure import MIB, Match

AS_FAST = 1.05


@dataclass(frozen=True)
class SpeedRow:
    title: str
    match: Match
    ours: str
    references: tuple[str, ...]  # the fastest counts
    target: str
    most_time: float  # Skiff's time over the reference's may be this at most


@dataclass(frozen=True)
class CostRow:
    title: str
    cost: str  # "memory", in MiB, or "cpu", in percent of a core; the worst case counts
    transport: str
    unit: str
    limit: float


ANY_MPI = ("*mpi*",)

# fmt: off
SPEED_ROWS = (
    SpeedRow("shm, 8 B write, Skiff's memory", Match("shm", "write", 8),
             "skiff_alloc", ANY_MPI, "3x faster", 1 / 3),
    SpeedRow("shm, 8 B write, user's array", Match("shm", "write", 8),
             "skiff_array", ("*mpi*_array",), "as fast", AS_FAST),
    SpeedRow("shm, 8 B ping-pong, Skiff's memory", Match("shm", "pingpong", 8),
             "skiff_alloc", ANY_MPI, "as fast", AS_FAST),
    SpeedRow("shm, 8 B ping-pong, user's array", Match("shm", "pingpong", 8),
             "skiff_array", ANY_MPI, "as fast", AS_FAST),
    SpeedRow("shm, 64 MiB write, Skiff's memory", Match("shm", "write", 64 * MIB),
             "skiff_alloc", ("memcpy",), "as fast", AS_FAST),
    SpeedRow("shm, 64 MiB write, user's array", Match("shm", "write", 64 * MIB),
             "skiff_array", ("memcpy",), "as fast", AS_FAST),
    SpeedRow("tcp, 8 B write", Match("tcp", "write", 8),
             "skiff_array", ("polling",), "within 1.4x", 1.4),
    SpeedRow("tcp, 8 B read", Match("tcp", "read", 8),
             "skiff_array", ("polling",), "within 1.4x", 1.4),
    SpeedRow("tcp, 64 MiB write", Match("tcp", "write", 64 * MIB),
             "skiff_array", ANY_MPI, "as fast", AS_FAST),
    SpeedRow("tcp, 64 MiB read", Match("tcp", "read", 64 * MIB),
             "skiff_array", ANY_MPI, "as fast", AS_FAST),
    SpeedRow("tcp, 16 MiB fused sum", Match("tcp", "sum", 16 * MIB),
             "skiff_array", ("skiff_array_write",), "within 1.25x", 1.25),
    SpeedRow("tcp, 64 MiB scif_writeto", Match("tcp", "write", 64 * MIB),
             "scif", ("polling", "blocking"), "within 10%", 1.1),
)
# fmt: on

COST_ROWS = (
    CostRow("shm, extra memory moving 1 GiB", "memory", "shm", " MiB", 32),
    CostRow("tcp, extra memory moving 1 GiB", "memory", "tcp", " MiB", 32),
    CostRow("shm, CPU idle or blocked", "cpu", "shm", "%", 1),
    CostRow("tcp, CPU idle or blocked", "cpu", "tcp", "%", 1),
)
