"""Decides when a command is sent to its node.

A command is sent once its memory is there, and each event that it waits for has completed or is
ahead of it on the same node. So a node never waits for a user event, another node or the network,
and residency is updated in the order that commands run, not the order of their enqueues.
"""
from libc.stdint cimport uint64_t

from forwarder.opencl.client.core.channel cimport post
from forwarder.opencl.client.core.commands cimport command_complete, command_drop_uses
from forwarder.opencl.client.core.events cimport event_make_urgent, event_new, event_set, event_time
from forwarder.opencl.client.core.migrate cimport migrate_inputs
from forwarder.opencl.client.core.objects cimport drop, hold
from forwarder.opencl.client.core.residency cimport create_on_node, overwrites_remote, record_write
from forwarder.opencl.client.core.transfers cimport (
    awaits_earlier_read, is_bulk, transfer_prepare, transfer_start,
)
from forwarder.opencl.client.core.types cimport Event, Memory, Node, Queue, Use
from forwarder.opencl.common.serialize cimport Bytes, bytes_add
from forwarder.opencl.protocol cimport CLEAR_ERROR, FAIL, MIGRATE, Completion, Request, request_of
from pyx.includes.opencl cimport *

cdef enum SendResult:
    HELD, LEFT_QUEUE

cdef Queue* busy  # the queues with waiting commands; the list holds a reference to each
cdef Bytes wait_ids


cdef void unlist(Command* command) noexcept nogil:
    cdef Queue* queue = command.queue
    (&command.previous.next if command.previous != NULL else &queue.first)[0] = command.next
    (&command.next.previous if command.next != NULL else &queue.last)[0] = command.previous
    queue.barrier_count -= command.type == CL_COMMAND_BARRIER


cdef void ended(void* owner, const Completion* completion) noexcept nogil:
    cdef Command* command = <Command*>owner
    cdef Request failure = request_of(FAIL, command.queue.head.handle)
    cdef bint bulk = is_bulk(&command.transfer)
    cdef int status = completion.status
    if bulk:
        unlist(command)
    if command.overwrite != NULL:
        (<Memory*>command.overwrite.object).root.migrating = False
        status = status or record_write(command.overwrite, command.queue.device.node)
    if bulk and completion.status:  # the node may not know
        failure.values[0] = completion.status
        post(command.queue.device.node, &failure, NULL, NULL, NULL)
    event_time(command.event, <uint64_t*>completion.values, bulk)
    command_complete(command, status)


cdef bint is_ahead_on(const Event* event, const Node* node) noexcept nogil:
    return (event.command != NULL and event.command.sent and event.queue.device.node == node
            and not is_bulk(&event.command.transfer))


cdef bint waits_are_met(Command* command) noexcept nogil:
    """If an event in the wait list has failed, this sets the command's error."""
    cdef Node* node = command.queue.device.node
    cdef bint ready = True
    cdef Event* event
    cdef unsigned at
    for at in range(command.wait_count):
        event = command.waits[at]
        if event.status < 0:
            command.error = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
        elif event.status > 0 and not is_ahead_on(event, node):
            event_make_urgent(event)
            ready = False
    return ready


cdef bint is_cancelled(const Command* command) noexcept nogil:
    cdef unsigned at
    for at in range(command.wait_count):
        if command.waits[at].cancelled:
            return True
    return False


cdef void send(Command* command, Node* node) noexcept nogil:
    cdef Request* request = &command.request
    cdef unsigned at
    wait_ids.length, wait_ids.failed = 0, False
    for at in range(command.wait_count):
        if is_ahead_on(command.waits[at], node):
            bytes_add(&wait_ids, &command.waits[at].command.transfer.rpc.id, sizeof(uint64_t))
    for at in range(command.use_count):
        create_on_node(command.uses[at].object, node)
    if command.error:
        request.opcode, request.values[0], command.payload.length = FAIL, command.error, 0
        command.transfer.host = NULL
    request.subject = command.queue.head.handle
    request.wait_count = wait_ids.length // sizeof(uint64_t)
    request.flags |= CLEAR_ERROR if command.queue.clear_error else 0
    node.tx.batch.failed |= wait_ids.failed
    command.queue.error_epoch += command.queue.clear_error
    command.queue.clear_error, command.sent = False, True
    if not is_bulk(&command.transfer):
        unlist(command)
    if command.event == NULL:
        post(node, request, <uint64_t*>wait_ids.data, &command.payload, NULL)
        command_complete(command, 0)
        return
    command.event.error_epoch = command.queue.error_epoch
    command.transfer.rpc.urgent = command.event.urgent
    command.transfer.ended, command.transfer.owner = ended, command
    event_set(command.event, CL_SUBMITTED)
    transfer_start(&command.transfer, node, request, <uint64_t*>wait_ids.data, &command.payload)
    # The completion may come much later, and objects that the program releases must not wait.
    if not (command.transfer.reading or is_bulk(&command.transfer) or command.overwrite != NULL):
        command_drop_uses(command)


cdef int record_use(Command* command, Use* use, const Node* node) noexcept nogil:
    if command.request.opcode == MIGRATE or not overwrites_remote(use, node):
        return record_write(use, node)
    # If the write fails, the old bytes stay valid. So other commands wait until it completes.
    if command.event == NULL:
        command.event = event_new(command.queue.context, command.queue, command.type)
        if command.event == NULL:
            return CL_OUT_OF_HOST_MEMORY
    command.event.command, command.event.urgent, command.overwrite = command, True, use
    (<Memory*>use.object).root.migrating = True
    return 0


cdef bint is_ready(Command* command, Node* node) noexcept nogil:
    """A command with an error is ready too: it is sent as FAIL, to fail in queue order."""
    cdef bint ready = (not command.error and waits_are_met(command)
                       and not command.error and not awaits_earlier_read(&command.transfer)
                       and migrate_inputs(command, node))
    return ready or (command.error and not command.migrations)


cdef SendResult try_to_send(Command* command) noexcept nogil:
    cdef Node* node = command.queue.device.node
    cdef unsigned at
    if command.sent or command.migrations:
        return HELD
    if node.lost or is_cancelled(command):
        if command.event != NULL:
            command.event.cancelled = not node.lost
        unlist(command)
        command_complete(command, NODE_LOST if node.lost
                         else CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        return LEFT_QUEUE
    if not is_ready(command, node):
        return HELD
    for at in range(command.use_count):
        command.error = command.error or record_use(command, &command.uses[at], node)
    command.error = command.error or transfer_prepare(&command.transfer)
    cdef bint stays = not command.error and is_bulk(&command.transfer)
    send(command, node)
    return HELD if stays else LEFT_QUEUE


cdef inline bint is_in_order(const Queue* queue) noexcept nogil:
    return not queue.properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE


cdef inline bint awaits_all(const Command* command) noexcept nogil:
    return command.type in (CL_COMMAND_MARKER, CL_COMMAND_BARRIER) and command.wait_count == 0


cdef bint advance_queue(Queue* queue) noexcept nogil:
    cdef bint progressed = False
    cdef Command* command = queue.first
    while command != NULL:
        following = command.next
        if ((command == queue.first or not awaits_all(command))
                and try_to_send(command) == LEFT_QUEUE):
            progressed = True
        elif is_in_order(queue) or command.type == CL_COMMAND_BARRIER:
            break
        command = following
    return progressed


cdef bint schedule_waiting() noexcept nogil:
    cdef bint any = busy != NULL, progressed = True
    cdef Queue** link
    while progressed:
        progressed, link = False, &busy
        while link[0] != NULL:
            queue = link[0]
            progressed |= advance_queue(queue)
            if queue.first != NULL:
                link = &queue.next_busy
                continue
            link[0], queue.busy = queue.next_busy, False
            drop(queue)
    return any


cdef void schedule(Command* command) noexcept nogil:
    global busy
    cdef Queue* queue = command.queue
    cdef bint behind = queue.first != NULL and (is_in_order(queue) or queue.barrier_count
                                                or awaits_all(command))
    (&queue.last.next if queue.first != NULL else &queue.first)[0] = command
    command.previous, queue.last = queue.last, command
    queue.barrier_count += command.type == CL_COMMAND_BARRIER
    # Nothing waits for this command yet, so it cannot make another one ready.
    if (behind or try_to_send(command) == HELD) and not queue.busy:
        queue.busy, queue.next_busy, busy = True, busy, <Queue*>hold(queue)
