"""Two single-writer rings in shared memory, and the eventfds that wake a sleeping side.

A writer stores its position and then reads the other side's `wake`. A side that is about to sleep
stores `wake` and then reads the position. So at least one of them sees the other's store.
"""
from libc.errno cimport ECONNRESET, EPROTO, errno
from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from posix.mman cimport (
    MADV_DONTFORK, MADV_REMOVE, MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_PRIVATE, MAP_SHARED,
    PROT_NONE, PROT_READ, PROT_WRITE, madvise, mmap, munmap,
)

from pyx.includes.atomic cimport atomic_get, atomic_publish, atomic_set, atomic_swap
from pyx.includes.linux cimport POLLIN, eventfd_write, getpagesize, sched_getcpu
from pyx.includes.transport_api cimport (
    SKIFF_SEND_PASSIVE, SKIFF_WAKE_INPUT, SKIFF_WAKE_PASSIVE, SKIFF_WAKE_ROOM,
)
from transports.common.host cimport engine, fail_errno
from transports.shm.descriptors cimport file_is_short, file_may_shrink
from transports.shm.link cimport HEADER_SIZE, RING_SIZE, SharedState

cdef enum:
    MAPPING_SIZE = HEADER_SIZE + 4 * RING_SIZE
    MAX_CHUNK = 64 << 10  # per send, so that the reader copies while the writer does


cdef bint map_part(Link* link, size_t at, size_t length, int file, size_t offset) noexcept nogil:
    return mmap(link.mapping + at, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
                offset) != MAP_FAILED


cdef int rings_map(Link* link, int file, int side) noexcept nogil:
    if file_may_shrink(file) or file_is_short(file, 0, HEADER_SIZE + 2 * RING_SIZE):
        return engine().fail(EPROTO, "the peer's shared memory is too short, or is not sealed "
                             "against shrinking")
    cdef void* mapping = mmap(NULL, MAPPING_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    cdef bint mapped = mapping != MAP_FAILED
    cdef size_t part
    if mapped:
        link.mapping = <char*>mapping
        mapped = map_part(link, 0, HEADER_SIZE, file, 0)
    for part in range(4):
        mapped = mapped and map_part(link, HEADER_SIZE + part * RING_SIZE, RING_SIZE, file,
                                     HEADER_SIZE + part // 2 * RING_SIZE)
    if not mapped:
        return fail_errno(errno, "map the shared memory", errno)
    madvise(mapping, MAPPING_SIZE, MADV_DONTFORK)
    link.ours, link.theirs = <SharedState*>mapping + side, <SharedState*>mapping + 1 - side
    link.tx_ring = link.mapping + HEADER_SIZE + side * 2 * RING_SIZE
    link.rx_ring = link.mapping + HEADER_SIZE + (1 - side) * 2 * RING_SIZE
    return 0


cdef void wake_peer(Link* link, unsigned events) noexcept nogil:
    if atomic_get(&link.theirs.wake) & events and atomic_swap(&link.theirs.wake, 0):
        atomic_publish(&link.theirs.waker_core, sched_getcpu() + 1)
        eventfd_write(link.their_eventfd, 1)


cdef int ring_waker_core(void* link) noexcept nogil:
    return atomic_swap(&(<Link*>link).ours.waker_core, 0) - 1


cdef void rings_close(Link* link) noexcept nogil:
    if link.ours != NULL:
        atomic_set(&link.ours.closed, True)
        wake_peer(link, SKIFF_WAKE_INPUT)
    if link.mapping != NULL:
        munmap(link.mapping, MAPPING_SIZE)


cdef ssize_t ring_send(void* handle, const iovec* pieces, int count, unsigned flags) noexcept nogil:
    cdef Link* link = <Link*>handle
    if link.written - link.seen_consumed > RING_SIZE - MAX_CHUNK:
        link.seen_consumed = atomic_get(&link.theirs.consumed)
        if link.written - link.seen_consumed > RING_SIZE:
            return engine().fail(EPROTO, "the shared ring is corrupt")
    cdef size_t space = min(RING_SIZE - (link.written - link.seen_consumed), <size_t>MAX_CHUNK)
    cdef char* start = link.tx_ring + link.written % RING_SIZE
    cdef size_t sent = 0
    cdef size_t length
    cdef int at
    if space == 0:
        wake_peer(link, SKIFF_WAKE_INPUT)
        return 0
    for at in range(count):
        length = min(pieces[at].iov_len, space - sent)
        memcpy(start + sent, pieces[at].iov_base, length)
        sent += length
    link.written += sent
    atomic_set(&link.ours.written, link.written)
    wake_peer(link, SKIFF_WAKE_PASSIVE if flags & SKIFF_SEND_PASSIVE else SKIFF_WAKE_INPUT)
    return sent


cdef ssize_t ring_view(void* handle, const void** data) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef bint closed = atomic_get(&link.theirs.closed)
    cdef uint64_t written = atomic_get(&link.theirs.written)
    if closed and written == link.consumed:
        return engine().fail(ECONNRESET, "the stream has ended")
    if written - link.consumed > RING_SIZE:
        return engine().fail(EPROTO, "the shared ring is corrupt")
    link.seen_written = written
    data[0] = link.rx_ring + link.consumed % RING_SIZE
    return written - link.consumed


cdef void ring_consume(void* handle, size_t length) noexcept nogil:
    cdef Link* link = <Link*>handle
    link.consumed += length
    atomic_set(&link.ours.consumed, link.consumed)
    wake_peer(link, SKIFF_WAKE_ROOM)


cdef int ring_trim(void* handle) noexcept nogil:
    """Drops the pages of our ring that hold nothing unread, in both processes."""
    cdef Link* link = <Link*>handle
    cdef uint64_t page = getpagesize()
    cdef uint64_t start = (link.written + page - 1) // page * page
    cdef uint64_t consumed = atomic_get(&link.theirs.consumed)
    cdef uint64_t end = (consumed + RING_SIZE) // page * page
    if 0 < end - start <= RING_SIZE:
        madvise(link.tx_ring + start % RING_SIZE, end - start, MADV_REMOVE)
    if consumed != link.written:  # passive sends, which did not wake the peer
        wake_peer(link, SKIFF_WAKE_INPUT)
    return consumed != link.written


cdef int ring_arm(void* handle, unsigned wake, pollfd* wait) noexcept nogil:
    cdef Link* link = <Link*>handle
    # The engine sleeps edge-triggered, so each write wakes it and the eventfd is never read.
    wait.fd, wait.events = link.our_eventfd, POLLIN
    if wake == 0:
        atomic_publish(&link.ours.wake, 0)
        return 0
    atomic_set(&link.ours.wake, wake)
    return (<uint64_t>atomic_get(&link.theirs.written) != link.seen_written
            or (wake & SKIFF_WAKE_ROOM
                and <uint64_t>atomic_get(&link.theirs.consumed) != link.seen_consumed))
