# The kernel of device_src/copy.h.
from libc.stdint cimport uint32_t, uint64_t

from pyx.includes.api cimport skiff_settings
from pyx.memory.memory_ops cimport Device

cdef enum:
    WAS_REVOKED_BIT = 31  # of a ring entry

# What one group of threads copies at a time.
cdef struct Piece:
    char* target
    const char* source  # NULL for zeros
    uint64_t length

# An enqueued call's words in pinned memory. All are atomic.
cdef struct HostWords:
    uint32_t released  # the stream waits until the host has raised this
    uint32_t copying
    uint32_t revoked  # the kernel must no longer copy
    uint32_t unused

# Those in device memory, by which the kernel's groups agree. They are zero between launches.
cdef struct DeviceWords:
    uint32_t words[4]

# The kernel's parameter.
cdef struct CopyLaunch:
    Piece whole  # the kernel cuts this up itself, if it has no `pieces`
    const Piece* pieces  # in pinned memory
    uint64_t count
    uint64_t piece_size
    HostWords* host  # NULL unless it is an enqueued call, and then the rest is unused
    DeviceWords* device
    uint32_t* ring  # in pinned memory; the host sets an entry to zero once it has handled it
    uint32_t* handled  # in pinned memory: how many entries the host has handled
    uint32_t* ring_position  # in device memory
    uint32_t ring_size
    uint32_t entry
    uint32_t released  # the kernel lowers that word to this, if the stream is to wait
    uint32_t holds_stream

# Compiles and loads it, unless that has been done. A stream may wait only afterwards.
cdef extern int copy_kernel_load(Device* device, const skiff_settings* settings) noexcept nogil
# The size of piece that shares `length` bytes well among the device's groups.
cdef extern uint64_t copy_piece_size(const Device* device, uint64_t length) noexcept nogil
cdef extern void copy_launch_set_whole(CopyLaunch* launch, const Device* device,
                                       Piece whole) noexcept nogil
# Call these with the context `which` current.
cdef extern int copy_kernel_launch(Device* device, int which, void* stream,
                                   const CopyLaunch* launch) noexcept nogil
cdef extern int copy_kernel_copy(Device* device, int which, void* stream,
                                 Piece whole) noexcept nogil
