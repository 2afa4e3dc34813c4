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
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset, strcpy
from posix.unistd cimport close as close_descriptor, usleep

from pyx.includes.api cimport *
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_replace, atomic_set, atomic_swap
from pyx.includes.closing_api cimport (
    CLOSING_PAUSED, Closing, skiff_close_step, skiff_flush_all, skiff_flush_step,
    skiff_listener_close_step, skiff_report_loss, skiff_request_has_failed,
    skiff_request_mark_awaited, skiff_window_close_step,
)
from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.linux cimport (
    ECANCELED, EFD_CLOEXEC, EFD_NONBLOCK, eventfd, eventfd_read, eventfd_write,
)
from pyx.includes.retrying cimport listener_may_come, pause_after
from pyx.includes.threads cimport now

import atexit
import math
import operator
import os
import sys
import time
import types
import weakref
from collections import deque
from functools import partial

import numpy as np

import skiff._dtypes as _dtypes
import skiff._errors as _errors
import skiff._pointers as _pointers

cnp.import_array()

include "errors.pxi"
include "settings.pxi"
include "memory.pxi"
include "waiting.pxi"
include "event_loop.pxi"
include "arrays.pxi"
include "views.pxi"
include "dlpack.pxi"
include "storages.pxi"
include "tensor_guards.pxi"
include "frameworks.pxi"
include "buffers.pxi"
include "elements.pxi"
include "regions.pxi"
include "indexing.pxi"
include "device_array.pxi"
include "requests.pxi"
include "orphans.pxi"
include "closing.pxi"
include "exit.pxi"
include "owner.pxi"
include "window.pxi"
include "kernels.pxi"
include "calls.pxi"
include "installed.pxi"
include "transfers.pxi"
include "casting.pxi"
include "reads.pxi"
include "remote_window.pxi"
include "references.pxi"
include "allocation.pxi"
include "collection.pxi"
include "internal.pxi"
include "steps.pxi"
include "chain.pxi"
include "messages.pxi"
include "endpoint.pxi"
include "connecting.pxi"
include "listener.pxi"
include "door.pxi"
include "group.pxi"
