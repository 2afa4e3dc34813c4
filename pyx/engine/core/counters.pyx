"""Counts our transfers, and gathers an endpoint's counters from its parts."""
from pyx.includes.api cimport (
    SKIFF_CHAIN, SKIFF_COMPARE_SWAP, SKIFF_COPY, SKIFF_FENCE, SKIFF_FETCH_ADD, SKIFF_LAUNCH,
    SKIFF_PATH_MAPPED, SKIFF_PATH_NATIVE, SKIFF_READ, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_get


cdef inline uint64_t* path_counter(Endpoint* ep, unsigned path) noexcept nogil:
    return (&ep.counters.mapped if path == SKIFF_PATH_MAPPED else
            &ep.counters.native if path == SKIFF_PATH_NATIVE else &ep.counters.framed)


cdef void count_transfer(Endpoint* ep, unsigned kind, bint is_fused, unsigned path,
                         uint64_t length) noexcept nogil:
    cdef skiff_counters* counters = &ep.counters
    if kind >= SKIFF_FENCE:
        counters.launches += kind == SKIFF_LAUNCH
        counters.chains += kind == SKIFF_CHAIN
        return
    if kind == SKIFF_READ:
        counters.reads += 1
        counters.bytes_read += length
    elif kind == SKIFF_FETCH_ADD or kind == SKIFF_COMPARE_SWAP:
        counters.atomics += 1
    elif is_fused:
        counters.fused += 1
    else:
        counters.writes += 1
    if kind == SKIFF_WRITE:
        counters.bytes_written += length
    path_counter(ep, path)[0] += 1


cdef void count_op(const Op* op) noexcept nogil:
    count_transfer(<Endpoint*>op.endpoint, op.kind, op.op != SKIFF_COPY or op.local_type, op.path,
                   op.remote.length)


cdef void count_fallback(Endpoint* ep, unsigned path) noexcept nogil:
    path_counter(ep, path)[0] -= 1
    ep.counters.framed += 1


cdef skiff_link_counters link_counters_of(const Endpoint* ep) noexcept nogil:
    if ep.link.handle == NULL or ep.link.transport.counters == NULL:
        return ep.link.last_counters
    return ep.link.transport.counters(<void*>ep.link.handle)


cdef skiff_counters counters_of(const Endpoint* ep) noexcept nogil:
    cdef skiff_counters counters = ep.counters
    counters.failed = ep.ops.failed
    counters.served, counters.refused = ep.target.served, ep.target.refused
    counters.messages_sent, counters.messages_received = ep.mailbox.sent, ep.mailbox.received
    counters.frames_sent, counters.frames_received = ep.tx.frames, ep.target.frames_received
    counters.link_bytes_sent, counters.link_bytes_received = ep.tx.flushed, ep.rx.received
    counters.native_requests, counters.striped = ep.offload.requests, ep.pipeline.striped_payloads
    counters.kept = atomic_get(&ep.peer_bytes)
    cdef skiff_link_counters card = link_counters_of(ep)
    counters.registrations, counters.work_requests = card.registrations, card.work_requests
    return counters
