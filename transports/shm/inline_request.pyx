"""Inline requests: small copies that a polling peer makes, faster than cross-memory attach.

Unlike a frame, a request can be cancelled, so a peer that sleeps or is stopped blocks nothing.
"""
from libc.stdint cimport uint16_t
from libc.string cimport memcpy

from pyx.includes.api cimport SKIFF_READ, SKIFF_WRITE
from pyx.includes.atomic cimport atomic_get, atomic_publish, atomic_replace, cpu_relax
from pyx.includes.threads cimport now
from pyx.includes.transport_api cimport (
    SKIFF_EXPRESS_DECLINED, SKIFF_EXPRESS_DONE, SKIFF_EXPRESS_UNSURE, SKIFF_WAKE_INPUT,
)
from transports.shm.link cimport MAX_INLINE, InlineSlot, Link
from transports.shm.ring cimport wake_peer

cdef enum:
    FREE
    POSTED
    RUNNING
    REFUSED

cdef enum:
    WAKE_THRESHOLD = 16  # after this many misses in quick succession, wake the peer

cdef const double MAX_MISS_GAP = 20e-6  # seconds, as are the next two
cdef const double POSTED_TIMEOUT = 2e-6  # about what the system call costs
cdef const double RUNNING_TIMEOUT = 50e-6


cdef int count_miss(Link* link) noexcept nogil:
    """The peer was not polling, and so did not take a request."""
    cdef double time = now()
    link.inline_was_taken = False
    link.inline_misses = (link.inline_misses + 1 if time - link.inline_missed_at < MAX_MISS_GAP
                          else 0)
    link.inline_missed_at = time
    if link.inline_misses == WAKE_THRESHOLD:
        link.inline_misses = 0
        wake_peer(link, SKIFF_WAKE_INPUT)
    return SKIFF_EXPRESS_DECLINED


cdef int wait_for_peer(InlineSlot* slot) noexcept nogil:
    cdef double posted_at = now()
    cdef double waited
    cdef int state
    while True:
        waited = now() - posted_at
        state = atomic_get(&slot.state)
        if state == FREE:
            return SKIFF_EXPRESS_DONE
        if state == REFUSED:
            return SKIFF_EXPRESS_UNSURE
        if waited > (POSTED_TIMEOUT if state == POSTED else RUNNING_TIMEOUT):
            if state == RUNNING:
                return SKIFF_EXPRESS_UNSURE
            if atomic_replace(&slot.state, POSTED, FREE):
                return SKIFF_EXPRESS_DECLINED
        cpu_relax()


cdef int inline_request_send(void* handle, const skiff_errand* request) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef InlineSlot* slot = &link.ours.slot
    if request.length > MAX_INLINE or atomic_get(&slot.state) == RUNNING:
        return SKIFF_EXPRESS_DECLINED
    # A peer that ran the last one may be between two polls. Otherwise it must be polling now.
    if not link.inline_was_taken and atomic_get(&link.theirs.wake):
        return count_miss(link)
    if request.kind == SKIFF_WRITE and request.length > 0:
        memcpy(slot.data, request.local, request.length)
    slot.kind, slot.flags = request.kind, request.flags
    slot.offset, slot.length = request.offset, <uint16_t>request.length
    atomic_publish(&slot.state, POSTED)
    cdef int outcome = wait_for_peer(slot)
    if outcome == SKIFF_EXPRESS_DECLINED:
        return count_miss(link)
    if outcome == SKIFF_EXPRESS_DONE and request.kind == SKIFF_READ and request.length > 0:
        memcpy(request.local, slot.data, request.length)
    link.inline_was_taken = True
    return outcome


cdef int inline_request_serve(void* handle, InlineRequestHandler run, void* context) noexcept nogil:
    cdef InlineSlot* slot = &(<Link*>handle).theirs.slot
    if atomic_get(&slot.state) != POSTED or not atomic_replace(&slot.state, POSTED, RUNNING):
        return False
    # Each is read once, since the peer could change it after the check.
    cdef skiff_errand request = skiff_errand(atomic_get(&slot.kind), atomic_get(&slot.flags),
                                             atomic_get(&slot.offset), atomic_get(&slot.length),
                                             &slot.data[0])
    cdef bint done = request.length <= MAX_INLINE and run(context, &request) == 0
    atomic_publish(&slot.state, FREE if done else REFUSED)
    return True
