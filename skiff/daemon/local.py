"""A daemon on loopback that lasts as long as a `with` block, for examples and tests."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def local_daemon(*services: str | os.PathLike[str]) -> Iterator[str]:
    """Runs a daemon on a free loopback port for the length of a `with` block.

    The daemon has this process's settings, and logs only faults.

    Args:
        *services: Modules whose functions it publishes, as `skiff serve --service` does.

    Yields:
        The daemon's address.

    Raises:
        ConnectionError: The daemon could not start.
    """
    command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()", *services]
    # In a process group of its own, it is spared the terminal's Ctrl-C.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, process_group=0
    ) as process:
        assert process.stdout
        try:
            if not (address := process.stdout.readline().strip()):
                raise ConnectionError(f"the daemon ended with status {process.wait()}")
            yield address
        finally:
            process.terminate()


def _serve() -> None:
    from skiff.daemon.server import Daemon, Limits

    # What services and kernels print must not go to the pipe.
    with open(os.dup(1), "wb", buffering=0) as pipe:  # noqa: PTH123
        os.dup2(2, 1)
        daemon = Daemon("127.0.0.1:0", Limits(), services=sys.argv[1:])
        pipe.write(f"{daemon.address}\n".encode())
    with daemon:
        # Its input ends with the process that started it, even a killed one.
        daemon.loop.watch(sys.stdin, daemon.loop.stop)
        daemon.loop.run()
