cdef enum:
    PIPE_SIZE = 1 << 20

cdef struct Pipe:
    int state
    int ends[2]

# On any thread. NULL if none can be had now. One is given back only when it is empty.
cdef extern Pipe* pipe_take() noexcept nogil
cdef extern void pipe_give_back(Pipe* pipe) noexcept nogil
cdef extern void pipe_close(Pipe* pipe) noexcept nogil
cdef extern void pipes_close_idle() noexcept nogil
