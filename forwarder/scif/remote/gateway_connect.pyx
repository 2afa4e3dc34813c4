"""Connections to the gateway.

Each endpoint has its own. One more lasts as long as the process, and holds the worker they share.
"""
from libc.errno cimport ECONNRESET, EINTR, ENODEV, ENOMEM, ETIMEDOUT
from libc.stdint cimport uint16_t
from libc.stdlib cimport free
from libc.string cimport memset, strcmp, strdup

from forwarder.engine cimport dial_service
from forwarder.scif.base.syscall cimport translate
from forwarder.scif.common.stream cimport Wire, wire_get, wire_init
from forwarder.scif.core.table cimport flush_at_exit
from forwarder.scif.remote.rpc cimport errand_ask
from forwarder.scif.request cimport NODES, Order, order_of
from pyx.includes.api cimport (
    SKIFF_ENDED, SKIFF_FOREVER, skiff_close, skiff_connect_wait, skiff_describe,
    skiff_endpoint_info, skiff_settings_get, skiff_settings_set, skiff_state,
)
from pyx.includes.door_api cimport SKIFF_SCIF_CLIENT
from pyx.includes.linux cimport pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock


cdef struct Anchor:
    pthread_mutex_t lock
    char* address
    skiff_endpoint* link

cdef Anchor anchor


cdef const char* workspace_of(skiff_endpoint* link) noexcept nogil:
    cdef skiff_endpoint_info info
    info.size = sizeof(info)
    return info.workspace if skiff_describe(link, &info) == 0 else <const char*>""


cdef int gateway_dial(const skiff_settings* settings, skiff_endpoint** out) noexcept nogil:
    cdef skiff_endpoint* link
    cdef int result = dial_service(skiff_settings_get(settings, "scif_gateway"), settings,
                                   SKIFF_SCIF_CLIENT, &link)
    if result < 0:
        return translate(result)
    flush_at_exit()
    result = -EINTR
    while result == -EINTR:
        result = skiff_connect_wait(link, SKIFF_FOREVER)
    if result == 0 and workspace_of(link)[0]:
        out[0] = link
        return 0
    skiff_close(link)
    # A listener that is no daemon would never answer.
    return -ENODEV if result in (0, -ETIMEDOUT, -ECONNRESET) else translate(result)


cdef int cast_anchor(const skiff_settings* settings) noexcept nogil:
    cdef const char* address = skiff_settings_get(settings, "scif_gateway")
    if anchor.link != NULL:
        if strcmp(anchor.address, address) == 0 and not skiff_state(anchor.link) & SKIFF_ENDED:
            return 0
        skiff_close(anchor.link)
    free(anchor.address)
    anchor.address, anchor.link = strdup(address), NULL
    return gateway_dial(settings, &anchor.link) if anchor.address != NULL else -ENOMEM


cdef int gateway_join(skiff_settings* settings) noexcept nogil:
    pthread_mutex_lock(&anchor.lock)
    cdef int result = (cast_anchor(settings)
                       or skiff_settings_set(settings, "workspace", workspace_of(anchor.link)))
    pthread_mutex_unlock(&anchor.lock)
    return result


cdef int ask_for_nodes(uint16_t* nodes, int length, uint16_t* own) noexcept nogil:
    cdef Wire wire
    cdef Order order = order_of(NODES, 0)
    order.length = min(length, 1 << 16)
    wire_init(&wire, anchor.link, -1)
    cdef int count = errand_ask(&wire, &order, NULL)
    if count >= 0:
        own[0] = order.values[0]
        wire_get(&wire, nodes, min(count, <int>order.length) * sizeof(uint16_t))
    return -ENODEV if wire.broken else count


cdef int gateway_nodes(skiff_settings* settings, uint16_t* nodes, int length,
                       uint16_t* own) noexcept nogil:
    pthread_mutex_lock(&anchor.lock)
    cdef int result = cast_anchor(settings) or ask_for_nodes(nodes, length, own)
    pthread_mutex_unlock(&anchor.lock)
    return result


cdef void dialling_after_fork() noexcept nogil:
    memset(&anchor, 0, sizeof(anchor))
