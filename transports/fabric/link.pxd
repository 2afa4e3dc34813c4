from pyx.includes.linux cimport pollfd
from transports.common.channel cimport RECEIVES, Channel
from transports.common.event_fd cimport Waker
from transports.contract cimport ErrandRunner, skiff_link_setup
from transports.fabric.libfabric cimport (
    fi_addr_t, fi_context2, fi_info, fid_av, fid_cq, fid_domain, fid_ep, fid_fabric, fid_mr,
    fid_wait,
)

cdef enum:
    SENDS = 2 * RECEIVES  # a send may complete long after the peer has read it

# A send or a receive that libfabric holds. Its completion points here.
cdef struct Operation:
    fi_context2 context
    char* buffer  # NULL for a send
    size_t length  # of a send
    Operation* next

cdef struct Link:
    Channel channel
    Waker waker
    fid_fabric* fabric
    fid_domain* domain
    fid_av* av
    fid_wait* wait_set
    fid_cq* cq
    fid_mr* mr
    fid_ep* ep
    void* descriptor
    fi_addr_t peer
    int wait_descriptor
    bint can_sleep
    int false_alarms  # in a row; -1 just after a completion
    size_t bytes_under_way
    size_t window
    Operation* free_sends
    Operation* unposted_receives
    Operation sends[SENDS]
    Operation receives[RECEIVES]

# Writes our address, and returns its length.
cdef extern int link_open(Link** out, const skiff_link_setup* setup, fi_info* info,
                          void* address) noexcept nogil
cdef extern int link_join(void* link, const void* address, size_t length) noexcept nogil
cdef extern int link_establish(void* link, pollfd* wait) noexcept nogil
cdef extern int link_progress(void* link, ErrandRunner run, void* context) noexcept nogil
cdef extern int link_arm(void* link, unsigned wake, pollfd* wait) noexcept nogil
cdef extern void link_close(void* link) noexcept nogil
