"""Frees or closes device memory on a pool thread: a driver may first wait for the device."""
from libc.stdlib cimport free, malloc

from pyx.base.thread_pool cimport thread_pool_run
from pyx.memory.devices cimport ipc_close


cdef void release(void* context, int is_ours) noexcept nogil:
    cdef Address* memory = <Address*>context
    if is_ours:
        memory.device.ops.release(memory)
    else:
        ipc_close(memory, False)
    free(memory)


cdef void device_release_later(const Address* memory, bint is_ours) noexcept nogil:
    cdef Address* copy = <Address*>malloc(sizeof(Address)) if memory.device != NULL else NULL
    if copy != NULL:
        copy[0] = memory[0]
        if thread_pool_run(release, copy, is_ours) < 0:
            release(copy, is_ours)
