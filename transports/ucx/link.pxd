from libc.stdint cimport uint64_t

from pyx.linux cimport pollfd
from transports.common.channel cimport Channel
from transports.common.waker cimport Waker
from transports.contract cimport ErrandRunner, skiff_link_setup
from transports.ucx.ucp cimport ucp_context, ucp_ep, ucp_rkey, ucp_worker, ucs_status_t

# One of the peer's regions.
cdef struct Remote:
    uint64_t address
    ucp_rkey* key
    Remote* next
    Remote** place  # what points to it

cdef struct Link:
    Channel channel
    Waker waker
    ucp_context* context
    ucp_worker* worker
    ucp_ep* ep
    int refusals  # how often in a row UCX would not sleep, and then did nothing

    void* registry
    Remote* remotes
    uint64_t started
    uint64_t landed
    int requests
    bint unflushed

# Writes our worker's address, and returns its length.
cdef extern int link_open(Link** out, const skiff_link_setup* setup, void* address) noexcept nogil
cdef extern int link_join(void* link, const void* address, size_t length) noexcept nogil
cdef extern int link_establish(void* link, pollfd* wait) noexcept nogil
cdef extern int link_progress(void* link, ErrandRunner run, void* context) noexcept nogil
cdef extern int link_arm(void* link, unsigned wake, pollfd* wait) noexcept nogil
cdef extern int link_break(Link* link, const char* what, ucs_status_t status) noexcept nogil
cdef extern void link_abort(void* link) noexcept nogil
cdef extern void link_close(void* link) noexcept nogil
