"""iperf3: the rate of one TCP stream. It reuses one small buffer, so nothing can be checked."""

import json
import subprocess

from .base import Side

MIN_BYTES = 512 << 20  # so that opening the stream hardly counts


class Iperf(Side):
    """One process, which runs the server and the client."""

    def prepare(self, size: int, both_ways: bool) -> None:
        self.size = size

    def timed(self, work: str, count: int) -> float:
        total = max(count * self.size, MIN_BYTES)
        server = ["iperf3", "--server", "--one-off", "--forceflush", "--bind", "127.0.0.1"]
        client = ["iperf3", "--client", "127.0.0.1", "--json", "--bytes", str(total)]
        with subprocess.Popen(server, stdout=subprocess.PIPE, text=True) as listening:
            assert listening.stdout is not None
            next(line for line in listening.stdout if "listening" in line)
            options = ["--affinity", "0,1", *(["--reverse"] if work == "read" else [])]
            output = subprocess.run([*client, *options], capture_output=True, check=True).stdout
            listening.communicate()
        received = json.loads(output)["end"]["sum_received"]
        return count * self.size * 8 / float(received["bits_per_second"])
