from libc.stdint cimport int64_t

from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport Chunk, Endpoint, EndpointState, Watcher
from pyx.includes.api cimport skiff_settings
from pyx.includes.atomic cimport atomic_add

cdef enum:
    CLOSE_GRACE = 1  # seconds that closing gives a peer for what should take a moment
    # How long a client waits for a disconnect reason, and a closing daemon for the request for one.
    DISCONNECT_REASON_MS = 500

# Set up and free core's fields, while no other thread can reach the endpoint.
cdef extern int endpoint_init(Endpoint* ep, const skiff_settings* settings) noexcept nogil
cdef extern void endpoint_clear(Endpoint* ep) noexcept nogil

# These need the endpoint's lock. endpoint_state gives the bits that skiff_state returns.
cdef extern void endpoint_advance(Endpoint* ep, EndpointState state) noexcept nogil
cdef extern void endpoint_set_error(Endpoint* ep, int code) noexcept nogil
cdef extern void endpoint_watch(Endpoint* ep, Watcher* watcher) noexcept nogil
cdef extern unsigned endpoint_state(const Endpoint* ep) noexcept nogil

# 0 if it is open. Otherwise it sets this thread's last error, and returns that.
cdef extern int endpoint_error(const Endpoint* ep) noexcept nogil

# These set this thread's last error and return it. They need no lock.
cdef extern int protocol_error(const char* what) noexcept nogil
cdef extern int fail_cancelled() noexcept nogil


cdef inline bint mailbox_can_recv(const Endpoint* ep) noexcept nogil:
    cdef const Chunk* chunk = ep.mailbox.head
    return chunk != NULL and (chunk.filled > chunk.taken or chunk.length == 0)


cdef inline void endpoint_changed(Endpoint* ep) noexcept nogil:
    """Its sleepers and watchers are woken when it is unlocked."""
    check_locked(ep)
    ep.changed = True


cdef inline void peer_bytes_add(Endpoint* ep, int64_t bytes) noexcept nogil:
    """Counts memory that the peer has made us keep. It needs no lock."""
    atomic_add(&ep.peer_bytes, bytes)
