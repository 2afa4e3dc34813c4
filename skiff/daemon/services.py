"""Starts a worker's service dispatcher, which routes SCIF, OpenCL and service clients."""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path

import skiff
from skiff import _internal
from skiff.service import wire

Meter = Callable[[], int]
_Start = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


class _Service(ctypes.Structure):
    """As in forwarder/dispatch/service.pxd."""

    _fields_ = (("private_data", ctypes.c_char_p), ("start", _Start))


_offered: list[_Service] = []  # kept alive for the dispatcher, which calls them


def library(name: str) -> Path:
    return Path(skiff.get_library_dir(), f"lib{name}.so")


def opencl(permitted: bool) -> list[ctypes.CDLL]:
    """Loads the OpenCL server, if it was built. No driver loads until a client asks."""
    file = library("opencl_server")
    if not file.exists():
        return []
    server = ctypes.CDLL(str(file))
    if permitted:
        server.skiff_opencl_permit()
    return [server]


def meter(service: ctypes.CDLL) -> Meter:
    """Returns a function that gives the bytes which the service counts against memory_quota."""
    return ctypes.CFUNCTYPE(ctypes.c_uint64)(("skiff_service_allocated", service))


def start(
    listener: _internal.WorkerListener,
    libraries: list[ctypes.CDLL],
    start_session: Callable[[skiff.Endpoint], None],
) -> None:
    """`start_session` gets the clients of Python's functions."""
    dispatcher = ctypes.CDLL(str(library("dispatch")))
    for each in libraries:
        dispatcher.skiff_dispatch_offer(each.skiff_service)
    ours = _Service(
        wire.PRIVATE_DATA, _Start(lambda _, link: start_session(_internal.adopt_endpoint(link)))
    )
    _offered.append(ours)
    describe = ctypes.CFUNCTYPE(None, ctypes.POINTER(_Service))
    dispatcher.skiff_dispatch_offer(describe(lambda place: place.__setitem__(0, ours)))
    if result := dispatcher.skiff_dispatch_start(ctypes.c_void_p(listener.pointer)):
        raise OSError(-result, f"cannot start a thread: {os.strerror(-result)}")
