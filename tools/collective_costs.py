"""What each rank does in a collective, by the algorithms' model. The tests compare Skiff with it.

Run it with a number of ranks to print the table in docs/how-to/groups.md.
"""

import math
import sys
from collections import Counter

MAX_EAGER = 256 << 10
MIN_RING_BLOCK = 128 << 10
PIPELINE_SEGMENT = 1 << 20


def _pairing(ranks: int) -> tuple[int, int]:
    """The rounds among a power of two, and how many pairs must merge to leave that many ranks."""
    rounds = ranks.bit_length() - 1
    return rounds, ranks - (1 << rounds)


def _allreduce(ranks: int, rank: int, size: int) -> Counter[str]:
    rounds, pairs = _pairing(ranks)
    if pairs and size // ranks >= MIN_RING_BLOCK:
        steps, share, signals = ranks - 1, size - size // ranks, ranks
    elif rank < 2 * pairs and rank % 2:
        steps, share, signals = 1, size, 1
    else:
        steps, share, signals = rounds, size - (size >> rounds), 2 * rounds + (rank < 2 * pairs)
    return Counter(sums=steps, reads=steps, signals=signals, written=share, read=share)


def _allgather(ranks: int, rank: int, size: int) -> Counter[str]:
    distances = [1 << power for power in range(math.ceil(math.log2(ranks)))]
    # Consecutive parts that wrap round the array's end take two reads.
    wraps = sum((rank + step) % ranks + min(step, ranks - step) > ranks for step in distances)
    return Counter(
        reads=len(distances) + wraps, signals=2 * len(distances), read=size - size // ranks
    )


def _broadcast(ranks: int, rank: int, size: int) -> Counter[str]:
    """From rank 0."""
    if ranks > 2 and size // ranks >= PIPELINE_SEGMENT:
        segments = math.ceil(size / PIPELINE_SEGMENT)
        forwarded = segments * (rank < ranks - 1)
    else:
        segments, subtree = 1, min(rank & -rank or ranks, ranks - rank)
        forwarded = (subtree - 1).bit_length()
    receives = rank > 0
    return Counter(reads=segments * receives, signals=forwarded + receives, read=size * receives)


def cost(kind: str, ranks: int, rank: int, size: int = 0) -> Counter[str]:
    """The messages, sums, reads and signals that a rank issues, and the bytes written and read.

    `eager` is the most data that its messages hold in all.
    """
    rounds, pairs = _pairing(ranks)
    messages = rounds if rank >= 2 * pairs else 1 if rank % 2 else rounds + 1
    if size <= MAX_EAGER // (1 if kind == "allgather" else rounds + (pairs > 0)):
        # An allgather's messages double from round to round.
        copies = min(messages, 2 if pairs else 1) if kind == "allgather" else messages
        return +Counter(messages=messages, eager=copies * size)
    large = {"allreduce": _allreduce, "allgather": _allgather, "broadcast": _broadcast}[kind]
    return Counter(messages=2 * messages) + large(ranks, rank, size)


def _amount(count: int) -> str:
    power = max(count.bit_length() - 1, 0) // 10
    return f"{count / 1024**power:.4g} {['B', 'KiB', 'MiB', 'GiB'][power]}"


def table(ranks: int) -> str:
    """Each figure is the largest over the ranks."""
    lines = ["| Collective | Messages | Sums | Reads | Signals | Data |", 6 * "|---" + "|"]
    for kind, size in [
        ("barrier", 0),
        *(("allreduce", size) for size in (8, 16 << 10, 16 << 20)),
        *(("allgather", size) for size in (8 << 10, 16 << 20)),
        *(("broadcast", size) for size in (16 << 20, 1 << 30)),
    ]:
        costs = [cost(kind, ranks, rank, size) for rank in range(ranks)]
        counts = [max(c[name] for c in costs) for name in ("messages", "sums", "reads", "signals")]
        data = max(each["eager"] + each["written"] + each["read"] for each in costs)
        title = f"`{kind}`" + (f", {_amount(size)}" if size else "")
        lines.append(f"| {' | '.join([title, *(f'{n:,}' for n in counts), _amount(data)])} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table(int(sys.argv[1])))
