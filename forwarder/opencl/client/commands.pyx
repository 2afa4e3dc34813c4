"""What every enqueue has in common. It checks what it can here, and never waits for a node."""
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from forwarder.opencl.cl cimport *
from forwarder.opencl.client.events cimport event_await, event_new, event_set
from forwarder.opencl.client.objects cimport check, drop, hold
from forwarder.opencl.client.schedule cimport schedule


cdef int draft(Command* command, Queue* queue, unsigned type, Verb verb, unsigned wait_count,
               Event** waits, Use* uses) noexcept nogil:
    cdef unsigned at
    if check(queue, A_QUEUE):
        return A_QUEUE
    if (wait_count == 0) != (waits == NULL):
        return CL_INVALID_EVENT_WAIT_LIST
    for at in range(wait_count):
        if check(waits[at], AN_EVENT):
            return CL_INVALID_EVENT_WAIT_LIST
        if waits[at].context != queue.context:
            return A_CONTEXT
    memset(command, 0, sizeof(Command))
    command.queue, command.type, command.order.verb = queue, type, verb
    command.waits, command.wait_count, command.uses = waits, wait_count, uses
    return 0


cdef int draft_use(Command* command, Memory* memory, int access, size_t start,
                   size_t length) noexcept nogil:
    if memory.context != command.queue.context:
        return A_CONTEXT
    if start > memory.size or length > memory.size - start:
        return CL_INVALID_VALUE
    if memory.offset and memory.offset % command.queue.device.alignment:
        return CL_MISALIGNED_SUB_BUFFER_OFFSET
    if command.use_count < 2:
        next_place(command).slot = memory.head.slot
    start += memory.offset
    command.uses[command.use_count] = Use(&memory.head, access, start, start + length)
    command.use_count += 1
    return 0


cdef Command* clone(const Command* draft) noexcept nogil:
    cdef size_t waits = draft.wait_count * sizeof(Event*), uses = draft.use_count * sizeof(Use)
    cdef Command* command = <Command*>malloc(sizeof(Command) + waits + uses + draft.tail.length)
    cdef unsigned at
    if command == NULL:
        return NULL
    command[0] = draft[0]
    command.waits = <Event**>(command + 1)
    command.uses = <Use*>(command.waits + draft.wait_count)
    command.tail.data = <char*>(command.uses + draft.use_count)
    for at in range(draft.wait_count):
        command.waits[at] = <Event*>hold(draft.waits[at])
    for at in range(draft.use_count):
        command.uses[at] = draft.uses[at]
        hold(draft.uses[at].object)
    if draft.tail.length:
        memcpy(command.tail.data, draft.tail.data, draft.tail.length)
    hold(command.queue)
    return command


cdef void command_let_go(Command* command) noexcept nogil:
    while command.use_count:
        command.use_count -= 1
        drop(command.uses[command.use_count].object)


cdef void command_end(Command* command, int status) noexcept nogil:
    cdef unsigned at
    for at in range(command.wait_count):
        drop(command.waits[at])
    command_let_go(command)
    if command.event != NULL:
        command.event.command = NULL
        event_set(command.event, status)
        drop(command.event)
    drop(command.queue)
    free(command)


cdef int submit(const Command* draft, Event** given, bint blocking) noexcept nogil:
    cdef Event* event = NULL
    cdef int status = 0
    if draft.queue.device.node.lost:
        return NODE_LOST
    cdef Command* command = NULL if draft.tail.failed else clone(draft)
    if command == NULL:
        return CL_OUT_OF_HOST_MEMORY
    if given != NULL or blocking or draft.transfer.host != NULL:
        event = event_new(draft.queue.context, draft.queue, draft.type)
        if event == NULL:
            command_end(command, 0)
            return CL_OUT_OF_HOST_MEMORY
        event.command, event.urgent, command.event = command, blocking, <Event*>hold(event)
    schedule(command)
    if blocking:
        status = event_await(event)
    if given != NULL and status == 0:
        given[0] = event
    else:
        drop(event)
    return status
