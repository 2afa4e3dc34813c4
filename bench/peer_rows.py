"""The targets against other libraries. Contenders are named as in roster.py, with wildcards."""

from dataclasses import dataclass

from contenders import layouts
from measure import KIB, MIB, Match, size_label
from roster import COLUMNS, COPIES, SCATTERS
from rows import ANY_MPI, AS_FAST, MANY_BLOCKS, STREAM

SIZES = (8, 64, 512, *(4**power * KIB for power in range(1, 10)))  # to 256 MiB
COLUMN = 4 * layouts.SIDE

MPI_ON_ARRAYS = ("*mpi*_array", "mpich_am")
ON_ARRAYS = (*MPI_ON_ARRAYS, "nixl*", "ucxx", "mooncake*", "gloo")
ANY_PEER = (*ON_ARRAYS, *ANY_MPI)
FLOORS = {"shm": ("memcpy*",), "tcp": ("polling", "blocking")}


@dataclass(frozen=True)
class Way:
    """Skiff on a transport and a kind of memory, and the peers that have the same."""

    title: str
    transport: str
    ours: str
    peers: tuple[str, ...]


@dataclass(frozen=True)
class PeerRow:
    """Met if Skiff's time is within either bound: over the best peer's, or over the floor's."""

    way: Way
    work: str
    size: int
    target: str
    of_peer: float = 0
    of_floor: float = 0
    peers: tuple[str, ...] = ()  # fewer than the way's
    floors: tuple[str, ...] = ()  # in place of the transport's
    label: str = ""  # in place of the size and the work

    @property
    def match(self) -> Match:
        return Match(self.way.transport, self.work, self.size)

    @property
    def title(self) -> str:
        return f"{self.way.title}, {self.label or size_label(self.size, ' ') + ' ' + self.work}"


MAPPED = Way("shm, Skiff's memory", "shm", "skiff_alloc", ANY_PEER)
ARRAY = Way("shm, user's array", "shm", "skiff_array", ON_ARRAYS)
TCP = Way("tcp", "tcp", "skiff_array", ANY_PEER)
WAYS = (MAPPED, ARRAY, TCP)

# fmt: off
HEADLINE_ROWS = (
    PeerRow(MAPPED, "write", 8, "5x the peer", 1 / 5),
    PeerRow(ARRAY, "write", 8, "1.5x the peer", 1 / 1.5),
    *(PeerRow(way, "write", 64 * MIB, "1.4x, or 90% of floor", 1 / 1.4, 1 / 0.9,
              floors=("memcpy2",))
      for way in (MAPPED, ARRAY)),
    PeerRow(ARRAY, "sum", 16 * MIB, "2x the peer", 1 / 2),
    *(PeerRow(TCP, work, 8, "within 1.2x of floor", of_floor=1.2, floors=("polling",))
      for work in COPIES),
    PeerRow(TCP, "streamed_write", STREAM, "20x the floor", of_floor=1 / 20, floors=("polling",),
            label="1,000 posted 8 B writes"),
    *(PeerRow(TCP, work, 64 * MIB, "1.25x, or 95% of floor", 1 / 1.25, 1 / 0.95, floors=("iperf3",))
      for work in COPIES),
    *(PeerRow(TCP, work, MANY_BLOCKS, "1.5x the peer", 1 / 1.5,
              label=f"{work.removeprefix('scattered_')} of 3,000 blocks")
      for work in SCATTERS),
    PeerRow(TCP, "sum", 16 * MIB, "within 1.1x of floor", of_floor=1.1,
            floors=("skiff_array_write",)),
    PeerRow(TCP, "sum", 16 * MIB, "1.4x the peer", 1 / 1.4, floors=("skiff_array_write",)),
    *(PeerRow(way, work, COLUMN, "as fast", AS_FAST, label=work.replace("_", " "),
              peers=MPI_ON_ARRAYS if way is ARRAY else ANY_MPI)
      for way in WAYS for work in COLUMNS),
)
# fmt: on

SWEEP_ROWS = tuple(
    PeerRow(way, work, size, "within 10%", 1.1) for way in WAYS for work in COPIES for size in SIZES
)
