"""Applies writes and kernels to replicated arrays, on one background thread.

All replicas therefore get the updates in the same order, and neither Ctrl-C nor a caller's timeout
can stop an update after it has reached only some of the replicas.
"""

import math
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from skiff._core import Endpoint, Request
from skiff._deadlines import time_left
from skiff._errors import ClosedError
from skiff.cluster.fanout import Failures
from skiff.cluster.placement import ClusterDevice
from skiff.cluster.repair import Repairer
from skiff.cluster.replicas import ShardReplicas

Posts = dict[ClusterDevice, Callable[[], Request[Any]]]


class Update(NamedTuple):
    """One shard's part of a write or a kernel."""

    used: Sequence[ShardReplicas]
    changed: Sequence[ShardReplicas]
    posts: Posts


def posts_of(updates: Sequence[Update]) -> list[tuple[str, Callable[[], Request[Any]]]]:
    """For shards that have one replica, and so need no thread."""
    return [(device.server, post) for each in updates for device, post in each.posts.items()]


class Job:
    """A queued update. It is not a Future, because Ctrl-C can leave a Future's lock held."""

    def __init__(self, used: Sequence[ShardReplicas], work: Callable[[], None]) -> None:
        self.used, self._work = frozenset(used), [work]
        self._waiters: list[SimpleQueue[None]] = []
        self._is_done = False
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            self._work.pop()()
        except BaseException as error:
            self.error = error
        self._is_done = True
        for waiter in self._waiters:
            waiter.put(None)

    def wait(self, deadline: float) -> None:
        self._waiters.append(waiter := SimpleQueue[None]())
        with suppress(Empty):
            if not self._is_done:
                waiter.get(timeout=None if deadline == math.inf else time_left(deadline))
        if not self._is_done:
            raise TimeoutError("timed out waiting for a write or a kernel, which is still running")


class Replicator:
    def __init__(self, failures: Failures, endpoints: dict[str, Endpoint]) -> None:
        self._failures, self._repairer = failures, Repairer(failures, endpoints)
        self._jobs: deque[Job] = deque()  # each stays until it has ended
        self._wakeups: SimpleQueue[bool] = SimpleQueue()
        self._stop = weakref.finalize(self, self._wakeups.put, False)
        self._thread = threading.Thread(
            target=_run_jobs, args=(self._jobs, self._wakeups), name="skiff-cluster", daemon=True
        )
        self._stop.atexit = False
        self._pid = os.getpid()
        self._thread.start()

    def close(self) -> None:
        """Call it after closing the endpoints, so that no job can block."""
        self._stop()
        self._thread.join()

    def _wake(self) -> None:
        # Not Thread.is_alive, which stays False once Ctrl-C has interrupted it.
        if not self._stop.alive or os.getpid() != self._pid:
            raise ClosedError("the cluster was closed, or was inherited through a fork")
        self._wakeups.put(True)

    def _jobs_using(self, used: Sequence[ShardReplicas]) -> list[Job]:
        return [job for job in self._jobs.copy() if not job.used.isdisjoint(used)]

    def is_needed(self, used: Sequence[ShardReplicas]) -> bool:
        return any(len(replicas.windows) > 1 for replicas in used) or bool(self._jobs_using(used))

    def wait_for_jobs(self, used: Sequence[ShardReplicas], deadline: float = math.inf) -> None:
        """Waits for the queued and running updates of these shards."""
        for job in self._jobs_using(used):
            self._wake()  # its own caller may have been interrupted first
            job.wait(deadline)

    def apply(self, updates: Sequence[Update], deadline: float, is_kernel: bool) -> None:
        used = [replicas for update in updates for replicas in update.used]
        job = Job(used, partial(_apply, self._failures, self._repairer, updates, is_kernel))
        self._jobs.append(job)
        self._wake()
        job.wait(deadline)
        if job.error:
            raise job.error


def _run_jobs(jobs: deque[Job], wakeups: SimpleQueue[bool]) -> None:
    is_running = True
    while is_running:
        is_running = wakeups.get()
        while jobs:
            jobs[0].run()
            jobs.popleft()


def _apply(
    failures: Failures, repairer: Repairer, updates: Sequence[Update], is_kernel: bool
) -> None:
    errors: list[Exception] = []

    def attempt(device: ClusterDevice, step: Callable[[], Any]) -> list[Any]:
        try:
            with failures.tolerating(device.server):
                return [step()]
        except Exception as error:
            error.add_note(f"It came from {device}.")
            errors.append(error)
        return []

    posted = [
        {
            device: request
            for device, post in update.posts.items()
            if all(device in replicas.usable() for replicas in update.used)  # may have changed
            for request in attempt(device, post)
        }
        for update in updates
    ]
    to_verify, missed = [], []
    for update, requests in zip(updates, posted, strict=True):
        updated = [device for device, each in requests.items() if attempt(device, each.wait)]
        missed += [] if updated else [update]
        for replicas in update.changed if requests else ():
            # A kernel may give each replica another result.
            if is_kernel or not set(replicas.usable()) <= set(updated):
                to_verify.append((replicas, updated, repairer.post_checksums(replicas)))
    for each in to_verify:
        repairer.repair(*each)
    if errors:
        raise errors[0]
    for update in missed:
        for replicas in update.used:
            replicas.require_usable()
        raise update.used[0].lost_error("no device still has all of the kernel's arrays")
