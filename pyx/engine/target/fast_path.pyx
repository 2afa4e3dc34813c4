"""Takes a small plain write, read or answer in one step, if all of it has arrived.

Anything unusual or wrong is left untouched, for the stages of receive.pyx to serve or refuse.
"""
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from pyx.engine.core.types cimport Extent, Op, Window
from pyx.engine.core.validate cimport allows_copy
from pyx.engine.core.window_table cimport catalog_below
from pyx.engine.core.wire cimport FRAME_ANSWER, FRAME_SNAPSHOT, Frame
from pyx.engine.initiator.complete cimport note_answered
from pyx.engine.link.rx cimport inflow_skip
from pyx.engine.link.tx cimport COALESCED_PAYLOAD, outflow_is_ready, outflow_put, outflow_reserve
from pyx.engine.window.local cimport window_notify
from pyx.includes.api cimport SKIFF_NOTIFY, SKIFF_READ, SKIFF_WRITE
from pyx.includes.atomic cimport atomic_get
from pyx.includes.likelihood cimport unlikely


cdef inline bint answer_read(Endpoint* ep, const char* place, uint64_t length) noexcept nogil:
    if unlikely(ep.target.first_answer != NULL or not outflow_is_ready(ep)
                or not outflow_reserve(ep, 0)):
        return False
    ep.target.requests_acknowledged = ep.target.requests_applied + 1
    cdef Frame answer = Frame(FRAME_ANSWER, 0, 0, 0, 0, ep.target.requests_acknowledged, length, 0)
    outflow_put(ep, &answer, place, length)
    return True


cdef inline bint serve(Endpoint* ep, const Frame* frame, const char* payload) noexcept nogil:
    cdef Window* window = <Window*>catalog_below(&ep.windows.local, frame.offset)
    if unlikely(not allows_copy(<Extent*>window, frame.kind, frame.offset, frame.length)
                or window.start.device != NULL or atomic_get(&window.revoked)
                or ep.arrival.lane != NULL or ep.arrival.error):
        return False
    cdef char* place = window.start.at + (frame.offset - window.extent.offset)
    if frame.kind == SKIFF_READ:
        if not answer_read(ep, place, frame.length):
            return False
    elif frame.length > 0:
        memcpy(place, payload, frame.length)
    ep.target.requests_applied += 1
    ep.target.served += 1
    ep.arrival.after_failure = ep.arrival.unfinished = False
    if unlikely(frame.flags & SKIFF_NOTIFY):
        window_notify(ep, window)
    return True


cdef inline bint take_answer(Endpoint* ep, const Frame* frame, const char* payload) noexcept nogil:
    cdef Op* op = ep.initiator.in_flight.head
    if unlikely(op == NULL or op.sequence != frame.offset
                or op.sequence <= ep.initiator.requests_answered or op.mark > ep.outflow.flushed
                or op.done or op.result):
        return False
    if op.kind == SKIFF_READ:
        if unlikely(frame.length != op.local.length or frame.length == 0 or op.moved
                    or op.local.pattern != NULL or op.local.device != NULL or op.kernel != NULL):
            return False
        memcpy(op.local.base, payload, frame.length)
        op.moved = frame.length
    elif unlikely(op.kind != SKIFF_WRITE or frame.length):
        return False
    note_answered(ep, frame.offset)
    return True


cdef int64_t small_arrival_take(Endpoint* ep) noexcept nogil:
    """With a header in view. Returns the bytes taken."""
    cdef Frame frame
    cdef const char* payload = ep.inflow.bytes + sizeof(Frame)
    memcpy(&frame, ep.inflow.bytes, sizeof(Frame))  # the peer could change a shared ring's
    cdef uint64_t size = sizeof(Frame) + (0 if frame.kind == SKIFF_READ else frame.length)
    cdef unsigned allowed = (SKIFF_NOTIFY if frame.kind == SKIFF_WRITE
                             else FRAME_SNAPSHOT if frame.kind == SKIFF_READ else 0)
    if unlikely(frame.flags & ~allowed or frame.op or frame.extra
                or frame.length > COALESCED_PAYLOAD or size > ep.inflow.available):
        return 0
    if unlikely(not (take_answer(ep, &frame, payload) if frame.kind == FRAME_ANSWER
                     else serve(ep, &frame, payload))):
        return 0
    inflow_skip(ep, size)
    ep.target.frames_received += 1
    return size
