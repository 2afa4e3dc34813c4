"""Small copies that a polling peer makes for us, several times faster than cross-memory attach.

Unlike a frame, an errand can be taken back, so a peer that sleeps or is frozen holds nothing up.
"""
from libc.stdint cimport uint16_t
from libc.string cimport memcpy

from pyx.includes.api cimport SKIFF_READ, SKIFF_WRITE
from pyx.includes.atomic cimport atomic_get, atomic_publish, atomic_replace, cpu_relax
from pyx.includes.threads cimport now
from transports.contract cimport (
    SKIFF_EXPRESS_DECLINED, SKIFF_EXPRESS_DONE, SKIFF_EXPRESS_UNSURE, SKIFF_WAKE_INPUT,
)
from transports.shm.link cimport EXPRESS_SIZE, Link, Slot
from transports.shm.ring cimport wake_peer

cdef enum:
    FREE
    ASKED
    RUNNING
    REFUSED

cdef enum:
    BURST = 16  # this many close together are worth waking the peer's worker for

cdef const double CLOSE_TOGETHER = 20e-6
cdef const double PATIENCE = 2e-6  # about what the system call costs
cdef const double PATIENCE_ONCE_RUNNING = 50e-6


cdef int miss(Link* link) noexcept nogil:
    cdef double time = now()
    link.errand_ran = False
    link.close_errands = (link.close_errands + 1 if time - link.errand_missed_at < CLOSE_TOGETHER
                          else 0)
    link.errand_missed_at = time
    if link.close_errands == BURST:
        link.close_errands = 0
        wake_peer(link, SKIFF_WAKE_INPUT)
    return SKIFF_EXPRESS_DECLINED


cdef int await_outcome(Slot* slot) noexcept nogil:
    cdef double asked_at = now()
    cdef double waited
    cdef int state
    while True:
        waited = now() - asked_at
        state = atomic_get(&slot.state)
        if state == FREE:
            return SKIFF_EXPRESS_DONE
        if state == REFUSED:
            return SKIFF_EXPRESS_UNSURE
        if waited > (PATIENCE if state == ASKED else PATIENCE_ONCE_RUNNING):
            if state == RUNNING:
                return SKIFF_EXPRESS_UNSURE
            if atomic_replace(&slot.state, ASKED, FREE):
                return SKIFF_EXPRESS_DECLINED
        cpu_relax()


cdef int express_ask(void* handle, const skiff_errand* errand) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef Slot* slot = &link.ours.slot
    if errand.length > EXPRESS_SIZE or atomic_get(&slot.state) == RUNNING:
        return SKIFF_EXPRESS_DECLINED
    # A peer that ran the last one may be between two polls. Otherwise it must be polling now.
    if not link.errand_ran and atomic_get(&link.theirs.wake):
        return miss(link)
    if errand.kind == SKIFF_WRITE and errand.length > 0:
        memcpy(slot.data, errand.local, errand.length)
    slot.kind, slot.flags = errand.kind, errand.flags
    slot.offset, slot.length = errand.offset, <uint16_t>errand.length
    atomic_publish(&slot.state, ASKED)
    cdef int outcome = await_outcome(slot)
    if outcome == SKIFF_EXPRESS_DECLINED:
        return miss(link)
    if outcome == SKIFF_EXPRESS_DONE and errand.kind == SKIFF_READ and errand.length > 0:
        memcpy(errand.local, slot.data, errand.length)
    link.errand_ran = True
    return outcome


cdef int express_serve(void* handle, ErrandRunner run, void* context) noexcept nogil:
    cdef Slot* slot = &(<Link*>handle).theirs.slot
    if atomic_get(&slot.state) != ASKED or not atomic_replace(&slot.state, ASKED, RUNNING):
        return False
    # Each is read once, since the peer could change it after the check.
    cdef skiff_errand errand = skiff_errand(atomic_get(&slot.kind), atomic_get(&slot.flags),
                                            atomic_get(&slot.offset), atomic_get(&slot.length),
                                            &slot.data[0])
    cdef bint done = errand.length <= EXPRESS_SIZE and run(context, &errand) == 0
    atomic_publish(&slot.state, FREE if done else REFUSED)
    return True
