"""Refuses a peer's allocation that would get this process killed at its cgroup's memory limit.

The kernel counts a page only once it is touched. So under a limit the pages are touched at once,
and the daemon's other workers then see them in the cgroup's usage. That goes in steps, with the
usage read again for each, since two workers may have counted on the same free memory.
"""
from libc.errno cimport ENOMEM
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from pyx.base.cgroup cimport cgroup_has_space, cgroup_memory
from pyx.base.errors cimport fail
from pyx.includes.atomic cimport atomic_add, atomic_publish
from pyx.includes.linux cimport getpagesize

cdef enum:
    STEP = 4 << 20
    MAX_SPARE = 256 << 20

cdef uint64_t reserved  # it covers pages that are in swap, or that a driver has yet to touch


cdef void touch(char* memory, uint64_t length) noexcept nogil:
    cdef uint64_t page = getpagesize(), at = 0
    while at < length:
        atomic_publish(&memory[at], 0)
        at += page


cdef int commit(char* memory, uint64_t length, uint64_t others, double spare) noexcept nogil:
    cdef uint64_t done = 0
    cdef double limit = 0, used = 0
    while cgroup_has_space(length - done, spare, others + done, &limit, &used):
        if memory == NULL:
            return 0
        touch(memory + done, min(length - done, <uint64_t>STEP))
        done += STEP
        if done >= length:
            return 0
    return fail(ENOMEM, "cannot allocate %lu bytes: the memory limit of the owner's container or "
                "job (its cgroup) is %.0f, of which %.0f are in use and %.0f are kept free; free a "
                "window, or raise the limit there", length, limit, used - done, spare)


cdef public int skiff_memory_reserve(void* memory, uint64_t length) noexcept nogil:
    cdef uint64_t others = atomic_add(&reserved, length) - length
    cdef double limit = cgroup_memory()
    # The rest is for links, threads and new workers.
    if limit < INFINITY and commit(<char*>memory, length, others,
                                   min(limit / 8, <double>MAX_SPARE)) < 0:
        skiff_memory_unreserve(length)
        return -ENOMEM
    return 0


cdef public void skiff_memory_unreserve(uint64_t length) noexcept nogil:
    atomic_add(&reserved, -length)
