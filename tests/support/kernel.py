"""What the kernel says of a process, and what it lets one do to another."""

import contextlib
import ctypes
import errno
import os
import platform
import struct
from pathlib import Path

LIBC = ctypes.CDLL(None, use_errno=True)

MAP_FIXED = 0x10
PR_SET_DUMPABLE = 4
PR_CAPBSET_DROP = 24
PR_SET_NO_NEW_PRIVS = 38
PR_SET_PTRACER = 0x59616D61
CAP_SYS_PTRACE = 19
CAPABILITY_VERSION_3 = 0x20080522

# The numbers of seccomp, process_vm_readv and process_vm_writev.
SYSTEM_CALLS = {"x86_64": (317, 310, 311), "aarch64": (277, 270, 271)}
SECCOMP_SET_MODE_FILTER = SECCOMP_FILTER_FLAG_TSYNC = 1
SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO = 0x7FFF0000, 0x00050000
BPF_LOAD_WORD, BPF_JUMP_IF_EQUAL, BPF_RETURN = 0x20, 0x15, 0x06


def _prctl(option, value):
    return LIBC.prctl(option, *(ctypes.c_ulong(word) for word in (value, 0, 0, 0)))


def _check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def drop_ptrace_capability():
    """Makes root, in this thread and all it starts, subject to `refuse_attach` like any user."""
    _prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE)  # fails for a user, who has nothing to drop
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()
    _check(LIBC.capget(header, sets))
    for low_word in range(3):
        sets[low_word] &= ~(1 << CAP_SYS_PTRACE)
    _check(LIBC.capset(header, sets))


def allow_attach_from(pid):
    """Lets that process and its descendants past Yama. Without Yama it fails, harmlessly."""
    _prctl(PR_SET_PTRACER, pid)


def refuse_attach():
    """From now on the kernel refuses cross-memory attach to this process."""
    _check(_prctl(PR_SET_DUMPABLE, 0))


def forbid_attach_calls(code=errno.EPERM):
    """Fails this process's own cross-memory calls with that error, as container runtimes do."""
    seccomp, read, write = SYSTEM_CALLS[platform.machine()]
    instructions = [
        (BPF_LOAD_WORD, 0, 0, 0),
        (BPF_JUMP_IF_EQUAL, 2, 0, read),
        (BPF_JUMP_IF_EQUAL, 1, 0, write),
        (BPF_RETURN, 0, 0, SECCOMP_RET_ALLOW),
        (BPF_RETURN, 0, 0, SECCOMP_RET_ERRNO | code),
    ]
    body = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(body))
    _check(_prctl(PR_SET_NO_NEW_PRIVS, 1))
    _check(LIBC.syscall(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, program))


def enter_namespace(descriptor):
    _check(LIBC.setns(descriptor, 0))


def status(pid="self"):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def status_bytes(field, pid="self"):
    return int(status(pid)[field].removesuffix("kB")) << 10


def children(parent):
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if f"\nPPid:\t{parent}\n" in Path(f"/proc/{pid}/status").read_text():
                found.append(int(pid))
    return found


def is_stopped(pid):
    threads = [*Path(f"/proc/{pid}/task").iterdir()]
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a thread has just ended
        return all(status(f"{pid}/task/{thread.name}")["State"][0] == "T" for thread in threads)
    return False


def peak_memory():
    """The most bytes this process has had resident."""
    return status_bytes("VmHWM")


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False
