"""Bulk transfers: large reads and writes, which the client makes by RMA on a window here.

Each has a thread. A buffer is mapped, so a driver that uses host memory makes no copy. The client
holds back the commands that follow a bulk transfer, so no queue here waits for the network.
"""
from libc.errno cimport ETIMEDOUT
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport strcmp

from forwarder.engine cimport connect_service, write_only_window_spec
from forwarder.opencl.common.batch cimport bulk_get, wait_connected
from forwarder.opencl.common.serialize cimport Bytes, bytes_add, bytes_free, info_text
from forwarder.opencl.protocol cimport (
    ADDRESS, BULK_READ, PEER_UNREACHABLE, READY, WORKSPACE, completion_of,
)
from forwarder.opencl.server.copies cimport Part, enqueue_read_write, part_of
from forwarder.opencl.server.pending cimport completion_send
from pyx.includes.api cimport (
    SKIFF_ENDED, SKIFF_FOREVER, SKIFF_READABLE, skiff_close, skiff_describe, skiff_endpoint,
    skiff_endpoint_info, skiff_listener_register, skiff_register, skiff_settings,
    skiff_settings_free, skiff_settings_load, skiff_settings_number, skiff_settings_set,
    skiff_state, skiff_window, skiff_window_close, skiff_window_offset, skiff_window_shutdown,
    skiff_window_spec, skiff_window_wait,
)
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.cgroup_api cimport skiff_memory_reserve, skiff_memory_unreserve
from pyx.includes.door_api cimport SKIFF_FORWARDER, SKIFF_MAX_WORKSPACE
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.opencl cimport *
from pyx.includes.threads cimport now, thread_spawn


cdef enum:
    MAX_BULK_TRANSFERS = 4096

cdef const double ABORT_CHECK_TIME = 0.1

cdef struct BulkTransfer:
    BulkTransfer* next  # under the session's lock
    Session* session
    void* queue
    Part part
    Bytes source_peer
    char* host
    bint mapped, aborted
    skiff_window* window
    Completion completion

cdef struct Peer:
    Peer* next
    skiff_endpoint* endpoint
    char workspace[SKIFF_MAX_WORKSPACE]  # random, so it identifies the daemon too

cdef pthread_mutex_t peers_lock
cdef Peer* peers


# Connections to the other daemons of a context, made at first use

cdef skiff_endpoint* connect_to(const char* address, const char* workspace,
                                skiff_endpoint* client) noexcept nogil:
    cdef skiff_settings* settings
    cdef skiff_endpoint* endpoint = NULL
    cdef skiff_endpoint_info info
    info.size = sizeof(info)
    if skiff_describe(client, &info) < 0 or skiff_settings_load(&settings) < 0:
        return NULL
    if (skiff_settings_set(settings, "workspace", workspace)
            or (info.encrypted and skiff_settings_set(settings, "encrypt", "true"))
            or connect_service(address, settings, SKIFF_FORWARDER, &endpoint)):
        endpoint = NULL
    elif wait_connected(endpoint, now() + skiff_settings_number(settings, "server_timeout")) < 0:
        skiff_close(endpoint)
        endpoint = NULL
    skiff_settings_free(settings)
    return endpoint


cdef skiff_endpoint* find_connected(const char* workspace) noexcept nogil:
    pthread_mutex_lock(&peers_lock)
    cdef Peer* peer = peers
    while peer != NULL and strcmp(peer.workspace, workspace) != 0:
        peer = peer.next
    pthread_mutex_unlock(&peers_lock)
    if peer == NULL or skiff_state(peer.endpoint) & SKIFF_ENDED:
        return NULL
    return peer.endpoint


# An endpoint to our client's worker at another daemon, or NULL. It is never closed.
cdef skiff_endpoint* peer_connect(const char* address, const char* workspace,
                                  skiff_endpoint* client) noexcept nogil:
    global peers
    cdef skiff_endpoint* endpoint = find_connected(workspace)
    if endpoint != NULL:
        return endpoint
    endpoint = connect_to(address, workspace, client)
    cdef Peer* peer = <Peer*>calloc(1, sizeof(Peer)) if endpoint != NULL else NULL
    if peer != NULL:
        peer.endpoint = endpoint
        snprintf(peer.workspace, sizeof(peer.workspace), "%s", workspace)
        pthread_mutex_lock(&peers_lock)
        peer.next, peers = peers, peer
        pthread_mutex_unlock(&peers_lock)
    return endpoint


# Transfers

cdef void bulk_free(BulkTransfer* bulk) noexcept nogil:
    if bulk.window != NULL:
        skiff_window_shutdown(bulk.window, SKIFF_FOREVER)
        skiff_window_close(bulk.window)
    if not bulk.mapped and bulk.host != NULL:
        free(bulk.host)
        skiff_memory_unreserve(bulk.part.length)
    bulk.session.cl.clReleaseMemObject(bulk.part.memory)
    bulk.session.cl.clReleaseCommandQueue(bulk.queue)
    atomic_add(&bulk.session.bulk_count, -1)
    bytes_free(&bulk.source_peer)
    free(bulk)


cdef char* staging_new(const Session* session, uint64_t length) noexcept nogil:
    cdef double quota = skiff_settings_number(session.settings, "memory_quota")
    cdef char* staging = <char*>malloc(length) if quota == 0 or length <= quota else NULL
    if staging == NULL or skiff_memory_reserve(staging, length) == 0:
        return staging
    free(staging)
    return NULL


cdef int map_or_stage(BulkTransfer* bulk, EnqueueArgs args) noexcept nogil:
    cdef const Part* part = &bulk.part
    cdef const cl_icd_dispatch* cl = bulk.session.cl
    cdef int status = 0
    bulk.mapped = part.is_linear
    if bulk.mapped:
        bulk.host = <char*>cl.clEnqueueMapBuffer(
            args.queue, part.memory, False,
            CL_MAP_READ if part.reading else CL_MAP_WRITE_INVALIDATE_REGION,
            part.request.source.origin[0], part.length, args.count, args.waits, args.event, &status)
        return status
    bulk.host = staging_new(bulk.session, part.length)
    if bulk.host == NULL:
        return CL_OUT_OF_HOST_MEMORY
    if part.reading:
        return enqueue_read_write(bulk.session, args, part, bulk.host)
    return cl.clEnqueueMarkerWithWaitList(args.queue, args.count, args.waits, args.event)


cdef int unmap_or_write_back(BulkTransfer* bulk, bint succeeded) noexcept nogil:
    cdef const cl_icd_dispatch* cl = bulk.session.cl
    cdef cl_event event = NULL
    cdef int status = 0
    if bulk.mapped:
        status = cl.clEnqueueUnmapMemObject(bulk.queue, bulk.part.memory, bulk.host, 0, NULL,
                                            &event)
    elif succeeded and not bulk.part.reading:
        status = enqueue_read_write(bulk.session, EnqueueArgs(bulk.queue, 0, NULL, &event),
                                    &bulk.part, bulk.host)
    if status == 0 and event != NULL:
        status = cl.clWaitForEvents(1, &event)
        cl.clReleaseEvent(event)
    return status


cdef int bulk_prepare(Session* session, EnqueueArgs args, const Call* call,
                      void** out) noexcept nogil:
    cdef Part part
    cdef int status = part_of(session, call.request, call.request.opcode == BULK_READ, &part)
    if status == 0 and atomic_get(&session.bulk_count) >= MAX_BULK_TRANSFERS:
        status = CL_OUT_OF_RESOURCES
    cdef BulkTransfer* bulk = NULL if status else <BulkTransfer*>calloc(1, sizeof(BulkTransfer))
    if bulk == NULL:
        return status or CL_OUT_OF_HOST_MEMORY
    atomic_add(&session.bulk_count, 1)
    bulk.session, bulk.queue, bulk.part = session, args.queue, part
    session.cl.clRetainMemObject(part.memory)
    session.cl.clRetainCommandQueue(args.queue)
    bytes_add(&bulk.source_peer, call.payload.data, call.payload.length)
    status = CL_OUT_OF_HOST_MEMORY if bulk.source_peer.failed else map_or_stage(bulk, args)
    if status:
        bulk_free(bulk)
    else:
        out[0] = bulk
    return status


cdef bint read_from_peer(BulkTransfer* bulk) noexcept nogil:
    link = peer_connect(info_text(&bulk.source_peer, ADDRESS, 0),
                        info_text(&bulk.source_peer, WORKSPACE, 0), bulk.session.tx.endpoint)
    return link != NULL and bulk_get(link, bulk.part.request.values[0], bulk.host,
                                     bulk.part.length) == 0


cdef bint serve_window(BulkTransfer* bulk) noexcept nogil:
    cdef skiff_window_spec spec = write_only_window_spec(bulk.host, bulk.part.length)
    cdef Completion ready = completion_of(READY, bulk.completion.id, 0)
    cdef int result = -ETIMEDOUT
    spec.access |= SKIFF_READABLE if bulk.part.reading else 0
    # Only the client writes, but the reader may be another daemon.
    if (skiff_listener_register(bulk.session.listener, &spec, &bulk.window) if bulk.part.reading
            else skiff_register(bulk.session.tx.endpoint, &spec, &bulk.window)) < 0:
        bulk.window = NULL
        return False
    ready.values[0] = skiff_window_offset(bulk.window)
    completion_send(bulk.session, &ready, NULL, 0)
    while result == -ETIMEDOUT and not (atomic_get(&bulk.aborted)
                                        or atomic_get(&bulk.session.ended)):
        result = skiff_window_wait(bulk.window, ABORT_CHECK_TIME)
    if result < 0:  # the peer may still be transferring
        skiff_window_shutdown(bulk.window, SKIFF_FOREVER)
    return result == 0


cdef void* bulk_thread(void* started) noexcept nogil:
    cdef BulkTransfer* bulk = <BulkTransfer*>started
    cdef Session* session = bulk.session
    cdef BulkTransfer** link = <BulkTransfer**>&session.bulks
    cdef bint from_peer = bulk.source_peer.length and not bulk.part.reading
    cdef bint succeeded = bulk.completion.status == 0 and (read_from_peer(bulk) if from_peer
                                                           else serve_window(bulk))
    cdef int write_status = unmap_or_write_back(bulk, succeeded)
    cdef int failure = PEER_UNREACHABLE if from_peer else CL_OUT_OF_RESOURCES
    bulk.completion.status = bulk.completion.status or (write_status if succeeded else failure)
    pthread_mutex_lock(&session.lock)
    while link[0] != bulk:
        link = &link[0].next
    link[0] = bulk.next
    pthread_mutex_unlock(&session.lock)
    completion_send(session, &bulk.completion, NULL, 0)
    bulk_free(bulk)
    return NULL


cdef bint bulk_start(void* prepared, Completion* completion) noexcept nogil:
    cdef BulkTransfer* bulk = <BulkTransfer*>prepared
    bulk.completion = completion[0]
    if thread_spawn("opencl-bulk", bulk_thread, bulk) < 0:
        completion.status = CL_OUT_OF_HOST_MEMORY
        unmap_or_write_back(bulk, False)
        bulk_free(bulk)
        return False
    bulk.next, bulk.session.bulks = <BulkTransfer*>bulk.session.bulks, bulk
    return True


cdef void bulk_abort(Session* session, uint64_t id) noexcept nogil:
    pthread_mutex_lock(&session.lock)
    cdef BulkTransfer* bulk = <BulkTransfer*>session.bulks
    while bulk != NULL:
        if bulk.completion.id == id:
            atomic_set(&bulk.aborted, True)
        bulk = bulk.next
    pthread_mutex_unlock(&session.lock)
