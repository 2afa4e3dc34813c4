"""The ucx transport. The two sides swap their workers' addresses in the handshake."""
from libc.stdio cimport snprintf

from pyx.api cimport skiff_settings
from transports.common.channel cimport channel_recv, channel_send
from transports.common.host cimport engine_set
from transports.contract cimport (
    SKIFF_LINK_DRIVEN, SKIFF_TRANSPORT_VERSION, skiff_host, skiff_link_setup, skiff_transport,
)
from transports.ucx.context cimport context_close, context_open
from transports.ucx.library cimport library_load, library_path
from transports.ucx.link cimport (
    Link, link_abort, link_arm, link_close, link_establish, link_join, link_open, link_progress,
)
from transports.ucx.regions cimport (
    access_landed, access_start, access_submit, region_attach, region_conceal, region_detach,
    region_expose,
)
from transports.ucx.ucp cimport ucp_context, ucp_get_version_string

cdef skiff_transport table


cdef int ucx_probe(const skiff_settings* settings, char* detail, size_t capacity) noexcept nogil:
    cdef ucp_context* context = NULL
    cdef int result = library_load(settings) or (capacity and context_open(NULL, &context))
    if context != NULL:
        context_close(context)
        snprintf(detail, capacity, "UCX %s from %s", ucp_get_version_string(), library_path())
    return result


cdef int ucx_offer(const skiff_link_setup* setup, void* offer, void** out) noexcept nogil:
    cdef int length = link_open(<Link**>out, setup, offer)
    if length >= 0:
        (<Link*>out[0]).channel.listening = True
    return length


cdef int ucx_connect(const skiff_link_setup* setup, const void* offer, size_t offer_length,
                     void* answer, void** out) noexcept nogil:
    cdef int length = link_open(<Link**>out, setup, answer)
    return length if length < 0 else link_join(out[0], offer, offer_length) or length


cdef public const skiff_transport* skiff_transport_open(const skiff_host* host,
                                                        const char* name) noexcept nogil:
    engine_set(host)
    table.version, table.size = SKIFF_TRANSPORT_VERSION, sizeof(table)
    table.traits = SKIFF_LINK_DRIVEN
    table.frames_name = "active-messages"
    table.native_name = "put-get"
    table.probe, table.offer, table.connect = ucx_probe, ucx_offer, ucx_connect
    table.join, table.establish = link_join, link_establish
    table.send, table.recv, table.progress = channel_send, channel_recv, link_progress
    table.expose, table.conceal = region_expose, region_conceal
    table.attach, table.detach = region_attach, region_detach
    table.start, table.submit, table.landed = access_start, access_submit, access_landed
    table.arm, table.abort, table.close = link_arm, link_abort, link_close
    return &table
