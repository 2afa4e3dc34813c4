"""`openssl speed`: the rate of Skiff's cipher in one process, on blocks of a TLS record's size."""

import subprocess

from .base import Side

COMMAND = "openssl speed -evp aes-128-gcm -bytes 16384 -seconds 1 -elapsed -mr"


class Speed(Side):
    def prepare(self, size: int, both_ways: bool) -> None:
        self.size = size

    def run(self, work: str, count: int, pause: float) -> float:
        output = subprocess.run(COMMAND.split(), capture_output=True, check=True, text=True).stdout
        (line,) = (each for each in output.splitlines() if each.startswith("+F:"))
        return self.size / float(line.rpartition(":")[2])
