from libc.stdint cimport uint32_t, uint64_t

from pyx.includes.transport_api cimport skiff_access, skiff_reach, skiff_region
from transports.rdma.link cimport Link

cdef extern int region_register(void* link, const skiff_region* region, void* key) noexcept nogil
cdef extern void region_deregister(void* link, const skiff_region* region) noexcept nogil
cdef extern int rkey_unpack(void* link, const void* key, size_t key_length, uint64_t length,
                            uint32_t access, skiff_reach* unpacked) noexcept nogil
cdef extern void rkey_release(void* link, void* mapped, uint64_t native,
                              uint64_t length) noexcept nogil
cdef extern ssize_t rma_start(void* link, const skiff_access* access) noexcept nogil
cdef extern uint64_t rma_landed(void* link) noexcept nogil
# Ends the registrations that only the first `retired` entries of the send queue used.
cdef extern void rma_unpin(Link* link, uint64_t retired) noexcept nogil
cdef extern void rma_deregister_all(Link* link) noexcept nogil
