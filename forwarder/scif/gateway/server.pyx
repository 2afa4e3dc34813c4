"""The gateway's thread for one endpoint: serves the client's requests, and reports poll events."""
from libc.errno cimport ECONNRESET, ETIMEDOUT
from libc.stdint cimport int64_t, uint16_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset
from posix.stdlib cimport posix_memalign

from forwarder.dispatch.service cimport Service
from forwarder.engine cimport transfer_init
from forwarder.scif.abi cimport SCIF_PROT_WRITE, scif_pollepd
from forwarder.scif.common.shadow cimport changes_recv, changes_send
from forwarder.scif.common.stream cimport (
    stream_flush, stream_init, stream_read, stream_write, write_response,
)
from forwarder.scif.gateway.calls cimport Session, call_vendor, close_endpoint
from forwarder.scif.gateway.vendor cimport vendor
from forwarder.scif.gateway.windows cimport add_shadow, drop_shadows, limit_shadows, transfer
from forwarder.scif.request cimport (
    CONTINUED, NODES, PIECE_SIZE, PULL, PUSH, READ, RECV, REGISTER, SEND, UNREGISTER, WRITE,
    Request, has_payload, response_length,
)
from pyx.includes.api cimport (
    SKIFF_NOTIFY, SKIFF_SILENT, SKIFF_UNBOUNDED, SKIFF_WRITE, skiff_close, skiff_descriptor,
    skiff_endpoint, skiff_listener, skiff_post, skiff_stream_recv, skiff_transfer,
)
from pyx.includes.door_api cimport SKIFF_SCIF_CLIENT
from pyx.includes.linux cimport POLLERR, POLLHUP, POLLIN, POLLOUT, getpagesize
from pyx.includes.threads cimport thread_spawn

cdef const double REQUEST_SPIN_TIME = 30e-6  # polling this long for the next saves a sleep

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
        skiff_post(session.stream.link, &write, NULL)


cdef void wait_for_event(Session* session) noexcept nogil:
    cdef scif_pollepd entries[2]
    cdef short awaited = events_of_interest(session) & ~session.events
    cdef bint watching = session.epd >= 0 and not (session.unconnected or session.events & POLLHUP)
    entries[0] = scif_pollepd(skiff_descriptor(session.stream.link), POLLIN, 0)
    entries[1] = scif_pollepd(session.epd, awaited, 0)
    # A driver wakes a poll only for the events that it asks for, so with none we use a timeout.
    vendor().poll(entries, 2 if watching and awaited else 1,
                  HANG_UP_MILLISECONDS if entries[0].epd < 0 or (watching and not awaited) else -1)


cdef bint read_request(Session* session, Request* req) noexcept nogil:
    stream_flush(&session.stream)
    cdef int64_t taken = skiff_stream_recv(session.stream.link, req, sizeof(Request),
                                           REQUEST_SPIN_TIME)
    while taken == -ETIMEDOUT:
        wait_for_event(session)
        report_events(session)
        taken = skiff_stream_recv(session.stream.link, req, sizeof(Request), 0)
    return taken > 0 and stream_read(&session.stream, <char*>req + taken, sizeof(Request) - taken)


cdef int64_t handle(Session* session, Request* req, int64_t previous) noexcept nogil:
    if req.opcode == REGISTER:
        return add_shadow(session, req)
    session.stream.broken |= req.opcode in (SEND, RECV, READ, WRITE) and req.length > PIECE_SIZE
    stream_read(&session.stream, session.buffer, req.length if has_payload(req) else 0)
    if req.options & PUSH:
        changes_recv(&session.stream, session.shadows, 0)
    if session.stream.broken:
        return -ECONNRESET
    if req.opcode in (READ, WRITE):
        return transfer(session, req, min(previous, 0) if req.options & CONTINUED else 0)
    return call_vendor(session, req)


cdef void respond(Session* session, const Request* req, int64_t result) noexcept nogil:
    cdef size_t length = response_length(req, result)
    if req.opcode == NODES and result > 0:
        length = min(<size_t>result, req.length) * sizeof(uint16_t)
    write_response(&session.stream, req, result)
    stream_write(&session.stream, session.buffer, length)
    if req.options & PULL:  # a receive that got no bytes announces no changes
        changes_send(&session.stream, NULL if req.opcode == RECV and result == 0
                     else session.shadows, SCIF_PROT_WRITE)


cdef void* serve(void* argument) noexcept nogil:
    cdef Session* session = <Session*>argument
    cdef Request req
    cdef int64_t result = 0
    while read_request(session, &req):
        result = handle(session, &req, result)
        report_events(session)
        respond(session, &req, result)
        if req.opcode == UNREGISTER and result == 0:
            drop_shadows(session, req.remote, req.length)
    close_endpoint(session)
    drop_shadows(session, 0, <uint64_t>-1)
    skiff_close(session.stream.link)
    free(session)
    return NULL


cdef void session_start(skiff_listener* listener, skiff_endpoint* link) noexcept nogil:
    cdef Session* session = NULL
    if posix_memalign(<void**>&session, getpagesize(), sizeof(Session)) == 0:
        memset(&session.epd, 0, sizeof(Session) - sizeof(session.buffer))
        session.epd = -1
        stream_init(&session.stream, link, -1)
        if thread_spawn("scif-gateway", serve, session) == 0:
            return
    free(session)
    skiff_close(link)


cdef public void skiff_service(void* service) noexcept nogil:
    """Call skiff_gateway_load first."""
    limit_shadows()
    (<Service*>service)[0] = Service(SKIFF_SCIF_CLIENT, session_start)
