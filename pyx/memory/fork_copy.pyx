"""Gives a forked child a private copy of each allocation.

Linux cannot copy a shared mapping on write, and a private mapping of its file would show the
parent's later stores. So the parent copies the pages that are in use, just before the fork, and the
child moves the copy into place. A pool forks many times in a row, so a large copy is kept for a
moment and only brought up to date: those children then share its pages until they write them.
"""
from libc.errno cimport ENXIO, errno
from libc.string cimport memcmp, memcpy
from posix.mman cimport (
    MADV_DONTNEED, MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE, PROT_READ,
    PROT_WRITE, madvise, mmap, mprotect, mremap, munmap,
)
from posix.types cimport off_t
from posix.unistd cimport close, lseek, sleep

from pyx.base.fork cimport FORK_MEMORY, fork_register
from pyx.includes.linux cimport (
    MADV_POPULATE_WRITE, MREMAP_FIXED, MREMAP_MAYMOVE, SEEK_DATA, SEEK_HOLE, getpagesize,
    pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock,
)
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport now, thread_spawn
from pyx.memory.host cimport Allocation, allocations_drop, allocations_hold

cdef enum:
    KEEP_THRESHOLD = 16 << 20
    SECONDS_KEPT = 1

# A copy of all the shared allocations, end to end.
cdef struct Copy:
    char* memory
    size_t length
    size_t filled
    bint fresh
    double used_at
    bint expiring  # a thread will discard it

cdef pthread_mutex_t lock  # held throughout a fork
cdef Copy copy
cdef Allocation* allocations


cdef void discard() noexcept nogil:
    if copy.memory != NULL:
        munmap(copy.memory, copy.length)
    copy.memory, copy.length = NULL, 0


cdef void reserve_copy(size_t length) noexcept nogil:
    copy.fresh, copy.filled = length != copy.length, 0
    if not copy.fresh:
        return
    discard()
    cdef void* memory = mmap(NULL, length, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
    if memory != MAP_FAILED:
        copy.memory, copy.length = <char*>memory, length


cdef void copy_pages(char* target, const char* source, size_t length) noexcept nogil:
    cdef size_t page = getpagesize()
    cdef size_t at = 0
    copy.filled += length
    if copy.fresh:
        madvise(target, length, MADV_POPULATE_WRITE)  # faster than a fault for each page
        memcpy(target, source, length)
        return
    while at < length:
        if memcmp(target + at, source + at, page) != 0:
            memcpy(target + at, source + at, page)
        at += page


cdef void copy_allocation(char* target, const Allocation* allocation) noexcept nogil:
    """Skips the file's holes, since reading a page that was never used would allocate it."""
    cdef off_t length = allocation.length
    cdef off_t end = 0
    cdef off_t start
    while end < length:
        start = lseek(allocation.file, end, SEEK_DATA)
        if start < 0:
            start = length if errno == ENXIO else end
        if not copy.fresh:
            madvise(target + end, start - end, MADV_DONTNEED)
        end = lseek(allocation.file, start, SEEK_HOLE)
        if end < start:
            end = length
        copy_pages(target + start, allocation.memory + start, end - start)


cdef void fork_copy_take() noexcept nogil:
    global allocations
    cdef size_t length = 0
    pthread_mutex_lock(&lock)
    allocations = allocations_hold()
    cdef const Allocation* allocation = allocations
    while allocation != NULL:
        length += allocation.length if allocation.file >= 0 else 0
        allocation = allocation.next
    reserve_copy(length)
    cdef char* part = copy.memory
    allocation = allocations
    while allocation != NULL and part != NULL:
        if allocation.file >= 0:
            copy_allocation(part, allocation)
            part += allocation.length
        allocation = allocation.next


cdef void* expire(void* unused) noexcept nogil:
    cdef bint waiting = True
    while waiting:
        sleep(SECONDS_KEPT)
        pthread_mutex_lock(&lock)
        waiting = copy.expiring = now() - copy.used_at < <double>SECONDS_KEPT
        if not waiting:
            discard()
        pthread_mutex_unlock(&lock)
    return NULL


cdef void fork_copy_in_parent() noexcept nogil:
    copy.used_at = now()
    if copy.filled >= KEEP_THRESHOLD and not copy.expiring:
        copy.expiring = thread_spawn("skiff-fork", expire, NULL) == 0
    if not copy.expiring:
        discard()


cdef void adopt(Allocation* allocation, char* part) noexcept nogil:
    if part == NULL or mremap(part, allocation.length, allocation.length,
                              MREMAP_MAYMOVE | MREMAP_FIXED, allocation.memory) == MAP_FAILED:
        mprotect(allocation.memory, allocation.length, PROT_NONE)  # or it would share the parent's
    close(allocation.file)
    allocation.file, allocation.pinned_by = -1, NULL


cdef void fork_copy_in_child() noexcept nogil:
    cdef Allocation* allocation = allocations
    cdef size_t offset = 0
    while allocation != NULL:
        if allocation.file >= 0:
            adopt(allocation, copy.memory + offset if copy.memory != NULL else NULL)
            offset += allocation.length
        allocation = allocation.next
    copy.memory, copy.length, copy.expiring = NULL, 0, False


cdef void after_fork(bint in_child) noexcept nogil:
    if in_child:
        fork_copy_in_child()
    else:
        fork_copy_in_parent()
    allocations_drop()
    pthread_mutex_unlock(&lock)


cdef at_load register_for_forks() noexcept nogil:
    fork_register(FORK_MEMORY, fork_copy_take, after_fork)
