"""Runs calls at several daemons in parallel, and continues when one of them is lost."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from skiff._core import Request
from skiff._deadlines import time_left
from skiff._errors import ClosedError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Failures(dict[str, str]):
    """Maps each lost daemon, and each dropped replica, to the reason."""

    @contextmanager
    def recording(self, server: str) -> Iterator[None]:
        """Records a connection error as the loss of `server`, and raises it."""
        try:
            yield
        except ConnectionError as error:
            if not isinstance(error, ClosedError):
                self.setdefault(server, error.strerror or str(error))
            raise

    @contextmanager
    def tolerating(self, server: str) -> Iterator[None]:
        """Records a connection error as the loss of `server`, and suppresses it."""
        try:
            with self.recording(server):
                yield
        except ConnectionError as error:
            if isinstance(error, ClosedError):
                raise

    def post_all(
        self,
        posts: Iterable[tuple[str, Callable[[], Request[Any]]]],
        deadline: float,
        on_error: Callable[[list[Request[Any]]], object] = id,
    ) -> list[list[Any]]:
        """Posts all, then waits for all. Each gives `[result]`, or `[]` if its daemon is lost."""
        posted: list[tuple[str, list[Request[Any]]]] = []
        results: list[list[Any]] = []
        try:
            for server, post in posts:
                posted.append((server, []))
                with self.tolerating(server):
                    # In one call, so that Ctrl-C cannot lose the request.
                    posted[-1][1].extend(map(operator.call, [post]))
            for server, requests in posted:
                results.append([])
                with self.tolerating(server):
                    results[-1] += [request.wait(time_left(deadline)) for request in requests]
        except BaseException as error:
            on_error([request for _, requests in posted for request in requests])
            if isinstance(error, TimeoutError):
                raise TimeoutError(f"timed out waiting for the daemon at {server}") from None
            raise
        return results


def cancel_all(requests: list[Request[Any]]) -> None:
    for request in requests:
        request.cancel()


def wait_all(requests: list[Request[Any]]) -> None:
    """For writes: cancelling one may close the connection, which frees every array there."""
    try:
        for request in requests:
            with suppress(Exception):
                request.wait()
    finally:
        cancel_all(requests)  # after a second Ctrl-C


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], undo: Callable[[Result], object] = id
) -> list[Result]:
    """Runs blocking calls on threads. If one fails, `undo` is called on the others' results."""
    from concurrent.futures import ThreadPoolExecutor  # here, to keep `import skiff` cheap

    pool = ThreadPoolExecutor(64, "skiff-cluster")
    futures = [pool.submit(work, item) for item in items]
    try:
        return [future.result() for future in futures]
    except BaseException as error:
        for future in futures:
            future.add_done_callback(lambda done: done.exception() or undo(done.result()))
        pool.shutdown(wait=isinstance(error, Exception))
        raise
    finally:
        pool.shutdown(wait=False)
