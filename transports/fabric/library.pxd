from libc.stdint cimport uint32_t, uint64_t

from transports.fabric.libfabric cimport fi_fabric_attr, fi_info, fid_fabric

# libfabric's exported functions.
cdef struct Library:
    uint32_t (*version)() noexcept nogil
    const char* (*strerror)(int code) noexcept nogil
    fi_info* (*dupinfo)(const fi_info* info) noexcept nogil
    void (*freeinfo)(fi_info* info) noexcept nogil
    int (*getinfo)(uint32_t version, const char* node, const char* service, uint64_t flags,
                   const fi_info* hints, fi_info** found) noexcept nogil
    int (*fabric)(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) noexcept nogil

cdef extern const Library* library() noexcept nogil
cdef extern int library_load() noexcept nogil
# Calls fi_getinfo for FI_EP_RDM on that provider, at the IP address `source` unless it is NULL.
cdef extern int library_find(const char* provider, const char* source,
                             fi_info** found) noexcept nogil

cdef enum:
    SLOT_SIZE = 32 << 10  # the longest message
