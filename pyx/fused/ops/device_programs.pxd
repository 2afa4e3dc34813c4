# The built-in device kernels. Each is compiled at its first use, and then kept.
from pyx.includes.api cimport SKIFF_UINT16, SKIFF_UINT32, SKIFF_UINT64, SKIFF_UINT8
from pyx.memory.device_queue cimport DeviceQueue

cdef enum:
    MAX_IN_FLIGHT = 4  # loads, for each work-item on a GPU

cdef extern int move_program(DeviceQueue* queue, unsigned type, unsigned source_type,
                             void** function) noexcept nogil
cdef extern int fold_program(DeviceQueue* queue, unsigned type, void** function) noexcept nogil


cdef inline unsigned unsigned_type(size_t size) noexcept nogil:
    if size <= 2:
        return SKIFF_UINT8 if size == 1 else SKIFF_UINT16
    return SKIFF_UINT32 if size == 4 else SKIFF_UINT64
