"""Handles a small plain write, read or response in one step, if all of it has arrived.

Anything unusual or wrong is left untouched, for the stages of dispatch.pyx to serve or refuse.
"""
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from pyx.engine.core.types cimport Op, Window, WindowInfo
from pyx.engine.core.validate cimport allows_copy
from pyx.engine.core.window_table cimport window_table_below
from pyx.engine.core.wire cimport FRAME_RESPONSE, FRAME_SNAPSHOT, Frame
from pyx.engine.initiator.complete cimport note_confirmed
from pyx.engine.link.rx cimport rx_skip
from pyx.engine.link.tx cimport COALESCED_PAYLOAD, tx_is_ready, tx_put, tx_reserve
from pyx.engine.target.notify cimport take_tag
from pyx.engine.window.local cimport window_notify
from pyx.includes.api cimport SKIFF_NOTIFY, SKIFF_READ, SKIFF_WRITE
from pyx.includes.atomic cimport atomic_get
from pyx.includes.likelihood cimport unlikely


cdef inline bint respond_to_read(Endpoint* ep, const char* place, uint64_t length) noexcept nogil:
    if unlikely(ep.target.first_response != NULL or not tx_is_ready(ep) or not tx_reserve(ep, 0)):
        return False
    ep.target.requests_acknowledged = ep.target.requests_applied + 1
    cdef Frame response = Frame(FRAME_RESPONSE, 0, 0, 0, 0, ep.target.requests_acknowledged, length,
                                0)
    tx_put(ep, &response, place, length)
    return True


cdef inline bint serve_request(Endpoint* ep, const Frame* frame,
                               const char* payload) noexcept nogil:
    cdef Window* window = <Window*>window_table_below(&ep.windows.local, frame.offset)
    if unlikely(not allows_copy(<WindowInfo*>window, frame.kind, frame.offset, frame.length)
                or window.start.device != NULL or atomic_get(&window.revoked)
                or ep.rx_frame.queue != NULL or ep.rx_frame.error):
        return False
    cdef char* place = window.start.at + (frame.offset - window.info.offset)
    if frame.kind == SKIFF_READ:
        if not respond_to_read(ep, place, frame.length):
            return False
    elif frame.length > 0:
        memcpy(place, payload, frame.length)
    ep.target.requests_applied += 1
    ep.target.served += 1
    ep.rx_frame.after_failure = ep.rx_frame.work_queued = False
    if unlikely(frame.flags & SKIFF_NOTIFY):
        window_notify(ep, window, take_tag(ep))
    return True


cdef inline bint take_response(Endpoint* ep, const Frame* frame,
                               const char* payload) noexcept nogil:
    cdef Op* op = ep.initiator.in_flight.head
    if unlikely(op == NULL or op.sequence != frame.offset
                or op.sequence <= ep.initiator.requests_confirmed or op.tx_end > ep.tx.flushed
                or op.done or op.result):
        return False
    if op.kind == SKIFF_READ:
        if unlikely(frame.length != op.local.length or frame.length == 0 or op.moved
                    or op.local.layout != NULL or op.local.device != NULL or op.local_type):
            return False
        memcpy(op.local.base, payload, frame.length)
        op.moved = frame.length
    elif unlikely(op.kind != SKIFF_WRITE or frame.length):
        return False
    note_confirmed(ep, frame.offset)
    return True


cdef int64_t fast_receive(Endpoint* ep) noexcept nogil:
    """A whole header must be in `ep.rx.bytes`. Returns the bytes taken: 0 if it declines."""
    cdef Frame frame
    cdef const char* payload = ep.rx.bytes + sizeof(Frame)
    memcpy(&frame, ep.rx.bytes, sizeof(Frame))  # the peer can rewrite a shared ring
    cdef uint64_t size = sizeof(Frame) + (0 if frame.kind == SKIFF_READ else frame.length)
    cdef unsigned allowed = (SKIFF_NOTIFY if frame.kind == SKIFF_WRITE
                             else FRAME_SNAPSHOT if frame.kind == SKIFF_READ else 0)
    if unlikely(frame.flags & ~allowed or frame.op or frame.ext or frame.length > COALESCED_PAYLOAD
                or size > ep.rx.available):
        return 0
    if unlikely(not (take_response(ep, &frame, payload) if frame.kind == FRAME_RESPONSE
                     else serve_request(ep, &frame, payload))):
        return 0
    rx_skip(ep, size)
    ep.target.frames_received += 1
    return size
