"""What this installation offers: settings, transports, devices, headers and libraries."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skiff import _core, _internal

if TYPE_CHECKING:
    from skiff._core import _Setting


class Setting(NamedTuple):
    """One setting, as `settings` returns it.

    `value` is the value in effect. `source` says where that came from: "default", "argument", a
    variable such as "SKIFF_TRANSPORT", or "FILE:LINE".
    """

    name: str
    type: str
    default: str
    help: str
    value: str
    source: str


class Transport(NamedTuple):
    """One transport, as `transports` returns it.

    `detail` says what the transport offers, or why it is unusable.
    """

    name: str
    usable: bool
    detail: str


class Device(NamedTuple):
    """One device, as `devices` returns it.

    `memory` is its size in bytes, and `detail` is its model. A kind of device that is absent, such
    as "cuda", has one entry that is not `usable`, and `detail` then says why.
    """

    name: str
    usable: bool
    memory: int
    detail: str


def settings(**overrides: "_Setting") -> list[Setting]:
    """Return every setting, as `listen` and `connect` would see it with the same keywords."""
    return [Setting(*row) for row in _internal.setting_rows(overrides)]


def transports(**overrides: "_Setting") -> list[Transport]:
    """Return every transport, and whether it is usable with the given settings."""
    return [Transport(*row) for row in _internal.transport_rows(overrides)]


def devices() -> list[Device]:
    """Return the host and every accelerator. This loads the accelerators' drivers."""
    return [Device(*row) for row in _internal.device_rows()]


def get_include() -> str:
    """Return the folder that holds the C headers, such as skiff.h and scif.h."""
    return _beside_extension("include")


def get_library_dir() -> str:
    """Return the folder that holds libskiff, libscif and the transports."""
    return _beside_extension("lib")


def _beside_extension(folder: str) -> str:
    # An editable install keeps built files apart from the Python sources.
    return str(Path(_core.__file__).with_name(folder))
