"""The processes of a scenario. Each can be the victim, and checks how it behaves if another is."""

import contextlib
import gc
import os
import signal
import subprocess

from support import PATIENCE, eventually
from support.kernel import is_running

import skiff


def _held(here):
    return skiff.live_resources()


class Party:
    def __init__(self, pid):
        self.pid = pid

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def notices(self, timeout):
        """While the victim is still dead, frozen or cut off."""

    def assert_cleaned_up(self):
        """Once the victim is dead."""


class Worker(Party):
    """A daemon's, which ends with its client."""

    def assert_cleaned_up(self):
        assert eventually(lambda: not is_running(self.pid))


class Server(Party):
    """A listener that sleeps."""

    def __init__(self, target):
        super().__init__(target.pid)
        self.target, self.before = target, target.call(_held)

    def assert_cleaned_up(self):
        assert eventually(lambda: self.target.call(_held) == self.before), self.target.call(_held)


class Looper(Party):
    """Has started a function that checks its data, and goes on until ConnectionError."""

    def __init__(self, process, handle):
        super().__init__(process.pid)
        self.process, self.handle = process, handle

    def notices(self, timeout):
        assert self.process.finished(timeout), "the survivor is still waiting"
        try:
            self.process.result()
        except ConnectionError:
            return
        raise AssertionError("its loop ended without an error")

    def assert_cleaned_up(self):
        def leave(here, handle):
            with contextlib.suppress(ConnectionError):
                getattr(here, handle).close()
            vars(here).clear()

        self.process.call(leave, self.handle)
        assert eventually(lambda: not any(self.process.call(_held_after_collecting).values()))


def _held_after_collecting(here):
    gc.collect()
    return skiff.live_resources()


class Program(Party):
    """A C program that says `ready`, checks its data, and ends well once a call fails."""

    def __init__(self, stack, command, **variables):
        self.process = subprocess.Popen(
            command, env=os.environ | variables, stdout=subprocess.PIPE, text=True
        )
        stack.enter_context(self.process)
        stack.callback(self.process.send_signal, signal.SIGKILL)
        super().__init__(self.process.pid)

    def says(self):
        return self.process.stdout.readline().strip()

    def notices(self, timeout):
        assert self.process.wait(min(timeout, PATIENCE)) == 0


@contextlib.contextmanager
def network_cut():
    """For a run under tools/own-network."""
    subprocess.check_call(["ip", "link", "set", "lo", "down"])
    try:
        yield
    finally:
        subprocess.check_call(["ip", "link", "set", "lo", "up"])
