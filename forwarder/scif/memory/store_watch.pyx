"""Detects other threads' stores to the old pages during a remap without userfaultfd.

They are replayed on the new pages, but late: a thread may have read the older value, and acted on
it. So they are reported even if all of them could be replayed.
"""
from libc.errno cimport EBUSY, ENOMEM, errno
from libc.string cimport memcmp, memcpy, memset
from posix.fcntl cimport O_CLOEXEC, O_NONBLOCK, fcntl
from posix.mman cimport madvise, munmap
from posix.uio cimport iovec
from posix.unistd cimport STDERR_FILENO, close, read

from forwarder.scif.common.mappings cimport map_again, map_private
from pyx.includes.atomic cimport atomic_add, atomic_replace
from pyx.includes.closing_api cimport skiff_can_write_stderr
from pyx.includes.linux cimport (
    F_SETPIPE_SZ, MADV_POPULATE_WRITE, SPLICE_F_NONBLOCK, getpagesize, pipe2, vmsplice,
)


cdef extern from "<stdio.h>" nogil:
    """
    static __thread int saw_race;
    """
    int saw_race
    int dprintf(int descriptor, const char* format, ...)


cdef int watch_open(StoreWatch* watch) noexcept nogil:
    memset(watch, 0, sizeof(StoreWatch))
    watch.pipe[0] = watch.pipe[1] = -1
    watch.snapshot = <uint64_t*>map_private(2 * WATCH_STEP)
    if watch.snapshot == NULL:
        return -ENOMEM
    watch.final = watch.snapshot + WATCH_STEP // sizeof(uint64_t)
    return 0


cdef ssize_t hold_in_pipe(StoreWatch* watch) noexcept nogil:
    """Private pages cannot be mapped twice, but a pipe refers to them without copying."""
    cdef iovec pages = iovec(watch.address, watch.length)
    if watch.pipe[0] < 0:
        if pipe2(watch.pipe, O_CLOEXEC | O_NONBLOCK) < 0:
            return -errno
        fcntl(watch.pipe[1], F_SETPIPE_SZ, <int>WATCH_STEP)
    # A first store to a page that is still a file's, or a child's too, would go to another page.
    if madvise(watch.address, watch.length, MADV_POPULATE_WRITE) < 0:
        touch(watch.address, watch.length)
    return max(vmsplice(watch.pipe[1], &pages, 1, SPLICE_F_NONBLOCK), 0)


cdef void touch(char* address, size_t length) noexcept nogil:
    cdef size_t at = 0
    while at < length:
        atomic_add(<int*>(address + at), 0)
        at += getpagesize()


cdef ssize_t watch_begin(StoreWatch* watch, char* address, size_t length,
                         bint is_shared) noexcept nogil:
    watch.address, watch.length = address, min(length, <size_t>WATCH_STEP)
    watch.alias = map_again(address, watch.length, NULL) if is_shared else NULL
    if is_shared and watch.alias == NULL:
        return -ENOMEM
    cdef ssize_t held = <ssize_t>watch.length if is_shared else hold_in_pipe(watch)
    if held < 0:
        return held
    watch.holds = held > 0  # some seccomp filters refuse vmsplice
    if watch.holds:
        watch.length = held
    memcpy(watch.snapshot, address, watch.length)
    return watch.length


cdef void replay_stores(StoreWatch* watch, const uint64_t* final) noexcept nogil:
    cdef size_t at
    if memcmp(final, watch.snapshot, watch.length) == 0:
        return
    watch.raced_at = watch.address
    for at in range(watch.length // sizeof(uint64_t)):
        if final[at] != watch.snapshot[at]:  # a store to the new page is newer still
            atomic_replace(<uint64_t*>watch.address + at, watch.snapshot[at], final[at])


cdef void watch_end(StoreWatch* watch, bint replaced) noexcept nogil:
    if watch.alias != NULL:
        if replaced:
            replay_stores(watch, <uint64_t*>watch.alias)
        munmap(watch.alias, watch.length)
    elif watch.holds and read(watch.pipe[0], watch.final, watch.length) > 0 and replaced:
        replay_stores(watch, watch.final)


cdef int watch_close(StoreWatch* watch) noexcept nogil:
    munmap(watch.snapshot, 2 * WATCH_STEP)
    if watch.pipe[0] >= 0:
        close(watch.pipe[0])
        close(watch.pipe[1])
    if watch.raced_at == NULL:
        return 0
    (&saw_race)[0] = True
    if skiff_can_write_stderr():  # few programs check scif_close, and close() cannot tell them
        dprintf(STDERR_FILENO, "skiff: another thread wrote to the pages from %p on while a SCIF "
                "window was opened or closed on them, and its stores may be lost; give the window "
                "pages that no other thread writes to then\n", watch.raced_at)
    return -EBUSY


cdef bint take_store_race() noexcept nogil:
    cdef bint result = saw_race
    (&saw_race)[0] = False
    return result
