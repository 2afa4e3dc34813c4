"""A command's life, from its enqueue to its completion. It is checked without asking a node."""
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from forwarder.opencl.client.core.events cimport event_await, event_new, event_set
from forwarder.opencl.client.core.objects cimport check, drop, hold
from forwarder.opencl.client.core.schedule cimport schedule
from forwarder.opencl.client.core.types cimport Use
from pyx.includes.opencl cimport *


cdef int command_init(Command* command, Queue* queue, unsigned type, Opcode opcode,
                      unsigned wait_count, Event** waits) noexcept nogil:
    cdef unsigned at
    if check(queue, KIND_QUEUE):
        return CL_INVALID_COMMAND_QUEUE
    if (wait_count == 0) != (waits == NULL):
        return CL_INVALID_EVENT_WAIT_LIST
    for at in range(wait_count):
        if check(waits[at], KIND_EVENT):
            return CL_INVALID_EVENT_WAIT_LIST
        if waits[at].context != queue.context:
            return CL_INVALID_CONTEXT
    memset(command, 0, sizeof(Command))
    command.queue, command.type, command.request.opcode = queue, type, opcode
    command.waits, command.wait_count, command.uses = waits, wait_count, command.operands
    return 0


cdef int command_use(Command* command, Memory* memory, int access, size_t start,
                     size_t length) noexcept nogil:
    if memory.context != command.queue.context:
        return CL_INVALID_CONTEXT
    if start > memory.size or length > memory.size - start:
        return CL_INVALID_VALUE
    if memory.offset and memory.offset % command.queue.device.alignment:
        return CL_MISALIGNED_SUB_BUFFER_OFFSET
    if command.use_count < 2:
        next_operand(command).handle = memory.head.handle
    start += memory.offset
    command.uses[command.use_count] = Use(&memory.head, access, start, start + length)
    command.use_count += 1
    return 0


cdef Command* clone(const Command* prepared) noexcept nogil:
    cdef size_t waits = prepared.wait_count * sizeof(Event*)
    cdef size_t uses = prepared.use_count * sizeof(Use)
    cdef Command* command = <Command*>malloc(sizeof(Command) + waits + uses
                                             + prepared.payload.length)
    cdef unsigned at
    if command == NULL:
        return NULL
    command[0] = prepared[0]
    command.waits = <Event**>(command + 1)
    command.uses = <Use*>(command.waits + prepared.wait_count)
    command.payload.data = <char*>(command.uses + prepared.use_count)
    for at in range(prepared.wait_count):
        command.waits[at] = <Event*>hold(prepared.waits[at])
    for at in range(prepared.use_count):
        command.uses[at] = prepared.uses[at]
        hold(prepared.uses[at].object)
    if prepared.payload.length:
        memcpy(command.payload.data, prepared.payload.data, prepared.payload.length)
    hold(command.queue)
    return command


cdef void command_drop_uses(Command* command) noexcept nogil:
    while command.use_count:
        command.use_count -= 1
        drop(command.uses[command.use_count].object)


cdef void command_complete(Command* command, int status) noexcept nogil:
    cdef unsigned at
    for at in range(command.wait_count):
        drop(command.waits[at])
    command_drop_uses(command)
    if command.event != NULL:
        command.event.command = NULL
        event_set(command.event, status)
        drop(command.event)
    drop(command.queue)
    free(command)


cdef int submit(const Command* prepared, Event** out, bint blocking) noexcept nogil:
    cdef Event* event = NULL
    cdef int status = 0
    if prepared.queue.device.node.lost:
        return NODE_LOST
    cdef Command* command = NULL if prepared.payload.failed else clone(prepared)
    if command == NULL:
        return CL_OUT_OF_HOST_MEMORY
    if out != NULL or blocking or prepared.transfer.host != NULL:
        event = event_new(prepared.queue.context, prepared.queue, prepared.type)
        if event == NULL:
            command_complete(command, 0)
            return CL_OUT_OF_HOST_MEMORY
        event.command, event.urgent, command.event = command, blocking, <Event*>hold(event)
    schedule(command)
    if blocking:
        status = event_await(event)
    if out != NULL and status == 0:
        out[0] = event
    else:
        drop(event)
    return status
