"""Copies of small plain buffers, so that a write can be posted and its buffer freed at once."""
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
    LONGEST_COPY = 64 << 10  # copying this takes about as long as a round trip
    ALIGNMENT = 64


cdef bint suits_staging(const Endpoint* endpoint, const Order* order) noexcept nogil:
    # On one host a plain write needs no round trip.
    return (order.verb == WRITE and order.length <= LONGEST_COPY
            and (order.op or not endpoint.instant))


cdef int make_room(Endpoint* endpoint, uint64_t length) noexcept nogil:
    cdef Staging* staging = &endpoint.staging
    if staging.memory == NULL:
        staging.memory = map_unforked(STAGING_SIZE)
    if staging.memory == NULL:
        return -ENOMEM
    if staging.used + length <= STAGING_SIZE and not atomic_get(&staging.awaits_reads):
        return 0
    atomic_set(&staging.awaits_reads, False)
    staging.used = 0
    return run_fence(endpoint, SKIFF_FENCE, 0)  # if it fails, the transfers have ended too


cdef int staging_enter(Endpoint* endpoint, const Order* order, uint64_t* copy) noexcept nogil:
    cdef Staging* staging = &endpoint.staging
    pthread_mutex_lock(&staging.lock)
    cdef int result = make_room(endpoint, order.length)
    if result < 0:
        staging_leave(endpoint)
        return result
    copy[0] = <uintptr_t>memcpy(staging.memory + staging.used, <void*>order.local, order.length)
    staging.used += (order.length + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
    return 0


cdef void staging_leave(Endpoint* endpoint) noexcept nogil:
    pthread_mutex_unlock(&endpoint.staging.lock)
