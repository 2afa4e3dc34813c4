"""Finds which of Skiff's libraries some processes have loaded."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

SKIFF_LIBRARY = re.compile(r" (/.*/(?:lib(?:skiff|scif|Skiff)|skiff/_core)[^/\n]*\.so[.\d]*)")


def _with_descendants(pids: Iterable[int]) -> set[int]:
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # The process has ended.
            parents[int(stat.parent.name)] = int(stat.read_bytes().rpartition(b")")[2].split()[1])
    found = set(pids)
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def loaded_by(pids: Iterable[int]) -> set[Path]:
    """Descendants count too, since daemons and their workers do part of the work."""
    libraries: set[Path] = set()
    for pid in _with_descendants(pids):
        with suppress(OSError):
            maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
            libraries.update(map(Path, SKIFF_LIBRARY.findall(maps)))
    return libraries
