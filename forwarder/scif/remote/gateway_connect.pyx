"""Connections to the gateway.

Each endpoint has its own. One more lasts as long as the process, and keeps their worker alive.
"""
from libc.errno cimport ECONNRESET, EINTR, ENODEV, ENOMEM, ETIMEDOUT
from libc.stdlib cimport free
from libc.string cimport memset, strcmp, strdup

from forwarder.engine cimport connect_service
from forwarder.scif.base.syscall cimport to_scif_error
from forwarder.scif.common.stream cimport Stream, stream_init, stream_read
from forwarder.scif.core.table cimport flush_at_exit
from forwarder.scif.remote.rpc cimport rpc_call
from forwarder.scif.request cimport NODES, Request, request_of
from pyx.includes.api cimport (
    SKIFF_ENDED, SKIFF_FOREVER, skiff_close, skiff_connect_wait, skiff_describe,
    skiff_endpoint_info, skiff_settings_get, skiff_settings_set, skiff_state,
)
from pyx.includes.door_api cimport SKIFF_SCIF_CLIENT
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock


cdef struct ProcessLink:
    pthread_mutex_t lock
    char* address
    skiff_endpoint* link

cdef ProcessLink process


cdef const char* workspace_of(skiff_endpoint* link) noexcept nogil:
    cdef skiff_endpoint_info info
    info.size = sizeof(info)
    return info.workspace if skiff_describe(link, &info) == 0 else <const char*>""


cdef int gateway_connect(const skiff_settings* settings, skiff_endpoint** out) noexcept nogil:
    cdef skiff_endpoint* link
    cdef int result = connect_service(skiff_settings_get(settings, "scif_gateway"), settings,
                                      SKIFF_SCIF_CLIENT, &link)
    if result < 0:
        return to_scif_error(result)
    flush_at_exit()
    result = -EINTR
    while result == -EINTR:
        result = skiff_connect_wait(link, SKIFF_FOREVER)
    if result == 0 and workspace_of(link)[0]:
        out[0] = link
        return 0
    skiff_close(link)
    # A listener that is not a daemon would never respond.
    return -ENODEV if result in (0, -ETIMEDOUT, -ECONNRESET) else to_scif_error(result)


cdef int connect_process(const skiff_settings* settings) noexcept nogil:
    cdef const char* address = skiff_settings_get(settings, "scif_gateway")
    if process.link != NULL:
        if strcmp(process.address, address) == 0 and not skiff_state(process.link) & SKIFF_ENDED:
            return 0
        skiff_close(process.link)
    free(process.address)
    process.address, process.link = strdup(address), NULL
    return gateway_connect(settings, &process.link) if process.address != NULL else -ENOMEM


cdef int gateway_join(skiff_settings* settings) noexcept nogil:
    pthread_mutex_lock(&process.lock)
    cdef int result = (connect_process(settings)
                       or skiff_settings_set(settings, "workspace", workspace_of(process.link)))
    pthread_mutex_unlock(&process.lock)
    return result


cdef int query_nodes(uint16_t* nodes, int length, uint16_t* own) noexcept nogil:
    cdef Stream stream
    cdef Request req = request_of(NODES, 0)
    req.length = min(length, 1 << 16)
    stream_init(&stream, process.link, -1)
    cdef int count = rpc_call(&stream, &req, NULL)
    if count >= 0:
        own[0] = req.values[0]
        stream_read(&stream, nodes, min(count, <int>req.length) * sizeof(uint16_t))
    return -ENODEV if stream.broken else count


cdef int gateway_nodes(skiff_settings* settings, uint16_t* nodes, int length,
                       uint16_t* own) noexcept nogil:
    pthread_mutex_lock(&process.lock)
    cdef int result = connect_process(settings) or query_nodes(nodes, length, own)
    pthread_mutex_unlock(&process.lock)
    return result


cdef void gateway_connect_after_fork() noexcept nogil:
    memset(&process, 0, sizeof(process))
