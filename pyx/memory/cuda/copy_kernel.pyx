"""The one kernel that enqueued calls launch. It is never loaded while a stream waits."""
from libc.stdlib cimport free
from libc.string cimport memset

from pyx.base.files cimport Bytes
from pyx.memory.cuda.api cimport cu, cuda_check
from pyx.memory.cuda.context cimport Gpu
from pyx.memory.cuda.modules cimport Function, function_handle

cdef extern from * nogil:
    """
    extern const char copy_text[];
    """
    const char* copy_text

cdef enum:
    GROUP_SIZE = 256
    GROUPS_PER_UNIT = 8
    PIECES_PER_GROUP = 4
    MIN_PIECE = 16 << 10
    MAX_PIECE = 256 << 10


cdef int copy_kernel_load(Device* device, const skiff_settings* settings) noexcept nogil:
    cdef Bytes binary
    if (<Gpu*>device).copy_kernel != NULL:
        return 0
    cdef int result = device.ops.compile(device, settings, copy_text, False, &binary)
    if result == 0:
        result = device.ops.load(device, &binary, "skiff_copy", &(<Gpu*>device).copy_kernel)
        free(binary.data)
    return result


cdef uint64_t copy_piece_size(const Device* device, uint64_t length) noexcept nogil:
    cdef uint64_t size = MAX_PIECE
    while size > MIN_PIECE and length // size < device.units * GROUPS_PER_UNIT * PIECES_PER_GROUP:
        size //= 2
    return size


cdef void copy_launch_set_whole(CopyLaunch* launch, const Device* device,
                                Piece whole) noexcept nogil:
    launch.whole, launch.piece_size = whole, copy_piece_size(device, whole.length)
    launch.count = (whole.length + launch.piece_size - 1) // launch.piece_size


cdef int copy_kernel_launch(Device* device, int which, void* stream,
                            const CopyLaunch* launch) noexcept nogil:
    cdef uint64_t groups = max(min(launch.count, <uint64_t>device.units * GROUPS_PER_UNIT), 1u)
    cdef void* argument = <void*>launch
    cdef void* handle = NULL
    return function_handle(<Function*>(<Gpu*>device).copy_kernel, which, 0, &handle) or cuda_check(
        cu().LaunchKernel(handle, <unsigned>groups, 1, 1, GROUP_SIZE, 1, 1, 0, stream, &argument,
                          NULL), "launch a copy")


cdef int copy_kernel_copy(Device* device, int which, void* stream, Piece whole) noexcept nogil:
    cdef CopyLaunch launch
    memset(&launch, 0, sizeof(launch))
    copy_launch_set_whole(&launch, device, whole)
    return copy_kernel_launch(device, which, stream, &launch)
