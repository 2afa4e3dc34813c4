"""What the kernel examples share: their command line, their daemons and their device."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from numpy.typing import NDArray

import skiff
from skiff.daemon import local_daemon

Problem = TypeVar("Problem")


def best_device(peers: list[skiff.Endpoint]) -> str:
    for device in ("cuda:0", "opencl:0"):
        with suppress(ValueError):
            for peer in peers:
                peer.zeros(1, device=device).free()
            return device
    return "cpu"


@contextmanager
def connected(count: int, description: str | None) -> Iterator[tuple[list[skiff.Endpoint], str]]:
    """Yields endpoints to `count` daemons, and the name of the device to use at them."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "addresses", nargs="*", metavar="HOST:PORT", help="by default, new daemons on loopback"
    )
    parser.add_argument(
        "--device",
        help="by default, the first usable of cuda:0, opencl:0 and cpu",
    )
    options = parser.parse_args()
    if len(options.addresses) not in (0, count):
        parser.error(f"give the address of {count} daemon{'s' * (count > 1)}, or none")
    with ExitStack() as stack:
        addresses = options.addresses or [stack.enter_context(local_daemon()) for _ in range(count)]
        peers = [stack.enter_context(skiff.connect(address)) for address in addresses]
        yield peers, options.device or best_device(peers)


def upload(peer: skiff.Endpoint, array: NDArray[Any], device: str) -> skiff.RemoteWindow:
    window = peer.empty(array.shape, array.dtype, device=device)
    window.write(array)
    return window


def try_each(
    problem: Problem,
    device: str,
    check: Callable[[Problem], None],
    *forms: Callable[[Problem], None],
) -> None:
    """Runs each form of the computation, and checks its result."""
    for form in forms:
        form(problem)
        check(problem)
        print(f"{form.__name__} on {device}: correct")
