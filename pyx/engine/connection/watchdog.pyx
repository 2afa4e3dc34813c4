"""Detects a link that carries nothing while its peer still responds to probes.

Each response has the peer's counts of bytes sent and received. Time counts against the link only
while bytes are in flight, none arrives, and both sides keep reading it. So a side that is slow, or
in a long kernel, is never blamed. This needs nothing of a transport, and covers all its streams.
"""
from libc.errno cimport EHOSTDOWN
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from pyx.base.errors cimport fail
from pyx.engine.connection.control cimport connection_send, connection_send_byte
from pyx.engine.core.handshake_wire cimport (
    CONTROL_COUNTS, CONTROL_PING, CONTROL_STUCK, CONTROL_SUSPECT,
)
from pyx.engine.core.locks cimport check_locked, endpoint_lock, endpoint_lock_timed, endpoint_unlock
from pyx.engine.core.types cimport Flow, LinkCounts, Striping, Watchdog
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.core.wakeup cimport progress_wake
from pyx.engine.core.wire cimport FRAME_CREDIT, Frame
from pyx.engine.initiator.rma_offload cimport offload_is_busy
from pyx.engine.link.rx cimport rx_poll_again
from pyx.engine.link.tx cimport tx_frame, tx_is_empty
from pyx.includes.atomic cimport atomic_get

cdef enum:
    COUNTS_SIZE = 32
    TICKS_TO_SUSPECT = 2


cdef bint lock_if_open(Endpoint* ep) noexcept nogil:
    """Skips an immediate link, which cannot get stuck, and an endpoint that is busy."""
    if ep.link.immediate or not endpoint_lock_timed(ep):
        return False
    if not ep.error and ep.link.handle != NULL:
        return True
    endpoint_unlock(ep)
    return False


cdef uint64_t striped_so_far(const Striping* striping) noexcept nogil:
    return atomic_get(&striping.moved) if striping.active else 0


cdef bint link_is_starved(const Endpoint* ep) noexcept nogil:
    """Whether the last read of the link found nothing more."""
    check_locked(ep)
    cdef const Striping* striping = &ep.pipeline.rx_stripes
    if striping.active:
        return 0 < striping.threads == atomic_get(&striping.waiting)
    return ep.rx.drained and not ep.run.is_blocking


cdef LinkCounts link_counts_of(Endpoint* ep) noexcept nogil:
    cdef LinkCounts counts
    counts.sent = ep.tx.flushed + striped_so_far(&ep.pipeline.tx_stripes) + (ep.tx.blocked != 0)
    counts.received = ep.rx.received + ep.rx.available + striped_so_far(&ep.pipeline.rx_stripes)
    counts.accessed, counts.starved = ep.offload.landed, link_is_starved(ep)
    if ep.link.transport.completed != NULL:
        counts.accessed += ep.link.transport.completed(ep.link.handle)
    return counts


cdef void request_read(Endpoint* ep) noexcept nogil:
    """Has the link read again, so that the next counts say `starved` only after a new attempt."""
    rx_poll_again(ep)
    progress_wake(ep)


cdef bint has_suspicion(const Watchdog* watchdog) noexcept nogil:
    return watchdog.inbound.suspect or watchdog.outbound.suspect


cdef char watchdog_probe(Connection* connection, double elapsed) noexcept nogil:
    """Returns the control byte to probe with."""
    connection.watchdog.tick = elapsed
    return <char>CONTROL_SUSPECT if has_suspicion(&connection.watchdog) else <char>CONTROL_PING


cdef void watchdog_send_counts(Connection* connection, bint suspected) noexcept nogil:
    cdef Endpoint* ep = connection.endpoint
    cdef char bytes[1 + COUNTS_SIZE]
    if not lock_if_open(ep):
        return
    cdef LinkCounts ours = link_counts_of(ep)
    if suspected:
        request_read(ep)
    endpoint_unlock(ep)
    bytes[0] = CONTROL_COUNTS
    memcpy(&bytes[1], &ours, sizeof(ours))
    connection_send(connection, bytes, sizeof(bytes), False)


cdef double update_flow(Flow* flow, bint in_flight, uint64_t progress,
                        double seconds) noexcept nogil:
    """Returns for how long this direction has been stuck."""
    flow.suspect = in_flight and progress == flow.progress
    flow.stuck_for = flow.stuck_for + seconds if flow.suspect else 0
    flow.progress = progress
    return flow.stuck_for


cdef bint is_stuck(Connection* connection, Endpoint* ep) noexcept nogil:
    cdef Watchdog* watchdog = &connection.watchdog
    cdef const LinkCounts* theirs = &watchdog.theirs
    cdef LinkCounts ours = link_counts_of(ep)
    cdef double seconds = watchdog.tick if ours.starved and theirs.starved else 0
    # Frames may be queued behind native accesses.
    cdef uint64_t accessed = ours.accessed + theirs.accessed
    cdef double inbound = update_flow(&watchdog.inbound, theirs.sent > ours.received,
                                      ours.received + accessed, seconds)
    cdef double outbound = update_flow(&watchdog.outbound, ours.sent > theirs.received
                                       or offload_is_busy(ep), theirs.received + accessed, seconds)
    watchdog.tick = 0
    if not has_suspicion(watchdog):
        return False
    request_read(ep)
    return max(inbound, outbound) + <double>TICKS_TO_SUSPECT * seconds >= connection.peer_timeout


cdef void watchdog_receive_counts(Connection* connection, char byte) noexcept nogil:
    cdef Watchdog* watchdog = &connection.watchdog
    cdef Endpoint* ep = connection.endpoint
    (<char*>&watchdog.theirs)[sizeof(LinkCounts) - watchdog.missing] = byte
    watchdog.missing -= 1
    if watchdog.missing > 0 or not lock_if_open(ep):
        return
    cdef bint stuck = is_stuck(connection, ep)
    endpoint_unlock(ep)
    if stuck:
        connection_send_byte(connection, CONTROL_STUCK)
        watchdog_fail_link(connection)


cdef void watchdog_fail_link(Connection* connection) noexcept nogil:
    cdef Endpoint* ep = connection.endpoint
    endpoint_lock(ep)
    fail(EHOSTDOWN, "the peer at %s answers probes, but data sent over %s has not arrived within "
         "peer_timeout; check the firewall and the route", ep.conn.peer_address,
         ep.conn.transport_name)
    endpoint_fail(ep, EHOSTDOWN)
    endpoint_unlock(ep)


cdef void watchdog_keep_alive(Connection* connection) noexcept nogil:
    """Sends a credit of 0, at the peer's request. Sent unasked to a stopped peer, it would make the
    transport's library retry and then give up."""
    cdef Endpoint* ep = connection.endpoint
    cdef Frame frame = Frame(FRAME_CREDIT, 0, 0, 0, 0, 0, 0, 0)
    if not lock_if_open(ep):
        return
    if tx_is_empty(ep) and tx_frame(ep, &frame, NULL, NULL, 0) == 0:
        progress_wake(ep)
    endpoint_unlock(ep)
