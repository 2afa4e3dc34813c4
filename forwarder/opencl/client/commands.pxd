from forwarder.opencl.client.model cimport Command, Event, Memory, Queue, Use
from forwarder.opencl.protocol cimport Place, Verb


cdef inline Place* next_place(Command* command) noexcept nogil:
    """The first two that a command uses are its order's source and target."""
    return &command.order.target if command.use_count else &command.order.source


# A draft lives on the caller's stack, and points to the caller's waits, uses and tail.
cdef extern int draft(Command* command, Queue* queue, unsigned type, Verb verb, unsigned wait_count,
                      Event** waits, Use* uses) noexcept nogil
cdef extern int draft_use(Command* command, Memory* memory, int access, size_t start,
                          size_t length) noexcept nogil
# Queues a copy of the draft. If `blocking` it waits, without the lock.
cdef extern int submit(const Command* draft, Event** event, bint blocking) noexcept nogil
# Lets go of the objects that it uses.
cdef extern void command_let_go(Command* command) noexcept nogil
# Sets its event, if it has one, and frees it.
cdef extern void command_end(Command* command, int status) noexcept nogil
