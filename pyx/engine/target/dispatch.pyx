"""Splits the incoming stream into frames, and hands each to its handler."""
from libc.errno cimport ENOBUFS
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from pyx.base.errors cimport fail, fail_memory
from pyx.engine.core.blocking cimport pass_again
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.frame_codec cimport payload_of
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.op cimport op_fail
from pyx.engine.core.types cimport (
    AT_BODY, AT_HEADER, AT_HEADER_EXT, AT_STRIPES, AT_TASK, Op, RxFrame,
)
from pyx.engine.core.wire cimport (
    FRAME_ANNOUNCE, FRAME_CANCEL_CHAIN, FRAME_CHAIN_STATUS, FRAME_CREDIT, FRAME_DEFINE,
    FRAME_DEREGISTER, FRAME_FENCE_PEER, FRAME_FRAGMENT, FRAME_LOCK, FRAME_LOCKED, FRAME_LOCKING,
    FRAME_LOCKING_SEEN, FRAME_NOTIFY, FRAME_PEER_FENCED, FRAME_RELEASE, FRAME_RESPONSE,
    FRAME_RETRACT, FRAME_STRIPES, FRAME_TAG, FRAME_UNLOCK, MAX_ANNOUNCEMENT, MAX_HEADER_EXT,
    MAX_LOCKED, MAX_REASON, Frame, is_request,
)
from pyx.engine.initiator.complete cimport handle_peer_fenced
from pyx.engine.initiator.lock_client cimport handle_locked
from pyx.engine.initiator.messages cimport (
    fragment_begin, fragment_step, handle_credit, handle_retract,
)
from pyx.engine.initiator.rma_offload cimport offload_count_landed, offload_is_busy
from pyx.engine.initiator.triggered cimport handle_chain_status
from pyx.engine.link.link cimport handle_stripes
from pyx.engine.link.rx cimport (
    rx_count_striped, rx_into, rx_peek, rx_poll_again, rx_return, rx_skip,
)
from pyx.engine.pipeline.stripes cimport stripes_collect, stripes_receive
from pyx.engine.pipeline.task cimport task_free
from pyx.engine.target.execute cimport execute_pieces, execute_task
from pyx.engine.target.fast_path cimport fast_receive
from pyx.engine.target.kernel_table cimport handle_define
from pyx.engine.target.lock_server cimport handle_lock, handle_locking_seen, handle_unlock
from pyx.engine.target.notify cimport handle_notify, handle_tag, tags_clear
from pyx.engine.target.read_payload cimport response_begin, response_pieces, response_step
from pyx.engine.target.serve cimport (
    drop_compound, handle_fence_peer, rx_frame_fail, serve_begin, serve_end, serve_inline_request,
    serve_step,
)
from pyx.engine.target.triggered cimport handle_cancel_chain
from pyx.engine.window.local cimport handle_release
from pyx.engine.window.remote cimport handle_announce, handle_deregister, handle_locking
from pyx.includes.atomic cimport atomic_get
from pyx.includes.likelihood cimport likely, unlikely
from pyx.memory.device_queue cimport device_queue_put
from pyx.memory.span cimport Span, contiguous

cdef const int FRAME_COST = 512  # handling a frame takes as long as copying this many bytes


cdef size_t header_ext_limit(unsigned kind) noexcept nogil:
    if is_request(kind) or kind == FRAME_DEFINE:
        return MAX_HEADER_EXT
    if kind == FRAME_RESPONSE or kind == FRAME_CHAIN_STATUS:
        return MAX_REASON
    if kind == FRAME_LOCK:
        return MAX_LOCKED * sizeof(uint64_t)
    return MAX_ANNOUNCEMENT if kind == FRAME_ANNOUNCE else 0


cdef int handle_control_frame(Endpoint* ep, unsigned kind) noexcept nogil:
    """A frame that has no payload and is not a request."""
    return (handle_notify(ep) if kind == FRAME_NOTIFY else
            handle_tag(ep) if kind == FRAME_TAG else
            handle_credit(ep) if kind == FRAME_CREDIT else
            handle_retract(ep) if kind == FRAME_RETRACT else
            handle_announce(ep, &ep.rx_frame.ext) if kind == FRAME_ANNOUNCE else
            handle_deregister(ep) if kind == FRAME_DEREGISTER else
            handle_release(ep) if kind == FRAME_RELEASE else
            handle_fence_peer(ep) if kind == FRAME_FENCE_PEER else
            handle_peer_fenced(ep) if kind == FRAME_PEER_FENCED else
            handle_define(ep) if kind == FRAME_DEFINE else
            handle_cancel_chain(ep) if kind == FRAME_CANCEL_CHAIN else
            handle_chain_status(ep) if kind == FRAME_CHAIN_STATUS else
            handle_lock(ep) if kind == FRAME_LOCK else
            handle_locked(ep) if kind == FRAME_LOCKED else
            handle_unlock(ep) if kind == FRAME_UNLOCK else
            handle_locking(ep) if kind == FRAME_LOCKING else
            handle_locking_seen(ep) if kind == FRAME_LOCKING_SEEN else
            handle_stripes(ep) if kind == FRAME_STRIPES else
            protocol_error("a frame of an unknown kind"))


cdef void end_frame(RxFrame* rx_frame) noexcept nogil:
    rx_frame.stage, rx_frame.request = AT_HEADER, NULL
    if rx_frame.ext != NULL:
        free(rx_frame.ext)
        rx_frame.ext = NULL


cdef int begin_body(Endpoint* ep) noexcept nogil:
    cdef unsigned kind = ep.rx_frame.header.kind
    ep.rx_frame.position = ep.rx_frame.received = 0
    ep.rx_frame.length = ep.rx_frame.header.length
    ep.rx_frame.stage = AT_BODY
    if is_request(kind):
        return serve_begin(ep)
    if kind == FRAME_RESPONSE:
        return response_begin(ep)
    if kind == FRAME_FRAGMENT:
        return fragment_begin(ep)
    cdef int result = handle_control_frame(ep, kind)
    end_frame(&ep.rx_frame)
    return result


cdef int64_t take_header(Endpoint* ep) noexcept nogil:
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef int64_t length = sizeof(Frame)
    memcpy(&rx_frame.header, ep.rx.bytes, sizeof(Frame))
    rx_skip(ep, sizeof(Frame))
    ep.target.frames_received += 1
    if rx_frame.header.ext > 0 and rx_frame.header.ext > header_ext_limit(rx_frame.header.kind):
        return protocol_error("an oversized frame")
    if atomic_get(&ep.peer_bytes) + rx_frame.header.ext > ep.max_peer_bytes:
        return fail(ENOBUFS, "the peer's windows, kernels, chains and layouts need more than "
                    "peer_memory, %ld bytes", ep.max_peer_bytes)
    if rx_frame.header.ext == 0:
        return begin_body(ep) or length
    rx_frame.ext = <char*>malloc(rx_frame.header.ext)
    rx_frame.position = 0
    rx_frame.stage = AT_HEADER_EXT
    return length if rx_frame.ext != NULL else fail_memory()


cdef inline int64_t step_header(Endpoint* ep) noexcept nogil:
    cdef int64_t length = rx_peek(ep, sizeof(Frame), sizeof(Frame))
    if length <= 0:
        return length
    length = fast_receive(ep)
    return length if likely(length > 0) else take_header(ep)


cdef int64_t step_header_ext(Endpoint* ep) noexcept nogil:
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef Span ext = contiguous(rx_frame.ext, rx_frame.header.ext)
    cdef int64_t moved = rx_into(ep, &ext, rx_frame.position, ext.length - rx_frame.position)
    if moved <= 0:
        return moved
    rx_frame.position += moved
    return moved if rx_frame.position < ext.length else begin_body(ep) or moved


cdef int64_t step_body(Endpoint* ep) noexcept nogil:
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef unsigned kind = rx_frame.header.kind
    cdef int64_t moved = (response_step(ep) if kind == FRAME_RESPONSE else
                          fragment_step(ep) if kind == FRAME_FRAGMENT else serve_step(ep))
    if moved < 0:
        return moved
    rx_frame.position += moved
    if rx_frame.position < rx_frame.length:
        return moved
    cdef int result = serve_end(ep) if is_request(kind) else 0
    end_frame(rx_frame)
    return result or moved + 1


cdef int64_t step_stripes(Endpoint* ep) noexcept nogil:
    """Starts receiving a striped payload, or collects the result once the stripes have ended."""
    cdef RxFrame* rx_frame = &ep.rx_frame
    cdef Op* op = rx_frame.request
    if not ep.pipeline.rx_stripes.active and op != NULL:
        payload = payload_of(op)
        return stripes_receive(ep, NULL if op.done else &payload, NULL) or 1
    if not ep.pipeline.rx_stripes.active:
        return stripes_receive(ep, NULL if rx_frame.error else &rx_frame.target, rx_frame.task) or 1
    cdef int result = stripes_collect(&ep.pipeline.rx_stripes)
    if result == 0:
        return 0
    if op != NULL:
        op_fail(op, result)
    else:
        rx_frame_fail(rx_frame, result)
    rx_count_striped(ep, rx_frame.length)
    rx_frame.position, rx_frame.stage = rx_frame.length, AT_BODY
    return 1


cdef int64_t step_frame(Endpoint* ep) noexcept nogil:
    """Advances the incoming frame by a stage. Returns the work done: 0 if it must wait."""
    cdef int stage = ep.rx_frame.stage
    if likely(stage == AT_HEADER):
        return step_header(ep)
    if stage == AT_BODY:
        return step_body(ep)
    if stage == AT_HEADER_EXT:
        return step_header_ext(ep)
    if stage == AT_TASK:
        return execute_task(ep)
    if stage == AT_STRIPES:
        return step_stripes(ep)
    return response_pieces(ep) if ep.rx_frame.request != NULL else execute_pieces(ep)


cdef int64_t receive_frames(Endpoint* ep, int64_t budget) noexcept nogil:
    """Receives and handles up to about `budget` bytes, and returns a measure of that work."""
    check_locked(ep)
    cdef int64_t work = 0
    cdef int64_t step = 1
    cdef uint64_t last_frame = ep.target.frames_received + budget // FRAME_COST
    if unlikely(ep.run.is_blocking):
        return 0
    if ep.link.transport.progress != NULL:
        work = ep.link.transport.progress(ep.link.handle, serve_inline_request, ep)
    if unlikely(offload_is_busy(ep)):
        offload_count_landed(ep)
    rx_poll_again(ep)
    while step > 0 and not ep.error:
        if unlikely(work >= budget or ep.target.frames_received > last_frame):
            pass_again(ep)
            break
        step = step_frame(ep)
        if unlikely(step < 0):
            return step
        work += step
    rx_return(ep)
    return work


cdef void rx_frame_clear(Endpoint* ep) noexcept nogil:
    """Frees what a frame that will never end was holding."""
    check_locked(ep)
    cdef RxFrame* rx_frame = &ep.rx_frame
    device_queue_put(rx_frame.queue)
    task_free(rx_frame.task)
    drop_compound(rx_frame)
    tags_clear(ep)
    free(rx_frame.ext)
    free(rx_frame.reason)
    free(rx_frame.snapshot)
