"""Puts processes that have one thread so far on a network or among mounts of their own."""

import os
import subprocess
from pathlib import Path

from support import eventually, kernel

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000


def run(command):
    environment = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    subprocess.run(["sh", "-ec", command], check=True, env=environment)


def own_mounts(here=None, others=0):
    user, group = os.getuid(), os.getgid()
    assert kernel.LIBC.unshare(CLONE_NEWNS | others | (CLONE_NEWUSER if user else 0)) == 0
    if user:
        maps = {"setgroups": "deny", "uid_map": f"0 {user} 1", "gid_map": f"0 {group} 1"}
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)
    run("mount --make-rprivate /")


def isolate(here):
    own_mounts(here, CLONE_NEWNET)
    # UCX finds the interfaces in /sys.
    run("mount -t sysfs sysfs /sys; ip link set lo up")


def isolate_beside(here, pid):
    """In the user namespace of that process, so that a cable can join the two."""
    if os.getuid():
        with Path(f"/proc/{pid}/ns/user").open() as file:
            kernel.enter_namespace(file.fileno())
    isolate(here)


def wire(near, far):
    """Joins the two by veth, with nothing else in reach. Returns the far one's address."""

    def is_running():
        return Path("/sys/class/net/wire/operstate").read_text() == "up\n"

    def bring_up(here, host):
        run(f"ip address add {host}/24 dev wire; ip link set wire up")

    near.call(isolate)
    far.call(isolate_beside, near.pid)
    near.call(lambda here, pid: run(f"ip link add wire type veth peer wire netns {pid}"), far.pid)
    near.call(bring_up, "10.9.2.1")
    far.call(bring_up, "10.9.2.2")
    for side in (near, far):
        side.call(lambda here: eventually(is_running))
    return "10.9.2.2"
