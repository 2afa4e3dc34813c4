# The retry policy of a client that waits for its listener to start.
from libc.errno cimport ECONNREFUSED, EHOSTDOWN, EHOSTUNREACH


cdef inline bint connect_is_retryable(int error) noexcept nogil:
    """Whether a listener that is still starting would explain this errno value."""
    return error == ECONNREFUSED or error == EHOSTUNREACH or error == EHOSTDOWN


cdef inline double retry_delay(double waited) noexcept nogil:
    return min(0.01 + waited / 4, 0.5)
