from libc.stdint cimport uint64_t

from pyx.includes.linux cimport pollfd, sockaddr_storage
from transports.common.channel cimport Channel
from transports.common.event_fd cimport Waker
from transports.contract cimport ErrandRunner, skiff_link_setup
from transports.ucx.ucp cimport Library, ucp_context, ucp_ep, ucp_rkey, ucp_worker, ucs_status_t

cdef enum:
    BOOT_ID = 40

cdef struct Whereabouts:
    char boot_id[BOOT_ID]
    uint64_t network_namespace

# One of the peer's regions.
cdef struct Remote:
    uint64_t address
    ucp_rkey* key
    Remote* next
    Remote** place  # what points to it

cdef struct Link:
    Channel channel
    Waker waker
    sockaddr_storage local
    bint automatic
    Whereabouts here
    bint has_rdma_device
    bint peer_socket_is_ours
    bint other_user  # the peer is on this host, and is not known to be our user
    Library* ucx
    ucp_context* context
    ucp_worker* worker
    ucp_ep* ep
    int refusals  # how often in a row UCX would not sleep, and then did nothing

    bint has_rma
    void* registry
    Remote* remotes
    uint64_t started
    uint64_t landed
    int requests
    uint64_t completed  # requests
    bint unflushed

cdef extern int link_new(const skiff_link_setup* setup, Link** out) noexcept nogil
cdef extern int link_start(Link* link, Library* ucx, unsigned means) noexcept nogil
# Returns the address's length.
cdef extern int link_write_address(Link* link, void* out, size_t capacity) noexcept nogil
cdef extern int link_reach(Link* link, const void* address) noexcept nogil
cdef extern int link_progress(void* link, ErrandRunner run, void* context) noexcept nogil
cdef extern int link_arm(void* link, unsigned wake, pollfd* wait) noexcept nogil
cdef extern int link_break(Link* link, const char* what, ucs_status_t status) noexcept nogil
cdef extern void link_abort(void* link) noexcept nogil
cdef extern void link_close(void* link) noexcept nogil
