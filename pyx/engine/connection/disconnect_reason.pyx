"""Tells a daemon's client why its worker has ended.

The daemon cannot write to the client's socket, whose stream and TLS keys belong to the worker. So
it keeps the reason under a ticket, and the client connects again to query it.
"""
from libc.stdint cimport uint32_t
from libc.stdio cimport snprintf
from posix.stat cimport fstat, struct_stat

from pyx.base.system cimport sleep_with_backoff
from pyx.engine.connection.handshake cimport handshake_dial_again
from pyx.engine.core.endpoint cimport DISCONNECT_REASON_MS
from pyx.engine.core.locks cimport check_control_locked, control_lock, control_unlock
from pyx.engine.core.types cimport FOR_REASON, Endpoint
from pyx.includes.api cimport SKIFF_MAX_TEXT
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport getrandom
from pyx.includes.threads cimport futex_wake, now

cdef enum:
    KEPT_REASONS = 1024
    MAX_QUERIES = 32


cdef struct KeptReason:
    uint64_t ticket  # 0 once it has been asked for
    double time
    char reason[SKIFF_MAX_TEXT]

cdef KeptReason kept_reasons[KEPT_REASONS]
cdef size_t kept_count
cdef uint32_t daemon_id


cdef uint64_t reason_ticket(int socket) noexcept nogil:
    """Identifies a client's socket. The upper half identifies this daemon, so that other replicas
    behind a load balancer can tell that the ticket is not theirs."""
    global daemon_id
    cdef struct_stat status
    while daemon_id == 0 and getrandom(&daemon_id, sizeof(daemon_id), 0) >= 0:
        pass
    return <uint64_t>daemon_id << 32 | <uint32_t>status.st_ino if fstat(socket, &status) == 0 else 0


cdef public void skiff_door_dismiss(int socket, const char* reason) noexcept nogil:
    global kept_count
    control_lock()
    cdef KeptReason* kept = &kept_reasons[kept_count % KEPT_REASONS]
    kept_count += 1
    kept.ticket, kept.time = reason_ticket(socket), now()
    snprintf(kept.reason, sizeof(kept.reason), "%s", reason)
    control_unlock()


cdef const char* reason_lookup(uint64_t ticket) noexcept nogil:
    """Returns NULL for another daemon's ticket, and an empty text if no reason is kept."""
    check_control_locked()
    cdef size_t at
    if ticket >> 32 != daemon_id:
        return NULL
    for at in range(min(kept_count, <size_t>KEPT_REASONS)):
        if ticket != 0 and kept_reasons[at].ticket == ticket:
            kept_reasons[at].ticket = 0
            return kept_reasons[at].reason
    return ""


cdef bint expects_query() noexcept nogil:
    cdef bint expects = False
    cdef size_t at
    control_lock()
    for at in range(min(kept_count, <size_t>KEPT_REASONS)):
        expects |= (kept_reasons[at].ticket != 0
                    and now() < kept_reasons[at].time + <double>DISCONNECT_REASON_MS / 1000)
    control_unlock()
    return expects


cdef void reason_await_queries() noexcept nogil:
    """Before the daemon closes, gives the clients that it has just disconnected time to query."""
    cdef double since = now()
    while expects_query():
        sleep_with_backoff(since)


cdef void reason_query(Connection* connection) noexcept nogil:
    cdef Connection* query
    connection.queries += 1
    if (connection.queries > MAX_QUERIES
            or handshake_dial_again(connection, FOR_REASON, connection.key, &query) < 0):
        reason_received(connection, "")


cdef void reason_received(Connection* connection, const char* reason) noexcept nogil:
    """An empty reason means that none is known."""
    check_control_locked()
    cdef Endpoint* ep = connection.endpoint
    if not atomic_get(&ep.conn.has_disconnect_reason):
        snprintf(ep.conn.disconnect_reason, sizeof(ep.conn.disconnect_reason), "%s", reason)
        atomic_set(&ep.conn.has_disconnect_reason, True)
        futex_wake(&ep.conn.has_disconnect_reason)
