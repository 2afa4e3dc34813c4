"""An endpoint's life: made, linked, ended by an error or a shutdown, retired, freed."""
from libc.errno cimport EBADF, ECONNRESET, EINVAL, ENOTCONN, EPROTO
from libc.stdint cimport int64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec

from pyx.base.buffer cimport buffer_free
from pyx.base.errors cimport fail, fail_memory, last_error, struct_export
from pyx.base.fork cimport check_generation, current_generation, descriptor_drop
from pyx.base.log cimport LOG_DEBUG, LOG_ERROR, LOG_INFO, LOG_WARNING, Level, log_say
from pyx.base.settings.store cimport setting_number, settings_resolve
from pyx.base.system cimport live
from pyx.engine.api.release cimport release_expect
from pyx.engine.chain.triggered_server cimport residents_stop
from pyx.engine.connection.exit cimport exit_enlist, exit_forget
from pyx.engine.connection.keepalive cimport control_hang_up
from pyx.engine.connection.listener cimport listener_detach, listener_drop
from pyx.engine.core.op cimport op_release, queue_finish
from pyx.engine.core.types cimport queue_pop
from pyx.engine.core.waitqueue cimport bell_ring
from pyx.engine.initiator.ipc_revoke cimport loans_revoke
from pyx.engine.initiator.messages cimport (
    mailbox_can_recv, mailbox_can_send, mailbox_empty, mailbox_open,
)
from pyx.engine.initiator.rma_device cimport haul_clear
from pyx.engine.initiator.rma_offload cimport native_is_moving
from pyx.engine.link.tx cimport outflow_clear
from pyx.engine.pipeline.kernel_slots cimport slots_clear
from pyx.engine.pipeline.stripes cimport stripes_stop
from pyx.engine.progress.progress cimport settle
from pyx.engine.progress.thread cimport worker_adopt, worker_assign, worker_forget, worker_kick
from pyx.engine.target.dispatch cimport arrival_clear
from pyx.engine.target.remote_alloc cimport allotments_end
from pyx.engine.target.respond cimport drop_answers
from pyx.engine.window.local cimport windows_clear
from pyx.engine.window.remote cimport remotes_clear
from pyx.includes.api cimport (
    SKIFF_AUTO_OFFSETS, SKIFF_CAN_POLL, SKIFF_CAN_RECV, SKIFF_CAN_SEND, SKIFF_CONNECTED,
    SKIFF_ENDED, skiff_counters, skiff_endpoint, skiff_endpoint_info, skiff_settings_free,
)
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_publish, atomic_set, cpu_relax
from pyx.includes.likelihood cimport likely, unlikely
from pyx.includes.linux cimport (
    pthread_mutex_lock, pthread_mutex_timedlock, pthread_mutex_trylock, pthread_mutex_unlock,
)
from pyx.includes.threads cimport futex_wake
from transports.contract cimport (
    SKIFF_LINK_DRIVEN, SKIFF_LINK_GPU_DIRECT, SKIFF_LINK_INSTANT, SKIFF_LINK_ORDERED,
)

cdef enum:
    LOCK_SPINS = 200
    LOCK_NANOSECONDS = 1000000
    SECOND = 1000000000


cdef Endpoint* endpoint_new(const skiff_settings* settings) noexcept nogil:
    """Called with the control lock. The caller gets one reference, and the worker another."""
    cdef Endpoint* ep = <Endpoint*>calloc(1, sizeof(Endpoint))
    if ep == NULL:
        fail_memory()
        return NULL
    if (settings_resolve(settings, &ep.settings) < 0
            or worker_assign(ep, <int>setting_number(settings, "progress_threads")) < 0):
        skiff_settings_free(ep.settings)
        free(ep)
        return NULL
    ep.references = 2
    ep.generation = current_generation()
    ep.descriptor = ep.link_descriptor = -1
    ep.next_offset = SKIFF_AUTO_OFFSETS
    ep.spin_time = setting_number(settings, "spin_time")
    ep.queue_depth = <int>setting_number(settings, "queue_depth")
    ep.mailbox.capacity = <uint64_t>setting_number(settings, "message_buffer")
    ep.most_burden = <int64_t>setting_number(settings, "peer_memory")
    atomic_add(&live().endpoints, 1)
    return ep


cdef void log_link(const Endpoint* ep) noexcept nogil:
    log_say(ep.settings, LOG_INFO, "%s is connected over %s%s", ep.peer_address, ep.transport_name,
            <const char*>", encrypted" if ep.encrypted else <const char*>"")
    if ep.refused[0]:
        log_say(ep.settings, LOG_DEBUG, "%s passed over %s", ep.peer_address, ep.refused)


cdef void log_end(const Endpoint* ep) noexcept nogil:
    """A peer's close and its death look the same, so the level goes by whether work was lost."""
    cdef Level level = LOG_ERROR
    if ep.error == EBADF or ep.error == ECONNRESET:
        level = LOG_WARNING if ep.posted > 0 and ep.error != EBADF else LOG_INFO
    log_say(ep.settings, level, "%s has ended, with %lu bytes sent and %lu received: %s",
            ep.peer_address, ep.outflow.flushed, ep.counters.link_bytes_received,
            <const char*>"we closed it" if ep.error == EBADF else ep.reason)


cdef int endpoint_link(Endpoint* ep, const skiff_transport* transport, void* link,
                       uint64_t credit) noexcept nogil:
    """Takes over the link, whether or not it succeeds."""
    exit_enlist(ep)
    endpoint_lock(ep)
    if ep.error:
        transport.close(link)
    else:
        ep.transport, ep.link = transport, link
        ep.instant = transport.traits & SKIFF_LINK_INSTANT
        ep.driven = transport.traits & SKIFF_LINK_DRIVEN
        ep.ordered = transport.traits & SKIFF_LINK_ORDERED
        ep.gpu_direct = (transport.traits & SKIFF_LINK_GPU_DIRECT
                         and setting_number(ep.settings, "gpu_direct") != 0)
        if ep.stripe_transport == NULL:
            ep.stripe_transport = transport
        while transport.stripe != NULL and transport.stripe(link, ep.stripes) != NULL:
            ep.stripes += 1
        mailbox_open(ep, credit)
        if worker_adopt(ep) < 0:
            endpoint_fail(ep, ENOTCONN)
        else:
            ep.connected = ep.changed = True
            log_link(ep)
            settle(ep)
    cdef int result = endpoint_error(ep)
    endpoint_unlock(ep)
    return result


cdef Endpoint* endpoint_hold(Endpoint* ep) noexcept nogil:
    atomic_add(&ep.references, 1)
    return ep


cdef void endpoint_drop(Endpoint* ep) noexcept nogil:
    if likely(atomic_add(&ep.references, -1) > 0):
        return
    exit_forget(ep)
    while ep.completions.head != NULL:
        op_release(queue_pop(&ep.completions))
    mailbox_empty(ep)
    descriptor_drop(ep.descriptor)
    if ep.listener != NULL:
        listener_drop(ep.listener)
    skiff_settings_free(ep.settings)
    free(ep)
    atomic_add(&live().endpoints, -1)


cdef bint endpoint_lock_soon(Endpoint* ep) noexcept nogil:
    """Gives up after a moment, since the holder may be waiting for a busy device."""
    cdef timespec limit
    clock_gettime(CLOCK_REALTIME, &limit)
    limit.tv_nsec += LOCK_NANOSECONDS
    limit.tv_sec, limit.tv_nsec = limit.tv_sec + limit.tv_nsec // SECOND, limit.tv_nsec % SECOND
    return lock_by(ep, &limit)


cdef void endpoint_lock(Endpoint* ep) noexcept nogil:
    if unlikely(pthread_mutex_trylock(&ep.lock) != 0):
        lock_by(ep, NULL)


cdef bint lock_by(Endpoint* ep, const timespec* limit) noexcept nogil:
    cdef bint locked = True
    # Threads that poll stand back while there are contenders, so the lock comes soon.
    atomic_add(&ep.contenders, 1)
    for _ in range(LOCK_SPINS):
        cpu_relax()
        if pthread_mutex_trylock(&ep.lock) == 0:
            break
    else:
        locked = (pthread_mutex_timedlock(&ep.lock, limit) if limit != NULL
                  else pthread_mutex_lock(&ep.lock)) == 0
    atomic_add(&ep.contenders, -1)
    return locked


cdef bint endpoint_try_lock(Endpoint* ep) noexcept nogil:
    return atomic_get(&ep.contenders) == 0 and pthread_mutex_trylock(&ep.lock) == 0


cdef void endpoint_unlock(Endpoint* ep) noexcept nogil:
    if ep.changed:
        ep.changed = False
        atomic_publish(&ep.bell.state, endpoint_state(ep))
        bell_ring(&ep.bell)
    pthread_mutex_unlock(&ep.lock)


cdef int endpoint_enter(Endpoint* ep) noexcept nogil:
    """Checks a caller's handle, and locks it."""
    if ep == NULL:
        return fail(EINVAL, "the endpoint is NULL")
    if check_generation(ep.generation) < 0:
        return -EBADF
    endpoint_lock(ep)
    return 0


cdef unsigned endpoint_state(const Endpoint* ep) noexcept nogil:
    return ((SKIFF_CONNECTED if ep.connected else 0)
            | (SKIFF_CAN_RECV if mailbox_can_recv(ep) else 0)
            | (SKIFF_CAN_SEND if not ep.error and mailbox_can_send(ep) else 0)
            | (SKIFF_CAN_POLL if ep.completions.head != NULL else 0)
            | (SKIFF_ENDED if ep.error else 0))


cdef int endpoint_error(const Endpoint* ep) noexcept nogil:
    if ep.error == EBADF:
        return fail(EBADF, "the endpoint is closed")
    if ep.error:
        return fail(ep.error, "%s", ep.reason)
    return 0 if ep.connected else fail(ENOTCONN, "the endpoint is still connecting")


cdef int protocol_error(const char* what) noexcept nogil:
    return fail(EPROTO, "the peer broke the protocol with %s", what)


cdef void endpoint_fail(Endpoint* ep, int code) noexcept nogil:
    """Ends the endpoint, for the reason in this thread's last error. No buffer is touched again."""
    if ep.error:
        return
    atomic_publish(&ep.error, code)
    snprintf(ep.reason, sizeof(ep.reason), "%s", last_error())
    log_end(ep)
    if native_is_moving(ep):
        ep.transport.abort(ep.link)
    loans_revoke(ep)
    stripes_stop(&ep.outflow.striping)
    stripes_stop(&ep.arrival.striping)
    residents_stop(ep)
    queue_finish(&ep.in_flight, -code)
    queue_finish(&ep.queue, -code)
    queue_finish(&ep.peer_fences, -code)
    queue_finish(&ep.mailbox.sends, -code)
    queue_finish(&ep.mailbox.receives, -code)
    if ep.helpers == 0:
        drop_answers(ep)
    ep.changed = True
    atomic_set(&ep.expecting, False)
    worker_kick(ep)


cdef void endpoint_retire(Endpoint* ep) noexcept nogil:
    """The worker frees what an ended endpoint holds. It comes back once the peer has hung up too,
    if until then the peer could still reach our windows; and once the last helper has left."""
    endpoint_lock(ep)
    cdef bint first_call = not ep.retired
    ep.retired = True
    cdef bint is_deserted = ep.helpers == 0
    if ep.link != NULL and is_deserted:
        remotes_clear(ep)
        worker_forget(ep)
        ep.transport.close(ep.link)
        ep.link = NULL
        drop_answers(ep)
        outflow_clear(ep)
        buffer_free(&ep.inflow.buffer)
        buffer_free(&ep.inflow.spare)
        arrival_clear(ep)
        slots_clear(ep)
        haul_clear(ep)
    endpoint_unlock(ep)
    cdef bint peer_let_go = control_hang_up(ep)
    if first_call and not (peer_let_go and is_deserted):
        release_expect(ep)
    if first_call and ep.listener != NULL:
        listener_detach(ep.listener, ep)
    if is_deserted:
        allotments_end(ep)
    if peer_let_go and is_deserted and not ep.released:
        endpoint_lock(ep)
        windows_clear(ep)
        endpoint_unlock(ep)
        atomic_set(&ep.released, True)
        futex_wake(&ep.released)
        endpoint_drop(ep)


cdef public int skiff_describe(skiff_endpoint* endpoint, skiff_endpoint_info* out) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef skiff_endpoint_info info
    cdef int result = endpoint_enter(ep)
    if result < 0:
        return result
    if ep.connected:
        info = skiff_endpoint_info(sizeof(info), &ep.transport_name[0], &ep.peer_address[0],
                                   &ep.refused[0], &ep.greeting.data[0], ep.greeting.length,
                                   &ep.workspace[0], ep.encrypted)
        result = struct_export(out, &info, sizeof(info))
    else:
        result = endpoint_error(ep)
    endpoint_unlock(ep)
    return result


cdef public int skiff_stats(skiff_endpoint* endpoint, skiff_counters* out) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = endpoint_enter(ep)
    if result == 0:
        ep.counters.link_bytes_sent, ep.counters.kept = ep.outflow.flushed, atomic_get(&ep.burden)
        result = struct_export(out, &ep.counters, sizeof(ep.counters))
        endpoint_unlock(ep)
    return result
