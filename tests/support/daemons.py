"""A running `skiff serve`, as its operator sees it."""

import os
import re
import subprocess

from support import PATIENCE, SLOWNESS, eventually, kernel
from support.commands import SKIFF

SERVE = [*SKIFF, "serve"]


def environment_at(home, **variables):
    """What the `home` fixture would leave, for a daemon that starts before it runs."""
    plain = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("SKIFF_") and name != "XDG_CONFIG_HOME"
    }
    return plain | {"HOME": str(home), **variables}


def addresses(daemons):
    return ",".join(daemon.address for daemon in daemons)


class Served:
    def __init__(self, folder, *options, address="127.0.0.1:0", environment=None):
        self._output, self._log = folder / "output", folder / "log"
        with self._output.open("w") as output, self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*SERVE, address, *options], stdout=output, stderr=log, env=environment
            )
        eventually(
            lambda: "in the clear" in self.output or self.process.poll() is not None,
            PATIENCE * SLOWNESS,
        )
        assert self.process.poll() is None, self.log
        self.address = re.search(r"serving on (\S+)", self.output)[1]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.wait(PATIENCE)
        assert "Traceback" not in self.log, self.log

    @property
    def output(self):
        return self._output.read_text()

    @property
    def log(self):
        return self._log.read_text()

    def logs(self, pattern):
        return eventually(lambda: re.search(pattern, self.log))

    def newest_worker(self):
        """The process of the client that connected last."""
        return int(re.findall(r"joined worker (\d+)", self.log)[-1])

    def workers(self):
        return kernel.children(self.process.pid)
