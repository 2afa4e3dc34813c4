"""Takes a client's orders for one endpoint, and keeps it told of that endpoint's poll events."""
from libc.errno cimport ECONNRESET, ETIMEDOUT
from libc.stdint cimport int64_t, uint16_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset
from posix.stdlib cimport posix_memalign

from forwarder.dispatch.service cimport Service
from forwarder.engine cimport transfer_init
from forwarder.scif.abi cimport SCIF_PROT_WRITE, scif_pollepd
from forwarder.scif.common.shadow cimport changes_give, changes_take
from forwarder.scif.common.stream cimport wire_flush, wire_get, wire_init, wire_put, wire_put_reply
from forwarder.scif.gateway.calls cimport call_vendor, close_endpoint
from forwarder.scif.gateway.session cimport Session
from forwarder.scif.gateway.vendor cimport vendor
from forwarder.scif.gateway.windows cimport add_shadow, drop_shadows, limit_shadows, transfer
from forwarder.scif.request cimport (
    CHAINED, NODES, PIECE, PULLS, PUSHES, READ, RECV, REGISTER, SEND, UNREGISTER, WRITE, Order,
    brings_bytes, bytes_in_reply,
)
from pyx.includes.api cimport (
    SKIFF_NOTIFY, SKIFF_SILENT, SKIFF_UNBOUNDED, SKIFF_WRITE, skiff_close, skiff_descriptor,
    skiff_endpoint, skiff_listener, skiff_post, skiff_stream_recv, skiff_transfer,
)
from pyx.includes.door_api cimport SKIFF_SCIF_CLIENT
from pyx.includes.linux cimport POLLERR, POLLHUP, POLLIN, POLLOUT, getpagesize
from pyx.includes.threads cimport thread_spawn

cdef const double NEXT_ORDER_TIME = 30e-6  # one that comes this soon spares us a sleep

cdef enum:
    HANG_UP_MILLISECONDS = 100


cdef inline short events_of_interest(const Session* session) noexcept nogil:
    return POLLIN if session.listening else POLLIN | POLLOUT


cdef void report_events(Session* session) noexcept nogil:
    cdef scif_pollepd entry = scif_pollepd(session.epd, events_of_interest(session), 0)
    cdef skiff_transfer write
    if session.epd < 0 or vendor().poll(&entry, 1, 0) < 0:
        return
    session.unconnected = entry.revents & POLLERR
    if entry.revents & (POLLIN | POLLOUT | POLLHUP) != session.events:
        session.events = entry.revents & (POLLIN | POLLOUT | POLLHUP)
        transfer_init(&write, SKIFF_WRITE)
        write.flags = SKIFF_NOTIFY | SKIFF_SILENT | SKIFF_UNBOUNDED
        write.local, write.length = &session.events, 1
        skiff_post(session.wire.link, &write, NULL)


cdef void sleep_until_news(Session* session) noexcept nogil:
    cdef scif_pollepd entries[2]
    cdef short awaited = events_of_interest(session) & ~session.events
    cdef bint watching = session.epd >= 0 and not (session.unconnected or session.events & POLLHUP)
    entries[0] = scif_pollepd(skiff_descriptor(session.wire.link), POLLIN, 0)
    entries[1] = scif_pollepd(session.epd, awaited, 0)
    # A driver wakes a poll only for the events that it asks for, so with none we go by the clock.
    vendor().poll(entries, 2 if watching and awaited else 1,
                  HANG_UP_MILLISECONDS if entries[0].epd < 0 or (watching and not awaited) else -1)


cdef bint take_order(Session* session, Order* order) noexcept nogil:
    wire_flush(&session.wire)
    cdef int64_t taken = skiff_stream_recv(session.wire.link, order, sizeof(Order), NEXT_ORDER_TIME)
    while taken == -ETIMEDOUT:
        sleep_until_news(session)
        report_events(session)
        taken = skiff_stream_recv(session.wire.link, order, sizeof(Order), 0)
    return taken > 0 and wire_get(&session.wire, <char*>order + taken, sizeof(Order) - taken)


cdef int64_t handle(Session* session, Order* order, int64_t previous) noexcept nogil:
    if order.verb == REGISTER:
        return add_shadow(session, order)
    session.wire.broken |= order.verb in (SEND, RECV, READ, WRITE) and order.length > PIECE
    wire_get(&session.wire, session.stage, order.length if brings_bytes(order) else 0)
    if order.traits & PUSHES:
        changes_take(&session.wire, session.shadows, 0)
    if session.wire.broken:
        return -ECONNRESET
    if order.verb in (READ, WRITE):
        return transfer(session, order, min(previous, 0) if order.traits & CHAINED else 0)
    return call_vendor(session, order)


cdef void reply(Session* session, const Order* order, int64_t result) noexcept nogil:
    cdef size_t length = bytes_in_reply(order, result)
    if order.verb == NODES and result > 0:
        length = min(<size_t>result, order.length) * sizeof(uint16_t)
    wire_put_reply(&session.wire, order, result)
    wire_put(&session.wire, session.stage, length)
    if order.traits & PULLS:  # a receive that found nothing needs nothing
        changes_give(&session.wire, NULL if order.verb == RECV and result == 0 else session.shadows,
                     SCIF_PROT_WRITE)


cdef void* serve(void* started) noexcept nogil:
    cdef Session* session = <Session*>started
    cdef Order order
    cdef int64_t result = 0
    while take_order(session, &order):
        result = handle(session, &order, result)
        report_events(session)
        reply(session, &order, result)
        if order.verb == UNREGISTER and result == 0:
            drop_shadows(session, order.remote, order.length)
    close_endpoint(session)
    drop_shadows(session, 0, <uint64_t>-1)
    skiff_close(session.wire.link)
    free(session)
    return NULL


cdef void session_start(skiff_listener* room, skiff_endpoint* link) noexcept nogil:
    cdef Session* session = NULL
    if posix_memalign(<void**>&session, getpagesize(), sizeof(Session)) == 0:
        memset(&session.epd, 0, sizeof(Session) - sizeof(session.stage))
        session.epd = -1
        wire_init(&session.wire, link, -1)
        if thread_spawn("scif-gateway", serve, session) == 0:
            return
    free(session)
    skiff_close(link)


cdef public void skiff_service(void* service) noexcept nogil:
    """After skiff_gateway_load."""
    limit_shadows()
    (<Service*>service)[0] = Service(SKIFF_SCIF_CLIENT, session_start)
