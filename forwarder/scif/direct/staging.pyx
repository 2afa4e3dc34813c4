"""A bounce buffer for small scif_vwriteto calls, so that they can return before completion."""
from libc.errno cimport ENOMEM
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

from forwarder.scif.common.mappings cimport map_unforked
from forwarder.scif.core.endpoint cimport STAGING_SIZE, Staging, run_fence
from forwarder.scif.request cimport WRITE
from pyx.includes.api cimport SKIFF_FENCE
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock

cdef enum:
    MAX_STAGED_WRITE = 64 << 10  # copying this takes about as long as a round trip
    ALIGNMENT = 64


cdef bint should_stage(const Endpoint* endpoint, const Request* req) noexcept nogil:
    # On one host a plain write needs no round trip.
    return (req.opcode == WRITE and req.length <= MAX_STAGED_WRITE
            and (req.op or not endpoint.is_shm))


cdef int reserve_space(Endpoint* endpoint, uint64_t length) noexcept nogil:
    cdef Staging* staging = &endpoint.staging
    if staging.memory == NULL:
        staging.memory = map_unforked(STAGING_SIZE)
    if staging.memory == NULL:
        return -ENOMEM
    if staging.used + length <= STAGING_SIZE and not atomic_get(&staging.reads_pending):
        return 0
    atomic_set(&staging.reads_pending, False)
    staging.used = 0
    return run_fence(endpoint, SKIFF_FENCE, 0)  # if it fails, the transfers have ended too


cdef int staging_begin(Endpoint* endpoint, const Request* req, uint64_t* copy) noexcept nogil:
    cdef Staging* staging = &endpoint.staging
    pthread_mutex_lock(&staging.lock)
    cdef int result = reserve_space(endpoint, req.length)
    if result < 0:
        staging_end(endpoint)
        return result
    copy[0] = <uintptr_t>memcpy(staging.memory + staging.used, <void*>req.local, req.length)
    staging.used += (req.length + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
    return 0


cdef void staging_end(Endpoint* endpoint) noexcept nogil:
    pthread_mutex_unlock(&endpoint.staging.lock)
