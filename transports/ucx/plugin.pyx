"""The ucx transport: frames in active messages, and plain transfers as puts and gets."""
from libc.stdio cimport snprintf

from pyx.includes.api cimport skiff_settings
from transports.common.channel cimport channel_recv, channel_send
from transports.common.host cimport engine_set
from transports.contract cimport (
    SKIFF_LINK_DRIVEN, SKIFF_LINK_KEEPALIVE, SKIFF_TRANSPORT_VERSION, skiff_host, skiff_transport,
)
from transports.ucx.context cimport SHARED_MEMORY, context_close, context_open
from transports.ucx.library cimport library_load
from transports.ucx.link cimport link_abort, link_arm, link_close, link_progress
from transports.ucx.rma cimport (
    access_completed, access_landed, access_start, access_submit, region_attach, region_conceal,
    region_detach, region_expose,
)
from transports.ucx.ucp cimport Library, ucp_context
from transports.ucx.wireup cimport meeting_connect, meeting_establish, meeting_join, meeting_offer

cdef skiff_transport table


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
    engine_set(host)
    table.version, table.size = SKIFF_TRANSPORT_VERSION, sizeof(table)
    table.traits = SKIFF_LINK_DRIVEN | SKIFF_LINK_KEEPALIVE
    table.frames_name = "active-messages"
    table.native_name = "put-get"
    table.probe, table.offer, table.connect = ucx_probe, meeting_offer, meeting_connect
    table.join, table.establish = meeting_join, meeting_establish
    table.send, table.recv, table.progress = channel_send, channel_recv, link_progress
    table.expose, table.conceal = region_expose, region_conceal
    table.attach, table.detach = region_attach, region_detach
    table.start, table.submit, table.landed = access_start, access_submit, access_landed
    table.completed = access_completed
    table.arm, table.abort, table.close = link_arm, link_abort, link_close
    return &table
