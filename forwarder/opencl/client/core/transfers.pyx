"""Moves data between this process and a node: inline in a batch if small, and otherwise by RMA."""
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from forwarder.opencl.client.core.channel cimport bulk_abort, post, rpc_make_urgent
from forwarder.opencl.client.core.objects cimport driver_lock, driver_unlock
from forwarder.opencl.common.batch cimport batch_flush, bulk_get, bulk_put
from forwarder.opencl.common.serialize cimport bytes_view
from forwarder.opencl.protocol cimport BULK_READ, BULK_WRITE, READ, READY, WRITE, Completion
from pyx.includes.api cimport skiff_endpoint
from pyx.includes.opencl cimport CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES

cdef Transfer* latest_read


cdef void transfer_init(Transfer* transfer, void* host, bint reading, size_t width,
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
        # Inline reads from one node complete in order, but a bulk read could overtake one.
        if (read.host < transfer.host + span_of(transfer)
                and transfer.host < read.host + span_of(read)
                and (not transfer.reading or is_bulk(transfer) and not is_bulk(read))):
            rpc_make_urgent(read.node, &read.rpc)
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


cdef void run_bulk(Transfer* transfer, const Completion* ready) noexcept nogil:
    """The program's memory is never a window, so a node that counts as lost cannot touch it."""
    cdef skiff_endpoint* endpoint = transfer.node.tx.endpoint
    cdef char* bytes = transfer.packed or transfer.host
    driver_unlock()
    if transfer.reading:
        transfer.bulk_done = bulk_get(endpoint, ready.values[0], bytes, length_of(transfer)) == 0
    if transfer.packed != NULL and (transfer.bulk_done or not transfer.reading):
        copy_rows(transfer, transfer.packed)
    if not transfer.reading:
        transfer.bulk_done = bulk_put(endpoint, ready.values[0], bytes, length_of(transfer)) == 0
    driver_lock()
    if not transfer.bulk_done:
        bulk_abort(transfer.node, ready.id)
        batch_flush(&transfer.node.tx)


cdef bint finish_read(Transfer* transfer, const Completion* done,
                      const char* payload) noexcept nogil:
    global latest_read
    cdef bint whole = (transfer.bulk_done if is_bulk(transfer)
                       else done.payload_length == length_of(transfer))
    cdef bint succeeded = done.status == 0 and whole
    if succeeded and not is_bulk(transfer):
        copy_rows(transfer, <char*>payload)
    if transfer.earlier_read != NULL:
        transfer.earlier_read.later_read = transfer.later_read
    (&transfer.later_read.earlier_read if transfer.later_read != NULL else &latest_read)[0] = (
        transfer.earlier_read)
    return succeeded


cdef void on_completion(void* started, const Completion* completion,
                        const char* payload) noexcept nogil:
    cdef Transfer* transfer = <Transfer*>started
    cdef Completion done = completion[0]
    if completion.kind == READY:
        if is_bulk(transfer):
            run_bulk(transfer, completion)
        return
    if transfer.host != NULL and transfer.reading and not finish_read(transfer, &done, payload):
        done.status = done.status or CL_OUT_OF_RESOURCES
    free(transfer.packed)
    transfer.packed, transfer.bulk_done = NULL, False
    transfer.ended(transfer.owner, &done)


cdef void transfer_start(Transfer* transfer, Node* node, Request* request, const uint64_t* waits,
                         const Bytes* payload) noexcept nogil:
    global latest_read
    cdef Bytes bytes
    transfer.node, transfer.rpc.on_completion, transfer.rpc.owner = node, on_completion, transfer
    transfer.rpc.urgent |= is_bulk(transfer)
    if transfer.host != NULL and transfer.reading:
        request.opcode = BULK_READ if is_bulk(transfer) else READ
        transfer.earlier_read, transfer.later_read = latest_read, NULL
        if latest_read != NULL:
            latest_read.later_read = transfer
        latest_read = transfer
    elif is_bulk(transfer):
        request.opcode = BULK_WRITE
    elif transfer.host != NULL:
        if transfer.packed != NULL:
            copy_rows(transfer, transfer.packed)
        bytes = bytes_view(transfer.packed or transfer.host, length_of(transfer))
        request.opcode, payload = WRITE, &bytes
    post(node, request, waits, payload, &transfer.rpc)
