from pyx.includes.linux cimport pollfd
from pyx.includes.transport_api cimport InlineRequestHandler, skiff_link_setup
from transports.common.channel cimport RX_DEPTH, Channel
from transports.common.event_fd cimport EventFd
from transports.fabric.libfabric cimport (
    fi_addr_t, fi_context2, fi_info, fid_av, fid_cq, fid_domain, fid_ep, fid_fabric, fid_mr,
    fid_wait,
)

cdef enum:
    TX_DEPTH = 2 * RX_DEPTH  # a send may complete long after the peer has read it

# A posted send or receive. Its completion's op_context points here.
cdef struct Operation:
    fi_context2 context
    char* buffer  # NULL for a send
    size_t length  # of a send
    Operation* next

cdef struct Link:
    Channel channel
    EventFd event_fd
    fid_fabric* fabric
    fid_domain* domain
    fid_av* av
    fid_wait* wait_set
    fid_cq* cq
    fid_mr* mr
    fid_ep* ep
    void* mr_desc
    fi_addr_t peer
    int wait_descriptor
    bint can_sleep
    int spurious_wakeups  # in a row; -1 just after a completion
    size_t bytes_in_flight
    size_t max_in_flight
    Operation* free_sends
    Operation* unposted_receives
    Operation sends[TX_DEPTH]
    Operation receives[RX_DEPTH]

# Writes our address, and returns its length.
cdef extern int link_open(Link** out, const skiff_link_setup* setup, fi_info* info,
                          void* address) noexcept nogil
cdef extern int link_join(void* link, const void* address, size_t length) noexcept nogil
cdef extern int link_establish(void* link, pollfd* wait) noexcept nogil
cdef extern int link_progress(void* link, InlineRequestHandler run, void* context) noexcept nogil
cdef extern int link_arm(void* link, unsigned wake, pollfd* wait) noexcept nogil
cdef extern void link_close(void* link) noexcept nogil
