from libc.stdint cimport uint32_t, uint64_t
from posix.uio cimport iovec

from pyx.includes.transport_api cimport skiff_reach, skiff_region

cdef extern int region_register(void* link, const skiff_region* region, void* key) noexcept nogil
cdef extern int rkey_unpack(void* link, const void* key, size_t key_length, uint64_t length,
                            uint32_t access, skiff_reach* unpacked) noexcept nogil
cdef extern void rkey_release(void* link, void* mapped, uint64_t native,
                              uint64_t length) noexcept nogil
cdef extern ssize_t rma_put(void* link, uint64_t native, const iovec* local, int local_count,
                            iovec* remote, int remote_count) noexcept nogil
cdef extern ssize_t rma_get(void* link, uint64_t native, const iovec* local, int local_count,
                            iovec* remote, int remote_count) noexcept nogil
