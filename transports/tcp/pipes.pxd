cdef enum:
    PIPE_SIZE = 1 << 20

cdef struct Pipe:
    int state
    int ends[2]

# Any thread may call these. pipe_acquire may return NULL. Release a pipe only when it is empty.
cdef extern Pipe* pipe_acquire() noexcept nogil
cdef extern void pipe_release(Pipe* pipe) noexcept nogil
cdef extern void pipe_close(Pipe* pipe) noexcept nogil
cdef extern void pipes_close_idle() noexcept nogil
