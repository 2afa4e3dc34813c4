"""Skiff's OpenCL driver: where it is, which processes see it, and what it finds."""

import ctypes
import os
from pathlib import Path
from typing import NamedTuple

from skiff._installation import get_library_dir

NOT_BUILT = "Skiff was built without OpenCL's headers; install opencl-c-headers, then Skiff again"
MAX_TEXT = 512  # SKIFF_MAX_TEXT


class Finding(NamedTuple):
    """A daemon's device, or why the daemon gives none."""

    address: str
    usable: bool
    detail: str


def _driver() -> Path:
    return Path(get_library_dir(), "libSkiffOpenCL.so")


def _vendors() -> str:
    return f"{get_library_dir()}/opencl/"  # Khronos's loader needs the last slash


def is_built() -> bool:
    return _driver().exists()


def show_only_driver() -> None:
    """For the programs started after this. The library folder must be on LD_LIBRARY_PATH too."""
    os.environ["OCL_ICD_VENDORS"] = _vendors()
    for name in ("OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH"):
        os.environ.pop(name, None)


def hide_driver() -> None:
    """A daemon may share its settings with its clients, and would then be a client of itself."""
    os.environ["SKIFF_SERVERS"] = "none"
    if os.environ.get("OCL_ICD_VENDORS") == _vendors():
        del os.environ["OCL_ICD_VENDORS"]


def survey() -> list[Finding]:
    """Connects to the daemons in `servers`, as a program would."""
    report = ctypes.CDLL(str(_driver())).skiff_opencl_report
    address, detail = (ctypes.create_string_buffer(MAX_TEXT) for _ in range(2))
    findings: list[Finding] = []
    while (usable := report(ctypes.c_size_t(len(findings)), address, detail)) >= 0:
        findings.append(Finding(address.value.decode(), bool(usable), os.fsdecode(detail.value)))
    return findings
