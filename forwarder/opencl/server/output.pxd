from forwarder.opencl.server.types cimport Session


cdef extern void output_capture() noexcept nogil
# Adds what has been printed to the next batch. Call it with the session's lock.
cdef extern void output_forward(Session* session) noexcept nogil
