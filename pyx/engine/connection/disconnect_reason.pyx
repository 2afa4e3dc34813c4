"""How a daemon's client learns why its worker has ended.

The daemon cannot write to the client's socket, whose stream and keys are the worker's. So it keeps
the reason, and a client whose socket has ended connects again to ask.
"""
from libc.stdint cimport uint32_t
from libc.stdio cimport snprintf
from posix.stat cimport fstat, struct_stat

from pyx.base.system cimport nap
from pyx.engine.connection.handshake cimport handshake_dial_again
from pyx.engine.core.endpoint cimport DISCONNECT_REASON_MS
from pyx.engine.core.locks cimport control_lock, control_unlock
from pyx.engine.core.types cimport FOR_PARTING, Endpoint
from pyx.includes.api cimport SKIFF_MAX_TEXT
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport getrandom
from pyx.includes.threads cimport futex_wake, now

cdef enum:
    KEPT_REASONS = 1024
    MOST_QUESTIONS = 32


cdef struct Dismissal:
    uint64_t ticket  # 0 once it has been asked for
    double time
    char reason[SKIFF_MAX_TEXT]

cdef Dismissal dismissals[KEPT_REASONS]
cdef size_t dismissed
cdef uint32_t daemon_id


cdef uint64_t parting_ticket(int socket) noexcept nogil:
    """Its upper half names this daemon, which a balancer's other replicas can so tell."""
    global daemon_id
    cdef struct_stat status
    while daemon_id == 0 and getrandom(&daemon_id, sizeof(daemon_id), 0) >= 0:
        pass
    return <uint64_t>daemon_id << 32 | <uint32_t>status.st_ino if fstat(socket, &status) == 0 else 0


cdef public void skiff_door_dismiss(int socket, const char* reason) noexcept nogil:
    global dismissed
    control_lock()
    cdef Dismissal* dismissal = &dismissals[dismissed % KEPT_REASONS]
    dismissed += 1
    dismissal.ticket, dismissal.time = parting_ticket(socket), now()
    snprintf(dismissal.reason, sizeof(dismissal.reason), "%s", reason)
    control_unlock()


cdef const char* parting_reason(uint64_t ticket) noexcept nogil:
    cdef size_t at
    if ticket >> 32 != daemon_id:
        return NULL
    for at in range(min(dismissed, <size_t>KEPT_REASONS)):
        if ticket != 0 and dismissals[at].ticket == ticket:
            dismissals[at].ticket = 0
            return dismissals[at].reason
    return ""


cdef bint expects_question() noexcept nogil:
    cdef bint expects = False
    cdef size_t at
    control_lock()
    for at in range(min(dismissed, <size_t>KEPT_REASONS)):
        expects |= (dismissals[at].ticket != 0
                    and now() < dismissals[at].time + <double>DISCONNECT_REASON_MS / 1000)
    control_unlock()
    return expects


cdef void parting_await_questions() noexcept nogil:
    cdef double since = now()
    while expects_question():
        nap(since)


cdef void parting_ask(Connection* connection) noexcept nogil:
    cdef Connection* question
    connection.questions += 1
    if (connection.questions > MOST_QUESTIONS
            or handshake_dial_again(connection, FOR_PARTING, connection.key, &question) < 0):
        parting_hear(connection, "")


cdef void parting_hear(Connection* connection, const char* reason) noexcept nogil:
    cdef Endpoint* ep = connection.endpoint
    if not atomic_get(&ep.conn.parted):
        snprintf(ep.conn.parting, sizeof(ep.conn.parting), "%s", reason)
        atomic_set(&ep.conn.parted, True)
        futex_wake(&ep.conn.parted)
