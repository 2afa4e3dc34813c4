"""A kernel or a service, here and at the daemon, at rising sizes."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

import skiff
from skiff.cli.bench.links import Plan, timings
from skiff.service.published import Published, import_module
from skiff.service.wire import Absent

# No larger size is tried after a run that took this long on both sides, or ten times on either.
LONG_RUN = 1.0
WIDEST = (np.float64, np.int64, np.uint64, np.complex128)

Run = Callable[[], object]
Sides = Callable[[int], AbstractContextManager[tuple[Run, Run]]]


class Work(Protocol):
    name: str

    def open(self, plan: Plan) -> AbstractContextManager[tuple[str, Sides]]:
        """Gives the transport, and what makes the local and the remote run for a size."""


def _named(given: str) -> tuple[str, Any]:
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
    """The daemon gets every array and returns those that are not const, in one chain."""

    def __init__(self, given: str, numbers: list[Any]) -> None:
        self.name, self._kernel = _named(given)
        if not isinstance(self._kernel, skiff.Kernel) or not self._kernel.pointers:
            raise TypeError(f"{given} is no skiff.Kernel with a pointer to numbers")
        wanted = [each for each in self._kernel.parameters if each not in self._kernel.pointers]
        if len(wanted) != len(numbers):
            raise TypeError(
                f"{given} needs one --arg for each of: {', '.join(wanted) or 'nothing'}"
            )
        self._numbers = dict(zip(wanted, numbers, strict=True))

    def _arguments(self, windows: dict[str, skiff.RemoteWindow]) -> list[Any]:
        return [(self._numbers | windows)[name] for name in self._kernel.parameters]

    @contextmanager
    def _sides(
        self, here: skiff.Endpoint, there: skiff.Endpoint, device: str, size: int
    ) -> Iterator[tuple[Run, Run]]:
        pointers = self._kernel.pointers
        count = max(size // max(np.dtype(dtype).itemsize for dtype, _ in pointers.values()), 1)
        near, far = {}, {}
        with ExitStack() as stack:
            chain = stack.enter_context(there.chain())
            for name, (dtype, _) in pointers.items():
                near[name] = here.zeros(count, dtype)
                stack.callback(near[name].free)
                far[name] = there.zeros(count, dtype, device=device)
                stack.callback(far[name].free)
                near[name].write(data := _sample(near[name].nbytes, dtype))
                chain.write(far[name], data)
            chain.launch(self._kernel, *self._arguments(far))
            for name, (dtype, access) in pointers.items():
                if access != "r":
                    chain.read(far[name], out=np.empty(count, dtype))
            yield partial(self._kernel, *self._arguments(near)), chain.run

    @contextmanager
    def open(self, plan: Plan) -> Iterator[tuple[str, Sides]]:
        ours: dict[str, Any] = {"transport": "shm", "allow_kernels": True, "allow_allocation": True}
        with (
            skiff.listen(**ours) as listener,
            skiff.connect(listener.address, transport="shm") as here,
            skiff.connect(plan.address, plan.timeout) as there,
        ):
            yield there.transport, partial(self._sides, here, there, plan.device)


class ServiceWork:
    def __init__(self, given: str, numbers: list[Any]) -> None:
        self.name, function = _named(given)
        self._published, self._numbers = Published(self.name, function), numbers
        if not any(kinds[0].type is np.ndarray for kinds in self._published.types):
            raise TypeError(f"{given} takes no array, so it has no size to vary")
        self._published.bind(self._arguments(0))

    def _arguments(self, size: int) -> list[Any]:
        numbers = list(self._numbers)
        values: list[Any] = []
        for kinds in self._published.types:
            if kinds[0].type is np.ndarray:
                fitting = (t for t in WIDEST if issubclass(t, kinds[0].element))
                values.append(_sample(size, next(fitting, kinds[0].element)))
            elif numbers:
                given = numbers.pop(0)
                values.append(str(given) if kinds[0].type is str else given)
            else:
                values.append(Absent)
        return values + numbers

    @contextmanager
    def _sides(self, remote: skiff.Function, size: int) -> Iterator[tuple[Run, Run]]:
        positional, named = self._published.bind(self._arguments(size))
        yield (
            partial(self._published.function, *positional, **named),
            partial(remote, *self._arguments(size)),
        )

    @contextmanager
    def open(self, plan: Plan) -> Iterator[tuple[str, Sides]]:
        with skiff.connect_service(plan.address, plan.timeout) as service:
            if self.name not in service.functions:
                raise ValueError(f"the daemon does not publish {self.name}; give it --service")
            yield service.endpoint.transport, partial(self._sides, service[self.name])


def break_even(rows: list[dict[str, Any]]) -> int | None:
    """The smallest size from which the daemon wins at every size that was tried."""
    size = None
    for row in reversed(rows):
        if row["remote_seconds"] >= row["local_seconds"]:
            break
        size = row["size"]
    return size


def compare(work: Work, plan: Plan) -> dict[str, Any]:
    rows = []
    with work.open(plan) as (transport, sides):
        for size in plan.sizes(4):
            with sides(size) as runs:
                try:  # the daemon first, where a crash ends only a worker
                    there, here = (statistics.median(timings(r, plan.seconds)) for r in runs[::-1])
                except skiff.ServiceError as error:
                    raise ValueError(f"on arrays of {size} bytes, {error}") from error
            rows.append({"size": size, "local_seconds": here, "remote_seconds": there})
            if min(here, there) > LONG_RUN or max(here, there) > 10 * LONG_RUN:
                break
    return {"name": work.name, "transport": transport, "sizes": rows, "pays_from": break_even(rows)}
