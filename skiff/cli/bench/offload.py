"""Times a kernel or a service locally and at the daemon, at increasing sizes."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

import skiff
from skiff.cli.bench.transports import Plan, timings
from skiff.service.registry import Published, import_module
from skiff.service.wire import Absent

# Stop once both sides take this long, or either takes ten times as long.
MAX_RUN_SECONDS = 1.0
WIDEST_DTYPES = (np.float64, np.int64, np.uint64, np.complex128)

Run = Callable[[], object]
RunPair = Callable[[int], AbstractContextManager[tuple[Run, Run]]]


class Work(Protocol):
    name: str

    def open(self, plan: Plan) -> AbstractContextManager[tuple[str, RunPair]]:
        """Yields the transport's name, and a factory of the local and remote runs for a size."""


def _import_named(given: str) -> tuple[str, Any]:
    module, _, name = given.rpartition(":")
    if not module:
        raise ValueError(f"{given}: write MODULE:NAME, such as work.py:step")
    try:
        return name, getattr(import_module(module), name)
    except Exception as error:
        raise ValueError(f"{given}: {type(error).__name__}: {error}") from error


def _sample(size: int, dtype: Any) -> NDArray[Any]:
    """Floats from 0 to 1. Integers are 0, which is also a safe index."""
    count = max(size // np.dtype(dtype).itemsize, 1)
    return np.random.default_rng(0).random(count).astype(dtype)


class KernelWork:
    """One chain writes every array, launches the kernel, and reads those that are not const."""

    def __init__(self, given: str, numbers: list[Any]) -> None:
        self.name, self._kernel = _import_named(given)
        if not isinstance(self._kernel, skiff.Kernel) or not self._kernel.pointers:
            raise TypeError(f"{given} is not a skiff.Kernel with an array parameter")
        wanted = [each for each in self._kernel.parameters if each not in self._kernel.pointers]
        if len(wanted) != len(numbers):
            raise TypeError(
                f"{given} needs one --arg for each of: {', '.join(wanted) or 'nothing'}"
            )
        self._numbers = dict(zip(wanted, numbers, strict=True))

    def _arguments(self, windows: dict[str, skiff.RemoteWindow]) -> list[Any]:
        return [(self._numbers | windows)[name] for name in self._kernel.parameters]

    @contextmanager
    def _run_pair(
        self, here: skiff.Endpoint, there: skiff.Endpoint, device: str, size: int
    ) -> Iterator[tuple[Run, Run]]:
        pointers = self._kernel.pointers
        count = max(size // max(np.dtype(dtype).itemsize for dtype, _ in pointers.values()), 1)
        local_windows, remote_windows = {}, {}
        with ExitStack() as stack:
            chain = stack.enter_context(there.chain())
            for name, (dtype, _) in pointers.items():
                local_windows[name] = here.zeros(count, dtype)
                stack.callback(local_windows[name].free)
                remote_windows[name] = there.zeros(count, dtype, device=device)
                stack.callback(remote_windows[name].free)
                local_windows[name].write(data := _sample(local_windows[name].nbytes, dtype))
                chain.write(remote_windows[name], data)
            chain.launch(self._kernel, *self._arguments(remote_windows))
            for name, (dtype, access) in pointers.items():
                if access != "r":
                    chain.read(remote_windows[name], out=np.empty(count, dtype))
            yield partial(self._kernel, *self._arguments(local_windows)), chain.run

    @contextmanager
    def open(self, plan: Plan) -> Iterator[tuple[str, RunPair]]:
        with (
            skiff.listen(transport="shm", allow_kernels=True, allow_allocation=True) as listener,
            skiff.connect(listener.address, transport="shm") as here,
            skiff.connect(plan.address, plan.timeout) as there,
        ):
            yield there.transport, partial(self._run_pair, here, there, plan.device)


class ServiceWork:
    def __init__(self, given: str, numbers: list[Any]) -> None:
        self.name, function = _import_named(given)
        self._published, self._numbers = Published(self.name, function), numbers
        if not any(kinds[0].type is np.ndarray for kinds in self._published.types):
            raise TypeError(f"{given} takes no array, so it has no size to vary")
        self._published.bind(self._arguments(0))

    def _arguments(self, size: int) -> list[Any]:
        numbers = list(self._numbers)
        values: list[Any] = []
        for kinds in self._published.types:
            if kinds[0].type is np.ndarray:
                fitting = (t for t in WIDEST_DTYPES if issubclass(t, kinds[0].element))
                values.append(_sample(size, next(fitting, kinds[0].element)))
            elif numbers:
                given = numbers.pop(0)
                values.append(str(given) if kinds[0].type is str else given)
            else:
                values.append(Absent)
        return values + numbers

    @contextmanager
    def _run_pair(self, remote: skiff.Function, size: int) -> Iterator[tuple[Run, Run]]:
        positional, named = self._published.bind(self._arguments(size))
        yield (
            partial(self._published.function, *positional, **named),
            partial(remote, *self._arguments(size)),
        )

    @contextmanager
    def open(self, plan: Plan) -> Iterator[tuple[str, RunPair]]:
        with skiff.connect_service(plan.address, plan.timeout) as service:
            if self.name not in service.functions:
                raise ValueError(
                    f"the daemon does not publish {self.name}; start it with --service"
                )
            yield service.endpoint.transport, partial(self._run_pair, service[self.name])


def break_even(rows: list[dict[str, Any]]) -> int | None:
    """The smallest size from which the daemon is faster at every size that was tried."""
    size = None
    for row in reversed(rows):
        if row["remote_seconds"] >= row["local_seconds"]:
            break
        size = row["size"]
    return size


def compare(work: Work, plan: Plan) -> dict[str, Any]:
    rows = []
    with work.open(plan) as (transport, run_pair):
        for size in plan.sizes(4):
            with run_pair(size) as runs:
                try:  # the daemon first, where a crash kills only a worker
                    there, here = (statistics.median(timings(r, plan.seconds)) for r in runs[::-1])
                except skiff.ServiceError as error:
                    raise ValueError(f"on arrays of {size} bytes, {error}") from error
            rows.append({"size": size, "local_seconds": here, "remote_seconds": there})
            if min(here, there) > MAX_RUN_SECONDS or max(here, there) > 10 * MAX_RUN_SECONDS:
                break
    return {"name": work.name, "transport": transport, "sizes": rows, "pays_from": break_even(rows)}
