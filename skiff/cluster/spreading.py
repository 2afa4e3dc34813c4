"""Work at several daemons at once, which goes on when one is lost."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from skiff._core import Request
from skiff._errors import ClosedError
from skiff.service.calls import time_left

Item = TypeVar("Item")
Result = TypeVar("Result")


class Losses(dict[str, str]):
    """Why each lost daemon is."""

    def __init__(self) -> None:
        super().__init__()
        self.posting = threading.Lock()  # so that every replica sees one order

    @contextmanager
    def noted(self, server: str) -> Iterator[None]:
        try:
            yield
        except ClosedError:
            raise
        except ConnectionError as error:
            self.setdefault(server, error.strerror or str(error))

    def carry_out(
        self,
        starts: Iterable[tuple[str, Callable[[], Request[Any]]]],
        deadline: float,
        are_reads: bool = False,
    ) -> list[bool]:
        """Posts each at its daemon, and says which have succeeded.

        Only reads are cancelled after an error. Cancelling a write may end the connection, and
        with it every array at that daemon.
        """
        posted: list[tuple[str, list[Request[Any]]]] = []
        succeeded = []
        try:
            with self.posting:
                for server, start in starts:
                    posted.append((server, []))
                    with self.noted(server):
                        posted[-1][1].append(start())
            for server, requests in posted:
                succeeded.append(False)
                with self.noted(server):
                    for request in requests:
                        request.wait(time_left(deadline))
                        succeeded[-1] = True
        except BaseException as error:
            for _, requests in posted if are_reads else ():
                for request in requests:
                    request.cancel()
            if isinstance(error, TimeoutError):
                raise TimeoutError(f"timed out waiting for the daemon at {server}") from None
            raise
        return succeeded


def at_once(
    work: Callable[[Item], Result], items: Iterable[Item], undo: Callable[[Result], object] = id
) -> list[Result]:
    """For calls that cannot be posted. If one fails, `undo` gets the others' results."""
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
