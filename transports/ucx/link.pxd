# The state of a UCX link.
from libc.stdint cimport uint64_t

from pyx.includes.linux cimport pollfd, sockaddr_storage
from pyx.includes.transport_api cimport InlineRequestHandler, skiff_link_setup
from transports.common.channel cimport Channel
from transports.common.event_fd cimport EventFd
from transports.ucx.ucp cimport Library, ucp_context, ucp_ep, ucp_rkey, ucp_worker, ucs_status_t

cdef enum:
    BOOT_ID_SIZE = 40

cdef struct Location:
    char boot_id[BOOT_ID_SIZE]
    uint64_t network_namespace

# The unpacked rkey of one of the peer's regions, in the link's list.
cdef struct Rkey:
    uint64_t address
    ucp_rkey* key
    Rkey* next
    Rkey** previous  # the pointer in the list that points here

cdef struct Link:
    Channel channel
    EventFd event_fd
    sockaddr_storage local
    bint automatic
    Location location
    bint has_rdma_device
    bint peer_socket_is_ours
    bint other_user  # the peer is on this host, and is not known to be our user
    Library* ucx
    ucp_context* context
    ucp_worker* worker
    ucp_ep* ep

    bint has_rma
    void* mr_table
    Rkey* rkeys
    uint64_t started  # these two count bytes
    uint64_t landed
    int requests  # in flight
    uint64_t completed  # requests
    bint unflushed

cdef extern int link_new(const skiff_link_setup* setup, Link** out) noexcept nogil
cdef extern int link_start(Link* link, Library* ucx, unsigned caps) noexcept nogil
# Returns the address's length.
cdef extern int link_write_address(Link* link, void* out, size_t capacity) noexcept nogil
cdef extern int link_connect(Link* link, const void* address) noexcept nogil
cdef extern int link_progress(void* link, InlineRequestHandler run, void* context) noexcept nogil
cdef extern int link_arm(void* link, unsigned wake, pollfd* wait) noexcept nogil
cdef extern int link_fail(Link* link, const char* what, ucs_status_t status) noexcept nogil
cdef extern void link_abort(void* link) noexcept nogil
cdef extern void link_close(void* link) noexcept nogil
