"""Flushes the endpoints that are still open when the process exits, and reports what is lost.

They stay open, so that threads that are blocked on them do not wake in a dying process. The first
flush comes before the exit handlers of the libraries that the links need. A later handler that
posts is followed by another flush, and a last one covers what other threads have posted.
"""
from libc.errno cimport EBADF, ETIMEDOUT
from libc.math cimport INFINITY
from libc.stdlib cimport atexit, calloc, free
from libc.string cimport memset
from posix.unistd cimport STDERR_FILENO

from pyx.base.system cimport sleep_with_backoff
from pyx.engine.core.endpoint cimport CLOSE_GRACE
from pyx.engine.core.locks cimport endpoint_lock_timed, endpoint_unlock, locks_forget
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold_unless_freed
from pyx.engine.submit.flush cimport flush_step
from pyx.includes.api cimport SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_RECV, skiff_endpoint
from pyx.includes.atomic cimport atomic_get, atomic_replace
from pyx.includes.closing_api cimport Closing
from pyx.includes.linux cimport (
    POLLOUT, dprintf, poll, pollfd, pthread_atfork, pthread_mutex_lock, pthread_mutex_t,
    pthread_mutex_unlock, pthread_once, pthread_once_t,
)
from pyx.includes.startup cimport at_unload
from pyx.includes.threads cimport now


cdef extern from * nogil:
    """
    static __thread int posts_need_flush;
    """
    int posts_need_flush  # this thread is exiting, and has no flush ahead of its next handler

# Bits of an endpoint's exit_state.
cdef enum:
    EXITING = 1
    FLUSHED = 2  # and nothing has been posted since
    GIVEN_UP = 4
    REPORTED = 8

cdef struct Flush:
    Flush* next
    Endpoint* endpoint
    Closing closing

cdef pthread_once_t installed
cdef pthread_mutex_t lock
cdef Endpoint* open_endpoints  # newest first; the list holds no references
cdef bint has_begun


cdef unsigned change_state(Endpoint* ep, unsigned added, unsigned removed) noexcept nogil:
    """Returns the state before."""
    cdef unsigned state = atomic_get(&ep.submit.exit_state)
    while not atomic_replace(&ep.submit.exit_state, state, state & ~removed | added):
        state = atomic_get(&ep.submit.exit_state)
    return state


cdef public bint skiff_can_write_stderr() noexcept nogil:
    """A broken pipe would raise SIGPIPE."""
    cdef pollfd output = pollfd(STDERR_FILENO, POLLOUT, 0)
    return poll(&output, 1, 0) <= 0 or output.revents == POLLOUT


cdef void report_loss(Endpoint* ep, const char* reason) noexcept nogil:
    if change_state(ep, REPORTED, 0) & REPORTED or not skiff_can_write_stderr():
        return
    dprintf(STDERR_FILENO, "skiff: an endpoint was left open, and what was posted or sent to %s "
            "may not have arrived: %s\n", ep.conn.peer_address, reason)


cdef public void skiff_report_loss(skiff_endpoint* endpoint, const char* reason) noexcept nogil:
    report_loss(<Endpoint*>endpoint, reason)


cdef Flush* list_flushes() noexcept nogil:
    """Makes a Flush for each open endpoint that has not been flushed since its last post."""
    global has_begun
    cdef Flush* first = NULL
    cdef Flush* flush
    pthread_mutex_lock(&lock)
    cdef Endpoint* ep = open_endpoints
    has_begun = True
    while ep != NULL:
        if not change_state(ep, EXITING | FLUSHED, 0) & (FLUSHED | GIVEN_UP):
            flush = <Flush*>calloc(1, sizeof(Flush))
            if flush == NULL:
                report_loss(ep, "out of memory")
            elif endpoint_hold_unless_freed(ep):
                flush.endpoint, flush.closing.deadline, flush.closing.implicit = ep, INFINITY, True
                flush.next, first = first, flush
            else:
                free(flush)
        ep = ep.submit.next_open
    pthread_mutex_unlock(&lock)
    return first


cdef bint can_lock(Endpoint* ep) noexcept nogil:
    """False if a signal handler has called exit while the interrupted call holds the lock."""
    cdef double deadline = now() + CLOSE_GRACE
    while now() < deadline:
        if endpoint_lock_timed(ep):
            endpoint_unlock(ep)
            return True
    return False


cdef bint advance_flush(Flush* flush) noexcept nogil:
    """Takes one step, and says whether the flush needs another."""
    cdef Endpoint* ep = flush.endpoint
    if flush.closing.since == 0 and not can_lock(ep):
        if ep.ops.posted > 1 or ep.initiator.needs_round_trip:  # the interrupted call counts as one
            report_loss(ep, "the process exited in the middle of a call")
        change_state(ep, GIVEN_UP, 0)
        return False
    if flush_step(ep, &flush.closing) > 0:
        return True
    if flush.closing.result < 0:
        report_loss(ep, flush.closing.reason)
    if flush.closing.result == -ETIMEDOUT:  # once is long enough to wait
        change_state(ep, GIVEN_UP, 0)
    return False


cdef void flush_all() noexcept nogil:
    """Flushes them side by side, so that several frozen peers take no longer than one."""
    locks_forget()
    cdef Flush* first = list_flushes()
    cdef Flush** link
    cdef Flush* flush
    cdef double began = now()
    while first != NULL:
        link = &first
        while link[0] != NULL:
            flush = link[0]
            if advance_flush(flush):
                link = &flush.next
                continue
            link[0] = flush.next
            endpoint_drop(flush.endpoint)
            free(flush)
        sleep_with_backoff(began)


cdef public void skiff_flush_all() noexcept nogil:
    """Also reports the failures that the program has not seen."""
    flush_all()
    pthread_mutex_lock(&lock)
    cdef Endpoint* ep = open_endpoints
    cdef int error
    while ep != NULL:
        error = atomic_get(&ep.error)
        if atomic_get(&ep.ops.unseen_failures) > 0 and error != EBADF:
            report_loss(ep, &ep.reason[0] if error else <char*>"a posted transfer was refused")
        ep = ep.submit.next_open
    pthread_mutex_unlock(&lock)


cdef void flush_in_handler() noexcept nogil:
    flush_all()
    (&posts_need_flush)[0] = True


cdef at_unload flush_finally() noexcept nogil:
    """Only now is it certain that no exit handler will wait for a request that has failed."""
    if open_endpoints != NULL:  # or else a fork may have left the lock taken
        skiff_flush_all()


cdef void exit_note_post(Endpoint* ep, unsigned kind) noexcept nogil:
    """Something is being posted during exit, so the endpoint needs another flush."""
    if kind in (SKIFF_RECV, SKIFF_FENCE, SKIFF_FENCE_PEER):
        return
    change_state(ep, 0, FLUSHED)
    # A handler that is registered during exit runs next. Other threads could keep that up for ever.
    if posts_need_flush:
        (&posts_need_flush)[0] = atexit(flush_in_handler) != 0


cdef void after_fork_in_child() noexcept nogil:
    global open_endpoints
    memset(&lock, 0, sizeof(lock))
    open_endpoints = NULL


cdef void install() noexcept nogil:
    # This late, so that it runs before the handlers of OpenSSL and of the transport's library.
    atexit(flush_in_handler)
    pthread_atfork(NULL, NULL, after_fork_in_child)


cdef void exit_register(Endpoint* ep) noexcept nogil:
    global open_endpoints
    pthread_once(&installed, install)
    pthread_mutex_lock(&lock)
    if has_begun:
        change_state(ep, EXITING, 0)
    ep.submit.next_open, ep.submit.previous_link = open_endpoints, &open_endpoints
    if open_endpoints != NULL:
        open_endpoints.submit.previous_link = &ep.submit.next_open
    open_endpoints = ep
    pthread_mutex_unlock(&lock)


cdef void exit_deregister(Endpoint* ep) noexcept nogil:
    pthread_mutex_lock(&lock)
    if ep.submit.previous_link != NULL:
        ep.submit.previous_link[0] = ep.submit.next_open
        if ep.submit.next_open != NULL:
            ep.submit.next_open.submit.previous_link = ep.submit.previous_link
    pthread_mutex_unlock(&lock)
