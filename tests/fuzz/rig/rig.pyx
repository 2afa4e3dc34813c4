"""A fake transport that feeds an endpoint a fuzzer's bytes. Only a build with SKIFF_FUZZ has it."""
from libc.errno cimport ECONNRESET
from libc.stdlib cimport abort
from libc.string cimport memcpy
from posix.uio cimport iovec

from pyx.base.errors cimport fail
from pyx.engine.connection.accept_queue cimport listener_attach
from pyx.engine.connection.lifecycle cimport endpoint_link, endpoint_new
from pyx.engine.connection.params cimport params_of
from pyx.engine.core.locks cimport control_lock, control_unlock, endpoint_lock, endpoint_unlock
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold, listener_hold
from pyx.engine.core.types cimport ENDPOINT_RELEASED, Endpoint, Listener
from pyx.engine.progress.progress cimport drain_and_release, fail_link
from pyx.includes.api cimport skiff_accept, skiff_endpoint, skiff_listener
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport eventfd, pollfd, sched_yield
from pyx.includes.threads cimport now
from pyx.includes.transport_api cimport skiff_transport

cdef enum:
    CREDIT = 1 << 20
    MAX_SENT = 256 << 10  # then the peer stops reading

cdef const double FEED_TIMEOUT = 0.02  # seconds, after which unread input is dropped
# seconds, after which an endpoint that is not released has hung
cdef const double HANG_TIMEOUT = 20

cdef struct Script:
    const char* bytes
    size_t left, step, sent
    bint ended
    int descriptor

cdef Script script
cdef skiff_transport table
cdef char sink[MAX_SENT]


cdef ssize_t script_recv(void* link, const iovec* pieces, int count) noexcept nogil:
    cdef size_t length = min(script.left, script.step, pieces.iov_len)
    if length == 0:
        return fail(ECONNRESET, "the script has ended") if script.ended else 0
    memcpy(pieces.iov_base, script.bytes, length)
    script.bytes, script.left = script.bytes + length, script.left - length
    return length


cdef ssize_t script_send(void* link, const iovec* pieces, int count, unsigned flags) noexcept nogil:
    """Copies every byte, for the sanitizer to see."""
    cdef size_t before = script.sent, length
    cdef int at
    for at in range(count):
        length = min(pieces[at].iov_len, MAX_SENT - script.sent)
        if length > 0:
            memcpy(&sink[script.sent], pieces[at].iov_base, length)
        script.sent += length
    return script.sent - before


cdef int arm(void* link, unsigned wake, pollfd* wait) noexcept nogil:
    wait.fd, wait.events = script.descriptor, 0
    return 0


cdef void close(void* link) noexcept nogil:
    pass


cdef public skiff_endpoint* skiff_fuzz_open(skiff_listener* handle) noexcept nogil:
    """Opens one endpoint at a time. The caller closes it, and calls skiff_fuzz_end."""
    global script
    cdef Listener* listener = <Listener*>handle
    cdef skiff_endpoint* accepted = NULL
    script = Script(NULL, 0, 0, 0, False, script.descriptor or eventfd(0, 0))
    table.frames_name, table.send, table.recv = "script", script_send, script_recv
    table.arm, table.close = arm, close
    control_lock()
    cdef Endpoint* ep = endpoint_new(params_of(listener.connection).settings)
    control_unlock()
    ep.conn.listener = listener_hold(listener)
    endpoint_link(endpoint_hold(ep), &table, &script, CREDIT)
    listener_attach(listener, ep)
    skiff_accept(handle, 0, &accepted)
    return accepted


cdef bint is_busy(const Endpoint* ep, bint for_reader) noexcept nogil:
    return not ep.error and (script.left > 0 or ep.run.is_blocking
                             or (for_reader and ep.mailbox.head != NULL))


cdef public void skiff_fuzz_feed(skiff_endpoint* endpoint, const char* bytes, size_t length,
                                 size_t step, bint for_reader) noexcept nogil:
    """Delivers `step` bytes at a time. With `for_reader`, it also waits until another thread has
    received each message."""
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef double deadline = now() + FEED_TIMEOUT
    endpoint_lock(ep)
    script.bytes, script.left, script.step = bytes, length, step
    drain_and_release(ep)
    while is_busy(ep, for_reader) and now() < deadline:
        endpoint_unlock(ep)
        if ep.progress.has_blocking_thread or script.left == 0:
            sched_yield()
        endpoint_lock(ep)
        drain_and_release(ep)
    script.ended |= script.left > 0
    script.left = 0
    endpoint_unlock(ep)


cdef public void skiff_fuzz_hang_up(skiff_endpoint* endpoint) noexcept nogil:
    """Acts as if the handshake's socket had ended ahead of the last bytes."""
    atomic_set(&(<Endpoint*>endpoint).hangup, ECONNRESET)


cdef public void skiff_fuzz_end(skiff_endpoint* endpoint) noexcept nogil:
    """Ends the peer, and aborts unless the endpoint then releases everything."""
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef double deadline = now() + HANG_TIMEOUT
    while atomic_get(&ep.state) != ENDPOINT_RELEASED:
        endpoint_lock(ep)
        script.ended = True
        if not ep.error:
            fail(ECONNRESET, "the script has ended")
            fail_link(ep, -ECONNRESET)
        endpoint_unlock(ep)
        if now() > deadline:
            abort()
        sched_yield()
    endpoint_drop(ep)


cdef public const char* skiff_fuzz_sent(size_t* length) noexcept nogil:
    length[0] = script.sent
    return sink
