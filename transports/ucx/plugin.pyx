"""The ucx transport: frames in active messages, and plain transfers as puts and gets."""
from libc.stdio cimport snprintf

from pyx.includes.api cimport skiff_settings
from pyx.includes.transport_api cimport (
    SKIFF_LINK_DRIVEN, SKIFF_LINK_KEEPALIVE, skiff_host, skiff_transport,
)
from transports.common.channel cimport channel_recv, channel_send
from transports.common.host cimport plugin_init
from transports.ucx.context cimport SHARED_MEMORY, context_close, context_open
from transports.ucx.library cimport library_load
from transports.ucx.link cimport link_abort, link_arm, link_close, link_progress
from transports.ucx.rma cimport (
    region_deregister, region_register, rkey_release, rkey_unpack, rma_completed, rma_landed,
    rma_start, rma_submit,
)
from transports.ucx.ucp cimport Library, ucp_context
from transports.ucx.wireup cimport wireup_connect, wireup_establish, wireup_join, wireup_offer


cdef int ucx_probe(const skiff_settings* settings, char* detail, size_t capacity,
                   const char* name) noexcept nogil:
    cdef Library* ucx = NULL
    cdef ucp_context* context = NULL
    cdef int result = (library_load(settings, &ucx)
                       or (capacity and context_open(ucx, NULL, SHARED_MEMORY, &context)))
    if context != NULL:
        context_close(ucx, context)
        snprintf(detail, capacity, "UCX %s from %s", ucx.version, ucx.path)
    return result


cdef public const skiff_transport* skiff_transport_open(const skiff_host* host,
                                                        const char* name) noexcept nogil:
    cdef skiff_transport* table = plugin_init(host)
    table.traits = SKIFF_LINK_DRIVEN | SKIFF_LINK_KEEPALIVE
    table.frames_name = "active-messages"
    table.native_name = "put-get"
    table.probe, table.offer, table.connect = ucx_probe, wireup_offer, wireup_connect
    table.join, table.establish = wireup_join, wireup_establish
    table.send, table.recv, table.progress = channel_send, channel_recv, link_progress
    table.expose, table.conceal = region_register, region_deregister
    table.attach, table.detach = rkey_unpack, rkey_release
    table.start, table.submit, table.landed = rma_start, rma_submit, rma_landed
    table.completed = rma_completed
    table.arm, table.abort, table.close = link_arm, link_abort, link_close
    return table
