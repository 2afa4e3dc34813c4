"""The state of an endpoint's link: opening it, adding stripes to it, and closing it."""
from libc.errno cimport ENOMEM

from pyx.base.buffer cimport buffer_free, buffer_trim
from pyx.base.settings.store cimport setting_number
from pyx.engine.core.counters cimport link_counters_of
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.locks cimport (
    check_control_locked, check_locked, endpoint_lock, endpoint_unlock,
)
from pyx.engine.core.op cimport op_enqueue_urgent
from pyx.engine.core.types cimport (
    AT_HEADER, STRIPES_DECIDED, STRIPES_DIALLING, STRIPES_LATE, STRIPES_POSSIBLE, STRIPES_WANTED,
    Mux, Op,
)
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.core.wakeup cimport control_notify, progress_wake
from pyx.engine.core.wire cimport FRAME_STRIPES, STRIPES_ARE_LATE
from pyx.engine.link.mux cimport mux_keep_stripes
from pyx.engine.link.tx cimport tx_clear
from pyx.includes.atomic cimport atomic_replace, atomic_set
from pyx.includes.transport_api cimport (
    SKIFF_LINK_DRIVEN, SKIFF_LINK_GPU_DIRECT, SKIFF_LINK_INSTANT, SKIFF_LINK_ORDERED,
)
from pyx.memory.registration_cache cimport registrations_clear


cdef void link_configure(Endpoint* ep, bint encrypted, const skiff_transport* stripe_transport,
                         bint may_stripe) noexcept nogil:
    check_control_locked()
    ep.link.encrypted, ep.link.stripe_transport = encrypted, stripe_transport
    ep.link.stripe_state = STRIPES_POSSIBLE if may_stripe else STRIPES_DECIDED


cdef void link_open(Endpoint* ep, const skiff_transport* transport, void* link) noexcept nogil:
    check_locked(ep)
    ep.link.transport, ep.link.handle = transport, link
    ep.link.registrations.transport, ep.link.registrations.link = transport, link
    ep.link.immediate = transport.traits & SKIFF_LINK_INSTANT
    ep.link.manual_progress = transport.traits & SKIFF_LINK_DRIVEN
    ep.link.ordered = transport.traits & SKIFF_LINK_ORDERED
    ep.link.gpu_direct = (transport.traits & SKIFF_LINK_GPU_DIRECT
                          and setting_number(ep.settings, "gpu_direct") != 0)
    if ep.link.stripe_transport == NULL:
        ep.link.stripe_transport = transport
    while transport.stripe != NULL and transport.stripe(link, ep.link.stripes) != NULL:
        ep.link.stripes += 1


cdef void link_close(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    registrations_clear(&ep.link.registrations)
    ep.link.last_counters = link_counters_of(ep)
    ep.link.transport.close(ep.link.handle)
    ep.link.handle = NULL
    tx_clear(ep)
    buffer_free(&ep.rx.buffer)


cdef void link_trim_buffers(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    if ep.rx_frame.stage == AT_HEADER:
        buffer_trim(&ep.rx.buffer)
        buffer_trim(&ep.tx.buffer)


cdef int stripes_request(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    if not atomic_replace(&ep.link.stripe_state, STRIPES_POSSIBLE, STRIPES_WANTED):
        return 0
    if ep.conn.listener == NULL:
        control_notify()
        return 0
    return 1 if op_enqueue_urgent(ep, FRAME_STRIPES) != NULL else -ENOMEM


cdef int handle_stripes(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    if ep.conn.listener == NULL:
        return stripes_request(ep)
    if ep.rx_frame.header.op == STRIPES_ARE_LATE:  # the final report may have overtaken this one
        if ep.link.stripe_state != STRIPES_DECIDED:
            atomic_set(&ep.link.stripe_state, STRIPES_LATE)
        return 0
    cdef int count = (mux_keep_stripes(<Mux*>ep.link.handle, ep.rx_frame.header.offset)
                      if ep.link.stripe_state != STRIPES_DECIDED else -1)
    if count < 0:
        return protocol_error("stripes that it has not opened")
    ep.link.stripes = count
    atomic_set(&ep.link.stripe_state, STRIPES_DECIDED)
    return 0


cdef bint stripes_begin_dialling(Endpoint* ep) noexcept nogil:
    return atomic_replace(&ep.link.stripe_state, STRIPES_WANTED, STRIPES_DIALLING)


cdef void stripes_report(Endpoint* ep, uint32_t opened, bint late) noexcept nogil:
    endpoint_lock(ep)
    cdef Op* op = op_enqueue_urgent(ep, FRAME_STRIPES) if not ep.error else NULL
    if op == NULL:
        endpoint_fail(ep, ENOMEM)
    elif late:
        op.op = STRIPES_ARE_LATE
    else:
        op.offset = opened if opened & (opened - 1) else 0  # one alone would gain nothing
        ep.link.stripes = mux_keep_stripes(<Mux*>ep.link.handle, op.offset)
    atomic_set(&ep.link.stripe_state, STRIPES_LATE if late else STRIPES_DECIDED)
    progress_wake(ep)
    endpoint_unlock(ep)
