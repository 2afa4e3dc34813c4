"""Creates, opens, ends and frees an endpoint. core/types.pxd lists its states."""
from libc.errno cimport EBADF, ECONNRESET, ENOTCONN
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail_memory
from pyx.base.log cimport LOG_DEBUG, LOG_ERROR, LOG_INFO, LOG_WARNING, Level, log_write
from pyx.engine.api.close cimport release_set_deadline
from pyx.engine.api.remote_alloc cimport remote_allocs_end
from pyx.engine.api.watch cimport watch_clear
from pyx.engine.connection.accept_queue cimport listener_detach
from pyx.engine.connection.keepalive cimport control_hang_up
from pyx.engine.core.endpoint cimport (
    endpoint_advance, endpoint_clear, endpoint_error, endpoint_init, endpoint_set_error,
)
from pyx.engine.core.failure cimport failure_discard
from pyx.engine.core.locks cimport check_control_locked, endpoint_lock, endpoint_unlock
from pyx.engine.core.references cimport endpoint_drop, listener_drop
from pyx.engine.core.types cimport (
    ENDPOINT_ENDED, ENDPOINT_OPEN, ENDPOINT_RELEASED, ENDPOINT_RETIRED,
)
from pyx.engine.initiator.complete cimport fail_ops
from pyx.engine.initiator.enqueued_list cimport enqueued_copies_revoke
from pyx.engine.initiator.kernel_slots cimport slots_clear
from pyx.engine.initiator.messages cimport mailbox_clear, mailbox_open
from pyx.engine.initiator.rma_device cimport device_rma_clear
from pyx.engine.initiator.rma_offload cimport offload_is_busy
from pyx.engine.link.link cimport link_close, link_open
from pyx.engine.pipeline.ipc_source cimport ipc_sources_revoke
from pyx.engine.pipeline.stripes cimport stripes_clear, stripes_stop
from pyx.engine.progress.progress cimport progress_stop, release_progress
from pyx.engine.progress.thread cimport (
    progress_thread_add_link, progress_thread_assign, progress_thread_remove_link,
)
from pyx.engine.submit.exit cimport exit_deregister, exit_register
from pyx.engine.target.dispatch cimport rx_frame_clear
from pyx.engine.target.kernel_table cimport kernels_clear
from pyx.engine.target.respond cimport drop_responses
from pyx.engine.target.triggered cimport triggered_stop_all
from pyx.engine.window.local cimport windows_clear
from pyx.engine.window.remote cimport remotes_clear
from pyx.includes.threads cimport futex_wake


cdef Endpoint* endpoint_new(const skiff_settings* settings) noexcept nogil:
    """The caller gets one reference, and the progress thread another."""
    check_control_locked()
    cdef Endpoint* ep = <Endpoint*>calloc(1, sizeof(Endpoint))
    if ep == NULL:
        fail_memory()
        return NULL
    if progress_thread_assign(ep, settings) < 0 or endpoint_init(ep, settings) < 0:
        free(ep)
        return NULL
    return ep


cdef void log_link(const Endpoint* ep) noexcept nogil:
    log_write(ep.settings, LOG_INFO, "%s is connected over %s%s", ep.conn.peer_address,
              ep.conn.transport_name,
              <const char*>", encrypted" if ep.link.encrypted else <const char*>"")
    if ep.conn.refused[0]:
        log_write(ep.settings, LOG_DEBUG, "%s passed over %s", ep.conn.peer_address,
                  ep.conn.refused)


cdef void log_end(const Endpoint* ep) noexcept nogil:
    """A peer's close and its death look the same, so the level depends on whether work was lost."""
    cdef Level level = LOG_ERROR
    if ep.error == EBADF or ep.error == ECONNRESET:
        level = LOG_WARNING if ep.ops.posted > 0 and ep.error != EBADF else LOG_INFO
    log_write(ep.settings, level, "%s has ended, with %lu bytes sent and %lu received: %s",
              ep.conn.peer_address, ep.tx.flushed, ep.rx.received,
              <const char*>"we closed it" if ep.error == EBADF else ep.reason)


cdef int endpoint_link(Endpoint* ep, const skiff_transport* transport, void* link,
                       uint64_t credit) noexcept nogil:
    """Opens the endpoint. Takes over the link, whether or not it succeeds."""
    exit_register(ep)
    endpoint_lock(ep)
    if ep.error:
        transport.close(link)
    else:
        link_open(ep, transport, link)
        mailbox_open(ep, credit)
        if progress_thread_add_link(ep) < 0:
            endpoint_fail(ep, ENOTCONN)
        else:
            endpoint_advance(ep, ENDPOINT_OPEN)
            log_link(ep)
            release_progress(ep)
    cdef int result = endpoint_error(ep)
    endpoint_unlock(ep)
    return result


cdef public void endpoint_fail(Endpoint* ep, int code) noexcept nogil:
    """Ends the endpoint, for the reason in this thread's last error. No buffer is touched again."""
    if ep.error:
        return
    endpoint_set_error(ep, code)
    log_end(ep)
    if offload_is_busy(ep):
        ep.link.transport.abort(ep.link.handle)
    ipc_sources_revoke(ep)
    enqueued_copies_revoke(ep)
    stripes_stop(&ep.pipeline.tx_stripes)
    stripes_stop(&ep.pipeline.rx_stripes)
    triggered_stop_all(ep)
    fail_ops(ep, -code)
    if ep.run.pool_threads == 0:
        drop_responses(ep)
    progress_stop(ep)


cdef public void endpoint_retire(Endpoint* ep) noexcept nogil:
    """Frees what an ended endpoint holds, on its progress thread. It is called again when the peer
    hangs up, if that could still reach our windows, and when the last pool thread is done."""
    endpoint_lock(ep)
    cdef bint first_call = ep.state == ENDPOINT_ENDED
    if first_call:
        endpoint_advance(ep, ENDPOINT_RETIRED)
    cdef bint is_unused = ep.run.pool_threads == 0
    if ep.link.handle != NULL and is_unused:
        remotes_clear(ep)
        progress_thread_remove_link(ep)
        link_close(ep)
        drop_responses(ep)
        stripes_clear(ep)
        rx_frame_clear(ep)
        slots_clear(ep)
        kernels_clear(ep)
        device_rma_clear(ep)
    endpoint_unlock(ep)
    cdef bint peer_released = control_hang_up(ep)
    if first_call and not (peer_released and is_unused):
        release_set_deadline(ep)
    if first_call and ep.conn.listener != NULL:
        listener_detach(ep.conn.listener, ep)
    if is_unused:
        remote_allocs_end(ep)
    if peer_released and is_unused and ep.state != ENDPOINT_RELEASED:
        endpoint_lock(ep)
        windows_clear(ep)
        endpoint_advance(ep, ENDPOINT_RELEASED)
        endpoint_unlock(ep)
        futex_wake(&ep.state)
        endpoint_drop(ep)


cdef public void endpoint_free(Endpoint* ep) noexcept nogil:
    exit_deregister(ep)
    mailbox_clear(ep)
    watch_clear(ep)
    failure_discard(ep.enqueued_failure)
    if ep.conn.listener != NULL:
        listener_drop(ep.conn.listener)
    endpoint_clear(ep)
    free(ep)
