"""A daemon's functions, as its clients see them. libskiff's client makes the calls."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from skiff import _internal
from skiff._core import Call, Endpoint
from skiff._deadlines import deadline_after, time_left
from skiff.service import wire


class Function:
    """A function that a daemon publishes. Call it as you would a local one.

    Every form of call takes the function's own arguments, by position or by name, and `timeout`,
    the call's deadline in seconds. A call that has not started by then never does. An argument is
    an array, a number, `str`, `bytes` or None.

    Attributes:
        name: The function's name.
        signature: Its parameters and their types, as text.
    """

    def __init__(
        self,
        client: _internal.ServiceClient,
        name: str,
        parameters: Sequence[str] = (),
        signature: str = "",
        doc: str | None = None,
    ) -> None:
        self._client, self._parameters = client, parameters
        self.name, self.signature, self.__doc__ = name, signature, doc

    def __repr__(self) -> str:
        return f"<skiff.Function {self.signature}>"

    def _in_order(self, args: Sequence[Any], named: dict[str, Any]) -> Sequence[Any]:
        if not named:
            return args
        values = [*args, *(named.pop(each, wire.Absent) for each in self._parameters[len(args) :])]
        for name in named:
            problem = "is given twice" if name in self._parameters else "is no parameter"
            raise TypeError(f"{name} {problem}: {self.signature}")
        return values

    def __call__(self, /, *args: Any, timeout: float | None = None, **named: Any) -> Any:
        """Calls the function, and returns its result. Ctrl-C cancels the call.

        Raises:
            ServiceError: The function raised, or returned the wrong type.
            TypeError: The arguments do not suit the function.
            TimeoutError: The deadline has passed.
            ConnectionError: The worker has ended, or the service was closed.
        """
        return self._client.call(self.name, self._in_order(args, named), timeout)

    async def call_async(self, /, *args: Any, timeout: float | None = None, **named: Any) -> Any:
        """The awaitable form of a call. Cancelling the task cancels the call."""
        return await self._client.call_async(self.name, self._in_order(args, named), timeout)

    def post(self, /, *args: Any, timeout: float | None = None, **named: Any) -> Call:
        """Starts a call, and returns its `Call` at once, so that calls overlap.

        Calls run in the order posted. Leave the arrays unchanged until the call is done.
        """
        return self._client.post(self.name, self._in_order(args, named), timeout)

    def offer(self, /, *args: Any, timeout: float | None = None, **named: Any) -> None:
        """Starts a call in place of any that was offered earlier and has not started.

        It is for a real-time loop, which takes the results from `newest`. The arguments are
        copied, and must be in host memory.
        """
        self._client.offer(self.name, self._in_order(args, named), timeout)

    def newest(self) -> Call | None:
        """Returns the latest offered call to have ended since this was last asked, or None.

        It never waits.
        """
        return self._client.newest(self.name)


class Service:
    """A connection to a daemon's functions, from `connect_service`.

    Each `Function` is an item, `service["step"]`, and an attribute, `service.step`. A name that
    the daemon does not publish raises `KeyError` or `AttributeError`. Threads and tasks may share
    a service. It is a context manager, for `async with` too; a block that ends by an exception
    gives up the posted calls at once.

    Attributes:
        endpoint: The `Endpoint` that carries the calls.
        functions: Each `Function` by its name.
    """

    def __init__(self, endpoint: Endpoint, timeout: float | None) -> None:
        self.endpoint, self._client = endpoint, _internal.ServiceClient(endpoint)
        self.functions: dict[str, Function] = {}
        if endpoint.workspace is None:
            raise ConnectionError(
                f"{endpoint.address} is a program's listener, not a daemon; run `skiff serve` there"
            )
        for row in self._describe("functions", timeout):
            self.functions[row[0]] = Function(self._client, *row)

    def _describe(self, what: str, timeout: float | None) -> Any:
        """Asks for "functions" or "devices", which every daemon lists."""
        return json.loads(self._client.call(f"skiff.{what}", (), timeout))

    def __repr__(self) -> str:
        return f"<skiff.Service at {self.endpoint.address}: {', '.join(self.functions)}>"

    def __getitem__(self, name: str) -> Function:
        if name not in self.functions:
            raise KeyError(wire.no_such_function(name, self.functions))
        return self.functions[name]

    def __getattr__(self, name: str) -> Function:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self.functions:
            raise AttributeError(wire.no_such_function(name, self.functions))
        return self.functions[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.functions]

    def close(self, timeout: float | None = None) -> None:
        """Waits for the posted calls, but not for offers, and disconnects.

        Calls that have not been answered then raise `ClosedError`.

        Args:
            timeout: The seconds to wait, or None for no limit.

        Raises:
            TimeoutError: Some posted calls were given up, and may not have run.
        """
        deadline = deadline_after(timeout)
        try:
            if not self._client.finish(time_left(deadline)):
                raise TimeoutError("timed out waiting for posted calls, which may not have run")
        finally:
            self._disconnect()

    def _disconnect(self) -> None:
        self._client.abort()
        with suppress(OSError):
            self.endpoint.close(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if error is None or isinstance(error, SystemExit):
            self.close()
        else:
            self._disconnect()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await _internal.in_thread(self.__exit__, *exception)


def connect_service(address: str, timeout: float | None = None, **settings: Any) -> Service:
    """Connects to the functions of a daemon that runs `skiff serve --service MODULE`.

    Args:
        address: The daemon's "host:port" or "unix:/path".
        timeout: The seconds that connecting may take, or None for no limit.
        **settings: Any of Skiff's settings, and `wait` as for `connect`.

    Raises:
        ConnectionError: The daemon cannot be reached, or the address is a program's own listener.
        TimeoutError: The timeout ran out.
    """
    deadline = deadline_after(timeout)
    _internal.finish_posted_calls(0)  # which frees services that were dropped with calls under way
    endpoint = _internal.connect_with(wire.PRIVATE_DATA, address, timeout, settings)
    try:
        return Service(endpoint, time_left(deadline))
    except BaseException:
        with suppress(OSError):
            endpoint.close(0)
        raise


async def connect_service_async(
    address: str, timeout: float | None = None, **settings: Any
) -> Service:
    """The awaitable form of `connect_service`."""
    return await _internal.in_thread(lambda: connect_service(address, timeout, **settings))
