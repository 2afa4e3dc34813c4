"""Starts pairs of daemons, and runs the C cases against them."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from support import PATIENCE, eventually, kernel
from support.commands import SKIFF
from support.compiler import built
from support.daemons import Served, addresses

HERE = Path(__file__).parent
SIGNALS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP, "thaw": signal.SIGCONT}


@contextlib.contextmanager
def two_daemons(home, *options):
    """They have the present settings, and share a key with the programs whose home that is."""
    with contextlib.ExitStack() as stack:
        daemons = []
        for name in ("first", "second"):
            (home / name).mkdir()
            served = Served(home / name, *options, environment=os.environ | {"HOME": str(home)})
            daemons.append(stack.enter_context(served))
        yield daemons


def cases_in(source):
    return re.findall(r"^CASE\((\w+)\)", (HERE / source).read_text(), re.MULTILINE)


@contextlib.contextmanager
def started(daemons, source, *case, folder=None, **variables):
    """The program must end well, with nothing on its standard error."""
    with subprocess.Popen(
        [*SKIFF, "run", "--", built(HERE / source), *case],
        env=os.environ | {"SKIFF_SERVERS": addresses(daemons), **variables},
        cwd=folder,
        text=True,
        bufsize=1,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    ) as program:
        try:
            yield program
            program.wait(5 * PATIENCE)
        finally:
            program.kill()
        errors = program.stderr.read()
        assert (errors, program.returncode) == ("", 0), errors or program.returncode


def check(daemons, source, *case, victim=Served.newest_worker, **options):
    """Runs the program, and kills, freezes or thaws a daemon whenever it prints that request."""
    with started(daemons, source, *case, **options) as program:
        for line in program.stdout:
            action, index = line.split()
            pid = victim(daemons[int(index)])
            os.kill(pid, SIGNALS[action])
            assert action != "freeze" or eventually(lambda pid=pid: kernel.is_stopped(pid))
            program.stdin.write("\n")
