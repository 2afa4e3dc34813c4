"""Measures one of Skiff's implementations on two builds, for `bench/run --against`."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from implementations.registry import BUILD, WORK_MODULES

from .measure import Harness, Run
from .pair import IN_NAMESPACE

PROBE = """
import json, os, skiff
unusable = {each.name: each.detail for each in skiff.transports() if not each.usable}
names = [each.name for each in (*skiff.transports(), *skiff.devices()) if each.usable]
print(json.dumps([os.path.realpath(skiff.get_library_dir() + "/.."), names, unusable]))
"""


class Build:
    """The Skiff that Python imports when it is given this environment."""

    def __init__(self, name: str, environment: Mapping[str, str]) -> None:
        self.name, self._environment = name, environment
        output = subprocess.check_output(
            [sys.executable, "-P", "-c", PROBE], env={**os.environ, **environment}
        )
        self.package, self._usable, self._why_unusable = json.loads(output)

    def adopt(self, run: Run) -> Run:
        """The same run, on this build."""
        environment = {**run.implementation.environment, **self._environment}
        implementation = replace(run.implementation, environment=environment, package=self.package)
        return replace(run, implementation=implementation)

    def lacks(self, run: Run) -> str | None:
        """Names a transport, device or library that the run needs and this build has not."""
        needed = [run.implementation.environment.get("SKIFF_TRANSPORT", "shm")]
        if run.case.transport.endswith(("gpu", "device")):
            needed.append(os.environ["BENCH_DEVICE"])
        if run.case.transport == "tcp_opencl" and run.implementation.name == "driver":
            if not Path(self.package, "lib/libSkiffOpenCL.so").exists():
                return f"{self.name} has no OpenCL driver"
            needed.append("opencl:0")
        for name in needed:
            if name not in self._usable:
                return f"{self.name} cannot use {name}: {self._why_unusable.get(name, 'not found')}"
        return None


@dataclass
class Row:
    """The seconds for one operation on each build, round by round."""

    this: list[float] = field(default_factory=list)
    other: list[float] = field(default_factory=list)

    @property
    def ratios(self) -> list[float]:
        return [this / other for this, other in zip(self.this, self.other, strict=True)]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)


class Comparison:
    def __init__(self, rounds: int, passes: int) -> None:
        self._rounds, self._passes = rounds, passes
        search = [str(Path(__file__).with_name("other_build")), os.environ.get("PYTHONPATH")]
        environment = {
            "PYTHONPATH": os.pathsep.join(filter(None, search)),
            "BENCH_BUILD": str(BUILD / "against"),  # the C loops that are linked to that build
        }
        self.this, self.other = Build("this build", {}), Build("the other build", environment)
        self.rows: dict[str, Row] = {}
        self.left_out: dict[str, str] = {}  # the reason for each row

    def why_not(self, run: Run) -> str | None:
        """The reason that a run cannot be compared here, if there is one."""
        implementation = run.implementation
        if run.case.transport == "rdma":
            return "rdma is not compared"
        if lack := self.this.lacks(run) or self.other.lacks(run):
            return lack
        if implementation.side.startswith("opencl:") and not (BUILD / "opencl_loops.so").exists():
            return "OpenCL's headers or loader are missing"
        if (module := WORK_MODULES.get(run.work)) and not find_spec(module):
            return f"{module} is not installed"
        library = implementation.environment.get("SKIFF_UCX_LIBRARY")
        if library and not Path(library).exists():
            return "UCXX's copy of UCX is not installed"
        if implementation.has_link and not (IN_NAMESPACE and shutil.which("tc")):
            return "a shaped link needs iproute2 and a network namespace"
        return None

    def measure(self, run: Run) -> Row:
        row = Row()
        self.left_out[str(run)] = "the test failed"  # until it has been measured
        runs = self.this.adopt(run), self.other.adopt(run)
        # A process can stay slow or fast for its whole life, so each pass starts new ones.
        for number in range(self._passes):
            with closing(Harness(self._rounds, comparing=True)) as harness:
                samples = harness.measure(run.case, runs[::-1] if number % 2 else runs)
            row.this += samples[runs[0]].seconds
            row.other += samples[runs[1]].seconds
        del self.left_out[str(run)]
        self.rows[str(run)] = row
        return row
