# skiff_group.h for Cython. The header documents each name.
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from pyx.includes.api cimport skiff_counters, skiff_endpoint, skiff_place, skiff_settings


cdef extern from "skiff_group.h" nogil:
    enum:
        SKIFF_MAX_RANKS
        SKIFF_BARRIER, SKIFF_BROADCAST, SKIFF_ALLGATHER, SKIFF_ALLREDUCE

    ctypedef struct skiff_group

    ctypedef struct skiff_store:
        uint32_t size
        int (*set)(void* context, const char* key, const char* value) noexcept nogil
        int (*get)(void* context, const char* key, char* value, size_t capacity) noexcept nogil
        void* context

    ctypedef struct skiff_group_spec:
        uint32_t size
        uint32_t rank
        uint32_t ranks
        const char* address
        const skiff_settings* settings
        int (*interrupted)(void* context) noexcept nogil
        void* context
        const skiff_store* store

    ctypedef struct skiff_collective:
        uint32_t size
        uint32_t kind
        uint16_t op
        uint16_t type
        uint32_t root
        void* data
        uint64_t length
        const skiff_place* place
        uint32_t ndim
        const uint64_t* shape
        const char* dtype

    int skiff_group_join(const skiff_group_spec* spec, double timeout, skiff_group** group)
    uint32_t skiff_group_rank(const skiff_group* group)
    uint32_t skiff_group_size(const skiff_group* group)
    int skiff_group_peer(skiff_group* group, uint32_t rank, double timeout, skiff_endpoint** peer)
    int skiff_group_stats(skiff_group* group, skiff_counters* counters)
    void skiff_group_shutdown(skiff_group* group)
    void skiff_group_close(skiff_group* group)
    int skiff_group_run(skiff_group* group, const skiff_collective* collective, double timeout)
