"""Runs a process as a user who has no name, home or files."""

import os
from pathlib import Path

import pytest

from support import kernel

ALICE, BOB, STAFF = 61001, 61002, 61000


def _can_change_user():
    ranges = Path("/proc/self/uid_map").read_text().splitlines()
    return os.geteuid() == 0 and sum(int(line.split()[2]) for line in ranges) > BOB


needs_root = pytest.mark.skipif(not _can_change_user(), reason="only root can become another user")


def become(here, user, groups=(STAFF,)):
    os.setgroups(groups)
    os.setgid(user)
    os.setuid(user)
    kernel.LIBC.prctl(kernel.PR_SET_DUMPABLE, 1, 0, 0, 0)  # as if that user had started it
