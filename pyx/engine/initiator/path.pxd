from pyx.engine.core.types cimport Op

# With the endpoint locked.
cdef extern void choose_path(Op* op) noexcept nogil
