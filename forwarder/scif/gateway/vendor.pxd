from libc.stdint cimport uint16_t, uint64_t
from posix.types cimport off_t

from forwarder.scif.abi cimport scif_pollepd, scif_portID


ctypedef int (*Message)(int epd, void* data, int length, int flags) noexcept nogil
ctypedef int (*Transfer)(int epd, off_t local, size_t length, off_t remote,
                         int flags) noexcept nogil
ctypedef int (*VaddrTransfer)(int epd, void* local, size_t length, off_t remote,
                              int flags) noexcept nogil

# The calls of the library that reaches the card.
cdef struct Vendor:
    int (*open)() noexcept nogil
    int (*close)(int epd) noexcept nogil
    int (*bind)(int epd, uint16_t port) noexcept nogil
    int (*listen)(int epd, int backlog) noexcept nogil
    int (*connect)(int epd, scif_portID* target) noexcept nogil
    int (*accept)(int epd, scif_portID* peer, int* accepted, int flags) noexcept nogil
    Message send, recv
    off_t (*add_window)(int epd, void* address, size_t length, off_t offset, int protection,
                        int flags) noexcept nogil
    int (*unregister)(int epd, off_t offset, size_t length) noexcept nogil
    Transfer readfrom, writeto
    VaddrTransfer vreadfrom, vwriteto
    int (*fence_mark)(int epd, int flags, int* mark) noexcept nogil
    int (*fence_wait)(int epd, int mark) noexcept nogil
    int (*fence_signal)(int epd, off_t local, uint64_t local_value, off_t remote,
                        uint64_t remote_value, int flags) noexcept nogil
    int (*get_nodeIDs)(uint16_t* nodes, int length, uint16_t* own) noexcept nogil
    int (*poll)(scif_pollepd* entries, unsigned count, long milliseconds) noexcept nogil

cdef extern const Vendor* vendor() noexcept nogil
