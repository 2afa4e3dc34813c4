"""Checks rank 0's descriptor limit. Short of descriptors, it would report ranks as missing."""
from libc.errno cimport EMFILE
from libc.stdlib cimport free

from pyx.base.errors cimport fail
from pyx.base.files cimport AT_FDCWD, dirent, scandirat
from pyx.includes.limits cimport descriptor_limit

cdef enum:
    PER_RANK = 2  # for its control connection
    # A round has up to two partners, and a connection over shm takes four with its shm channel.
    PER_ROUND = 8
    FOR_THE_ENGINE = 32


cdef int count_open() noexcept nogil:
    cdef dirent** entries
    cdef int at, count = scandirat(AT_FDCWD, "/proc/self/fd", &entries, NULL, NULL)
    if count < 0:
        return 0
    for at in range(count):
        free(entries[at])
    free(entries)
    return count - 3  # the listing's own, "." and ".."


cdef int check_descriptors(const Group* group) noexcept nogil:
    cdef int rounds = 0, held = count_open()
    while 1U << rounds < group.size:
        rounds += 1
    cdef int needed = PER_RANK * (group.size - 1) + PER_ROUND * rounds + FOR_THE_ENGINE
    if held + needed <= descriptor_limit():
        return 0
    return fail(EMFILE, "rank 0 of %u needs %d descriptors besides the %d that are open, and may "
                "have %d in all; raise `ulimit -n`", group.size, needed, held, descriptor_limit())
