from forwarder.opencl.client.core.types cimport Command, Event, Memory, Queue
from forwarder.opencl.protocol cimport Opcode, Operand


cdef inline Operand* next_operand(Command* command) noexcept nogil:
    """The first two objects that a command uses are its request's source and target."""
    return &command.request.target if command.use_count else &command.request.source


# Prepares a command on the caller's stack. It points to the caller's waits and payload.
cdef extern int command_init(Command* command, Queue* queue, unsigned type, Opcode opcode,
                             unsigned wait_count, Event** waits) noexcept nogil
cdef extern int command_use(Command* command, Memory* memory, int access, size_t start,
                            size_t length) noexcept nogil
# Queues a copy of the prepared command. If `blocking`, it releases the lock and waits.
cdef extern int submit(const Command* prepared, Event** event, bint blocking) noexcept nogil
cdef extern void command_drop_uses(Command* command) noexcept nogil
# Sets the command's event, if it has one, and frees the command.
cdef extern void command_complete(Command* command, int status) noexcept nogil
