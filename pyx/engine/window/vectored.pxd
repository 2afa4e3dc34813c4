# The peer's windows of a vectored op. These need the endpoint's lock.
from pyx.engine.core.types cimport Op

# Fails with ESTALE if one has closed. Otherwise the first becomes the op's target.
cdef extern int vectored_check(Op* op) noexcept nogil

# Gives `op.remote` the layout for a direct path, which must reach all the windows as it does the
# first. False without memory.
cdef extern bint vectored_go_direct(Op* op) noexcept nogil
