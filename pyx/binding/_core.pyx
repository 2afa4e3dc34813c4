# cython: auto_pickle=False, autotestdict=False, binding=True, cdivision=True
# cython: embedsignature.format=clinic
"""The CPython extension: Skiff's Python API over skiff.h."""
cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyObject_CheckBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.exc cimport PyErr_CheckSignals, PyErr_Occurred
from cpython.number cimport PyIndex_Check
from cpython.object cimport PyObject, PyTypeObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack
from libc.errno cimport EBADF, ECONNABORTED, EINTR, EMSGSIZE, ENOENT, EPERM, ETIMEDOUT
from libc.math cimport INFINITY, fabs, isinf
from libc.stdint cimport UINT32_MAX, UINT64_MAX
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, llabs, malloc
from libc.string cimport memcpy, memset, strcpy
from posix.unistd cimport close as close_descriptor, usleep

from pyx.includes.api cimport *
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_replace, atomic_set, atomic_swap
from pyx.includes.closing_api cimport (
    CLOSING_PAUSED, Closing, skiff_close_step, skiff_flush_all, skiff_flush_step,
    skiff_listener_close_step, skiff_report_loss, skiff_request_cancel_cause,
    skiff_request_has_failed, skiff_request_mark_awaited, skiff_window_close_step,
)
from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.linux cimport (
    ECANCELED, EFD_CLOEXEC, EFD_NONBLOCK, eventfd, eventfd_read, eventfd_write,
)
from pyx.includes.retrying cimport connect_is_retryable, retry_delay
from pyx.includes.threads cimport now

import atexit
import math
import operator
import os
import sys
import threading
import time
import types
import weakref
from collections import deque
from collections.abc import Mapping
from functools import partial

import numpy as np

import skiff._dtypes as _dtypes
import skiff._errors as _errors
import skiff._pointers as _pointers

cnp.import_array()

# The rest is private: skiff._internal gives it to the package's own modules.
__all__ = [
    "Batch", "Call", "Chain", "DeviceArray", "Endpoint", "Group", "Kernel", "Listener",
    "PinnedArray", "RemoteWindow", "Request", "Window", "WindowSet", "connect", "connect_async",
    "install", "listen", "live_resources", "pin", "uninstall",
]

# One module, whose files are sorted by job:
#   core/         errors, settings, memory, waits, the event loop, closing and exit
#   arrays/       local arrays of every library, their dtypes and their indexes
#   transfers/    writes, reads, batches, messages and their requests
#   windows/      our windows and the peer's
#   kernels/      kernels and chains
#   connections/  endpoints, listeners, groups, services and the daemon's listeners
# A struct or a constant must be included before the file that uses it. A function that has no
# result is `int ... except -1`, and Cython returns 0 at its end.
include "core/errors.pxi"
include "core/settings.pxi"
include "core/memory.pxi"
include "core/waiting.pxi"
include "core/event_loop.pxi"
include "arrays/arrays.pxi"
include "arrays/views.pxi"
include "arrays/dlpack.pxi"
include "arrays/storages.pxi"
include "arrays/tensor_guards.pxi"
include "arrays/frameworks.pxi"
include "arrays/streams.pxi"
include "arrays/buffers.pxi"
include "arrays/elements.pxi"
include "arrays/regions.pxi"
include "arrays/indexing.pxi"
include "arrays/device_array.pxi"
include "transfers/requests.pxi"
include "transfers/detached.pxi"
include "core/closing.pxi"
include "core/exit.pxi"
include "arrays/pinning.pxi"
include "windows/window_owner.pxi"
include "windows/window.pxi"
include "windows/window_set.pxi"
include "kernels/kernels.pxi"
include "kernels/arguments.pxi"
include "kernels/installed.pxi"
include "transfers/options.pxi"
include "transfers/transfers.pxi"
include "arrays/casting.pxi"
include "transfers/reads.pxi"
include "transfers/enqueue.pxi"
include "windows/remote_window.pxi"
include "windows/references.pxi"
include "windows/allocation.pxi"
include "windows/remote_free.pxi"
include "core/internal.pxi"
include "kernels/steps.pxi"
include "kernels/prepared.pxi"
include "kernels/chain.pxi"
include "transfers/batch.pxi"
include "transfers/messages.pxi"
include "connections/endpoint.pxi"
include "connections/connecting.pxi"
include "connections/listener.pxi"
include "connections/daemon.pxi"
include "connections/group.pxi"
include "connections/service.pxi"
