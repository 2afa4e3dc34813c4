"""Serves other processes of this host: lets them in, and carries out their calls on our epds."""
from libc.errno cimport ECONNRESET, ENOMEM
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset
from posix.mman cimport PROT_READ, PROT_WRITE
from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec
from posix.unistd cimport close

from forwarder.scif.abi cimport SCIF_PROT_WRITE, SCIF_RMA_SYNC
from forwarder.scif.api.dispatch cimport carry_out
from forwarder.scif.api.mmap_server cimport lend_windows
from forwarder.scif.common.stream cimport (
    Wire, wire_flush, wire_get, wire_init, wire_put, wire_put_file, wire_put_reply,
)
from forwarder.scif.core.endpoint cimport RELAYED, Endpoint, endpoint_release, turn_for
from forwarder.scif.core.table cimport table_close, table_find, table_lock, table_unlock
from forwarder.scif.memory.page_export cimport pages_receive
from forwarder.scif.memory.pages cimport Pages, pages_unpin
from forwarder.scif.request cimport (
    ACCEPT, BORROW, CHAINED, HASTY, IN_TURN, OPEN, PIECE, PINNED, PLAIN, READ, RECV, REGISTER,
    SCALED, SEND, WRITE, Order, Reply, brings_bytes, bytes_in_reply,
)
from pyx.includes.linux cimport (
    MSG_NOSIGNAL, POLLIN, SHUT_RDWR, poll, pollfd, pthread_mutex_t, pthread_mutex_timedlock,
    pthread_mutex_unlock, send, shutdown,
)
from pyx.includes.passing cimport take_descriptors
from pyx.includes.threads cimport thread_spawn

cdef enum:
    INTRODUCTION_MILLISECONDS = 30000
    REFUSAL_MILLISECONDS = 100
    TURN_NANOSECONDS = 100_000_000
    SECOND = 1_000_000_000

cdef struct Visit:
    Visit* next  # this and the descriptors under the table's lock
    int epd, accepted
    Endpoint* endpoint
    pthread_mutex_t* turn  # NULL until it has one
    Wire wire
    char stage[PIECE]

cdef Visit* visits


cdef int64_t register_theirs(Visit* visit, Order* order) noexcept nogil:
    cdef Pages* pages = NULL
    cdef int64_t result = pages_receive(
        &visit.wire, order.length, PROT_READ | (PROT_WRITE if order.op & SCIF_PROT_WRITE else 0),
        &pages)
    if result < 0:
        return result
    order.traits, order.local = PINNED, <uintptr_t>pages
    result = carry_out(visit.epd, order)
    if order.traits & PINNED:
        pages_unpin(pages)
    return result


cdef void let_go(int* descriptor) noexcept nogil:
    cdef Endpoint* endpoint
    table_lock()
    cdef int epd = descriptor[0]
    descriptor[0] = -1
    table_unlock()
    if epd >= 0 and table_find(epd, True, &endpoint) == 0:
        table_close(endpoint, epd)
    elif epd >= 0:
        close(epd)


cdef bint has_turn(Visit* visit, const Order* order) noexcept nogil:
    """It keeps the turn until it leaves. One that waits for it asks again, if it still lives."""
    cdef pthread_mutex_t* turn = turn_for(visit.endpoint, order)
    cdef timespec until
    if visit.turn == NULL:
        clock_gettime(CLOCK_REALTIME, &until)
        until.tv_nsec += TURN_NANOSECONDS if order.flags else 0
        until = timespec(until.tv_sec + until.tv_nsec // SECOND, until.tv_nsec % SECOND)
        visit.turn = turn if pthread_mutex_timedlock(turn, &until) == 0 else NULL
    return visit.turn == turn


cdef int64_t serve(Visit* visit, Order* order, int64_t previous) noexcept nogil:
    cdef bint skipped = order.traits & CHAINED and previous < 0
    if order.verb in (SEND, RECV) and not has_turn(visit, order):
        skipped, previous = True, 0
    order.traits = order.traits & (PLAIN | SCALED) | HASTY | IN_TURN
    if order.verb in (ACCEPT, SEND, RECV):
        order.flags = 0
    if order.verb in (SEND, RECV) or order.traits & PLAIN:
        visit.wire.broken |= order.length > PIECE
        order.local = <uintptr_t>&visit.stage[0]
        order.flags |= SCIF_RMA_SYNC if order.verb in (READ, WRITE) else 0
        if not wire_get(&visit.wire, visit.stage, order.length if brings_bytes(order) else 0):
            return -ECONNRESET
    if skipped:
        return previous
    return register_theirs(visit, order) if order.verb == REGISTER else carry_out(visit.epd, order)


cdef void serve_calls(Visit* visit) noexcept nogil:
    cdef Order order
    cdef int64_t result = 0
    while wire_get(&visit.wire, &order, sizeof(order)):
        result = serve(visit, &order, result)
        wire_put_reply(&visit.wire, &order, result)
        if order.traits & PLAIN:
            wire_put(&visit.wire, visit.stage, bytes_in_reply(&order, result))
        if order.verb == ACCEPT and result == 0:
            visit.accepted = order.values[1]
            wire_put_file(&visit.wire, "", 1, visit.accepted)
            let_go(&visit.accepted)
    if visit.turn != NULL:
        pthread_mutex_unlock(visit.turn)


cdef bint take_introduction(Visit* visit, Order* order) noexcept nogil:
    cdef pollfd entry = pollfd(visit.wire.socket, POLLIN, 0)
    if poll(&entry, 1, INTRODUCTION_MILLISECONDS) != 1:
        return False
    table_lock()  # a child must not inherit the epd unnoticed. It has come, so this is quick
    cdef ssize_t length = take_descriptors(entry.fd, order, sizeof(Order), &visit.epd, 1)
    table_unlock()
    return length == sizeof(Order)


cdef void visit_end(Visit* visit) noexcept nogil:
    cdef Visit** link = &visits
    let_go(&visit.epd)
    wire_flush(&visit.wire)
    shutdown(visit.wire.socket, SHUT_RDWR)
    table_lock()
    while link[0] != visit:
        link = &link[0].next
    link[0] = visit.next
    close(visit.wire.socket)
    table_unlock()
    free(visit)


cdef void* host(void* visitor) noexcept nogil:
    cdef Visit* visit = <Visit*>visitor
    cdef Order order
    cdef bint introduced = take_introduction(visit, &order)
    if introduced and order.verb == BORROW:
        lend_windows(&visit.wire, &order)
    elif introduced and order.verb == OPEN and table_find(visit.epd, True, &visit.endpoint) == 0:
        if visit.endpoint.way != RELAYED:
            serve_calls(visit)
        endpoint_release(visit.endpoint)
    visit_end(visit)
    return NULL


cdef void turn_away(int socket) noexcept nogil:
    cdef pollfd entry = pollfd(socket, POLLIN, 0)
    cdef Reply reply
    memset(&reply, 0, sizeof(reply))
    reply.result = -ENOMEM
    poll(&entry, 1, REFUSAL_MILLISECONDS)  # it reads a reply only if its order could be sent
    send(socket, &reply, sizeof(reply), MSG_NOSIGNAL)


cdef void visit_start(int socket) noexcept nogil:
    global visits
    cdef Visit* visit = <Visit*>malloc(sizeof(Visit))
    if visit == NULL:
        turn_away(socket)
        close(socket)
        return
    wire_init(&visit.wire, NULL, socket)
    visit.epd = visit.accepted = -1
    visit.turn = NULL
    table_lock()
    visit.next, visits = visits, visit
    table_unlock()
    if thread_spawn("scif-visit", host, visit) < 0:
        turn_away(socket)
        visit_end(visit)


cdef void visits_after_fork() noexcept nogil:
    global visits
    while visits != NULL:
        close(visits.wire.socket)
        close(visits.epd)
        close(visits.accepted)
        visits = visits.next
