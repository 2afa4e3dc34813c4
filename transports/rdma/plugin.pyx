"""The rdma transport: an RC queue pair, with frames as sends and plain transfers as RDMA."""
from libc.errno cimport ENODEV

from pyx.includes.api cimport skiff_settings
from pyx.includes.rdma_devices cimport has_rdma_device
from pyx.includes.transport_api cimport (
    SKIFF_LINK_DRIVEN, SKIFF_LINK_GPU_DIRECT, SKIFF_LINK_ORDERED, skiff_host, skiff_transport,
)
from transports.common.channel cimport channel_recv, channel_send
from transports.common.host cimport engine, plugin_init
from transports.rdma.device cimport device_bind, device_describe, events_open
from transports.rdma.queues cimport queues_abort, queues_arm, queues_progress, queues_submit
from transports.rdma.rma cimport (
    region_deregister, region_register, rkey_release, rkey_unpack, rma_landed, rma_start,
)
from transports.rdma.verbs cimport *
from transports.rdma.wireup cimport link_close, wireup_connect, wireup_establish, wireup_offer


cdef int rdma_probe(const skiff_settings* settings, char* detail, size_t capacity,
                    const char* name) noexcept nogil:
    cdef rdma_event_channel* events = NULL
    cdef rdma_cm_id* id = NULL
    if not has_rdma_device():
        return engine().fail(ENODEV, "this machine has no RDMA device")
    cdef int result = events_open(&events) or device_bind(settings, NULL, events, &id)
    if id != NULL:
        device_describe(id, detail, capacity)
        rdma_destroy_id(id)
    if events != NULL:
        rdma_destroy_event_channel(events)
    return result


cdef public const skiff_transport* skiff_transport_open(const skiff_host* host,
                                                        const char* name) noexcept nogil:
    cdef skiff_transport* table = plugin_init(host)
    table.traits = SKIFF_LINK_DRIVEN | SKIFF_LINK_ORDERED | SKIFF_LINK_GPU_DIRECT
    table.frames_name = "send"
    table.native_name = "rdma"
    table.probe, table.offer, table.connect = rdma_probe, wireup_offer, wireup_connect
    table.establish, table.close = wireup_establish, link_close
    table.send, table.recv, table.progress = channel_send, channel_recv, queues_progress
    table.expose, table.conceal = region_register, region_deregister
    table.attach, table.detach = rkey_unpack, rkey_release
    table.start, table.submit, table.landed = rma_start, queues_submit, rma_landed
    table.arm, table.abort = queues_arm, queues_abort
    return table
