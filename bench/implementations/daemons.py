"""Starts `skiff serve` on the target's side."""

import re
import subprocess
import sys

from .base import TARGET_HOST


class Daemon:
    def __init__(self, *options: str) -> None:
        serve = [sys.executable, "-P", "-m", "skiff", "serve", f"{TARGET_HOST}:0", *options]
        self._process = subprocess.Popen(
            ["setpriv", "--pdeathsig=TERM", *serve], stdout=subprocess.PIPE, text=True
        )
        for line in self._process.stdout or ():
            if serving := re.search(r"serving on (\S+)", line):
                self.address = serving[1]
                return
        raise ConnectionError(f"the daemon ended with status {self._process.wait()}")

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
