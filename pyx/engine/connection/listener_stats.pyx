"""Sums the counters of a listener's peers."""
from libc.stdint cimport uint64_t
from libc.string cimport memset

from pyx.base.errors cimport struct_export
from pyx.engine.connection.listener cimport listener_check
from pyx.engine.core.endpoint cimport endpoint_lock, endpoint_unlock
from pyx.includes.api cimport skiff_counters, skiff_listener, skiff_listener_counters
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_unlock


cdef inline uint64_t* counter(skiff_counters* counters, size_t index) noexcept nogil:
    return <uint64_t*>counters + 1 + index  # after the size


cdef inline size_t counter_count() noexcept nogil:
    return sizeof(skiff_counters) // sizeof(uint64_t) - 1


cdef void add_endpoint(skiff_counters* sums, Endpoint* ep) noexcept nogil:
    cdef size_t at
    ep.counters.link_bytes_sent = ep.outflow.flushed
    for at in range(counter_count()):
        atomic_add(counter(sums, at), counter(&ep.counters, at)[0])


cdef void count_departure(Listener* listener, Endpoint* ep) noexcept nogil:
    add_endpoint(&listener.departed, ep)


cdef uint64_t sum_peers(Listener* listener, skiff_counters* sums) noexcept nogil:
    """With the listener's lock. Returns how many are connected."""
    cdef Endpoint* ep = listener.first
    cdef uint64_t connected = 0, kept = 0
    cdef size_t at
    memset(sums, 0, sizeof(skiff_counters))
    while ep != NULL:
        if not ep.detached:
            endpoint_lock(ep)
            add_endpoint(sums, ep)
            connected += not ep.error
            kept += atomic_get(&ep.burden)
            endpoint_unlock(ep)
        ep = ep.next
    for at in range(counter_count()):
        counter(sums, at)[0] += atomic_get(counter(&listener.departed, at))
        # A transfer that changes its path is taken off the first one's count.
        counter(sums, at)[0] = max(counter(sums, at)[0], counter(&listener.reported, at)[0])
    sums.kept = kept
    listener.reported = sums[0]
    return connected


cdef public int skiff_listener_stats(skiff_listener* handle, skiff_counters* sums_out,
                                     skiff_listener_counters* out) noexcept nogil:
    cdef Listener* listener = <Listener*>handle
    cdef skiff_counters sums
    cdef skiff_listener_counters counters
    cdef int result = listener_check(listener)
    if result < 0:
        return result
    pthread_mutex_lock(&listener.lock)
    counters.peers, counters.total_peers = sum_peers(listener, &sums), listener.total_peers
    counters.windows = listener.windows.count
    pthread_mutex_unlock(&listener.lock)
    counters.turned_away = atomic_get(&listener.turned_away)
    counters.allocated = atomic_get(&listener.allotted)
    if sums_out != NULL:
        result = struct_export(sums_out, &sums, sizeof(sums))
    if result == 0 and out != NULL:
        result = struct_export(out, &counters, sizeof(counters))
    return result
