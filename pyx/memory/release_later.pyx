"""Frees or closes device memory on a pool thread: a driver may first wait for the device."""
from libc.stdlib cimport free, malloc

from pyx.base.thread_pool cimport crew_send
from pyx.memory.devices cimport share_close


cdef void release(void* context, int is_ours) noexcept nogil:
    cdef Address* memory = <Address*>context
    if is_ours:
        memory.device.ops.release(memory)
    else:
        share_close(memory, False)
    free(memory)


cdef void device_release_later(const Address* memory, bint is_ours) noexcept nogil:
    cdef Address* copy = <Address*>malloc(sizeof(Address)) if memory.device != NULL else NULL
    if copy != NULL:
        copy[0] = memory[0]
        if crew_send(release, copy, is_ours) < 0:
            release(copy, is_ours)
