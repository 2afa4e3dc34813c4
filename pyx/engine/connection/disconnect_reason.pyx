"""How a daemon's client learns why its worker has ended.

The daemon cannot write to the client's socket, whose stream and keys are the worker's. So it keeps
the reason, and a client whose socket has ended connects again to ask.
"""
from libc.errno cimport ECONNRESET, EINTR
from libc.stdint cimport uint32_t
from libc.stdio cimport snprintf
from posix.stat cimport fstat, struct_stat

from pyx.base.errors cimport fail
from pyx.base.system cimport nap
from pyx.engine.connection.control cimport control_lock, control_notify, control_unlock
from pyx.engine.connection.handshake cimport handshake_dial_again
from pyx.engine.connection.types cimport FOR_PARTING
from pyx.includes.api cimport SKIFF_MAX_TEXT
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport getrandom
from pyx.includes.threads cimport futex_wait, futex_wake, now

cdef enum:
    KEPT_REASONS = 1024
    MOST_QUESTIONS = 32

# How long a client waits for the answer, and a daemon that is closing for the question.
cdef const double PATIENCE = 0.5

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
        expects |= dismissals[at].ticket != 0 and now() < dismissals[at].time + PATIENCE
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
    if not atomic_get(&ep.parted):
        snprintf(ep.parting, sizeof(ep.parting), "%s", reason)
        atomic_set(&ep.parted, True)
        futex_wake(&ep.parted)


cdef int fail_peer_gone(Endpoint* ep) noexcept nogil:
    cdef double limit = now() + PATIENCE
    cdef const char* or_else = ""
    if ep.outflow.striping.error == ECONNRESET or ep.arrival.striping.error == ECONNRESET:
        or_else = ", or a firewall has reset one of its streams"
    if ep.workspace[0] == 0:
        return fail(ECONNRESET, "the peer at %s has closed the connection or died%s",
                    ep.peer_address, or_else)
    control_notify()  # so that it watches for the socket's end
    while not ep.error and futex_wait(&ep.parted, 0, limit) == -EINTR:
        pass
    if atomic_get(&ep.parted) and ep.parting[0] != 0:
        return fail(ECONNRESET, "the daemon at %s has closed the connection: %s", ep.peer_address,
                    ep.parting)
    return fail(ECONNRESET, "the daemon at %s has closed the connection or died%s", ep.peer_address,
                or_else)
