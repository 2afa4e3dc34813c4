"""skiff.h's calls that describe an endpoint, a listener or the process, and give their counters."""
from libc.stdint cimport uint64_t
from libc.string cimport memset

from pyx.base.errors cimport struct_export
from pyx.base.system cimport live
from pyx.engine.core.counters cimport counters_of
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.locks cimport (
    check_listener_locked, endpoint_enter, endpoint_lock, endpoint_unlock, listener_lock,
    listener_unlock,
)
from pyx.engine.core.references cimport listener_check
from pyx.fused.kernels.kernel cimport kernel_count
from pyx.includes.api cimport (
    skiff_counters, skiff_endpoint, skiff_endpoint_info, skiff_listener, skiff_listener_counters,
    skiff_resources,
)
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.memory.device_memory cimport device_memory_count
from pyx.memory.host cimport allocation_count


cdef public int skiff_describe(skiff_endpoint* endpoint, skiff_endpoint_info* out) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef skiff_endpoint_info info
    cdef int result = endpoint_enter(ep)
    if result < 0:
        return result
    if ep.connected:
        info = skiff_endpoint_info(sizeof(info), &ep.conn.transport_name[0],
                                   &ep.conn.peer_address[0], &ep.conn.refused[0],
                                   &ep.conn.private_data.data[0], ep.conn.private_data.length,
                                   &ep.conn.workspace[0], ep.link.encrypted)
        result = struct_export(out, &info, sizeof(info))
    else:
        result = endpoint_error(ep)
    endpoint_unlock(ep)
    return result


cdef public int skiff_stats(skiff_endpoint* endpoint, skiff_counters* out) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = endpoint_enter(ep)
    if result == 0:
        counters = counters_of(ep)
        result = struct_export(out, &counters, sizeof(counters))
        endpoint_unlock(ep)
    return result


cdef inline uint64_t* counter(skiff_counters* counters, size_t index) noexcept nogil:
    return <uint64_t*>counters + 1 + index  # after the size


cdef inline size_t counter_count() noexcept nogil:
    return sizeof(skiff_counters) // sizeof(uint64_t) - 1


cdef void add_endpoint(skiff_counters* sums, Endpoint* ep) noexcept nogil:
    cdef size_t at
    cdef skiff_counters counters = counters_of(ep)
    for at in range(counter_count()):
        atomic_add(counter(sums, at), counter(&counters, at)[0])


cdef void listener_keep_counters(Listener* listener, Endpoint* ep) noexcept nogil:
    """Keeps the counters of an endpoint that has ended in its listener's sums."""
    check_listener_locked(listener)
    add_endpoint(&listener.ended_counters, ep)


cdef uint64_t sum_peers(Listener* listener, skiff_counters* sums) noexcept nogil:
    """Returns how many peers are connected."""
    check_listener_locked(listener)
    cdef Endpoint* ep = listener.first
    cdef uint64_t connected = 0, kept = 0
    cdef size_t at
    memset(sums, 0, sizeof(skiff_counters))
    while ep != NULL:
        if not ep.conn.detached:
            endpoint_lock(ep)
            add_endpoint(sums, ep)
            connected += not ep.error
            kept += atomic_get(&ep.peer_bytes)
            endpoint_unlock(ep)
        ep = ep.conn.next
    for at in range(counter_count()):
        counter(sums, at)[0] += atomic_get(counter(&listener.ended_counters, at))
        # A transfer that changes path is subtracted from the old one's count. No sum may fall.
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
    listener_lock(listener)
    counters.peers, counters.total_peers = sum_peers(listener, &sums), listener.total_peers
    counters.windows = listener.windows.count
    listener_unlock(listener)
    counters.turned_away = atomic_get(&listener.turned_away)
    counters.allocated = atomic_get(&listener.remote_allocated)
    if sums_out != NULL:
        result = struct_export(sums_out, &sums, sizeof(sums))
    if result == 0 and out != NULL:
        result = struct_export(out, &counters, sizeof(counters))
    return result


cdef public int skiff_live_resources(skiff_resources* out) noexcept nogil:
    cdef skiff_resources snapshot
    memset(&snapshot, 0, sizeof(snapshot))
    snapshot.listeners = atomic_get(&live().listeners)
    snapshot.endpoints = atomic_get(&live().endpoints)
    snapshot.connections = atomic_get(&live().connections)
    snapshot.windows = atomic_get(&live().windows)
    snapshot.remote_windows = atomic_get(&live().remote_windows)
    snapshot.requests = atomic_get(&live().requests)
    snapshot.chains = atomic_get(&live().chains)
    snapshot.allocations = allocation_count()
    snapshot.device_allocations = device_memory_count()
    snapshot.kernels = kernel_count()
    return struct_export(out, &snapshot, sizeof(snapshot))
