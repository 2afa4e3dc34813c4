"""Replaces the rest of this folder in a build without OpenCL's headers."""
from libc.errno cimport ENODEV

from pyx.base.errors cimport fail
from pyx.includes.api cimport SKIFF_OPENCL
from pyx.includes.startup cimport at_load
from pyx.memory.memory_ops cimport MemoryOps

cdef MemoryOps ops


cdef int start() noexcept nogil:
    return fail(ENODEV, "Skiff was built without OpenCL's headers; install opencl-c-headers, then "
                "Skiff again")


cdef at_load fill_table() noexcept nogil:
    ops.code, ops.name, ops.start = SKIFF_OPENCL, "opencl", start


cdef public const MemoryOps* opencl_ops() noexcept nogil:
    return &ops
