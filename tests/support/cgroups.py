"""Shows a process, and those that it starts, the files of a cgroup. Nothing enforces them."""

import os
from pathlib import Path

from support import namespaces

MIB = 1 << 20
TOP = Path("/sys/fs/cgroup")


def _write(files):
    for name, value in files.items():
        (TOP / name).parent.mkdir(parents=True, exist_ok=True)
        (TOP / name).write_text(f"{value}\n")


def imitate(here, membership, files):
    namespaces.own_mounts()
    namespaces.run(f"mount -t tmpfs tmpfs {TOP}")
    _write({"membership": membership, **files})
    namespaces.run(f"mount --bind {TOP}/membership /proc/{os.getpid()}/cgroup")


def limit_memory(here, version, limit):
    """At the top, for both versions, since a child has the machine's own /proc/self/cgroup."""
    membership = "0::/" if version == 2 else "3:memory:/\n0::/"
    imitate(here, membership, {"memory.max": limit, "memory/memory.limit_in_bytes": limit})


def set_usage(here, used, file_cache=0):
    half = file_cache // 2
    _write({"memory.current": used, "memory/memory.usage_in_bytes": used})
    _write({"memory.stat": f"anon 0\ninactive_file {half}\nactive_file {half}"})
    _write({"memory/memory.stat": f"total_inactive_file {half}\ntotal_active_file {half}"})
