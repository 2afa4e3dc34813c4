from forwarder.opencl.client.core.types cimport Command


cdef extern void schedule(Command* command) noexcept nogil
# Sends each waiting command that has become ready. True if any command was waiting.
cdef extern bint schedule_waiting() noexcept nogil
