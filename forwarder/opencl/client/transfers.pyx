"""Bytes between this process and a node. A few go with the order or its notice, and many by RMA."""
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from forwarder.opencl.cl cimport CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES
from forwarder.opencl.client.exchange cimport abort_haul, post, watch
from forwarder.opencl.client.objects cimport driver_lock, driver_unlock
from forwarder.opencl.common.mail cimport collect, deliver, outbox_flush
from forwarder.opencl.common.records cimport bytes_at
from forwarder.opencl.protocol cimport FETCH, READ, READY, RECEIVE, WRITE, Notice
from pyx.includes.api cimport skiff_endpoint

cdef Transfer* latest_read


cdef void transfer_aim(Transfer* transfer, void* host, bint reading, size_t width,
                       const size_t* region, size_t row_pitch, size_t slice_pitch) noexcept nogil:
    transfer.host, transfer.reading, transfer.width = <char*>host, reading, width
    transfer.rows = region[1] if region != NULL else 1
    transfer.slices = region[2] if region != NULL else 1
    transfer.row_pitch, transfer.slice_pitch = row_pitch, slice_pitch


cdef inline size_t span_of(const Transfer* transfer) noexcept nogil:
    return ((transfer.slices - 1) * transfer.slice_pitch + (transfer.rows - 1) * transfer.row_pitch
            + transfer.width)


cdef bint awaits_earlier_read(const Transfer* transfer) noexcept nogil:
    cdef Transfer* read = latest_read if transfer.host != NULL else NULL
    while read != NULL:
        # Small reads of one node land in order. A read of another kind could be passed.
        if (read.host < transfer.host + span_of(transfer)
                and transfer.host < read.host + span_of(read)
                and (not transfer.reading or is_bulk(transfer) and not is_bulk(read))):
            watch(read.node, &read.errand)
            return True
        read = read.earlier_read
    return False


cdef void copy_rows(const Transfer* transfer, char* packed) noexcept nogil:
    cdef size_t slice, row
    cdef char* place
    for slice in range(transfer.slices):
        for row in range(transfer.rows):
            place = transfer.host + slice * transfer.slice_pitch + row * transfer.row_pitch
            if transfer.reading:
                memcpy(place, packed, transfer.width)
            else:
                memcpy(packed, place, transfer.width)
            packed += transfer.width


cdef int transfer_prepare(Transfer* transfer) noexcept nogil:
    if transfer.host == NULL or (transfer.reading and not is_bulk(transfer)):
        return 0
    if span_of(transfer) != length_of(transfer):
        transfer.packed = <char*>malloc(length_of(transfer))
        if transfer.packed == NULL:
            return CL_OUT_OF_HOST_MEMORY
    return 0


cdef void move_in_bulk(Transfer* transfer, const Notice* ready) noexcept nogil:
    """The program's memory is never a window, so a node that was given up cannot touch it later."""
    cdef skiff_endpoint* link = transfer.node.outbox.link
    cdef char* bytes = transfer.packed or transfer.host
    driver_unlock()
    if transfer.reading:
        transfer.moved = collect(link, ready.values[0], bytes, length_of(transfer)) == 0
    if transfer.packed != NULL and (transfer.moved or not transfer.reading):
        copy_rows(transfer, transfer.packed)
    if not transfer.reading:
        transfer.moved = deliver(link, ready.values[0], bytes, length_of(transfer)) == 0
    driver_lock()
    if not transfer.moved:
        abort_haul(transfer.node, ready.id)
        outbox_flush(&transfer.node.outbox)


cdef bint take_bytes(Transfer* transfer, const Notice* done, const char* tail) noexcept nogil:
    global latest_read
    cdef bint whole = done.status == 0
    if is_bulk(transfer):
        whole &= transfer.moved
    elif whole and done.tail_length == length_of(transfer):
        copy_rows(transfer, <char*>tail)
    else:
        whole = False
    if transfer.earlier_read != NULL:
        transfer.earlier_read.later_read = transfer.later_read
    (&transfer.later_read.earlier_read if transfer.later_read != NULL else &latest_read)[0] = (
        transfer.earlier_read)
    return whole


cdef void heard(void* started, const Notice* notice, const char* tail) noexcept nogil:
    cdef Transfer* transfer = <Transfer*>started
    cdef Notice done = notice[0]
    if notice.kind == READY:
        if is_bulk(transfer):
            move_in_bulk(transfer, notice)
        return
    if transfer.host != NULL and transfer.reading and not take_bytes(transfer, notice, tail):
        done.status = done.status or CL_OUT_OF_RESOURCES
    free(transfer.packed)
    transfer.packed, transfer.moved = NULL, False
    transfer.ended(transfer.owner, &done)


cdef void transfer_start(Transfer* transfer, Node* node, Order* order, const uint64_t* waits,
                         const Bytes* tail) noexcept nogil:
    global latest_read
    cdef Bytes bytes
    transfer.node, transfer.errand.heard, transfer.errand.owner = node, heard, transfer
    transfer.errand.urgent |= is_bulk(transfer)
    if transfer.host != NULL and transfer.reading:
        order.verb = FETCH if is_bulk(transfer) else READ
        transfer.earlier_read, transfer.later_read = latest_read, NULL
        if latest_read != NULL:
            latest_read.later_read = transfer
        latest_read = transfer
    elif is_bulk(transfer):
        order.verb = RECEIVE
    elif transfer.host != NULL:
        if transfer.packed != NULL:
            copy_rows(transfer, transfer.packed)
        order.verb, bytes = WRITE, bytes_at(transfer.packed or transfer.host, length_of(transfer))
        tail = &bytes
    post(node, order, waits, tail, &transfer.errand)
